"""DBOS: many bare workflow loops at once in one process, as threads or as asyncio tasks."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from threading import Barrier
from time import perf_counter

from contender import Measurement, closed_bytes, expect, intervals_ms, report
from dbos import DBOS, SetWorkflowID
from dbos_setup import launched_dbos
from workload import Json, Step, Workload

# The steps of each workflow, by its id. They are not arguments, which DBOS would store.
Scripts = dict[str, list[Step]]


def run_in_threads(scripts: Scripts, database: Path, connections: int) -> list[float]:
    """Returns the time at which all workflows had started, and then the time at which each step ended."""
    marks: list[float] = []
    all_started = Barrier(len(scripts), action=lambda: marks.append(perf_counter()))

    @DBOS.step()
    def model(step: Step) -> Json:
        return step.reply()

    @DBOS.step()
    def tool(step: Step) -> str:
        return step.result

    @DBOS.workflow()
    def agent(name: str) -> None:
        all_started.wait()
        for step in scripts[name]:
            model(step)
            tool(step)
            marks.append(perf_counter())

    def run(name: str) -> None:
        with SetWorkflowID(name):
            agent(name)

    with launched_dbos(database, connections), ThreadPoolExecutor(len(scripts)) as pool:
        list(pool.map(run, scripts))
        expect_recorded(scripts)
    return sorted(marks)


def run_in_tasks(scripts: Scripts, database: Path, connections: int) -> list[float]:
    """The same as `run_in_threads`, on one event loop."""
    marks: list[float] = []
    all_started = asyncio.Barrier(len(scripts))

    @DBOS.step()
    async def model(step: Step) -> Json:
        return step.reply()

    @DBOS.step()
    async def tool(step: Step) -> str:
        return step.result

    @DBOS.workflow()
    async def agent(name: str) -> None:
        await all_started.wait()
        if not marks:
            marks.append(perf_counter())
        for step in scripts[name]:
            await model(step)
            await tool(step)
            marks.append(perf_counter())

    async def run(name: str) -> None:
        with SetWorkflowID(name):
            await agent(name)

    async def run_all() -> None:
        await asyncio.gather(*map(run, scripts))

    with launched_dbos(database, connections):
        asyncio.run(run_all())
        expect_recorded(scripts)
    return marks


def expect_recorded(scripts: Scripts) -> None:
    for name, steps in scripts.items():
        outputs = [event["output"] for event in DBOS.list_workflow_steps(name)]
        expect(f"the replies of {name}", outputs[0::2], [step.reply() for step in steps])
        expect(f"the results of {name}", outputs[1::2], [step.result for step in steps])


def measure(workload: Workload, folder: Path, style: str, connections: str, run_count: str, length: str) -> Measurement:
    database = folder / "dbos.sqlite"
    names = [f"run-{number}" for number in range(int(run_count))]
    scripts = {name: workload.for_run(name, int(length)) for name in names}
    run_all = {"threads": run_in_threads, "asyncio": run_in_tasks}[style]
    marks = run_all(scripts, database, int(connections))
    return Measurement(version("dbos"), intervals_ms(marks), closed_bytes(database))


if __name__ == "__main__":
    report(measure)
