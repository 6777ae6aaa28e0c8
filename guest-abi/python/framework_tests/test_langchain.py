"""Model requests of a LangChain agent: recording, streaming, structured output, divergence and budgets."""

import asyncio
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import openai
import pytest
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.messages.content import create_text_block
from langchain_openai import ChatOpenAI
from mock_model import SHOP_ANSWER, Answer, MockModel, Question, call, in_order
from pydantic import BaseModel, Field, SecretStr, field_validator
from test_langchain_support import (
    ASK_TO_PAY,
    DONE,
    MODEL,
    PAY_BAKER,
    RUN,
    Shop,
    call_states,
    check_agent,
    check_durable,
    comparable,
    each_way,
    prompt,
    run,
    run_until_waiting,
)

import reseal
import reseal.langchain


@each_way
@pytest.mark.parametrize("uses_responses", [False, True], ids=["chat", "responses"])
def test_a_run_is_recorded_and_verifies(
    model: MockModel, cli: Callable[..., Any], way: str, uses_responses: bool
) -> None:
    shop = Shop()
    agent = shop.agent(model=ChatOpenAI(model="gpt-4.1-mini", use_responses_api=True) if uses_responses else MODEL)

    state = check_agent(model, shop, agent, way)

    assert state["messages"][-1].text == SHOP_ANSWER
    assert shop.ran == ["stock", "pay baker 500"]
    assert len(model.questions) == 3
    assert cli("status", RUN)["state"] == "finished"
    assert cli("status", RUN)["text"] == SHOP_ANSWER
    cli("verify", "run.car", status=0)


@each_way
def test_outside_a_block_nothing_is_recorded(model: MockModel, folder: Path, way: str) -> None:
    shop = Shop()
    agent = shop.agent(model=reseal.langchain.wrap(ChatOpenAI()))

    run(agent, way)
    state = run(agent, way)

    assert state["messages"][-1].text == SHOP_ANSWER
    assert shop.ran == ["stock", "pay baker 500"] * 2
    assert list(folder.iterdir()) == []


def test_the_provider_gets_the_same_requests_as_without_the_block(model: MockModel) -> None:
    model.script = lambda question: DONE if question.results else Answer(calls=[PAY_BAKER._replace(id="call_0")])
    agent = Shop().agent(system_prompt="Be brief.")

    run(agent)
    with reseal.durable(RUN):
        run(agent)

    assert model.questions[2:] == model.questions[:2]


def test_importing_reseal_does_not_import_langchain() -> None:
    code = "import sys, reseal; print([name for name in sys.modules if name.startswith('lang')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def stream(agent: Any, way: str, mode: str) -> list[Any]:
    async def collect() -> list[Any]:
        return [item async for item in agent.astream(prompt(), stream_mode=mode)]

    return asyncio.run(collect()) if way == "astream" else list(agent.stream(prompt(), stream_mode=mode))


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_updates_are_streamed_alike_live_and_replayed(model: MockModel, way: str) -> None:
    shop = Shop()
    agent = shop.agent()

    updates = check_durable(model, shop, lambda: stream(agent, way, "updates"))

    assert [node for update in updates for node in update] == ["model", "tools", "model", "tools", "model"]


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_live_tokens_stream_and_a_replay_yields_whole_messages(model: MockModel, way: str) -> None:
    shop = Shop()
    agent = shop.agent()

    with reseal.durable(RUN):
        live = [message for message, _ in stream(agent, way, "messages")]
    with reseal.durable(RUN):
        restarted = [message for message, _ in stream(agent, way, "messages")]
    with reseal.replaying(RUN):
        replayed = [message for message, _ in stream(agent, way, "messages")]

    tokens = [message.text for message in live if isinstance(message, AIMessageChunk) and message.text]
    assert len(tokens) > 1
    assert "".join(tokens) == SHOP_ANSWER
    assert [message.text for message in replayed] == ["", "12 loaves", "", "paid baker 500", SHOP_ANSWER]
    assert restarted == replayed
    assert len(model.questions) == 3
    assert shop.ran == ["stock", "pay baker 500"]


