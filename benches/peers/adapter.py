"""Prints a Markdown table of the time that Reseal and DBOS each add to a step of the same Pydantic AI agent."""

from statistics import median

from turns import Contender, parse_arguments, print_table, take_turns

ROUNDS = 3
# For each length of a run, in steps, how many runs a round times.
RUN_COUNTS = {50: 3, 200: 1}
HEADINGS = ["contender", "steps in a run", "ms a step with no durability", "ms added (median)", "least and most added"]


def added_ms(contender: Contender) -> list[float]:
    """What each durable run added to a step, over the plain run just before it."""
    return [
        durable - plain
        for each in contender.measurements
        for durable, plain in zip(each.step_ms, each.baseline_ms, strict=True)
    ]


def cells(contender: Contender, length: int) -> list[str]:
    plain_ms = median(ms for each in contender.measurements for ms in each.baseline_ms)
    added = added_ms(contender)
    spread = f"{min(added):.2f} to {max(added):.2f}"
    return [contender.name(), str(length), f"{plain_ms:.2f}", f"{median(added):.2f}", spread]


def pair_for(binary: str, length: int) -> tuple[Contender, Contender]:
    size = [str(RUN_COUNTS[length]), str(length)]
    reseal = Contender("Reseal {}, `Durability`", "adapter_reseal.py", [binary, *size], ROUNDS)
    dbos = Contender("DBOS {}, `DBOSDurability`", "adapter_dbos.py", size, ROUNDS)
    return reseal, dbos


def main() -> None:
    arguments = parse_arguments(__doc__)
    pairs = {length: pair_for(arguments.reseal, length) for length in RUN_COUNTS}
    take_turns([contender for pair in pairs.values() for contender in pair], arguments.workload, arguments.folder)

    print_table(HEADINGS, [cells(contender, length) for length, pair in pairs.items() for contender in pair])
    print()
    for length, (reseal, dbos) in pairs.items():
        ratio = median(added_ms(reseal)) / median(added_ms(dbos))
        print(f"- Time added by Reseal ÷ by DBOS, at {length} steps: {ratio:.2f} (target: at most 0.33)")


if __name__ == "__main__":
    main()
