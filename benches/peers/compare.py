"""Prints a Markdown table of Reseal beside its peers and the floor, all measured on one workload and one disk."""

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
from workload import Workload

ROUNDS = 5
# Such variables could turn on tracing, or point a peer at a server.
PEER_VARIABLES = ("DBOS", "LANGCHAIN_", "LANGGRAPH_", "LANGSMITH_", "OTEL_")
HEADINGS = [
    "contender",
    "ms a step (mean)",
    "ms a step (last ten)",
    "× Reseal",
    "disk ÷ payload",
    "new process, one more step, ms",
]


@dataclass
class Contender:
    label: str
    script: str
    options: list[str] = field(default_factory=list)
    rounds: int = ROUNDS
    measurements: list[Measurement] = field(default_factory=list)

    def measure(self, workload: Path, folder: Path) -> Measurement:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(PEER_VARIABLES)}
        environment["LANGSMITH_TRACING"] = "false"
        with TemporaryDirectory(dir=folder) as scratch:
            command = [sys.executable, str(Path(__file__).with_name(self.script)), str(workload), scratch]
            done = subprocess.run([*command, *self.options], env=environment, stdout=subprocess.PIPE)
        # Deleting a large file must not slow the next contender's commits.
        os.sync()
        expect(f"the exit status of {self.script}", done.returncode, 0)
        return Measurement(**json.loads(done.stdout))

    def mean_ms(self) -> float:
        return median(fmean(each.step_ms) for each in self.measurements)

    def cells(self, reseal_ms: float, payload_bytes: int) -> list[str]:
        one_more_ms = [ms for each in self.measurements for ms in each.one_more_ms]
        return [
            self.label.format(self.measurements[0].version),
            f"{self.mean_ms():.2f}",
            f"{median(fmean(each.step_ms[-10:]) for each in self.measurements):.2f}",
            f"{self.mean_ms() / reseal_ms:.2f}",
            f"{median(each.disk_bytes for each in self.measurements) / payload_bytes:,.2f}",
            f"{median(one_more_ms):.1f}" if one_more_ms else "",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reseal", metavar="RESEAL_BIN", help="a release build of the CLI")
    parser.add_argument("workload", metavar="WORKLOAD.json", type=Path, help="the steps to time, and one more")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="an existing folder on the disk to measure")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    workload = Workload.read(arguments.workload)

    reseal = Contender("Reseal {}, through `drive`", "run_reseal.py", [arguments.reseal])
    contenders = [
        Contender("floor: two one-row commits, SQLite {}", "run_floor.py"),
        reseal,
        Contender("DBOS {}, a bare loop", "run_dbos.py"),
        Contender("LangGraph {}, DeltaChannel", "run_langgraph.py", ["delta"], rounds=3),
        Contender("LangGraph {}, SqliteSaver", "run_langgraph.py", ["whole"], rounds=1),
    ]
    # Load drifts on shared cores, so the contenders take turns and each figure is a median.
    for turn in range(ROUNDS):
        print(f"round {turn + 1} of {ROUNDS}", file=sys.stderr)
        for contender in contenders:
            if turn < contender.rounds:
                measurement = contender.measure(arguments.workload, arguments.folder)
                expect(f"steps timed by {contender.script}", len(measurement.step_ms), len(workload.steps))
                contender.measurements.append(measurement)

    rows = [contender.cells(reseal.mean_ms(), workload.payload_bytes()) for contender in contenders]
    for cells in [HEADINGS, ["---"] * len(HEADINGS), *rows]:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
