"""Model requests of the OpenAI Agents SDK: recording, streaming, divergence, budgets and secrets."""

import asyncio
import copy
import os
import subprocess
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai
import pytest
from agents import (
    Agent,
    HostedMCPTool,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIProvider,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    WebSearchTool,
    function_tool,
)
from agents.run_internal import run_loop
from mock_model import SHOP_ANSWER, Answer, MockModel, in_order
from pydantic import BaseModel
from test_openai_agents_support import (
    DONE,
    PAY,
    PROMPT,
    RUN,
    Cli,
    Result,
    Shop,
    check_durable,
    contents,
    no_api_key,
    run,
    run_streamed,
    run_until_waiting,
)

import reseal
from reseal.openai_agents import _hooks, wrap

SHOP_CALLS = ["stock", "pay baker 500"]
both_runners = pytest.mark.parametrize("runner", [run, run_streamed])


def chat_completions() -> RunConfig:
    return RunConfig(model_provider=OpenAIProvider(use_responses=False))


@pytest.mark.parametrize("name", ["gpt-5-mini", "openai/gpt-5", None])
def test_run_sync_at_default_settings(model: MockModel, cli: Cli, name: str | None) -> None:
    shop = Shop()
    agent = shop.agent(model=name)

    result = check_durable(lambda: Runner.run_sync(agent, PROMPT), model, shop.ran)

    assert result.final_output == SHOP_ANSWER
    assert shop.ran == SHOP_CALLS
    assert [question.path for question in model.questions] == ["/v1/responses"] * 3
    cli("verify", "run.car", status=0)


@both_runners
@pytest.mark.parametrize("name", ["gpt-5-mini", None])
def test_the_provider_gets_the_same_request_as_without_a_block(
    model: MockModel, runner: Callable[..., Result], name: str | None
) -> None:
    model.script = lambda _: DONE
    agent = Shop().agent(model=name)

    runner(agent)
    with reseal.durable(RUN):
        runner(agent)

    plain, recorded = model.questions
    assert recorded == plain


@both_runners
@pytest.mark.parametrize("override", ["name", "model", "provider", "agent"])
def test_every_way_to_choose_a_model_is_recorded(
    model: MockModel, runner: Callable[..., Result], override: str
) -> None:
    shop = Shop()

    def program() -> Result:
        chat = OpenAIChatCompletionsModel("other", openai.AsyncOpenAI(api_key="dummy"))
        if override == "agent":
            return runner(shop.agent(model=chat))
        configs = {"name": RunConfig(model="other"), "model": RunConfig(model=chat), "provider": chat_completions()}
        return runner(shop.agent(), run_config=configs[override])

    assert check_durable(program, model, shop.ran).final_output == SHOP_ANSWER
    assert shop.ran == SHOP_CALLS
    assert model.questions[0].body["model"] == ("m" if override == "provider" else "other")
    assert model.questions[0].path == ("/v1/responses" if override == "name" else "/v1/chat/completions")


def test_an_async_block(model: MockModel) -> None:
    shop = Shop()

    async def program() -> Result:
        async with reseal.durable(RUN):
            return await Runner.run(shop.agent(), PROMPT)

    assert contents(asyncio.run(program())) == contents(asyncio.run(program()))
    assert shop.ran == SHOP_CALLS
    assert len(model.questions) == 3


@pytest.mark.parametrize("config", [RunConfig, chat_completions])
def test_a_replay_streams_the_same_events(model: MockModel, config: Callable[[], RunConfig]) -> None:
    shop = Shop()
    model.script = in_order(Answer(thinking="The baker is owed.", calls=[PAY]), Answer(SHOP_ANSWER))

    async def stream() -> list[Any]:
        seen: list[Any] = []
        async for event in Runner.run_streamed(shop.agent(), PROMPT, run_config=config()).stream_events():
            if event.type == "raw_response_event":
                seen.append((type(event.data), getattr(event.data, "delta", None)))
            elif event.type == "run_item_stream_event":
                seen.append((event.name, event.item.raw_item))
        return seen

    seen = check_durable(lambda: asyncio.run(stream()), model, shop.ran, view=list)

    deltas = [delta for kind, delta in seen if kind is openai.types.responses.ResponseTextDeltaEvent]
    assert len(deltas) > 1
    assert "".join(deltas) == SHOP_ANSWER


