"""DBOS's integration with Pydantic AI, beside the same agent with no durability."""

import asyncio
from importlib.metadata import version
from pathlib import Path

from contender import Measurement, closed_bytes, expect, report
from dbos import DBOS, SetWorkflowID
from dbos_setup import launched_dbos
from pydantic_ai.durable_exec.dbos import DBOSDurability
from scripted_agent import ScriptedAgent, scripts_for, time_in_turn
from workload import Step, Workload

TOOL_STEP = "tool"
MODEL_STEP = "bench__model.request"


def expect_recorded(name: str, steps: list[Step]) -> None:
    events = DBOS.list_workflow_steps(name)
    # Any other event would be a commit that the comparison does not call for.
    wanted = [MODEL_STEP, TOOL_STEP] * len(steps) + [MODEL_STEP]
    expect(f"the events of {name}", [event["function_name"] for event in events], wanted)
    expect(f"the results of {name}", [event["output"] for event in events[1::2]], [step.result for step in steps])


def measure(workload: Workload, folder: Path, run_count: str, length: str) -> Measurement:
    database = folder / "dbos.sqlite"
    scripts = scripts_for(workload, int(run_count), int(length))
    plain = ScriptedAgent(workload, scripts)
    # The capability records model requests. It records a function tool only if that is a step.
    recorded = ScriptedAgent(workload, scripts, [DBOSDurability()], wrap_tool=DBOS.step(name=TOOL_STEP))

    @DBOS.workflow()
    async def workflow(name: str) -> None:
        await recorded.run(name)

    async def run_durably(name: str) -> None:
        with SetWorkflowID(name):
            await workflow(name)

    with launched_dbos(database):
        durable_ms, plain_ms = asyncio.run(time_in_turn(scripts, run_durably, plain.run))
        for name, steps in scripts.items():
            expect_recorded(name, steps)
    return Measurement(version("dbos"), durable_ms, closed_bytes(database), baseline_ms=plain_ms)


if __name__ == "__main__":
    report(measure)
