"""Prints a Markdown table of Reseal beside its peers and the floor, all measured on one workload and one disk."""

from statistics import fmean, median

from turns import Contender, parse_arguments, print_table, take_turns
from workload import Workload

HEADINGS = [
    "contender",
    "ms a step (mean)",
    "ms a step (last ten)",
    "× Reseal",
    "disk ÷ payload",
    "new process, one more step, ms",
]


def cells(contender: Contender, reseal_ms: float, payload_bytes: int) -> list[str]:
    measurements = contender.measurements
    one_more_ms = [ms for each in measurements for ms in each.one_more_ms]
    return [
        contender.name(),
        f"{contender.mean_ms():.2f}",
        f"{median(fmean(each.step_ms[-10:]) for each in measurements):.2f}",
        f"{contender.mean_ms() / reseal_ms:.2f}",
        f"{median(each.disk_bytes for each in measurements) / payload_bytes:,.2f}",
        f"{median(one_more_ms):.1f}" if one_more_ms else "",
    ]


def main() -> None:
    arguments = parse_arguments(__doc__)
    workload = Workload.read(arguments.workload)

    reseal = Contender("Reseal {}, through `drive`", "run_reseal.py", [arguments.reseal])
    contenders = [
        Contender("floor: two one-row commits, SQLite {}", "run_floor.py"),
        reseal,
        Contender("DBOS {}, a bare loop", "run_dbos.py"),
        Contender("LangGraph {}, DeltaChannel", "run_langgraph.py", ["delta"], rounds=3),
        Contender("LangGraph {}, SqliteSaver", "run_langgraph.py", ["whole"], rounds=1),
    ]
    take_turns(contenders, arguments.workload, arguments.folder)
    for contender in contenders:
        contender.expect_timed_steps(len(workload.steps))
    print_table(HEADINGS, [cells(contender, reseal.mean_ms(), workload.payload_bytes()) for contender in contenders])


if __name__ == "__main__":
    main()
