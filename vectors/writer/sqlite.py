"""Freezes a SQLite store as one file."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path


def copy_store(store: Path, target: Path) -> None:
    # The last writer was killed, so its commits are still in SQLite's own write-ahead log. This moves them into the
    # database, and leaves Reseal's table `log` as it is.
    with closing(sqlite3.connect(store / "store.sqlite")) as database:
        is_blocked, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        assert not is_blocked
    target.mkdir()
    shutil.copyfile(store / "store.sqlite", target / "store.sqlite")
