"""Model requests of a Pydantic AI agent: recording, streaming, divergence, budgets and secrets."""

import asyncio
import os
import subprocess
import sys
import threading
from contextlib import nullcontext

import pytest
from mock_model import SHOP_ANSWER, Answer, in_order
from pydantic_ai import Agent, ModelAPIError, ModelHTTPError, ModelResponse, PartDeltaEvent, TextPart, UserError
from pydantic_ai.capabilities import ModelFallback, NativeTool
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.native_tools import MCPServerTool
from test_pydantic_ai_support import (
    DONE,
    PAY,
    PROMPT,
    RUN,
    Shop,
    check_durable,
    durable_agent,
    every_runner,
    run,
    run_stream,
    run_until_waiting,
)

import reseal
from reseal._durable.child import Child
from reseal.pydantic_ai import Durability


@every_runner
@pytest.mark.parametrize(("name", "path"), [("openai:m", "/v1/responses"), ("openai-chat:m", "/v1/chat/completions")])
def test_a_run_is_recorded(model, cli, runner, name, path):
    shop = Shop()
    agent = shop.agent(name)

    result = check_durable(lambda: runner(agent), model, shop.ran)

    assert result.output == SHOP_ANSWER
    assert shop.ran == ["stock", "pay baker 500"]
    assert [question.path for question in model.questions] == [path] * 3
    assert cli("verify", RUN)["ok"]


def test_run_sync_and_an_async_block_share_a_record(model):
    shop = Shop()
    agent = shop.agent()

    async def program():
        async with reseal.durable(RUN):
            return await agent.run(PROMPT)

    with reseal.durable(RUN):
        assert agent.run_sync(PROMPT).output == SHOP_ANSWER
    assert asyncio.run(program()).output == SHOP_ANSWER
    assert shop.ran == ["stock", "pay baker 500"]
    assert len(model.questions) == 3


def test_run_stream_sync_is_recorded(model):
    shop = Shop()

    def program():
        with shop.agent().run_stream_sync(PROMPT) as result:
            return "".join(result.stream_text(delta=True))

    assert check_durable(program, model, shop.ran) == SHOP_ANSWER


def test_the_capability_and_the_model_may_be_given_to_the_run(model):
    shop = Shop()
    agent = Agent(tools=[shop.stock, shop.pay])

    def program():
        return run(agent, model="openai:m", capabilities=[Durability()])

    assert run_until_waiting(program, ask=["pay"]) == [("pay", "approval")]
    reseal.Client().approve(RUN)
    check_durable(program, model, shop.ran, ask=["pay"])
    assert shop.ran == ["stock", "pay baker 500"]


@every_runner
@pytest.mark.parametrize("is_in_block", [False, True])
def test_the_provider_gets_the_same_request_as_from_a_plain_agent(model, folder, runner, is_in_block):
    shop = Shop()
    options = {"instructions": "Be brief.", "tools": [shop.stock, shop.pay], "model_settings": {"temperature": 0.5}}
    model.script = lambda _: DONE

    plain = runner(Agent("openai:m", **options))
    with reseal.durable(RUN) if is_in_block else nullcontext():
        durable = runner(durable_agent(**options))

    assert model.questions[0] == model.questions[1]
    assert (durable.output, durable.usage) == (plain.output, plain.usage)
    assert (folder / ".reseal").exists() == is_in_block


def test_outside_a_block_everything_runs_each_time(model, folder):
    shop = Shop()
    agent = shop.agent()

    assert [run(agent).output, run(agent).output] == [SHOP_ANSWER] * 2
    assert shop.ran == ["stock", "pay baker 500"] * 2
    assert list(folder.iterdir()) == []


def test_a_replay_needs_no_key(model, monkeypatch):
    shop = Shop()
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", model.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "dummy")
    # Unlike OpenAI's, this provider demands a key even when its URL is the mock's.
    with reseal.durable(RUN):
        live = run(shop.agent("azure:m"))
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")

    with pytest.raises(UserError, match="AZURE_OPENAI_API_KEY"):
        shop.agent("azure:m")
    with reseal.replaying(RUN):
        assert run(shop.agent("azure:m")) == live
    assert len(model.questions) == 3