def test_a_token_reaches_the_program_before_its_reply_is_sealed(model: MockModel) -> None:
    model.script = in_order(Answer("A reply that is long enough to be cut off.", is_cut_off=True), DONE)
    agent = Shop().agent()
    tokens = []

    with pytest.raises(Exception, match="(?i)connection"), reseal.durable(RUN):
        for message, _ in agent.stream(prompt(), stream_mode="messages"):
            tokens.append(message.text)

    assert "".join(tokens).startswith("A repl")
    with reseal.durable(RUN):
        assert run(agent)["messages"][-1].text == "Done."


@each_way
def test_a_providers_error_seals_nothing(model: MockModel, way: str) -> None:
    model.script = in_order(ASK_TO_PAY, Answer(status=400), DONE)
    shop = Shop()
    agent = shop.agent()

    with pytest.raises(openai.BadRequestError), reseal.durable(RUN):
        run(agent, way)

    assert check_agent(model, shop, agent, way)["messages"][-1].text == "Done."
    assert shop.ran == ["pay baker 500"]


class Receipt(BaseModel):
    """Parsing the reply again would give another `number`, and validating a dump would double `cents` again."""

    cents: int
    number: str = Field(default_factory=lambda: uuid4().hex)

    @field_validator("cents")
    @classmethod
    def double(cls, cents: int) -> int:
        return cents * 2


@dataclass
class ReceiptRecord:
    cents: int


