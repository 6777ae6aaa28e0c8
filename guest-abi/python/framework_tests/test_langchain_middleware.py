"""Reseal's middleware among LangChain's own: retries, fallbacks, summaries and interrupts."""

import asyncio
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
)
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from mock_model import SHOP_ANSWER, Answer, MockModel, Question, call, in_order
from mock_model import shop as shop_script
from test_langchain_support import (
    ASK_TO_PAY,
    DONE,
    MODEL,
    RUN,
    THREAD,
    Shop,
    call_states,
    check_agent,
    check_durable,
    comparable,
    each_way,
    run,
    run_until_waiting,
    tool_messages,
)

import reseal
import reseal.langchain


def failing_pay(shop: Shop, failures: int) -> Callable[..., str]:
    def pay(supplier: str, cents: int) -> str:
        """Pay a supplier."""
        shop.ran.append("pay")
        if len(shop.ran) <= failures:
            raise ConnectionError(f"the bank is busy ({len(shop.ran)})")
        return "paid"

    return pay


@each_way
@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(("failures", "result"), [(2, "paid"), (3, "ConnectionError: the bank is busy (3)")])
def test_tool_retries_run_and_are_not_repeated(
    model: MockModel, way: str, side: str, failures: int, result: str
) -> None:
    model.script = in_order(ASK_TO_PAY, DONE)
    shop = Shop()
    agent = shop.agent([failing_pay(shop, failures)], **{side: [ToolRetryMiddleware(max_retries=2, initial_delay=0)]})

    texts = check_durable(model, shop, lambda: [message.text for message in run(agent, way)["messages"]])

    assert result in texts[2]
    assert shop.ran == ["pay"] * 3


def test_each_retry_of_a_gated_call_needs_approval(model: MockModel) -> None:
    model.script = in_order(ASK_TO_PAY, DONE)
    shop = Shop()
    agent = shop.agent([failing_pay(shop, 1)], before=[ToolRetryMiddleware(initial_delay=0)])

    for attempts in range(2):
        run_until_waiting(agent, ask=["pay"])
        assert len(shop.ran) == attempts
        reseal.Client().approve(RUN)

    check_agent(model, shop, agent, ask=["pay"])
    assert shop.ran == ["pay"] * 2


def test_an_exception_that_becomes_a_message_reads_the_same_in_a_replay(model: MockModel) -> None:
    model.script = in_order(ASK_TO_PAY, DONE)
    shop = Shop()
    agent = shop.agent([failing_pay(shop, 1)], before=[ToolErrorMiddleware(lambda error, _: repr(error))])

    texts = check_durable(model, shop, lambda: [message.text for message in run(agent)["messages"]])

    assert texts[2] == "ConnectionError('the bank is busy (1)')"


@each_way
@pytest.mark.parametrize(
    "options", [{"ask": ["pay"]}, {"limits": {"model_calls_per_episode": 1}}], ids=["call", "request"]
)
def test_waiting_gets_past_middleware_that_handles_errors(way: str, options: dict[str, Any]) -> None:
    handled: list[Exception] = []

    def note(error: Exception) -> bool:
        handled.append(error)
        return True

    retries = [
        ModelRetryMiddleware(retry_on=note, initial_delay=0),
        ToolRetryMiddleware(retry_on=note, initial_delay=0),
    ]
    agent = Shop().agent(before=retries)

    with pytest.raises(reseal.Waiting), reseal.durable(RUN, **options):
        with pytest.raises(reseal.Waiting):
            run(agent, way)

    assert handled == []


@each_way
def test_a_model_retry_is_sealed_once(model: MockModel, way: str) -> None:
    model.script = in_order(Answer(status=500), ASK_TO_PAY, DONE)
    shop = Shop()
    agent = shop.agent(model=ChatOpenAI(max_retries=0), before=[ModelRetryMiddleware(initial_delay=0)])

    assert check_agent(model, shop, agent, way)["messages"][-1].text == "Done."


def test_the_reply_of_a_fallback_model_is_replayed(model: MockModel) -> None:
    model.script = lambda question: shop_script(question) if question.body["model"] == "spare" else Answer(status=500)
    shop = Shop()
    agent = shop.agent(model=ChatOpenAI(max_retries=0), after=[ModelFallbackMiddleware(ChatOpenAI(model="spare"))])

    assert check_agent(model, shop, agent)["messages"][-1].text == SHOP_ANSWER


def summarising_script() -> Callable[[Question], Answer]:
    """Every summary is different, as a real model's is."""
    agent_script = in_order(Answer(calls=[call("stock")]), ASK_TO_PAY, DONE)
    return lambda question: agent_script(question) if question.tools else Answer(f"Summary {uuid4()}")


@each_way
def test_the_summary_of_a_wrapped_model_is_replayed(model: MockModel, way: str) -> None:
    model.script = summarising_script()
    shop = Shop()
    # The agent shares the wrapped model, whose requests must still be recorded only once.
    chat = reseal.langchain.wrap(ChatOpenAI())
    agent = shop.agent(
        model=chat, before=[SummarizationMiddleware(chat, trigger=("messages", 4), keep=("messages", 2))]
    )

    state = check_agent(model, shop, agent, way, limits={"model_calls_per_episode": 4})

    assert "Summary" in state["messages"][0].text
    assert len(model.questions) == 4


