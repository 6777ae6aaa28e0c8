#!/usr/bin/env python3
"""The example's one tool. Its arguments come on stdin, and its result goes to stdout."""

import json
import sys

STOCK = {"apples": 42, "pears": 7}

item = json.load(sys.stdin)["item"].lower()
for name, count in STOCK.items():
    if item in (name, name.removesuffix("s")):
        print(f"{count} {name} in stock")
        break
else:
    print(f"There is no {item!r}. The items are: {', '.join(STOCK)}.")
    sys.exit(1)
