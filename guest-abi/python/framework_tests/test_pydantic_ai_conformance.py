"""Pydantic AI's own suite for durable execution engines."""

import itertools

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

import reseal
from reseal.pydantic_ai import Durability


class Engine:
    """Recovers a run by running the program again, and from its middle by forking it there first."""

    name = "Reseal"

    def __init__(self, cli):
        self._cli = cli
        self._names = (f"run-{number}" for number in itertools.count())
        self._programs = {}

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
        last_kept_step, _ = self._units(run.id)[after - 1]
        self._cli("fork", f"{run.id}@{last_kept_step}", fork)
        assert len(self._units(fork)) == after
        self._programs[fork] = self._programs[run.id]
        return await self._execute(fork)

    async def _execute(self, name):
        try:
            async with reseal.durable(name):
                output = (await self._programs[name]()).output
        except Exception as error:
            output = error
        assert self._cli("verify", name)["ok"]
        return EngineRun(name, output, [unit for _, unit in self._units(name)])

    def _units(self, name):
        import json; print(json.dumps(self._cli("log", name))[:3000]); raise SystemExit


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, cli, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return Engine(cli)
