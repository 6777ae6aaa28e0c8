"""Compares the speed of the Python package's `verify` in two checkouts: BUNDLE RELEASE_1_CHECKOUT TODAYS_CHECKOUT.

Each package runs on its own checkout's guest. Both run under this Python, which needs the package's dependencies.
"""

import argparse
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

ROUNDS = 7

# This times the first `verify` of a process, with the guest compiled beforehand.
TIMED_PROGRAM = """
import json, sys, time

folder, bundle = sys.argv[1:]
sys.path.insert(0, folder)
import reseal

reseal.Guest.stock()
with open(bundle, "rb") as file:
    data = file.read()
wall_start, cpu_start = time.perf_counter(), time.process_time()
verdict = reseal.verify(data)
wall, cpu = time.perf_counter() - wall_start, time.process_time() - cpu_start
if not verdict.ok or verdict.unchecked:
    sys.exit(f"the bundle does not verify in full: {verdict}")
print(json.dumps({"events": verdict.steps - verdict.first, "wall_seconds": wall, "cpu_seconds": cpu}))
"""


@dataclass(frozen=True)
class Timing:
    events: int
    wall_seconds: float
    cpu_seconds: float


def lay_out_package(checkout: Path, folder: Path) -> None:
    """Puts a checkout's package in `folder` with its guest, as installing its wheel would."""
    shutil.copytree(checkout / "guest-abi/python/src/reseal", folder / "reseal")
    shutil.copy(checkout / "host/guest/guest.wasm", folder / "reseal")


def time_verify(folder: Path, bundle: Path) -> Timing:
    done = subprocess.run([sys.executable, "-c", TIMED_PROGRAM, folder, bundle], stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise SystemExit(f"the package of {folder.name} failed on {bundle}")
    return Timing(**json.loads(done.stdout))


def measure(bundle: Path, checkouts: dict[str, Path]) -> dict[str, list[Timing]]:
    """The packages take turns, so that a change in the machine's load affects both."""
    timings: dict[str, list[Timing]] = {name: [] for name in checkouts}
    with TemporaryDirectory() as scratch:
        for name, checkout in checkouts.items():
            lay_out_package(checkout, Path(scratch, name))
        for _ in range(ROUNDS):
            for name in checkouts:
                timings[name].append(time_verify(Path(scratch, name), bundle))
    return timings


def print_row(clock: str, before: list[float], after: list[float]) -> None:
    print(f"| {clock} | {median(before):,.0f} | {median(after):,.0f} | {median(after) / median(before):.1f} |")


def wall_speeds(timings: list[Timing]) -> list[float]:
    return [timing.events / timing.wall_seconds for timing in timings]


def cpu_speeds(timings: list[Timing]) -> list[float]:
    return [timing.events / timing.cpu_seconds for timing in timings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "release_1", "today"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    before, after = measure(arguments.bundle, {"release 1": arguments.release_1, "today": arguments.today}).values()

    print(f"Python's `verify` on {after[0].events:,} events, in events per second (medians of {ROUNDS} processes)\n")
    print("| clock | release 1 | today | ratio |")
    print("|---|---|---|---|")
    print_row("wall", wall_speeds(before), wall_speeds(after))
    print_row("CPU", cpu_speeds(before), cpu_speeds(after))


if __name__ == "__main__":
    main()