def test_the_summary_of_an_unwrapped_model_diverges_with_advice(model: MockModel) -> None:
    model.script = summarising_script()
    shop = Shop()
    agent = shop.agent(before=[SummarizationMiddleware(MODEL, trigger=("messages", 4), keep=("messages", 2))])
    with reseal.durable(RUN):
        run(agent)

    with pytest.raises(reseal.Diverged, match=r"reseal\.langchain\.wrap"), reseal.durable(RUN):
        run(agent)

    assert shop.ran == ["stock", "pay baker 500"]


def test_a_wrapped_model_selects_the_same_tools_in_a_replay(model: MockModel) -> None:
    selection = Answer('{"tools": ["pay"]}')
    model.script = in_order(selection, ASK_TO_PAY, selection, DONE)
    shop = Shop()
    selector = LLMToolSelectorMiddleware(model=reseal.langchain.wrap(ChatOpenAI(model="gpt-4.1-mini")))

    check_agent(model, shop, shop.agent(before=[selector]))

    assert model.questions[1].tools == ["pay"]


def test_a_wrapped_model_records_its_own_streams(model: MockModel) -> None:
    model.script = lambda _: Answer(str(uuid4()))
    original = ChatOpenAI()
    chat = reseal.langchain.wrap(original)

    async def stream_async() -> list[Any]:
        return [chunk async for chunk in chat.astream("Two.")]

    chunks = check_durable(model, Shop(), lambda: [*chat.stream("One."), *asyncio.run(stream_async())])

    assert len(chunks) == 2
    assert len(list(chat.stream("Outside."))) > 2
    assert type(original) is ChatOpenAI
    assert reseal.langchain.wrap(chat) is chat


def test_wrap_refuses_what_is_not_a_model() -> None:
    with pytest.raises(TypeError, match="not str.*init_chat_model"):
        reseal.langchain.wrap(MODEL)


EDIT = {"type": "edit", "edited_action": {"name": "pay", "args": {"supplier": "baker", "cents": 450}}}


@each_way
@pytest.mark.parametrize(("mode", "decision"), [("batched", {"decisions": [EDIT]}), ("per_call", EDIT)])
def test_a_review_inside_one_block_is_replayed(model: MockModel, way: str, mode: Any, decision: object) -> None:
    shop = Shop()

    def program() -> dict[str, Any]:
        review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)
        agent = shop.agent(before=[review], checkpointer=InMemorySaver())
        assert "__interrupt__" in run(agent, way, config=THREAD)
        return comparable(run(agent, way, Command(resume=decision), THREAD))

    check_durable(model, shop, program)

    assert shop.ran == ["stock", "pay baker 450"]


@each_way
def test_a_review_is_resumed_in_a_later_block(model: MockModel, way: str) -> None:
    shop = Shop()

    def program() -> dict[str, Any]:
        agent = shop.agent(before=[HumanInTheLoopMiddleware({"pay": True})], checkpointer=InMemorySaver())
        with reseal.durable(RUN):
            assert "__interrupt__" in run(agent, way, config=THREAD)
        with reseal.durable(RUN):
            return comparable(run(agent, way, Command(resume={"decisions": [{"type": "approve"}]}), THREAD))

    live = program()
    assert program() == live
    with reseal.replaying(RUN):
        assert program() == live

    assert live["messages"][-1].text == SHOP_ANSWER
    assert shop.ran == ["stock", "pay baker 500"]
    assert len(model.questions) == 3


def agent_that_interrupts(shop: Shop) -> Any:
    def pay(supplier: str, cents: int) -> str:
        """Pay a supplier."""
        return shop.pay(supplier, interrupt("How much?"))

    return shop.agent([shop.stock, pay], checkpointer=InMemorySaver())


@each_way
def test_an_idempotent_tool_that_interrupts_is_resumed(model: MockModel, way: str) -> None:
    shop = Shop()

    def program() -> dict[str, Any]:
        agent = agent_that_interrupts(shop)
        state = run(agent, way, config=THREAD)
        if "__interrupt__" in state:
            state = run(agent, way, Command(resume=450), THREAD)
        return comparable(state)

    state = check_durable(model, shop, program, effects={"pay": "idempotent"})

    assert tool_messages(state)[-1].status == "success"
    assert shop.ran == ["stock", "pay baker 450"]


def test_a_write_that_interrupts_is_unknown_and_not_failed() -> None:
    shop = Shop()
    agent = agent_that_interrupts(shop)

    with pytest.raises(reseal.Waiting), reseal.durable(RUN):
        assert "__interrupt__" in run(agent, config=THREAD)
        run(agent, given=Command(resume=450), config=THREAD)
    assert call_states() == [("pay", "unknown")]
    reseal.Client().resolve(RUN, retry=True)
    with reseal.durable(RUN):
        state = run(agent, given=Command(resume=450), config=THREAD)

    assert state["messages"][-1].text == SHOP_ANSWER
    assert shop.ran == ["stock", "pay baker 450"]
