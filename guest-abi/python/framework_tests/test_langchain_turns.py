"""Conversations of several turns, with and without a LangGraph checkpointer."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openai
import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    before_model,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from mock_model import Answer, MockModel, Question, call, in_order
from test_langchain_support import (
    ASK_TO_PAY,
    DONE,
    PAY_BAKER,
    RUN,
    THREAD,
    Shop,
    check_durable,
    comparable,
    each_way,
    prompt,
    resume,
    run,
    run_until_waiting,
)

import reseal
import reseal.langchain

ONE_TURN = ["human", "ai", "tool", "ai"]
WAITING_STATUS = 3


def pay_whoever_is_named(question: Question) -> Answer:
    """Pays once for each message of the user, so an input that is doubled is paid twice."""
    if len(question.results) < len(question.inputs):
        return Answer(calls=[call("pay", supplier=question.inputs[-1], cents=1)])
    return DONE


@pytest.fixture(autouse=True)
def script(model: MockModel) -> None:
    model.script = pay_whoever_is_named


@pytest.fixture
def saver() -> Iterator[Any]:
    with SqliteSaver.from_conn_string("threads.db") as saver:
        yield saver


def followed_by(state: dict[str, Any], text: str) -> dict[str, Any]:
    return {"messages": [*state["messages"], *prompt(text)["messages"]]}


def types_of(state: dict[str, Any]) -> list[str]:
    return [message.type for message in state["messages"]]


@each_way
@pytest.mark.parametrize("has_checkpointer", [False, True])
def test_two_turns_in_one_block(model: MockModel, way: str, has_checkpointer: bool) -> None:
    shop = Shop()

    def program() -> dict[str, Any]:
        agent = shop.agent(checkpointer=InMemorySaver() if has_checkpointer else None)
        first = run(agent, way, prompt("baker"), THREAD)
        return comparable(run(agent, way, prompt("baker") if has_checkpointer else followed_by(first, "baker"), THREAD))

    assert types_of(check_durable(model, shop, program)) == ONE_TURN * 2
    assert shop.ran == ["pay baker 1"] * 2


@pytest.mark.parametrize("has_checkpointer", [False, True])
def test_a_later_block_is_the_next_turn(model: MockModel, has_checkpointer: bool) -> None:
    shop = Shop()

    def program() -> dict[str, Any]:
        agent = shop.agent(checkpointer=InMemorySaver() if has_checkpointer else None)
        state: dict[str, Any] = {"messages": []}
        for text in ("baker", "miller", "baker"):
            with reseal.durable(RUN):
                state = run(agent, given=prompt(text) if has_checkpointer else followed_by(state, text), config=THREAD)
        return comparable(state)

    live = program()
    assert program() == live
    with reseal.replaying(RUN):
        assert program() == live

    assert shop.ran == ["pay baker 1", "pay miller 1", "pay baker 1"]
    assert len(model.questions) == 6


def test_without_a_checkpointer_a_later_block_may_repeat_its_input() -> None:
    shop = Shop()
    state: dict[str, Any] = {"messages": []}

    for _ in range(2):
        with reseal.durable(RUN):
            state = run(shop.agent(), given=followed_by(state, "baker"), config=THREAD)

    assert shop.ran == ["pay baker 1"] * 2


@each_way
def test_a_thread_that_is_kept_does_not_double_the_input(model: MockModel, way: str) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())
    run_until_waiting(agent, way, THREAD, ask=["pay"])
    run_until_waiting(agent, way, THREAD, ask=["pay"])
    reseal.Client().approve(RUN)

    state = check_durable(model, shop, lambda: run(agent, way, config=THREAD), ask=["pay"])

    assert types_of(state) == ONE_TURN
    assert len(shop.ran) == 1


def test_an_input_that_got_no_reply_is_not_doubled(model: MockModel, saver: Any) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=saver)
    given = {"messages": [("system", "Be brief."), ("user", "baker")]}
    model.script = in_order()
    with pytest.raises(openai.BadRequestError), reseal.durable(RUN):
        run(agent, given=given, config=THREAD)
    model.script = pay_whoever_is_named

    state = check_durable(model, shop, lambda: run(agent, given=given, config=THREAD))

    assert types_of(state) == ["system", *ONE_TURN]


@pytest.mark.parametrize("is_one_block", [False, True])
def test_a_second_turn_that_waited_continues_on_a_kept_thread(saver: Any, is_one_block: bool) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=saver)

    def say(*texts: str) -> dict[str, Any]:
        with reseal.durable(RUN, ask=["pay"]):
            return [run(agent, given=prompt(text), config=THREAD) for text in texts][-1]

    for texts in [("baker", "miller")] * 2 if is_one_block else [("baker",), ("miller",)]:
        with pytest.raises(reseal.Waiting):
            say(*texts)
        reseal.Client().approve(RUN)
        if not is_one_block:
            say(*texts)

    assert types_of(say(*texts)) == ONE_TURN * 2
    assert shop.ran == ["pay baker 1", "pay miller 1"]


def test_another_run_on_the_thread_keeps_its_history(saver: Any) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=saver)

    for name in ("turn-1", "turn-2", "turn-2"):
        with reseal.durable(name):
            state = run(agent, given=prompt("baker"), config=THREAD)

    assert types_of(state) == ONE_TURN * 2
    assert shop.ran == ["pay baker 1"] * 2


def test_a_new_input_on_a_thread_that_waits_diverges(saver: Any) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=saver)
    run_until_waiting(agent, config=THREAD, ask=["pay"])

    with pytest.raises(reseal.Diverged), reseal.durable(RUN, ask=["pay"]):
        run(agent, given=prompt("miller"), config=THREAD)

    assert shop.ran == []


@each_way
def test_an_input_with_its_own_id_is_recognised_on_a_kept_thread(model: MockModel, way: str) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())

    def program() -> dict[str, Any]:
        return run(agent, way, {"messages": [HumanMessage("baker", id="message-1")]}, THREAD)

    with pytest.raises(reseal.Waiting), reseal.durable(RUN, ask=["pay"]):
        program()
    reseal.Client().approve(RUN)

    assert types_of(check_durable(model, shop, program, ask=["pay"])) == ONE_TURN
    assert shop.ran == ["pay baker 1"]


@pytest.mark.parametrize("first_ignore", [r"Today is \w+", ()], ids=["from the start", "added later"])
def test_ignored_text_does_not_make_an_input_a_new_turn(first_ignore: Any) -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())

    for day, ignore in [("Monday", first_ignore), ("Tuesday", r"Today is \w+"), ("Friday", r"Today is \w+")]:
        with reseal.durable(RUN, ignore=ignore):
            state = run(agent, given=prompt(f"Today is {day}"), config=THREAD)

    assert types_of(state) == ONE_TURN
    assert len(shop.ran) == 1


def test_a_pattern_that_python_cannot_apply_is_refused(model: MockModel) -> None:
    with pytest.raises(reseal.Stopped, match="must also accept"), reseal.durable(RUN, ignore=r"(?<day>\w+day)"):
        run(Shop().agent(checkpointer=InMemorySaver()), config=THREAD)

    assert model.questions == []


def test_inputs_that_only_end_alike_are_different_turns() -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())

    for supplier in ("baker", "miller"):
        with reseal.durable(RUN):
            run(agent, given={"messages": [("user", supplier), ("system", "Be brief.")]}, config=THREAD)

    assert shop.ran == ["pay baker 1", "pay miller 1"]


def test_a_turn_that_middleware_ended_is_not_repeated(model: MockModel) -> None:
    shop = Shop()
    agent = shop.agent(before=[ModelCallLimitMiddleware(run_limit=1)], checkpointer=InMemorySaver())

    for _ in range(2):
        with reseal.durable(RUN):
            state = run(agent, given=prompt("baker"), config=THREAD)

    assert types_of(state) == ONE_TURN
    assert shop.ran == ["pay baker 1"]


def test_a_thread_that_lost_its_input_is_not_taken_for_a_new_turn(model: MockModel) -> None:
    @before_model
    def summarise(state: Any, _: Any) -> Any:
        first, *rest = state["messages"]
        return {"messages": [HumanMessage("A summary.", id=first.id)]} if rest else None

    shop = Shop()
    agent = shop.agent(before=[summarise], checkpointer=InMemorySaver())
    with reseal.durable(RUN):
        run(agent, given=prompt("baker"), config=THREAD)

    with pytest.raises(reseal.Stopped, match="has had this input before"), reseal.durable(RUN):
        run(agent, given=prompt("baker"), config=THREAD)
    with reseal.durable(RUN):
        run(agent, given=prompt("baker"), config={"configurable": {"thread_id": "new"}})

    assert shop.ran == ["pay baker 1"]


def test_a_turn_that_was_not_recorded_is_not_dropped() -> None:
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())
    with reseal.durable(RUN):
        run(agent, given=prompt("baker"), config=THREAD)
    run(agent, given=prompt("miller"), config=THREAD)

    with pytest.raises(reseal.Stopped, match="has had this input before"), reseal.durable(RUN):
        run(agent, given=prompt("baker"), config=THREAD)

    assert types_of(agent.get_state(THREAD).values)[:8] == ONE_TURN * 2
    assert shop.ran == ["pay baker 1", "pay miller 1"]


def test_a_fork_can_run_again_on_its_own_thread(cli: Any) -> None:
    shop = Shop()
    with reseal.durable(RUN):
        run(shop.agent(checkpointer=InMemorySaver()), given=prompt("baker"), config=THREAD)
    cli("fork", RUN, "copy")
    agent = shop.agent(checkpointer=InMemorySaver())

    for _ in range(2):
        with reseal.durable("copy"):
            state = run(agent, given=prompt("baker"), config=THREAD)

    assert types_of(state) == ONE_TURN
    assert shop.ran == ["pay baker 1"]


@each_way
@pytest.mark.parametrize("is_node", [False, True], ids=["agent", "node"])
def test_a_thread_is_resumed_after_an_approval(model: MockModel, way: str, is_node: bool) -> None:
    model.script = in_order(Answer(calls=[call("stock"), PAY_BAKER]), DONE)
    shop = Shop()
    if is_node:
        graph = StateGraph(MessagesState).add_node("cashier", shop.agent()).add_edge(START, "cashier")
        agent = graph.compile(checkpointer=InMemorySaver())
    else:
        agent = shop.agent(checkpointer=InMemorySaver())
    run_until_waiting(agent, way, THREAD, ask=["pay"])
    reseal.Client().approve(RUN)

    with reseal.durable(RUN, ask=["pay"]):
        state = resume(agent, way)

    assert types_of(state) == ["human", "ai", "tool", "tool", "ai"]
    assert shop.ran == ["stock", "pay baker 500"]


def test_a_second_turn_that_got_no_reply_is_resumed(model: MockModel) -> None:
    model.script = in_order(ASK_TO_PAY, DONE, Answer(status=400), DONE)
    shop = Shop()
    agent = shop.agent(checkpointer=InMemorySaver())
    with pytest.raises(openai.BadRequestError), reseal.durable(RUN):
        run(agent, given=prompt("baker"), config=THREAD)
        run(agent, given=prompt("Thanks."), config=THREAD)

    with reseal.durable(RUN):
        assert types_of(resume(agent)) == [*ONE_TURN, "human", "ai"]


@each_way
@pytest.mark.parametrize(
    ("memory", "restart"),
    [("none", "resume"), ("none", "again"), ("shared", "again"), ("own", "resume"), ("own", "again")],
)
def test_an_agent_inside_a_tool_continues_on_a_kept_thread(
    model: MockModel, way: str, memory: str, restart: str
) -> None:
    shop = Shop()
    cashier = shop.agent(checkpointer={"none": None, "shared": True, "own": InMemorySaver()}[memory])
    config = {"configurable": {"thread_id": "till"}} if memory == "own" else None

    def delegate() -> str:
        """Call the cashier."""
        return str(run(cashier, way, config=config)["messages"][-1].text)

    ask_cashier = Answer(calls=[call("delegate")])
    model.script = in_order(ask_cashier, Answer(calls=[call("stock")]), ASK_TO_PAY, DONE, ask_cashier, DONE, DONE)
    manager = shop.agent([delegate], checkpointer=InMemorySaver())
    options = {"ask": ["pay"], "effects": {"delegate": "read"}}
    calls = run_until_waiting(manager, way, THREAD, **options).status["calls"]
    reseal.Client().approve(RUN, next(each["id"] for each in calls if each["name"] == "pay"))

    with reseal.durable(RUN, **options):
        state = resume(manager, way) if restart == "resume" else run(manager, way, config=THREAD)

    assert types_of(state) == ["human", "ai", "tool", "ai", "tool", "ai"]
    assert shop.ran == ["stock", "pay baker 500"]
    # To a cashier that remembers, the second call is a new turn, although its input is the same.
    assert len(model.questions[-2].inputs) == (1 if memory == "none" else 2)


def test_an_interrupt_inside_a_tool_repeats_no_earlier_agent(model: MockModel) -> None:
    shop = Shop()
    cashier = shop.agent()
    clerk = shop.agent(before=[HumanInTheLoopMiddleware({"stock": True})])

    def delegate() -> None:
        """Call the cashier, and then the clerk."""
        run(cashier)
        run(clerk, given=prompt("Count."))

    model.script = in_order(
        Answer(calls=[call("delegate")]), ASK_TO_PAY, DONE, Answer(calls=[call("stock")]), DONE, DONE
    )
    manager = shop.agent([delegate], checkpointer=InMemorySaver())

    with reseal.durable(RUN, effects={"delegate": "read"}):
        assert "__interrupt__" in run(manager, config=THREAD)
        state = run(manager, given=Command(resume={"decisions": [{"type": "approve"}]}), config=THREAD)

    assert types_of(state) == ONE_TURN
    assert shop.ran == ["pay baker 500", "stock"]


@pytest.mark.parametrize("gated", ["stock", "pay"])
@pytest.mark.parametrize("restart", ["resume", "again"])
def test_agents_that_are_nodes_never_see_a_doubled_input(model: MockModel, gated: str, restart: str) -> None:
    model.script = in_order(Answer(calls=[call("stock")]), DONE, ASK_TO_PAY, DONE, DONE, DONE)
    shop = Shop()
    graph = StateGraph(MessagesState).add_sequence([("clerk", shop.agent()), ("cashier", shop.agent())])
    team = graph.add_edge(START, "clerk").compile(checkpointer=InMemorySaver())
    run_until_waiting(team, config=THREAD, ask=[gated])
    reseal.Client().approve(RUN)

    with reseal.durable(RUN, ask=[gated]):
        resume(team) if restart == "resume" else run(team, config=THREAD)
    for text in ("Pay the baker.", "Thanks."):
        with reseal.durable(RUN, ask=[gated]):
            run(team, given=prompt(text), config=THREAD)

    inputs = [question.inputs for question in model.questions]
    assert inputs == [["Pay the baker."]] * 4 + [["Pay the baker.", "Thanks."]] * 2
    assert shop.ran == ["stock", "pay baker 500"]


def crashing_program(argument: str, environment: dict[str, str]) -> None:
    """Kills its process at the point that `argument` names. With `resume`, it gives LangGraph no input."""
    os.environ.update(environment)

    def reach(point: str) -> None:
        if point == argument:
            os.kill(os.getpid(), signal.SIGKILL)

    def pay(supplier: str, cents: int) -> str:
        """Pay a supplier."""
        with open("payments.txt", "a") as payments:
            payments.write("paid\n")
        reach("paying")
        return "paid"

    @wrap_model_call
    def after_reply(request: Any, handler: Any) -> Any:
        response = handler(request)
        reach("asked" if response.result[0].tool_calls else "answered")
        return response

    @wrap_tool_call
    def after_result(request: Any, handler: Any) -> Any:
        result = handler(request)
        reach("paid")
        return result

    try:
        with SqliteSaver.from_conn_string("threads.db") as saver, reseal.durable(RUN):
            agent = Shop().agent([pay], before=[after_reply, after_result], checkpointer=saver)
            state = agent.invoke(None if argument == "resume" else prompt("baker"), THREAD, durability="sync")
            reach("returned")
    except reseal.Waiting:
        sys.exit(WAITING_STATUS)
    assert types_of(state) == ONE_TURN


def exit_status_of_crashing_program(argument: str) -> int | None:
    """Importing LangChain takes seconds, so each process is forked from a server that has done it once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "langchain_openai", "openai.resources", "reseal.langchain"])
    process = context.Process(target=crashing_program, args=(argument, dict(os.environ)))
    process.start()
    process.join()
    return process.exitcode


@pytest.mark.parametrize(
    ("point", "restart"),
    [
        ("asked", "again"),
        ("paying", "again"),
        ("paid", "again"),
        ("paid", "resume"),
        ("answered", "resume"),
        ("returned", "again"),
    ],
)
def test_a_kill_with_a_persistent_checkpointer_repeats_nothing(model: MockModel, point: str, restart: str) -> None:
    assert exit_status_of_crashing_program(point) == -signal.SIGKILL
    if point == "paying":
        assert exit_status_of_crashing_program(restart) == WAITING_STATUS
        reseal.Client().resolve(RUN, result="paid")

    assert exit_status_of_crashing_program(restart) == 0
    assert Path("payments.txt").read_text() == "paid\n"
    assert len(model.questions) == 2
