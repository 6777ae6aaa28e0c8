"""What the comparisons share: their arguments, running contenders in turn, and printing a table."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from contender import Measurement, expect

ROUNDS = 5
# Such variables could turn on tracing, point a peer at a server, or change Reseal's defaults.
SETTING_VARIABLES = ("DBOS", "LANGCHAIN_", "LANGGRAPH_", "LANGSMITH_", "LOGFIRE_", "OTEL_", "RESEAL_")
PYTHON_PACKAGE = Path(__file__).resolve().parents[2] / "guest-abi/python/src"


@dataclass
class Contender:
    """A script, with what it has measured so far. A `{}` in `label` stands for the version that the script reports."""

    label: str
    script: str
    options: list[str] = field(default_factory=list)
    rounds: int = ROUNDS
    measurements: list[Measurement] = field(default_factory=list)

    def measure(self, workload: Path, folder: Path) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(SETTING_VARIABLES)}
        environment["LANGSMITH_TRACING"] = "false"
        environment["PYTHONPATH"] = str(PYTHON_PACKAGE)
        with TemporaryDirectory(dir=folder) as scratch:
            command = [sys.executable, str(Path(__file__).with_name(self.script)), str(workload), scratch]
            done = subprocess.run([*command, *self.options], env=environment, stdout=subprocess.PIPE)
        # Deleting a large file must not slow the next contender's commits.
        os.sync()
        expect(f"the exit status of {self.script}", done.returncode, 0)
        self.measurements.append(Measurement(**json.loads(done.stdout)))

    def name(self) -> str:
        return self.label.format(self.measurements[0].version)

    def mean_ms(self) -> float:
        return median(fmean(each.step_ms) for each in self.measurements)

    def expect_timed_steps(self, count: int) -> None:
        for measurement in self.measurements:
            expect(f"steps timed by {self.script}", len(measurement.step_ms), count)


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("reseal", metavar="RESEAL_BIN", help="a release build of the CLI")
    parser.add_argument("workload", metavar="WORKLOAD.json", type=Path, help="the output of `reseal-benches workload`")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="an existing folder on the disk to measure")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    return arguments


def take_turns(contenders: list[Contender], workload: Path, folder: Path) -> None:
    """Load drifts on shared cores, so the contenders take turns, and each figure should be a median."""
    rounds = max(contender.rounds for contender in contenders)
    for turn in range(rounds):
        print(f"round {turn + 1} of {rounds}", file=sys.stderr)
        for contender in contenders:
            if turn < contender.rounds:
                contender.measure(workload, folder)


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    for cells in [headings, ["---"] * len(headings), *rows]:
        print(f"| {' | '.join(cells)} |")
