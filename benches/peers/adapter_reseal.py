"""Reseal's adapter for Pydantic AI, beside the same agent with no durability."""

import asyncio
import json
import os
from pathlib import Path

from contender import Measurement, report
from run_reseal import expect_results, expect_wal, version_of
from scripted_agent import ScriptedAgent, scripts_for, time_in_turn
from workload import Workload

import reseal
from reseal.adapter import Effect
from reseal.pydantic_ai import Durability


def measure(workload: Workload, folder: Path, binary: str, run_count: str, length: str) -> Measurement:
    os.environ["RESEAL_BIN"] = binary
    store = folder / "store"
    scripts = scripts_for(workload, int(run_count), int(length))
    plain = ScriptedAgent(workload, scripts)
    recorded = ScriptedAgent(workload, scripts, [Durability()])
    # DBOS runs an interrupted step again, as Reseal does a read.
    effects: dict[str, Effect] = {tool["name"]: "read" for tool in workload.tools}

    async def run_durably(name: str) -> None:
        limits = {"model_calls_per_episode": len(scripts[name]) + 1}
        async with reseal.durable(name, store=store, effects=effects, limits=limits):
            await recorded.run(name)

    durable_ms, plain_ms = asyncio.run(time_in_turn(scripts, run_durably, plain.run))
    for name, steps in scripts.items():
        # The adapter seals a result as JSON.
        expect_results(binary, store, name, [json.dumps(step.result, ensure_ascii=False) for step in steps])
    expect_wal(store / "store.sqlite")
    # `drive` still has the store open, so its size is not final.
    return Measurement(version_of(binary), durable_ms, disk_bytes=0, baseline_ms=plain_ms)


if __name__ == "__main__":
    report(measure)
