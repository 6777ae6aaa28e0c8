"""Prints a Markdown table of the steps a second that Reseal and DBOS take, with one run and with many at once."""

from dataclasses import dataclass
from statistics import fmean

from turns import Contender, parse_arguments, print_table, take_turns

MANY = 64
# The steps of each run. DBOS takes fewer, so that its turns also last only a few seconds.
RESEAL_LENGTH_ALONE = 1000
RESEAL_LENGTH_AMONG_MANY = 50
DBOS_LENGTH_ALONE = 500
DBOS_LENGTH_AMONG_MANY = 15
# SQLite has one writer, and the others sleep between attempts. Workflows that queue for one connection lose less time.
DBOS_CONNECTIONS = "1"
SCALING_TARGET = 2
LEAD_TARGET = 10
HEADINGS = ["contender", "runs at once", "steps a second (median)", "slowest and fastest round"]


@dataclass
class Row:
    contender: Contender
    run_count: int
    length: int

    def rate(self) -> float:
        """The contender times the gaps between the steps of all its runs, so their mean gives the combined rate."""
        return 1e3 / self.contender.mean_ms()

    def cells(self) -> list[str]:
        rates = [1e3 / fmean(each.step_ms) for each in self.contender.measurements]
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        return [self.contender.name(), str(self.run_count), f"{self.rate():,.0f}", spread]


def reseal_row(binary: str, run_count: int, length: int) -> Row:
    options = [binary, str(run_count), str(length)]
    return Row(Contender("Reseal {}, one `drive`", "concurrent_reseal.py", options), run_count, length)


def dbos_row(style: str, run_count: int, length: int) -> Row:
    options = [style, DBOS_CONNECTIONS, str(run_count), str(length)]
    return Row(Contender(f"DBOS {{}}, {style}", "concurrent_dbos.py", options), run_count, length)


def main() -> None:
    arguments = parse_arguments(__doc__)
    reseal_alone = reseal_row(arguments.reseal, 1, RESEAL_LENGTH_ALONE)
    reseal_many = reseal_row(arguments.reseal, MANY, RESEAL_LENGTH_AMONG_MANY)
    dbos_alone = dbos_row("threads", 1, DBOS_LENGTH_ALONE)
    dbos_many = [dbos_row(style, MANY, DBOS_LENGTH_AMONG_MANY) for style in ("threads", "asyncio")]
    rows = [reseal_alone, reseal_many, dbos_alone, *dbos_many]

    take_turns([row.contender for row in rows], arguments.workload, arguments.folder)
    for row in rows:
        row.contender.expect_timed_steps(row.run_count * row.length)

    print_table(HEADINGS, [row.cells() for row in rows])
    scaling = reseal_many.rate() / reseal_alone.rate()
    lead = reseal_many.rate() / max(row.rate() for row in dbos_many)
    print()
    print(f"- Reseal with {MANY} runs ÷ with one: {scaling:.2f} (target: at least {SCALING_TARGET})")
    print(f"- Reseal ÷ the faster DBOS, with {MANY} runs each: {lead:.2f} (target: at least {LEAD_TARGET})")


if __name__ == "__main__":
    main()
