"""What the LangChain tests share: a shop, and the check that a program is recorded, restarted and replayed."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pytest
from mock_model import Answer, MockModel, call

import reseal

pytest.importorskip("langchain")

from langchain.agents import create_agent  # noqa: E402
from langchain_core.messages import ToolMessage  # noqa: E402

import reseal.langchain  # noqa: E402

T = TypeVar("T")

RUN = "order-17"
MODEL = "openai:gpt-4.1-mini"
PAY_BAKER = call("pay", supplier="baker", cents=500)
ASK_TO_PAY = Answer(calls=[PAY_BAKER])
DONE = Answer("Done.")
THREAD = {"configurable": {"thread_id": "customer-1"}}

each_way = pytest.mark.parametrize("way", ["invoke", "ainvoke"])


class Shop:
    """`ran` lists every tool that has run, in order."""

    def __init__(self) -> None:
        self.ran: list[str] = []

        def stock() -> str:
            """Count the bread."""
            self.ran.append("stock")
            return "12 loaves"

        def pay(supplier: str, cents: int) -> str:
            """Pay a supplier."""
            self.ran.append(f"pay {supplier} {cents}")
            return f"paid {supplier} {cents}"

        self.stock = stock
        self.pay = pay

    def agent(self, tools: Any = None, *, model: Any = MODEL, before: Any = (), after: Any = (), **options: Any) -> Any:
        """`before` and `after` are other middleware, around Reseal's."""
        middleware = [*before, reseal.langchain.Middleware(), *after]
        return create_agent(model, [self.stock, self.pay] if tools is None else tools, middleware=middleware, **options)


def prompt(text: str = "Pay the baker.") -> dict[str, Any]:
    """LangGraph gives this message a new random id each time."""
    return {"messages": [{"role": "user", "content": text}]}


def run(agent: Any, way: str = "invoke", given: Any = None, config: Any = None) -> dict[str, Any]:
    """The agent's final state."""
    given = given or prompt()
    return asyncio.run(agent.ainvoke(given, config)) if way == "ainvoke" else agent.invoke(given, config)


def resume(agent: Any, way: str = "invoke") -> dict[str, Any]:
    """Continues `THREAD` from its checkpoint, with no input."""
    return asyncio.run(agent.ainvoke(None, THREAD)) if way == "ainvoke" else agent.invoke(None, THREAD)


def comparable(state: dict[str, Any]) -> dict[str, Any]:
    """A final state without the random ids of the user's messages. All other ids must be reproduced."""
    messages = [m.model_copy(update={"id": None}) if m.type == "human" else m for m in state["messages"]]
    return {**state, "messages": messages}


def tool_messages(state: dict[str, Any]) -> list[ToolMessage]:
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def call_states() -> list[tuple[str, str]]:
    return sorted((open_call["name"], open_call["state"]) for open_call in reseal.Client().status(RUN)["calls"])


def check_durable(model: MockModel, shop: Shop, program: Callable[[], T], **options: Any) -> T:
    """Runs the program to its end, then again, then from a bundle. The last two must give the same, and run nothing."""
    with reseal.durable(RUN, **options):
        live = program()
    question_count = len(model.questions)
    ran = list(shop.ran)

    with reseal.durable(RUN, **options):
        restarted = program()
    bundle = reseal.Client().export(RUN, Path("run.car"))
    model.stop()
    with reseal.replaying(bundle):
        replayed = program()
    model.is_stopped = False

    assert restarted == live
    assert replayed == live
    assert len(model.questions) == question_count
    assert shop.ran == ran
    return live


def check_agent(model: MockModel, shop: Shop, agent: Any, way: str = "invoke", **options: Any) -> dict[str, Any]:
    return check_durable(model, shop, lambda: comparable(run(agent, way)), **options)


def run_until_waiting(agent: Any, way: str = "invoke", config: Any = None, **options: Any) -> reseal.Waiting:
    with pytest.raises(reseal.Waiting) as caught, reseal.durable(RUN, **options):
        run(agent, way, config=config)
    return caught.value