def test_a_live_delta_arrives_before_the_reply_ends(model: MockModel) -> None:
    model.script = in_order(Answer(SHOP_ANSWER))
    delta_seen = asyncio.Event()

    class PausingModel(OpenAIResponsesModel):
        async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            async for event in super().stream_response(*args, **kwargs):
                if event.type == "response.completed":
                    await asyncio.wait_for(delta_seen.wait(), timeout=60)
                yield event

    async def program() -> Any:
        result = Runner.run_streamed(Shop().agent(model=PausingModel("m", openai.AsyncOpenAI())), PROMPT)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                delta_seen.set()
        return result.final_output

    with reseal.durable(RUN):
        assert asyncio.run(program()) == SHOP_ANSWER


@pytest.mark.parametrize(
    ("runner", "failure"), [(run, Answer("no", status=400)), (run_streamed, Answer(calls=[PAY], is_cut_off=True))]
)
def test_a_failed_request_is_made_again(model: MockModel, runner: Callable[..., Result], failure: Answer) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), failure, DONE)
    with pytest.raises(Exception, match="400|closed|[Cc]onnection"), reseal.durable(RUN):
        runner(shop.agent())

    assert check_durable(lambda: runner(shop.agent()), model, shop.ran).final_output == "Done."
    assert shop.ran == ["pay baker 500"]


def test_a_live_request_with_no_key_gives_the_providers_error() -> None:
    with no_api_key(), pytest.raises(openai.OpenAIError, match="OPENAI_API_KEY"), reseal.durable(RUN):
        run(Shop().agent())


class Receipt(BaseModel):
    supplier: str
    cents: int


@both_runners
def test_structured_output(model: MockModel, runner: Callable[..., Result]) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), Answer('{"supplier": "baker", "cents": 500}'))

    result = check_durable(lambda: runner(shop.agent(output_type=Receipt)), model, shop.ran)

    assert result.final_output == Receipt(supplier="baker", cents=500)


@function_tool(name_override="pay", description_override="Pay a supplier.")
def pay_in_euros(supplier: str, euros: int) -> str:
    raise AssertionError("a run that has diverged calls no tool")


# For each change to the program: the field that is reported, and some of its new text.
CHANGES: list[tuple[Callable[[Shop], object], str, str]] = [
    (lambda shop: run(shop.agent(), "Pay the butcher."), "messages[0].content", "butcher"),
    (lambda shop: run(shop.agent(instructions="Be thrifty.")), "instructions", "thrifty"),
    (lambda shop: run(shop.agent(tools=[shop.stock, pay_in_euros])), "tools[1].parameters.properties.euros", "Euros"),
    (lambda shop: run(shop.agent(), run_config=RunConfig(model="other")), "model", "other"),
    (lambda shop: run(shop.agent(model_settings=ModelSettings(temperature=0.5))), "settings.temperature", "0.5"),
    (lambda shop: run(shop.agent(output_type=Receipt)), "output_schema", "supplier"),
    (lambda shop: run_streamed(shop.agent()), "stream", "true"),
]


@pytest.mark.parametrize("block", [reseal.durable, reseal.replaying])
def test_a_changed_request_diverges(model: MockModel, block: Callable[[str], Any]) -> None:
    shop = Shop()
    with reseal.durable(RUN):
        run(shop.agent())

    def diverge(change: Callable[[Shop], object]) -> reseal.Diverged:
        with pytest.raises(reseal.Diverged) as raised, block(RUN):
            change(shop)
        return raised.value

    # A durable block waits two seconds before it diverges, so the cases run at once.
    with ThreadPoolExecutor(len(CHANGES)) as pool:
        errors = list(pool.map(diverge, [change for change, _, _ in CHANGES]))

    for error, (_, field, new_text) in zip(errors, CHANGES, strict=True):
        assert (error.step, error.field) == (1, field)
        assert new_text in error.diff
    assert len(model.questions) == 3
    assert shop.ran == SHOP_CALLS


def test_a_changed_argument_of_a_step_inside_a_tool_diverges(model: MockModel) -> None:
    model.script = in_order(Answer(calls=[PAY]))
    transfers: list[int] = []

    @reseal.step
    def transfer(cents: int) -> None:
        transfers.append(cents)

    def program(fee: int) -> None:
        @function_tool
        def pay(supplier: str, cents: int) -> None:
            transfer(cents + fee)

        run(Shop().agent(tools=[pay]))

    options: dict[str, Any] = {"ask": ["transfer"], "effects": {"pay": "read"}}
    run_until_waiting(lambda: program(fee=0), **options)
    reseal.Client().approve(RUN)

    with pytest.raises(reseal.Diverged) as raised, reseal.durable(RUN, **options):
        program(fee=1)

    assert raised.value.field == "arguments.cents"
    assert transfers == []


