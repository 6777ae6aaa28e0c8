"""`replaying`, `Diverged`, and programs that do not start at their run's first step."""

import asyncio
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import reseal
from reseal import adapter
from reseal._durable import steps
from support import needs_cli, refused

from .shop import RUN, agent, cli, notes, pay, pay_async, payments, run_tool, state, stock

pytestmark = needs_cli

each_block = pytest.mark.parametrize("block", [reseal.durable, reseal.replaying])


@pytest.fixture
def recorded(model):
    with reseal.durable(RUN):
        agent(model)
    root = cli("status", RUN)["root"]
    yield
    assert (model.asked, payments(), notes("counts.txt")) == (3, [500], ["counted"])
    if Path(".reseal").exists():
        assert [run["root"] for run in cli("runs")] == [root]


def test_a_run_replays_by_its_name(model, recorded):
    with reseal.replaying(RUN):
        assert agent(model) == "Done: paid 500"


@pytest.mark.parametrize("file", ["order.car", Path("order.car"), "order.car.zst"], ids=repr)
def test_a_bundle_replays_with_no_store(model, recorded, file):
    reseal.Client().export(RUN, file)
    shutil.rmtree(".reseal")
    with reseal.replaying(file):
        assert agent(model) == "Done: paid 500"
    assert not Path(".reseal").exists()
    assert cli("verify", file)["ok"]
    assert reseal.verify(Path(file).read_bytes()).ok


def test_a_durable_block_joins_the_replay_around_it(model, recorded):
    with reseal.replaying(RUN), reseal.durable("another-name", ask="pay"):
        assert agent(model) == "Done: paid 500"


def test_a_replay_may_be_async():
    async def main(block):
        async with block(RUN), reseal.durable("inner"):
            return await pay_async(500)

    with reseal.durable(RUN):
        pay(500)
    assert asyncio.run(main(reseal.replaying)) == "paid 500"
    assert payments() == [500]


@each_block
def test_a_changed_prompt_diverges(model, recorded, block):
    with pytest.raises(reseal.Diverged) as raised, block(RUN):
        agent(model, "Pay the butcher.")
    diverged = raised.value
    assert (diverged.step, diverged.field) == (1, "messages[0].content")
    removed, added = diverged.diff.splitlines()
    assert removed.startswith("-") and "baker" in removed
    assert added.startswith("+") and "butcher" in added
    assert str(diverged).count(diverged.diff) == 1


@each_block
def test_a_changed_argument_diverges_even_if_the_program_swallows_that(block):
    with reseal.durable(RUN):
        pay(500)
    with pytest.raises(reseal.Diverged) as raised, block(RUN):
        for cents in (900, 500):
            with pytest.raises(reseal.Diverged):
                pay(cents)
    assert (raised.value.step, raised.value.field) == (1, "arguments.cents")
    assert "500" in raised.value.diff and "900" in raised.value.diff
    assert payments() == [500]


@pytest.mark.parametrize(("amounts", "step"), [([1], 3), ([1, 2, 3], 6)])
def test_a_replay_must_end_where_the_recording_does(amounts, step):
    with reseal.durable(RUN):
        pay(1)
        pay(2)
    with pytest.raises(reseal.Diverged) as raised, reseal.replaying(RUN):
        for cents in amounts:
            pay(cents)
    assert raised.value.step == step
    assert payments() == [1, 2]


def test_a_recording_that_ends_at_an_open_call_says_so():
    with pytest.raises(reseal.Waiting), reseal.durable(RUN, ask="pay"):
        pay(1)
    reseal.Client().approve(RUN)
    with pytest.raises(reseal.Waiting), reseal.replaying(RUN):
        pay(1)
    assert payments() == []


@pytest.mark.parametrize("ref", ["missing", "missing.car", Path("missing.car")], ids=repr)
def test_a_missing_recording_is_named(ref):
    with pytest.raises(reseal.DriveError, match="missing"), reseal.replaying(ref):
        pay(1)
    assert payments() == []


def test_a_damaged_bundle_is_refused(model, recorded):
    bundle = reseal.Client().export(RUN, "order.car")
    bundle.write_bytes(bundle.read_bytes().replace(b"paid 500", b"paid 900"))
    with refused("damaged"), reseal.replaying(bundle):
        agent(model)


def set_clock(monkeypatch, day):
    class Clock(datetime):
        @classmethod
        def now(cls):
            return datetime(2026, 3, day, 12, tzinfo=UTC)

    monkeypatch.setattr(steps, "datetime", Clock)


