"""Conversations of several turns with the OpenAI Agents SDK, in each of its ways to keep a history."""

import asyncio
from collections.abc import Callable
from typing import Any

import pytest
from agents import OpenAIResponsesCompactionSession, RunState, SessionSettings, SQLiteSession
from mock_model import Answer, MockModel, call, in_order
from test_openai_agents_support import (
    DONE,
    PAY,
    RUN,
    Result,
    Shop,
    check_durable,
    contents,
    run,
    run_streamed,
    run_until_waiting,
)

import reseal

both_runners = pytest.mark.parametrize("runner", [run, run_streamed])


def by_input_list(shop: Shop, earlier: Result) -> Result:
    return run(shop.agent(), [*earlier.to_input_list(), {"role": "user", "content": "500 cents."}])


def by_response_id(shop: Shop, earlier: Result) -> Result:
    return run(shop.agent(), "500 cents.", previous_response_id=earlier.last_response_id)


SecondTurn = Callable[[Shop, Result], Result]
both_second_turns = pytest.mark.parametrize("second_turn", [by_input_list, by_response_id])


@pytest.fixture(autouse=True)
def _two_turns(model: MockModel) -> None:
    model.script = in_order(Answer("How much?"), Answer(calls=[PAY]), DONE)


@both_second_turns
def test_a_second_turn_in_the_same_block(model: MockModel, second_turn: SecondTurn) -> None:
    shop = Shop()

    result = check_durable(lambda: second_turn(shop, run(shop.agent())), model, shop.ran)

    assert result.final_output == "Done."
    assert shop.ran == ["pay baker 500"]


@both_second_turns
def test_a_second_turn_in_a_later_block(model: MockModel, second_turn: SecondTurn) -> None:
    shop = Shop()
    with reseal.durable(RUN, ask=["pay"]):
        first = run(shop.agent())

    run_until_waiting(lambda: second_turn(shop, first), ask=["pay"])
    reseal.Client().approve(RUN)
    with reseal.durable(RUN, ask=["pay"]):
        second = second_turn(shop, first)
    with reseal.durable(RUN, ask=["pay"]):
        assert contents(second_turn(shop, first)) == contents(second)
    with reseal.replaying(RUN):
        assert contents(second_turn(shop, run(shop.agent()))) == contents(second)

    assert len(model.questions) == 3
    assert shop.ran == ["pay baker 500"]


def stored(history: SQLiteSession) -> list[Any]:
    return asyncio.run(history.get_items(limit=100))


def outline(history: SQLiteSession) -> list[str]:
    return [item.get("role") or item["type"] for item in stored(history)]


TWO_TURNS = ["user", "assistant", "user", "function_call", "function_call_output", "assistant"]


@both_runners
@pytest.mark.parametrize("database", ["history.db", ":memory:"])
def test_a_session_gets_each_item_once(model: MockModel, runner: Callable[..., Result], database: str) -> None:
    shop = Shop()
    histories: list[SQLiteSession] = []

    def program() -> Result:
        histories.append(SQLiteSession("baker", database))
        runner(shop.agent(), session=histories[-1])
        return runner(shop.agent(), "500 cents.", session=histories[-1])

    run_until_waiting(program, ask=["pay"])
    reseal.Client().approve(RUN)
    result = check_durable(program, model, shop.ran, ask=["pay"])

    _, resumed, restarted, _ = histories
    assert outline(resumed) == TWO_TURNS
    assert stored(restarted) == stored(resumed) == result.to_input_list()
    assert shop.ran == ["pay baker 500"]


def test_a_session_with_a_run_for_each_turn(model: MockModel) -> None:
    shop = Shop()
    history = SQLiteSession("baker", session_settings=SessionSettings(limit=1))
    with reseal.durable("first-turn"):
        run(shop.agent(), session=history)

    check_durable(lambda: run(shop.agent(), "500 cents.", session=history), model, shop.ran)

    assert outline(history) == TWO_TURNS
    assert len(model.questions[1].messages) == 2


def test_a_session_keeps_what_was_added_while_a_run_waited(model: MockModel) -> None:
    shop = Shop()
    history = SQLiteSession("baker")
    model.script = in_order(Answer(calls=[PAY]), DONE)
    run_until_waiting(lambda: run(shop.agent(), session=history), ask=["pay"])
    asyncio.run(history.add_items([{"role": "system", "content": "The shop has closed."}]))
    reseal.Client().approve(RUN)

    check_durable(lambda: run(shop.agent(), session=history), model, shop.ran, ask=["pay"])

    assert outline(history) == ["user", "system", "function_call", "function_call_output", "assistant"]


@both_runners
@pytest.mark.parametrize("has_session", [False, True])
@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_saved_state_continues_in_a_later_block(
    model: MockModel, runner: Callable[..., Result], has_session: bool, decision: str
) -> None:
    shop = Shop()
    shop.pay.needs_approval = True
    model.script = in_order(Answer(calls=[call("stock"), PAY]), DONE)
    agent = shop.agent()
    history = SQLiteSession("baker") if has_session else None

    def start() -> str:
        return runner(agent, session=history).to_state().to_string()

    def resume(saved: str) -> Any:
        state = asyncio.run(RunState.from_string(agent, saved))
        getattr(state, decision)(state.get_interruptions()[0])
        return runner(agent, state, session=history).to_input_list()

    with reseal.durable(RUN):
        saved = start()
    with reseal.durable(RUN):
        items = resume(saved)
    with reseal.durable(RUN):
        assert resume(saved) == items
    with reseal.durable(RUN):
        assert resume(start()) == items
    if history is not None:
        assert stored(history) == items
        history = SQLiteSession("baker")
    with reseal.replaying(RUN):
        assert resume(start()) == items

    assert shop.ran == (["stock", "pay baker 500"] if decision == "approve" else ["stock"])
    assert len(model.questions) == 2


def test_a_replay_leaves_a_session_alone() -> None:
    with reseal.durable(RUN):
        run(Shop().agent(), session=SQLiteSession("baker"))
    history = SQLiteSession("baker")

    with reseal.replaying(RUN):
        run(Shop().agent(), session=history)

    assert stored(history) == []


def test_a_sessions_next_turn_under_the_same_name_diverges(model: MockModel) -> None:
    history = SQLiteSession("baker")
    with reseal.durable(RUN):
        run(Shop().agent(), session=history)

    with pytest.raises(reseal.Diverged, match="500 cents"), reseal.durable(RUN):
        run(Shop().agent(), "500 cents.", session=history)

    assert len(model.questions) == 1


def test_a_session_that_the_provider_rewrites_is_refused(model: MockModel) -> None:
    history = OpenAIResponsesCompactionSession("baker", SQLiteSession("baker"))

    with pytest.raises(reseal.ResealError, match="use a local session"), reseal.durable(RUN):
        run(Shop().agent(), session=history)

    assert model.questions == []
