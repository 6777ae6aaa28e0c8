"""Mounts the logging file system for the length of a `with` block."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from events import EventLog

PROGRAM = Path(__file__).with_name("file_system.py")


def why_fuse_is_unavailable(scratch: Path) -> str | None:
    """Tries a mount without `file_system.py`, so that a bug there fails the tests and cannot skip them."""
    if shutil.which("fusermount3") is None:
        return "fusermount3 is not installed (on Debian and Ubuntu, it is in the package fuse3)"
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return "/dev/fuse is missing, or this user may not open it"
    empty_file_system = """
import subprocess, sys, mfusepy

class Empty(mfusepy.Operations):
    use_ns = True

    def init(self, path):
        subprocess.Popen(["fusermount3", "-u", "-z", sys.argv[1]])

mfusepy.FUSE(Empty(), sys.argv[1], foreground=True)
"""
    trial = subprocess.run([sys.executable, "-c", empty_file_system, scratch], capture_output=True, text=True)
    refusals = [line for line in trial.stderr.splitlines() if line.startswith(("fuse:", "fusermount3:"))]
    return refusals[0] if trial.returncode != 0 and refusals else None


@contextmanager
def mounted(
    backing: Path, mount_point: Path, log: EventLog, *, failing_sync: int | None = None, ignore_syncs: bool = False
) -> Iterator[None]:
    command = [sys.executable, str(PROGRAM), str(backing), str(mount_point), str(log.path)]
    if failing_sync is not None:
        command.append(f"--fail-sync={failing_sync}")
    if ignore_syncs:
        command.append("--ignore-syncs")
    # mfusepy would prefer libfuse 2 where both are installed.
    environment = {**os.environ, "FUSE_LIBRARY_NAME": "fuse3"}
    # Leaving this block closes the program's stdin, and waits until it has unmounted. It has a session of its own, so
    # that a signal to the tests' process group does not end it before then.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
    ) as program:
        assert program.stdout is not None
        if not program.stdout.readline():
            raise RuntimeError("the file system ended before it was mounted")
        yield