@pytest.mark.parametrize("now", [reseal.now, lambda zone: asyncio.run(reseal.now_async(zone))], ids=["sync", "async"])
def test_now_keeps_a_dated_prompt_the_same_overnight(model, monkeypatch, now):
    def program():
        with reseal.durable(RUN, ask="pay"):
            today = now(UTC)
            return today.day, agent(model, f"Today is {today:%F}. Pay the baker.")

    set_clock(monkeypatch, day=1)
    with pytest.raises(reseal.Waiting):
        program()
    set_clock(monkeypatch, day=2)
    reseal.Client().approve(RUN)
    assert program() == (1, "Done: paid 500")
    with reseal.replaying(RUN):
        assert program() == (1, "Done: paid 500")
    assert now(UTC).day == 2


def test_now_needs_no_approval_in_any_mode():
    for mode in ("chat", "task"):
        with reseal.durable(mode, mode=mode):
            assert reseal.now().tzinfo is not None


def test_ignore_rescues_a_run_whose_prompt_holds_a_date(model):
    def program(prompt, **options):
        with reseal.durable(RUN, ask="pay", **options):
            return agent(model, prompt)

    date = r"\d{4}-\d\d-\d\d"
    with pytest.raises(reseal.Waiting):
        program("On 2026-03-01, pay the baker.")
    reseal.Client().approve(RUN)
    with pytest.raises(reseal.Diverged, match="ignore"), reseal.replaying(RUN):
        program("On 2026-03-02, pay the baker.")
    assert program("On 2026-03-02, pay the baker.", ignore=date) == "Done: paid 500"

    with reseal.replaying(RUN, ignore=[date]):
        program("On 2026-03-03, pay the baker.")
    with reseal.replaying(RUN):
        program("On 2026-03-03, pay the baker.", ignore=date)
    with pytest.raises(reseal.Diverged), reseal.replaying(RUN, ignore=date):
        program("On 2026-03-03, pay the butcher.")
    assert (model.asked, payments()) == (3, [500])


def test_a_later_turn_may_have_its_own_block(model):
    messages = []
    for prompt in ("Pay the baker.", "Thank you."):
        with reseal.durable(RUN):
            agent(model, prompt, messages)
    with reseal.replaying(RUN):
        replayed = []
        agent(model, "Pay the baker.", replayed)
        agent(model, "Thank you.", replayed)
    assert (replayed, model.asked) == (messages, 4)


def test_a_request_may_follow_a_reply_that_the_provider_holds(model):
    messages = []
    with reseal.durable(RUN):
        agent(model, messages=messages)
    thanks = [{"role": "user", "content": "Thank you."}]
    with pytest.raises(reseal.Diverged), reseal.durable(RUN):
        model.ask(thanks, follows=messages[1]["id"])
    with reseal.durable(RUN):
        model.ask(thanks, follows=messages[-1]["id"])
    assert model.asked == 4


def test_a_framework_that_has_restored_its_state_may_start_at_a_call(model):
    messages = []
    with pytest.raises(reseal.Waiting), reseal.durable(RUN, ask="pay"):
        agent(model, messages=messages)
    reseal.Client().approve(RUN)
    with reseal.durable(RUN, ask="pay"):
        messages.append(run_tool(messages[-1]["calls"][0], resumed=True))
        assert model.ask(messages, resumed=True)["content"] == "Done: paid 500"
    assert (model.asked, payments(), state()) == (3, [500], "finished")


def test_a_framework_that_has_restored_its_state_may_start_at_a_request(model):
    messages = [{"role": "user", "content": "Pay the baker."}]
    with pytest.raises(KeyboardInterrupt), reseal.durable(RUN):
        messages.append(model.ask(messages))
        messages.append(run_tool(messages[-1]["calls"][0]))
        raise KeyboardInterrupt
    with reseal.durable(RUN):
        assert model.ask(messages, resumed=True)["calls"][0]["name"] == "pay"
    assert model.asked == 2


def test_a_request_that_got_no_reply_is_made_again():
    request = adapter.Request([{"role": "user", "content": "Hello."}], {})
    with pytest.raises(TimeoutError), reseal.durable(RUN):
        stock()
        with adapter.current().request(request):
            raise TimeoutError

    async def main():
        async with reseal.durable(RUN):
            stock()
            async with adapter.current().request(request) as exchange:
                if exchange.is_live:
                    await exchange.seal_async(adapter.Reply({"said": "\ud83d"}, text="\ud83d"))
                return exchange.is_live, exchange.value

    assert asyncio.run(main()) == (True, None)
    assert asyncio.run(main()) == (False, {"said": "\ud83d"})
