"""What contenders share. Each is a script that takes WORKLOAD.json FOLDER [OPTION...] and prints a measurement."""

import json
import sqlite3
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path

from workload import Workload

SYNCHRONOUS_FULL = 2


@dataclass(frozen=True)
class Measurement:
    """`baseline_ms` has the time without durability for each of `step_ms`, if the contender measures that."""

    version: str
    step_ms: list[float]
    disk_bytes: int
    one_more_ms: list[float] = field(default_factory=list)
    baseline_ms: list[float] = field(default_factory=list)


def expect(what: str, found: object, wanted: object) -> None:
    """An assertion that `python -O` cannot turn off."""
    if found != wanted:
        raise SystemExit(f"{what}: expected {wanted!r:.200}, found {found!r:.200}")


def connect(database: Path) -> sqlite3.Connection:
    # Both peers commit from worker threads.
    connection = sqlite3.connect(database, timeout=30, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
    return connection


def expect_durable(connection: sqlite3.Connection) -> None:
    """Called after the work, so that a library that changed a setting is caught."""
    expect("journal_mode", connection.execute("PRAGMA journal_mode").fetchone(), ("wal",))
    expect("synchronous", connection.execute("PRAGMA synchronous").fetchone(), (SYNCHRONOUS_FULL,))


def closed_bytes(database: Path) -> int:
    # SQLite removes the log when the last connection closes.
    expect(f"a log left beside {database}", Path(f"{database}-wal").exists(), False)
    return database.stat().st_size


def intervals_ms(marks: list[float]) -> list[float]:
    return [(end - start) * 1e3 for start, end in pairwise(marks)]


def report(measure: Callable[..., Measurement]) -> None:
    workload, folder, *options = sys.argv[1:]
    print(json.dumps(asdict(measure(Workload.read(Path(workload)), Path(folder), *options))))
