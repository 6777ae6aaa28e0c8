"""A Pydantic AI agent whose model and tools follow the workload, and how its runs are timed."""

import gc
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter
from typing import Any

from contender import expect
from pydantic_ai import Agent, ModelMessage, ModelResponse, RequestUsage, TextPart, Tool, ToolCallPart, UsageLimits
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import AgentInfo, FunctionModel
from workload import Step, Workload

ANSWER = "Done."
WARM_UP_STEPS = 10

# The steps of each run, by its name.
Scripts = dict[str, list[Step]]
ToolFunction = Callable[..., Awaitable[str]]
# Runs an agent to its end, under the given name.
Runner = Callable[[str], Awaitable[None]]


def scripts_for(workload: Workload, run_count: int, length: int) -> Scripts:
    """The first script is for warming up, and is not timed."""
    scripts = {"warm-up": workload.for_run("warm-up", WARM_UP_STEPS)}
    for number in range(run_count):
        name = f"run-{number}"
        scripts[name] = workload.for_run(name, length)
    return scripts


class ScriptedAgent:
    """`wrap_tool` decorates the one function that is behind all the tools. The agent takes one run at a time."""

    def __init__(
        self,
        workload: Workload,
        scripts: Scripts,
        capabilities: Sequence[AbstractCapability[Any]] = (),
        wrap_tool: Callable[[ToolFunction], ToolFunction] = lambda function: function,
    ) -> None:
        self._scripts = scripts
        self._steps: list[Step] = []
        self._steps_taken = 0

        async def look_up(**arguments: object) -> str:
            step = self._steps[self._steps_taken]
            self._steps_taken += 1
            return step.result

        function = wrap_tool(look_up)
        tools = [Tool.from_schema(function, t["name"], t["description"], t["parameters"]) for t in workload.tools]
        model = FunctionModel(self._reply)
        self._agent = Agent(model, name="bench", instructions=workload.prompt, tools=tools, capabilities=capabilities)

    async def _reply(self, messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        # Without a count, `FunctionModel` would estimate one from the whole history.
        usage = RequestUsage(input_tokens=1000, output_tokens=50)
        if self._steps_taken == len(self._steps):
            return ModelResponse([TextPart(ANSWER)], usage=usage)
        step = self._steps[self._steps_taken]
        return ModelResponse([ToolCallPart(step.tool, step.arguments, step.call_id)], usage=usage)

    async def run(self, name: str) -> None:
        self._steps = self._scripts[name]
        self._steps_taken = 0
        result = await self._agent.run(f"Go, {name}.", usage_limits=UsageLimits(request_limit=None))
        expect("the agent's answer", result.output, ANSWER)


async def time_in_turn(scripts: Scripts, durable: Runner, plain: Runner) -> tuple[list[float], list[float]]:
    """Runs each script in both ways. Returns the ms a step of each durable run, and of each plain run.

    A run is timed as a whole, so its steps share the cost of starting it and of its final answer.
    """

    async def step_ms(run: Runner, name: str) -> float:
        # One run must not pay for the garbage of another.
        gc.collect()
        start = perf_counter()
        await run(name)
        return (perf_counter() - start) * 1e3 / len(scripts[name])

    durable_ms, plain_ms = [], []
    for name in scripts:
        plain_ms.append(await step_ms(plain, name))
        durable_ms.append(await step_ms(durable, name))
    return durable_ms[1:], plain_ms[1:]
