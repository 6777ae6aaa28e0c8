"""Pydantic AI's own suite for durable execution engines."""

import itertools
from collections import namedtuple

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

import reseal
from reseal.pydantic_ai import Durability

Unit = namedtuple("Unit", ["step", "name", "failed"])


class Engine:
    """Recovers a run by running the program again, and from its middle by forking it there first."""

    name = "Reseal"

    def __init__(self, cli):
        self._cli = cli
        self._names = (f"run-{number}" for number in itertools.count())
        self._programs = {}
        self._logs = {}

    def durability(self):
        return Durability()

    async def run(self, agent, prompt):
        name = next(self._names)
        self._programs[name] = lambda: agent.run(prompt)
        return await self._execute(name)

    async def recover(self, run, *, after=None):
        if after is None:
            return await self._execute(run.id)
        fork = next(self._names)
        last_kept = [unit for unit in units_of(self._logs[run.id]) if not unit.failed][after - 1]
        self._cli("fork", f"{run.id}@{last_kept.step}", fork)
        assert units_of(self._cli("log", fork))[-1] == last_kept
        self._programs[fork] = self._programs[run.id]
        return await self._execute(fork)

    async def _execute(self, name):
        try:
            async with reseal.durable(name):
                output = (await self._programs[name]()).output
        except Exception as error:
            output = error
        log = self._cli("log", name)
        # A recovery that added no step has been verified already.
        if log != self._logs.get(name):
            assert self._cli("verify", name)["ok"]
        self._logs[name] = log
        units = units_of(log)
        completed = [unit.name for unit in units if not unit.failed]
        return EngineRun(name, output, completed, failed=[unit.name for unit in units if unit.failed])


def units_of(log):
    """The replies and the results that a run's log holds, in the order in which they were sealed."""
    tools, units = {}, []
    for step in log:
        if step["kind"] == "call":
            tools.update((call["id"], call["name"]) for call in step["calls"])
        elif step["kind"] == "reply":
            units.append(Unit(step["step"], "model.request", failed=False))
        elif step["kind"] == "result":
            units.append(Unit(step["step"], tools[step["call"]], step.get("error", False)))
    return units


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, cli, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return Engine(cli)


def test_no_case_of_the_suite_is_overridden_or_skipped():
    """An override could declare a case as limited or broken, or leave it out, and the suite would still pass."""
    overridden = {name for name in vars(TestConformance) if name in vars(DurableEngineSuite) and name[0] != "_"}
    assert overridden == {"engine"}
    assert not Durability.engine_spec.steps_identified_by_start_order
