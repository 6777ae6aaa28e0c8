"""DBOS: a bare workflow loop with two steps an iteration, which keeps no conversation."""

from importlib.metadata import version
from pathlib import Path
from time import perf_counter

from contender import Measurement, closed_bytes, expect, intervals_ms, report
from dbos import DBOS, SetWorkflowID
from dbos_setup import launched_dbos
from workload import Json, Workload


def measure(workload: Workload, folder: Path) -> Measurement:
    database = folder / "dbos.sqlite"
    marks: list[float] = []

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

    with launched_dbos(database):
        with SetWorkflowID("bench"):
            agent(workload.prompt)
        recorded = DBOS.list_workflow_steps("bench")
        expect("events", len(recorded), 2 * len(workload.steps))
        expect("the last result", recorded[-1]["output"], workload.steps[-1].result)
    return Measurement(version("dbos"), intervals_ms(marks), closed_bytes(database))


if __name__ == "__main__":
    report(measure)