UNTITLED_SCHEMA = {"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]}
TITLED_SCHEMA = {"title": "Receipt", **UNTITLED_SCHEMA}
STRATEGIES = {"tool": ToolStrategy, "provider": ProviderStrategy, "auto": lambda schema: schema}


@each_way
@pytest.mark.parametrize(
    ("strategy", "schema", "expected_type"),
    [
        *(
            pytest.param(strategy, schema, expected_type, id=f"{expected_type.__name__}-{name}")
            for name, strategy in STRATEGIES.items()
            for schema, expected_type in [(Receipt, Receipt), (ReceiptRecord, ReceiptRecord), (TITLED_SCHEMA, dict)]
        ),
        # With the other strategies, LangChain itself refuses a schema with no title.
        pytest.param(ToolStrategy, UNTITLED_SCHEMA, dict, id="untitled-tool"),
    ],
)
def test_structured_output_is_equal(
    model: MockModel, way: str, strategy: Any, schema: Any, expected_type: type
) -> None:
    def answer(question: Question) -> Answer:
        if not question.results:
            return ASK_TO_PAY
        if "response_format" in question.body:
            return Answer('{"cents": 500}')
        return Answer(calls=[call(question.tools[-1], cents=500)])

    model.script = answer
    shop = Shop()

    # A new agent each time, because LangChain gives an untitled schema a random name.
    state = check_durable(model, shop, lambda: comparable(run(shop.agent(response_format=strategy(schema)), way)))

    assert type(state["structured_response"]) is expected_type
    assert shop.ran == ["pay baker 500"]
    assert call_states() == []


def test_invalid_structured_output_is_corrected_once(model: MockModel) -> None:
    model.script = in_order(Answer(calls=[call("Receipt", cents="many")]), Answer(calls=[call("Receipt", cents=5)]))
    shop = Shop()

    state = check_agent(model, shop, shop.agent(response_format=ToolStrategy(Receipt)))

    assert state["structured_response"].cents == 10


class Login(BaseModel):
    password: SecretStr


@each_way
def test_structured_output_that_is_not_data_is_an_error(model: MockModel, way: str) -> None:
    model.script = in_order(Answer(calls=[call("Login", password="x")]))

    with pytest.raises(reseal.Unstorable, match="model's response.*SecretStr"), reseal.durable(RUN):
        run(Shop().agent(response_format=ToolStrategy(Login)), way)


def pay(supplier: str, euros: int) -> str:
    """Pay a supplier."""
    raise AssertionError("a program that has diverged must run no tool")


CHANGES: dict[str, tuple[Callable[[Shop], object], str, str]] = {
    "input": (lambda shop: run(shop.agent(), given=prompt("Pay the miller.")), "messages[0].content", "miller"),
    "system": (lambda shop: run(shop.agent(system_prompt="Be brief.")), "system", "Be brief."),
    "schema": (lambda shop: run(shop.agent([shop.stock, pay])), "tools[1].parameters", ""),
    "model": (lambda shop: run(shop.agent(model="openai:gpt-4o")), "model", "gpt-4o"),
    "setting": (lambda shop: run(shop.agent(model=ChatOpenAI(model="gpt-4.1-mini", seed=7))), "settings.seed", "7"),
    "format": (lambda shop: run(shop.agent(response_format=Receipt)), "response_format", ""),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_request_diverges(model: MockModel, change: str) -> None:
    program, field, diff = CHANGES[change]
    shop = Shop()
    with reseal.durable(RUN):
        run(shop.agent())

    with pytest.raises(reseal.Diverged) as caught, reseal.replaying(RUN):
        program(shop)

    assert caught.value.field.startswith(field)
    assert diff in caught.value.diff
    assert len(model.questions) == 3


def test_a_changed_prompt_does_not_go_live_after_a_restart(model: MockModel) -> None:
    shop = Shop()
    run_until_waiting(shop.agent(), ask=["pay"])

    with pytest.raises(reseal.Diverged, match="Be brief"), reseal.durable(RUN, ask=["pay"]):
        run(shop.agent(system_prompt="Be brief."))

    assert len(model.questions) == 2


def test_random_ids_and_delivery_settings_do_not_diverge(model: MockModel) -> None:
    shop = Shop()

    def program(**settings: Any) -> str:
        message = HumanMessage(content_blocks=[create_text_block("Pay the baker.")], id=str(uuid4()))
        agent = shop.agent(model=ChatOpenAI(model="gpt-4.1-mini", **settings))
        return str(run(agent, given={"messages": [message]})["messages"][-1].text)

    with reseal.durable(RUN):
        program()
    with reseal.replaying(RUN):
        assert program(streaming=True, timeout=5, api_key="another", base_url=f"{model.url}/") == SHOP_ANSWER


@pytest.mark.parametrize("is_streamed", [False, True])
def test_usage_counts_against_the_token_budget(model: MockModel, is_streamed: bool) -> None:
    model.script = lambda _: Answer(calls=[call("stock")], input_tokens=700, output_tokens=300)
    agent = Shop().agent(model=ChatOpenAI(model="gpt-4.1-mini", streaming=is_streamed))

    waiting = run_until_waiting(agent, limits={"tokens_per_episode": 2500})

    assert waiting.status["reason"] == "tokens_per_episode"
    assert len(model.questions) == 3


def test_no_secret_is_stored(model: MockModel, cli: Callable[..., Any]) -> None:
    chat = ChatOpenAI(
        model="gpt-4.1-mini",
        api_key=SecretStr("hunter2-key"),
        default_headers={"x-team": "hunter2-default"},
        model_kwargs={"extra_headers": {"x-team": "hunter2-extra"}},
        extra_body={"api_key": "hunter2-body", "apiToken": "hunter2-camel", "flavour": "rye"},
        include_response_headers=True,
    )
    remote_tool = {
        "type": "mcp",
        "server_label": "bank",
        "server_url": f"{model.url}/hunter2-url",
        "authorization": "hunter2-authorization",
        "headers": {"x-team": "hunter2-tool"},
    }
    shop = Shop()

    with reseal.durable(RUN):
        state = run(shop.agent([shop.stock, shop.pay, remote_tool], model=chat))
    stored = stored_bytes(cli)

    assert "BaseHTTP" in str(state["messages"][-1].response_metadata["headers"])
    assert b"rye" in stored and b"bank" in stored and b"12 loaves" in stored
    assert b"hunter2" not in stored
    assert b"BaseHTTP" not in stored


def stored_bytes(cli: Callable[..., Any]) -> bytes:
    cli("export", RUN, "-o", "run.car")
    return Path("run.car").read_bytes()
