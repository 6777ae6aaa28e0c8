"""Launches DBOS on SQLite, as durable as Reseal and with the fastest settings that we found."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from contender import connect, expect_durable
from dbos import DBOS
from sqlalchemy import QueuePool, create_engine

# The size of DBOS's own pool.
CONNECTIONS_DEFAULT = 20


@contextmanager
def launched_dbos(database: Path, connections_max: int = CONNECTIONS_DEFAULT) -> Iterator[None]:
    """Define the workflows and steps before entering this."""
    connections: list[sqlite3.Connection] = []

    def open_connection() -> sqlite3.Connection:
        connection = connect(database)
        # As DBOS sets up its own connections.
        connection.isolation_level = "IMMEDIATE"
        connection.execute("PRAGMA foreign_keys = ON")
        connections.append(connection)
        return connection

    # DBOS's own engine does not turn on WAL, and pings the connection before each use.
    url = f"sqlite:///{database}"
    engine = create_engine(url, creator=open_connection, poolclass=QueuePool, pool_size=connections_max, max_overflow=0)
    DBOS(
        config={
            "name": "bench",
            "application_version": "1",
            "system_database_url": url,
            "system_database_engine": engine,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    try:
        yield
        for connection in connections:
            expect_durable(connection)
    finally:
        DBOS.destroy()
        engine.dispose()
