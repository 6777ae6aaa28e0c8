"""DBOS: a bare workflow loop with two steps an iteration, which keeps no conversation."""

import sqlite3
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

from contender import Measurement, closed_bytes, connect, expect, expect_durable, intervals_ms, report
from dbos import DBOS, SetWorkflowID
from sqlalchemy import create_engine
from workload import Json, Workload


def measure(workload: Workload, folder: Path) -> Measurement:
    database = folder / "dbos.sqlite"
    connections: list[sqlite3.Connection] = []
    marks: list[float] = []

    def open_connection() -> sqlite3.Connection:
        connection = connect(database)
        # As DBOS sets up its own connections.
        connection.isolation_level = "IMMEDIATE"
        connection.execute("PRAGMA foreign_keys = ON")
        connections.append(connection)
        return connection

    @DBOS.step()
    def model(at: int) -> Json:
        return workload.steps[at].reply()

    @DBOS.step()
    def tool(at: int) -> str:
        return workload.steps[at].result

    @DBOS.workflow()
    def agent(prompt: str) -> None:
        marks.append(perf_counter())
        for at in range(len(workload.steps)):
            model(at)
            tool(at)
            marks.append(perf_counter())

    # DBOS's own engine does not turn on WAL, and pings the connection before each use.
    url = f"sqlite:///{database}"
    engine = create_engine(url, creator=open_connection)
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
        with SetWorkflowID("bench"):
            agent(workload.prompt)
        recorded = DBOS.list_workflow_steps("bench")
        expect("events", len(recorded), 2 * len(workload.steps))
        expect("the last result", recorded[-1]["output"], workload.steps[-1].result)
        for connection in connections:
            expect_durable(connection)
    finally:
        DBOS.destroy()
        engine.dispose()
    return Measurement(version("dbos"), intervals_ms(marks), closed_bytes(database))


if __name__ == "__main__":
    report(measure)