def test_importing_reseal_does_not_import_the_framework():
    code = "import sys, reseal; print([name for name in sys.modules if name.startswith('pydantic')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_missing_framework_is_explained():
    code = "import sys; sys.modules['pydantic_ai'] = None; import reseal.pydantic_ai"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'reseal[pydantic-ai]'" in done.stderr


# Streaming


def test_a_live_delta_arrives_before_the_reply_ends():
    was_seen = threading.Event()

    async def stream(messages, info):
        yield "first "
        yield "second "
        assert await asyncio.to_thread(was_seen.wait, 20)
        yield "third"

    async def notice(_, events):
        async for event in events:
            if isinstance(event, PartDeltaEvent):
                was_seen.set()

    with reseal.durable(RUN):
        result = run(durable_agent(FunctionModel(stream_function=stream)), event_stream_handler=notice)
    assert result.output == "first second third"


def test_a_streamed_reply_is_sealed_before_the_caller_acts_on_it(model):
    model.script = in_order(DONE)
    sent = []

    @reseal.step
    async def send(text: str) -> None:
        sent.append(text)
        raise SystemExit

    async def program():
        async with durable_agent().run_stream(PROMPT) as result:
            await send(await result.get_output())

    with pytest.raises(SystemExit), reseal.durable(RUN):
        asyncio.run(program())

    assert run_until_waiting(lambda: asyncio.run(program())) == [("send", "unknown")]
    assert sent == ["Done."]


@pytest.mark.parametrize("cancels", [False, True])
def test_a_stream_that_the_caller_leaves_is_not_sealed(model, cancels):
    model.script = in_order(Answer("A long answer, in many pieces. " * 5), DONE)

    async def leave_early():
        async with durable_agent().run_stream(PROMPT) as result:
            async for _ in result.stream_text(debounce_by=None):
                if not cancels:
                    break
                await result.cancel()
        raise RuntimeError("left")

    with pytest.raises(RuntimeError, match="left"), reseal.durable(RUN):
        asyncio.run(leave_early())

    assert check_durable(lambda: run_stream(durable_agent()), model, []).output == "Done."


# Failures of the provider


@pytest.mark.parametrize(
    ("runner", "failure"),
    [(run, Answer(status=400)), (run_stream, Answer(status=400)), (run_stream, Answer("Cut off", is_cut_off=True))],
)
def test_a_failed_request_is_made_again(model, runner, failure):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), failure, DONE)

    with pytest.raises(ModelAPIError), reseal.durable(RUN):
        runner(shop.agent())

    assert check_durable(lambda: runner(shop.agent()), model, shop.ran).output == "Done."
    assert shop.ran == ["pay baker 500"]


@every_runner
@pytest.mark.parametrize(
    "build",
    [
        lambda shop: shop.agent(FallbackModel("openai:first", "openai:second")),
        lambda shop: shop.agent("openai:first", capabilities=[ModelFallback("openai:second")]),
    ],
    ids=["FallbackModel", "ModelFallback"],
)
def test_a_fallback_is_replayed_and_leaves_a_budget_intact(model, runner, build):
    shop = Shop()
    answers = in_order(Answer(calls=[PAY]), DONE)
    model.script = lambda question: Answer(status=400) if question.body["model"] == "first" else answers(question)

    def program():
        return runner(build(shop)).output

    assert check_durable(program, model, shop.ran, limits={"tokens_per_episode": 100}) == "Done."
    assert shop.ran == ["pay baker 500"]


# Divergence


CHANGES = {
    "messages": {"prompt": "Pay the miller."},
    "instructions": {"instructions": "Be rude."},
    "settings": {"model_settings": {"temperature": 1.0}},
    "model": {"model": "openai:other"},
}


@every_runner
def test_a_changed_request_diverges(model, runner):
    model.script = in_order(DONE)
    with reseal.durable(RUN):
        runner(Shop().agent())

    for field, change in CHANGES.items():
        with pytest.raises(reseal.Diverged) as raised, reseal.replaying(RUN):
            runner(Shop().agent(), **change)
        assert raised.value.step == 1
        assert field in raised.value.field
    assert len(model.questions) == 1


