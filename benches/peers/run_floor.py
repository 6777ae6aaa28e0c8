"""The floor: two one-row SQLite commits a step."""

import sqlite3
from contextlib import closing
from pathlib import Path
from time import perf_counter

from contender import Measurement, closed_bytes, connect, expect, expect_durable, intervals_ms, report
from workload import Workload, compact


def measure(workload: Workload, folder: Path) -> Measurement:
    database = folder / "floor.sqlite"
    steps = [(compact(step.reply()), step.result) for step in workload.steps]
    with closing(connect(database)) as connection:
        connection.isolation_level = None  # Each statement is then its own commit.
        connection.execute("CREATE TABLE events (body TEXT)")
        marks = [perf_counter()]
        for events in steps:
            for body in events:
                connection.execute("INSERT INTO events VALUES (?)", (body,))
            marks.append(perf_counter())
        expect_durable(connection)
        expect("events", connection.execute("SELECT count(*) FROM events").fetchone(), (2 * len(steps),))
    return Measurement(sqlite3.sqlite_version, intervals_ms(marks), closed_bytes(database))


if __name__ == "__main__":
    report(measure)
