"""Runs a program against a recorded run, with no model and no tool: replay.py BUNDLE PROGRAM"""

import runpy
import sys

import reseal

bundle, program = sys.argv[1:]
with reseal.replaying(bundle):
    runpy.run_path(program, run_name="__main__")
