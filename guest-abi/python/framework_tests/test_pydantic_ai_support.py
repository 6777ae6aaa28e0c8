"""The shop and the checks that the tests of Pydantic AI share. Pytest explains failed assertions in it."""

import asyncio
from dataclasses import dataclass

import pytest
from mock_model import Answer, call
from pydantic_ai import Agent, ModelMessagesTypeAdapter

import reseal
from reseal.pydantic_ai import Durability

RUN = "order-17"
PROMPT = "Pay the baker."
PAY = call("pay", supplier="baker", cents=500)
DONE = Answer("Done.")


def durable_agent(model="openai:m", *, capabilities=(), **options):
    return Agent(model, capabilities=[*capabilities, Durability()], **options)


class Shop:
    """Its tools note each execution in `ran`."""

    def __init__(self):
        self.ran = []

    def stock(self) -> str:
        """Count the bread."""
        self.ran.append("stock")
        return "12 loaves"

    def pay(self, supplier: str, cents: int) -> str:
        """Pay a supplier."""
        self.ran.append(f"pay {supplier} {cents}")
        return f"paid {cents}"

    def agent(self, model="openai:m", **options):
        return durable_agent(model, **{"instructions": "Run the shop.", "tools": [self.stock, self.pay], **options})


@dataclass
class Outcome:
    """What a program can read from a run. Two are equal if they differ only in times and run ids."""

    output: object
    messages: list
    usage: object

    def __eq__(self, other):
        return (self.output, self.usage, self.history()) == (other.output, other.usage, other.history())

    def history(self):
        return _without_ids(ModelMessagesTypeAdapter.dump_python(self.messages, mode="json"))


def _without_ids(data):
    if isinstance(data, list):
        return [_without_ids(item) for item in data]
    if isinstance(data, dict):
        differing = ("timestamp", "run_id", "conversation_id")
        return {key: _without_ids(item) for key, item in data.items() if key not in differing}
    return data


def run(agent, prompt=PROMPT, **options):
    result = asyncio.run(agent.run(prompt, **options))
    return Outcome(result.output, result.all_messages(), result.usage)


def run_stream(agent, prompt=PROMPT, **options):
    async def consume():
        async with agent.run_stream(prompt, **options) as result:
            async for _ in result.stream_output(debounce_by=None):
                pass
            return Outcome(await result.get_output(), result.all_messages(), result.usage)

    return asyncio.run(consume())


def run_with_events(agent, prompt=PROMPT, **options):
    async def consume(_, events):
        async for _ in events:
            pass

    return run(agent, prompt, event_stream_handler=consume, **options)


every_runner = pytest.mark.parametrize("runner", [run, run_stream, run_with_events])


def check_durable(program, model, ran, **options):
    """Runs a program live, then after a restart, and then from its bundle. Returns the live result.

    The last two must give an equal result, with no request to the model and no addition to `ran`.
    """
    with reseal.durable(RUN, **options):
        live = program()
    requests_made = len(model.questions)
    tools_run = list(ran)

    with reseal.durable(RUN, **options):
        assert program() == live
    with reseal.replaying(reseal.Client().export(RUN, "run.car")), reseal.durable(RUN, **options):
        assert program() == live

    assert len(model.questions) == requests_made
    assert ran == tools_run
    return live


def run_until_waiting(program, **options):
    """Returns the name and the state of each open call."""
    with pytest.raises(reseal.Waiting) as raised, reseal.durable(RUN, **options):
        program()
    return sorted((open_call["name"], open_call["state"]) for open_call in raised.value.status["calls"])


def open_calls():
    return reseal.Client().status(RUN)["calls"]
