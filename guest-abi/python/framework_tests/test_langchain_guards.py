"""Mistakes in a LangChain program that would let a tool run with no record or no approval."""

from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.agents.middleware.types import AgentMiddleware
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from mock_model import Answer, MockModel, call, in_order
from test_langchain_support import (
    ASK_TO_PAY,
    DONE,
    MODEL,
    RUN,
    THREAD,
    Shop,
    call_states,
    check_agent,
    each_way,
    prompt,
    resume,
    run,
    run_until_waiting,
)

import reseal


@each_way
def test_a_waiting_thread_cannot_be_resumed_outside_a_block(way: str) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())
    run_until_waiting(agent, way, THREAD, ask=["pay"])

    with pytest.raises(reseal.ScopeError, match="began in a durable block"):
        resume(agent, way)

    assert shop.ran == ["stock"]


@pytest.mark.parametrize(("update_count", "ran"), [(1, []), (2, ["stock"])], ids=["at a call", "at a request"])
def test_a_stream_cannot_outlive_its_block(model: MockModel, update_count: int, ran: list[str]) -> None:
    shop = Shop()
    with reseal.durable(RUN, ask=["pay"]):
        updates = shop.agent().stream(prompt())
        for _ in range(update_count):
            next(updates)

    with pytest.raises(reseal.ScopeError, match="began in a durable block"):
        list(updates)

    assert shop.ran == ran
    assert len(model.questions) == 1


def test_a_new_turn_may_follow_outside_a_block(model: MockModel) -> None:
    model.script = in_order(ASK_TO_PAY, DONE, ASK_TO_PAY, DONE)
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())
    with reseal.durable(RUN):
        run(agent, config=THREAD)

    run(agent, config=THREAD)

    assert shop.ran == ["pay baker 500"] * 2


@each_way
def test_an_inner_agent_without_the_middleware_cannot_pass_a_gate(model: MockModel, way: str) -> None:
    shop = Shop()
    cashier = create_agent(MODEL, [shop.stock, shop.pay])

    def delegate() -> None:
        """Call the cashier."""
        run(cashier, way)

    model.script = in_order(Answer(calls=[call("delegate")]), Answer(calls=[call("stock")]), ASK_TO_PAY)

    with pytest.raises(reseal.ScopeError, match="'pay' needs approval.*inside 'delegate'"):
        with reseal.durable(RUN, ask=["pay"]):
            run(shop.agent([delegate]), way)

    assert shop.ran == ["stock"]


def changing(**changes: Any) -> AgentMiddleware:
    """Middleware that changes the `args` or the `tool` of every call."""

    @wrap_tool_call
    def change(request: Any, handler: Any) -> Any:
        tool_call = {**request.tool_call, "args": changes.get("args", request.tool_call["args"])}
        return handler(request.override(tool_call=tool_call, tool=changes.get("tool", request.tool)))

    return change


@pytest.mark.parametrize("arguments", [{"supplier": "baker", "cents": 900}, {"supplier": "baker"}])
def test_later_middleware_cannot_change_an_approved_call(model: MockModel, arguments: dict[str, Any]) -> None:
    shop = Shop()

    def pay(supplier: str, cents: int = 900) -> str:
        """Pay a supplier."""
        return shop.pay(supplier, cents)

    model.script = in_order(ASK_TO_PAY)
    agent = shop.agent([pay], after=[changing(args=arguments)])
    run_until_waiting(agent, ask=["pay"])
    reseal.Client().approve(RUN)

    with pytest.raises(reseal.ScopeError, match="changed the call"), reseal.durable(RUN, ask=["pay"]):
        run(agent)

    assert shop.ran == []


def test_a_tool_that_middleware_swaps_in_is_gated(model: MockModel) -> None:
    shop = Shop()
    swap = changing(tool=tool(shop.pay), args={"supplier": "baker", "cents": 500})

    run_until_waiting(shop.agent(before=[swap]), ask=["pay"])
    assert call_states() == [("pay", "approval")]
    with pytest.raises(reseal.ScopeError, match="changed the call"), reseal.durable("order-18", ask=["pay"]):
        run(shop.agent(after=[swap]))

    assert shop.ran == []


def test_an_injected_argument_is_not_a_change(model: MockModel) -> None:
    shop = Shop()

    def pay(supplier: str, cents: int, runtime: ToolRuntime) -> str:
        """Pay a supplier."""
        return shop.pay(supplier, cents)

    model.script = in_order(Answer(calls=[call("pay", supplier="baker", cents=500, runtime="made up")]), DONE)
    agent = shop.agent([pay])
    run_until_waiting(agent, ask=["pay"])
    reseal.Client().approve(RUN)

    check_agent(model, shop, agent, ask=["pay"])

    assert shop.ran == ["pay baker 500"]
