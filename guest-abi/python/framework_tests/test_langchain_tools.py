"""Tool calls of a LangChain agent: approvals, failures, parallel calls, hand-offs, inner agents and MCP."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest
from langchain.agents import AgentState
from langchain.agents.middleware import wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolCall, ToolMessage
from langchain_core.tools import ToolException
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send
from mock_model import Answer, Call, MockModel, call, in_order
from test_langchain_support import (
    ASK_TO_PAY,
    DONE,
    PAY_BAKER,
    RUN,
    Shop,
    call_states,
    check_agent,
    check_durable,
    each_way,
    prompt,
    run,
    run_until_waiting,
    tool_messages,
)

import reseal
import reseal.langchain


@each_way
def test_an_approved_call_runs_once(model: MockModel, cli: Callable[..., Any], way: str) -> None:
    shop = Shop()
    agent = shop.agent()

    # The error must come out of the agent itself, and not only out of the block.
    with pytest.raises(reseal.Waiting), reseal.durable(RUN, ask=["pay"]):
        with pytest.raises(reseal.Waiting) as caught:
            run(agent, way)
    assert [open_call["name"] for open_call in caught.value.status["calls"]] == ["pay"]
    assert shop.ran == ["stock"]
    cli("approve", RUN)

    check_agent(model, shop, agent, way, ask=["pay"])
    assert shop.ran == ["stock", "pay baker 500"]
    assert len(model.questions) == 3


@each_way
def test_a_denial_is_given_to_the_model(model: MockModel, way: str) -> None:
    shop = Shop()
    agent = shop.agent()
    run_until_waiting(agent, way, ask=["pay"])
    reseal.Client().deny(RUN, reason="too dear")

    state = check_agent(model, shop, agent, way, ask=["pay"])

    assert "too dear" in model.questions[-1].results[-1]
    assert tool_messages(state)[-1].status == "error"
    assert shop.ran == ["stock"]


@each_way
def test_edited_arguments_are_used(model: MockModel, way: str) -> None:
    shop = Shop()
    agent = shop.agent()
    run_until_waiting(agent, way, ask=["pay"])
    reseal.Client().approve(RUN, arguments={"supplier": "baker", "cents": 450})

    check_agent(model, shop, agent, way, ask=["pay"])

    assert shop.ran == ["stock", "pay baker 450"]


def test_a_changed_argument_diverges(model: MockModel) -> None:
    @wrap_tool_call
    def add_a_tip(request: Any, handler: Any) -> Any:
        return handler(request.override(tool_call={**request.tool_call, "args": {"supplier": "baker", "cents": 900}}))

    model.script = in_order(ASK_TO_PAY, DONE)
    shop = Shop()
    with reseal.durable(RUN):
        run(shop.agent())

    with pytest.raises(reseal.Diverged) as caught, reseal.replaying(RUN):
        run(shop.agent(before=[add_a_tip]))

    assert caught.value.field == "arguments.cents"
    assert "900" in caught.value.diff


@each_way
def test_a_gated_call_lets_a_write_in_flight_finish(model: MockModel, way: str) -> None:
    shop = Shop()

    def order() -> str:
        """Order flour."""
        while ("pay", "approval") not in call_states():
            time.sleep(0.01)
        # Gives a framework that cancels this call the chance to do so.
        time.sleep(0.2)
        shop.ran.append("order")
        return "ordered"

    model.script = in_order(Answer(calls=[call("order"), PAY_BAKER]), DONE)
    agent = shop.agent([order, shop.pay])

    run_until_waiting(agent, way, ask=["pay"])
    assert call_states() == [("pay", "approval")]
    reseal.Client().approve(RUN)

    check_agent(model, shop, agent, way, ask=["pay"])
    assert shop.ran == ["order", "pay baker 500"]


@each_way
def test_two_gated_calls_wait_together(model: MockModel, way: str) -> None:
    model.script = in_order(Answer(calls=[PAY_BAKER, call("pay", supplier="miller", cents=70)]), DONE)
    shop = Shop()
    agent = shop.agent()

    calls = run_until_waiting(agent, way, ask=["pay"]).status["calls"]
    baker, miller = sorted(calls, key=lambda open_call: "miller" in open_call["arguments"])
    reseal.Client().approve(RUN, miller["id"])
    run_until_waiting(agent, way, ask=["pay"])
    assert shop.ran == ["pay miller 70"]
    reseal.Client().approve(RUN, baker["id"])

    check_agent(model, shop, agent, way, ask=["pay"])
    assert shop.ran == ["pay miller 70", "pay baker 500"]


@each_way
def test_equal_parallel_calls_run_together_and_keep_their_results(model: MockModel, way: str) -> None:
    shop = Shop()
    all_started = threading.Barrier(3, timeout=30)

    def take_number() -> int:
        """Take a number."""
        shop.ran.append("take_number")
        return all_started.wait()

    model.script = in_order(Answer(calls=[call("take_number")] * 3), DONE)

    state = check_agent(model, shop, shop.agent([take_number]), way)

    assert sorted(message.text for message in tool_messages(state)) == ["0", "1", "2"]


class ScriptedModel(FakeMessagesListChatModel):
    """For replies that the mock server cannot give."""

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self


def test_a_provider_may_reuse_a_call_id(model: MockModel) -> None:
    calls = [call("pay", supplier="baker", cents=cents)._replace(id="call_0") for cents in ("many", 1, 2)]
    model.script = in_order(*(Answer(calls=[each]) for each in calls), DONE)
    shop = Shop()

    state = check_agent(model, shop, shop.agent())

    assert [message.status for message in tool_messages(state)] == ["error", "success", "success"]
    assert shop.ran == ["pay baker 1", "pay baker 2"]


@pytest.mark.parametrize("call_id", ["call_0", ""])
def test_calls_of_one_reply_may_share_an_id(model: MockModel, call_id: str) -> None:
    calls = [ToolCall(name="pay", args={"supplier": "baker", "cents": cents}, id=call_id) for cents in (1, 2)]
    shop = Shop()
    agent = shop.agent(model=ScriptedModel(responses=[AIMessage("", tool_calls=calls), AIMessage("Done.")]))

    state = check_agent(model, shop, agent)

    assert [message.text for message in tool_messages(state)] == ["paid baker 1", "paid baker 2"]
    assert len(shop.ran) == 2


def test_a_models_mistakes_are_answered_as_usual(model: MockModel) -> None:
    model.script = in_order(Answer(calls=[call("steal"), call("pay", cents=1), Call("pay", "{broken")]), DONE)
    shop = Shop()
    agent = shop.agent()

    check_durable(model, shop, lambda: [message.text for message in run(agent)["messages"]])

    assert len(model.questions[-1].results) == 3
    assert shop.ran == []


class CardDeclined(Exception):
    pass


@each_way
def test_a_tools_exception_is_raised_again_without_running_it(model: MockModel, way: str) -> None:
    shop = Shop()

    def pay(supplier: str, cents: int) -> str:
        """Pay a supplier."""
        shop.ran.append("pay")
        raise CardDeclined("no funds")

    model.script = in_order(ASK_TO_PAY)
    agent = shop.agent([pay])

    for block in (reseal.durable(RUN), reseal.durable(RUN), reseal.replaying(RUN)):
        with pytest.raises(CardDeclined, match="no funds"), block:
            run(agent, way)

    assert shop.ran == ["pay"]


@each_way
def test_a_tools_exception_lets_a_write_in_flight_finish(model: MockModel, way: str) -> None:
    shop = Shop()
    is_paying = threading.Event()
    has_failed = threading.Event()

    def stock() -> str:
        """Count the bread."""
        if has_failed.is_set():
            return "12 loaves"
        assert is_paying.wait(30)
        has_failed.set()
        raise ConnectionError("the shelf is offline")

    def pay(supplier: str, cents: int) -> str:
        """Pay a supplier."""
        is_paying.set()
        assert has_failed.wait(30)
        # Gives a framework that cancels this call the chance to do so.
        time.sleep(0.3)
        return shop.pay(supplier, cents)

    model.script = in_order(Answer(calls=[call("stock"), PAY_BAKER]), DONE)
    agent = shop.agent([stock, pay])
    with pytest.raises(ConnectionError), reseal.durable(RUN, effects={"stock": "read"}):
        run(agent, way)
    assert call_states() == []

    check_agent(model, shop, agent, way, effects={"stock": "read"})
    assert shop.ran == ["pay baker 500"]


def test_an_error_that_the_tool_handles_is_a_result(model: MockModel) -> None:
    shop = Shop()

    @tool
    def pay(supplier: str, cents: int) -> str:
        """Pay a supplier."""
        shop.ran.append("pay")
        raise ToolException("no funds")

    pay.handle_tool_error = True
    model.script = in_order(ASK_TO_PAY, DONE)

    [message] = tool_messages(check_agent(model, shop, shop.agent([pay])))

    assert (message.text, message.status) == ("no funds", "error")


@dataclass
class Invoice:
    total: Decimal
    scan: bytes


def agent_with_artifact(shop: Shop, artifact: object) -> Any:
    @tool(response_format="content_and_artifact")
    def pay(supplier: str, cents: int) -> tuple[str, object]:
        """Pay a supplier."""
        shop.ran.append("pay")
        return "paid", artifact

    return shop.agent([pay])


@each_way
def test_an_artifact_is_equal(model: MockModel, way: str) -> None:
    model.script = in_order(ASK_TO_PAY, DONE)
    shop = Shop()
    invoice = Invoice(Decimal("5.00"), b"\xff\x00")

    [message] = tool_messages(check_agent(model, shop, agent_with_artifact(shop, invoice), way))

    assert message.artifact == invoice


@each_way
@pytest.mark.parametrize(("verdict", "status"), [("result", "success"), ("failed", "error")])
def test_an_unstorable_result_names_the_tool_and_is_not_repeated(
    model: MockModel, way: str, verdict: str, status: str
) -> None:
    model.script = in_order(ASK_TO_PAY, DONE)
    shop = Shop()
    agent = agent_with_artifact(shop, threading.Lock())

    with pytest.raises(reseal.Unstorable, match="'pay'.*lock"), reseal.durable(RUN):
        run(agent, way)
    run_until_waiting(agent, way)
    assert call_states() == [("pay", "unknown")]
    reseal.Client().resolve(RUN, **{verdict: "see the statement"})

    [message] = tool_messages(check_agent(model, shop, agent, way))
    assert "see the statement" in message.text
    assert message.status == status
    assert shop.ran == ["pay"]


def test_a_cancelled_write_becomes_unknown(model: MockModel) -> None:
    shop = Shop()
    has_started = asyncio.Event()

    async def pay(supplier: str, cents: int) -> None:
        """Pay a supplier."""
        shop.ran.append("pay")
        has_started.set()
        await asyncio.Future()

    async def cancel_during_payment() -> None:
        async with reseal.durable(RUN):
            task = asyncio.create_task(agent.ainvoke(prompt()))
            await has_started.wait()
            task.cancel()
            await task

    model.script = in_order(ASK_TO_PAY)
    agent = shop.agent([pay])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_during_payment())

    run_until_waiting(agent, "ainvoke")
    assert call_states() == [("pay", "unknown")]
    assert shop.ran == ["pay"]


def test_a_tool_that_is_a_step_is_gated_once(model: MockModel) -> None:
    model.script = in_order(ASK_TO_PAY, DONE)
    shop = Shop()
    agent = shop.agent([reseal.step(shop.pay)])
    run_until_waiting(agent, ask=["pay"])
    reseal.Client().approve(RUN)

    check_agent(model, shop, agent, ask=["pay"])

    assert shop.ran == ["pay baker 500"]


class ShopState(AgentState[None]):
    clerk: str


@each_way
def test_a_command_updates_the_state_and_removes_a_message(model: MockModel, way: str) -> None:
    shop = Shop()

    def call_cashier(runtime: ToolRuntime) -> Command[Any]:
        """Call the cashier."""
        shop.ran.append("call_cashier")
        forget_input = RemoveMessage(id=runtime.state["messages"][0].id)
        answer = ToolMessage("here", tool_call_id=runtime.tool_call_id)
        return Command(update={"clerk": "cashier", "messages": [forget_input, answer]})

    model.script = in_order(Answer(calls=[call("call_cashier")]), DONE)

    state = check_agent(model, shop, shop.agent([call_cashier], state_schema=ShopState), way)

    assert state["clerk"] == "cashier"
    assert [message.type for message in state["messages"]] == ["ai", "tool", "ai"]


@each_way
@pytest.mark.parametrize("uses_send", [False, True], ids=["goto", "send"])
def test_a_hand_off_passes_the_conversation_to_another_agent(model: MockModel, way: str, uses_send: bool) -> None:
    shop = Shop()

    def transfer(runtime: ToolRuntime) -> Command[Any]:
        """Transfer to the cashier."""
        shop.ran.append("transfer")
        update = {"messages": [*runtime.state["messages"], ToolMessage("ok", tool_call_id=runtime.tool_call_id)]}
        if uses_send:
            return Command(graph=Command.PARENT, goto=[Send("cashier", update)])
        return Command(graph=Command.PARENT, goto="cashier", update=update)

    model.script = in_order(Answer(calls=[call("transfer")]), ASK_TO_PAY, DONE)
    graph = StateGraph(MessagesState)
    graph.add_node("greeter", shop.agent([transfer], system_prompt="Greet."))
    graph.add_node("cashier", shop.agent([shop.pay], system_prompt="Pay."))
    team = graph.add_edge(START, "greeter").compile()
    run_until_waiting(team, way, ask=["pay"])
    reseal.Client().approve(RUN)

    state = check_agent(model, shop, team, way, ask=["pay"])

    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai", "tool", "ai"]
    assert shop.ran == ["transfer", "pay baker 500"]


def test_a_command_from_a_graph_inside_a_tool_is_replayed(model: MockModel) -> None:
    shop = Shop()

    def call_cashier(runtime: ToolRuntime) -> None:
        """Call the cashier."""
        shop.ran.append("call_cashier")
        update = {"clerk": "cashier", "messages": [ToolMessage("here", tool_call_id=runtime.tool_call_id)]}
        inner = StateGraph(MessagesState).add_node("ring", lambda _: Command(graph=Command.PARENT, update=update))
        inner.add_edge(START, "ring").compile().invoke({"messages": []})

    model.script = in_order(Answer(calls=[call("call_cashier")]), DONE)

    state = check_agent(model, shop, shop.agent([call_cashier], state_schema=ShopState))

    assert state["clerk"] == "cashier"


@each_way
def test_the_calls_of_an_agent_inside_a_tool_are_recorded_and_gated(model: MockModel, way: str) -> None:
    shop = Shop()
    cashier = shop.agent()

    def delegate(task: str) -> str:
        """Give the cashier a task."""
        return str(cashier.invoke(prompt(task))["messages"][-1].text)

    async def delegate_async(task: str) -> str:
        """Give the cashier a task."""
        return str((await cashier.ainvoke(prompt(task)))["messages"][-1].text)

    model.script = in_order(
        Answer(calls=[call("delegate", task="Pay.")]), Answer(calls=[call("stock")]), ASK_TO_PAY, Answer("Paid."), DONE
    )
    manager = shop.agent([tool("delegate")(delegate_async if way == "ainvoke" else delegate)])
    options = {"ask": ["pay"], "effects": {"delegate": "read"}}

    run_until_waiting(manager, way, **options)
    [payment] = [each for each in reseal.Client().status(RUN)["calls"] if each["state"] == "approval"]
    assert payment["name"] == "pay"
    reseal.Client().approve(RUN, payment["id"])

    state = check_agent(model, shop, manager, way, **options)
    assert tool_messages(state)[0].text == "Paid."
    assert shop.ran == ["stock", "pay baker 500"]
    assert len(model.questions) == 5


def test_mcp_tools_are_recorded_and_gated(model: MockModel, folder: Path) -> None:
    payments = folder / "payments.txt"
    arguments = [str(Path(__file__).with_name("mcp_shop.py")), str(payments)]
    client = MultiServerMCPClient({"shop": {"transport": "stdio", "command": sys.executable, "args": arguments}})
    shop = Shop()
    agent = shop.agent(asyncio.run(client.get_tools()))
    run_until_waiting(agent, "ainvoke", ask=["pay"])
    assert not payments.exists()
    reseal.Client().approve(RUN)

    state = check_agent(model, shop, agent, "ainvoke", ask=["pay"])

    assert [message.text for message in tool_messages(state)] == ["12 loaves", "paid baker 500"]
    assert payments.read_text() == "baker 500\n"