def test_a_changed_prompt_does_not_go_live_after_a_restart(model):
    shop = Shop()
    with reseal.durable(RUN):
        run(shop.agent())

    with pytest.raises(reseal.Diverged, match="miller"), reseal.durable(RUN):
        run(shop.agent(), "Pay the miller.")

    assert len(model.questions) == 3
    assert shop.ran == ["stock", "pay baker 500"]


def test_a_date_in_the_instructions_is_recorded_with_now(model):
    shop = Shop()
    agent = shop.agent()

    @agent.instructions
    def today() -> str:
        return f"It is {reseal.now().isoformat()}."

    check_durable(lambda: run(agent), model, shop.ran)
    assert "It is 2" in model.questions[0].instructions


# Budgets


@every_runner
def test_usage_counts_against_a_token_budget(model, runner):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY], input_tokens=90, output_tokens=30), DONE)
    limits = {"tokens_per_episode": 100}

    with pytest.raises(reseal.Waiting, match="tokens_per_episode"), reseal.durable(RUN, limits=limits):
        runner(shop.agent())
    assert (len(model.questions), shop.ran) == (1, [])
    reseal.Client().grant(RUN, "tokens_per_episode", 1000)

    result = check_durable(lambda: runner(shop.agent()), model, shop.ran, limits=limits)
    assert result.usage.total_tokens == 135
    assert shop.ran == ["pay baker 500"]


def test_unreported_usage_does_not_pass_for_free(model):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY], input_tokens=0, output_tokens=0), DONE)

    with pytest.raises(reseal.Waiting), reseal.durable(RUN, limits={"tokens_per_episode": 100}):
        run(shop.agent())
    assert shop.ran == []


def test_a_budget_on_replies_halts_the_run(model):
    limits = {"model_calls_per_episode": 2}
    with pytest.raises(reseal.Waiting, match="model_calls_per_episode"), reseal.durable(RUN, limits=limits):
        run(Shop().agent())
    assert len(model.questions) == 2


# What is stored


@pytest.fixture
def lines_sent(monkeypatch):
    """The store compresses its blocks, so a search for a secret looks at everything that is sent to it."""
    lines = []
    send = Child.ask

    def note_and_send(child, line):
        lines.append(line)
        return send(child, line)

    monkeypatch.setattr(Child, "ask", note_and_send)
    return lines


@every_runner
def test_no_secret_is_stored_and_each_may_change(model, monkeypatch, lines_sent, runner):
    model.script = in_order(DONE)

    def program(secret):
        monkeypatch.setenv("OPENAI_API_KEY", secret)
        settings = {"extra_headers": {"X-Auth": secret}, "extra_body": {"api_key": secret, "seed": 7}}
        till = MCPServerTool(id="till", url=model.url, authorization_token=secret, headers={"X-Auth": secret})
        with reseal.durable(RUN):
            return runner(durable_agent(model_settings=settings, capabilities=[NativeTool(till)]), deps=secret)

    assert program("hunter2-old") == program("hunter2-new")
    assert "hunter2-old" in str(model.questions[0].body)
    assert "till" in str(lines_sent)
    assert "'seed': 7" in str(lines_sent)
    assert "hunter2" not in str(lines_sent)


def test_the_text_of_a_providers_error_is_not_stored(lines_sent):
    def refuse(messages, info):
        raise ModelHTTPError(401, "first", body="The key hunter2 is wrong.")

    spare = FunctionModel(lambda messages, info: ModelResponse([TextPart("Done.")]))
    with reseal.durable(RUN):
        assert run(durable_agent(FunctionModel(refuse), capabilities=[ModelFallback(spare)])).output == "Done."

    assert "401" in str(lines_sent)
    assert "hunter2" not in str(lines_sent)


def test_the_log_shows_the_conversation():
    with reseal.durable(RUN):
        run(Shop().agent())

    log = subprocess.check_output([os.environ["RESEAL_BIN"], "log", RUN], text=True)

    for text in (PROMPT, "12 loaves", "paid 500", SHOP_ANSWER):
        assert text in log