@both_runners
def test_usage_counts_against_a_token_budget(model: MockModel, cli: Cli, runner: Callable[..., Result]) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY], input_tokens=90, output_tokens=30), DONE)
    limits = {"tokens_per_episode": 100}

    with pytest.raises(reseal.Waiting, match="tokens_per_episode"), reseal.durable(RUN, limits=limits):
        runner(shop.agent())
    assert len(model.questions) == 1
    cli("resume", RUN, "--grant", "tokens_per_episode=1000")

    result = check_durable(lambda: runner(shop.agent()), model, shop.ran, limits=limits)
    assert result.context_wrapper.usage.total_tokens == 135
    assert shop.ran == ["pay baker 500"]


@both_runners
def test_no_secret_is_stored_and_each_may_change(
    model: MockModel, monkeypatch: pytest.MonkeyPatch, runner: Callable[..., Result]
) -> None:
    model.script = in_order(DONE)
    lines: list[object] = []
    send = reseal._durable.child.Child.ask

    def note_and_send(child: Any, line: Any) -> Any:
        lines.append(line)
        return send(child, line)

    def program(secret: str) -> Result:
        monkeypatch.setenv("OPENAI_API_KEY", secret)
        settings = ModelSettings(
            extra_headers={"X-Auth": secret}, extra_query={"sig": secret}, extra_body={"api_key": secret, "seed": 7}
        )
        hosted = HostedMCPTool(
            {"type": "mcp", "server_label": "till", "authorization": secret, "headers": {"X-Auth": secret}}
        )
        with reseal.durable(RUN):
            return runner(Shop().agent(model_settings=settings, tools=[hosted, WebSearchTool()]))

    # The store compresses its blocks, so this searches everything that is sent to it.
    monkeypatch.setattr(reseal._durable.child.Child, "ask", note_and_send)
    assert contents(program("hunter2-old")) == contents(program("hunter2-new"))

    assert "hunter2-old" in str(model.questions[0].body)
    assert "till" in str(lines)
    assert "'seed': 7" in str(lines)
    assert "hunter2" not in str(lines)


def test_the_log_shows_the_conversation() -> None:
    with reseal.durable(RUN):
        run(Shop().agent())

    log = subprocess.run([os.environ["RESEAL_BIN"], "log", RUN], capture_output=True, text=True, check=True).stdout

    for text in (PROMPT, "12 loaves", "paid 500", SHOP_ANSWER):
        assert text in log


@both_runners
def test_nothing_is_recorded_outside_a_block(folder: Path, runner: Callable[..., Result]) -> None:
    shop = Shop()

    for _ in range(2):
        assert runner(shop.agent()).final_output == SHOP_ANSWER

    assert shop.ran == SHOP_CALLS * 2
    assert list(folder.iterdir()) == []


def test_wrapping_changes_no_agent_and_may_be_repeated(model: MockModel) -> None:
    shop = Shop()
    agent: Agent[None] = Agent(name="shop", model="m", tools=[shop.stock, shop.pay])
    # The SDK adds an attribute of its own when an agent first calls a tool.
    run(agent)
    before = [copy.copy(vars(part)) for part in (agent, shop.stock, shop.pay)]

    with reseal.durable("once"):
        run(wrap(agent))
    check_durable(lambda: run(wrap(wrap(agent))), model, shop.ran)

    assert [vars(part) for part in (agent, shop.stock, shop.pay)] == before
    assert reseal.Client().status(RUN)["step"] == reseal.Client().status("once")["step"]


def test_wrap_refuses_what_is_not_an_agent() -> None:
    with pytest.raises(TypeError, match="takes an agents.Agent, but it was given a str"):
        wrap("shop")  # type: ignore[type-var]


def test_wrap_refuses_an_sdk_that_it_cannot_hook(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_hooks, "_is_installed", False)
    monkeypatch.delattr(run_loop, "get_model")

    with pytest.raises(reseal.ResealError, match="get_model, so it cannot be recorded"):
        Shop().agent()
