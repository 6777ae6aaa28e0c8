"""The shop and the checks that the tests of the OpenAI Agents SDK share. Pytest explains failed assertions in it."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import pytest
from agents import Agent, Runner, RunResult, RunResultStreaming, function_tool
from mock_model import Answer, MockModel, call

import reseal
from reseal.openai_agents import wrap

T = TypeVar("T")
Cli = Callable[..., Any]
Result = RunResult | RunResultStreaming

RUN = "order-17"
PROMPT = "Pay the baker."
PAY = call("pay", supplier="baker", cents=500)
DONE = Answer("Done.")


class Shop:
    """Its tools note each execution in `ran`."""

    def __init__(self) -> None:
        self.ran: list[str] = []

        @function_tool
        def stock() -> str:
            """Count the bread."""
            self.ran.append("stock")
            return "12 loaves"

        @function_tool
        def pay(supplier: str, cents: int) -> str:
            """Pay a supplier."""
            self.ran.append(f"pay {supplier} {cents}")
            return f"paid {cents}"

        self.stock = stock
        self.pay = pay

    def agent(self, **options: Any) -> Agent[Any]:
        defaults = {"name": "shop", "instructions": "Run the shop.", "model": "m", "tools": [self.stock, self.pay]}
        return wrap(Agent(**{**defaults, **options}))


def run(agent: Agent[Any], prompt: Any = PROMPT, **options: Any) -> RunResult:
    return asyncio.run(Runner.run(agent, prompt, **options))


def run_streamed(agent: Agent[Any], prompt: Any = PROMPT, **options: Any) -> RunResultStreaming:
    async def consume() -> RunResultStreaming:
        result = Runner.run_streamed(agent, prompt, **options)
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(consume())


def contents(result: Result) -> dict[str, Any]:
    """Everything that a program can read from a result, in a form that can be compared."""
    return {
        "final_output": result.final_output,
        "last_agent": result.last_agent.name,
        "responses": result.raw_responses,
        "items": [(item.type, item.raw_item, getattr(item, "output", None)) for item in result.new_items],
        "history": result.to_input_list(),
        "usage": result.context_wrapper.usage,
    }


@contextmanager
def no_api_key() -> Iterator[None]:
    with patch.dict(os.environ):
        del os.environ["OPENAI_API_KEY"]
        yield


def check_durable(
    program: Callable[[], T], model: MockModel, ran: list[Any], view: Callable[[T], object] = contents, **options: Any
) -> T:
    """Runs a program live, then after a restart, and then from its bundle. Returns the live result.

    The last two must give an equal result with no API key, no request to the model and no addition to `ran`.
    """
    with reseal.durable(RUN, **options):
        live = program()
    requests_made = len(model.questions)
    tools_run = list(ran)

    with no_api_key():
        with reseal.durable(RUN, **options):
            assert view(program()) == view(live)
        with reseal.replaying(reseal.Client().export(RUN, "run.car")):
            assert view(program()) == view(live)

    assert len(model.questions) == requests_made
    assert ran == tools_run
    return live


def run_until_waiting(program: Callable[[], object], **options: Any) -> list[tuple[str, str]]:
    """Returns the name and the state of each open call."""
    with pytest.raises(reseal.Waiting) as raised, reseal.durable(RUN, **options):
        program()
    return sorted((open_call["name"], open_call["state"]) for open_call in raised.value.status["calls"])
