"""The options of `durable`."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

import reseal
from reseal._durable import child
from support import needs_cli, refused

from .shop import RUN, agent, cli, note, notes, pay, pay_async, payments, state, stock, wait_until

pytestmark = needs_cli


def is_waiting():
    return [run["state"] for run in reseal.Client().runs()] == ["approval"]


def test_wait_blocks_until_a_person_decides():
    def program():
        with reseal.durable(RUN, ask="pay", wait=True):
            return pay(500)

    with ThreadPoolExecutor() as pool:
        result = pool.submit(program)
        wait_until(is_waiting)
        assert (result.done(), payments()) == (False, [])
        cli("approve", RUN)
        assert result.result() == "paid 500"
    assert (payments(), state()) == ([500], "finished")


async def pay_when_approved():
    async with reseal.durable(RUN, ask="pay", wait=True):
        return await pay_async(500)


def test_wait_leaves_the_event_loop_free_to_decide():
    async def main():
        task = asyncio.create_task(pay_when_approved())
        await asyncio.to_thread(wait_until, is_waiting)
        await reseal.AsyncClient().approve(RUN)
        return await task

    assert asyncio.run(main()) == "paid 500"


def test_a_wait_that_is_cancelled_leaves_the_call_to_be_approved():
    async def main():
        task = asyncio.create_task(pay_when_approved())
        await asyncio.to_thread(wait_until, is_waiting)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await reseal.AsyncClient().approve(RUN)
        assert payments() == []
        return await pay_when_approved()

    assert asyncio.run(main()) == "paid 500"
    assert payments() == [500]


def test_cancelling_the_run_ends_a_wait():
    async def main():
        task = asyncio.create_task(pay_when_approved())
        await asyncio.to_thread(wait_until, is_waiting)
        await reseal.AsyncClient().cancel(RUN)
        await task

    with refused("cancelled"):
        asyncio.run(main())
    assert payments() == []


@pytest.mark.parametrize(
    ("limit", "enough", "unit"),
    [
        ("model_calls_per_episode", 3, 1),
        ("external_calls_per_episode", 2, 1),
        # These are checked before each request, so the last of the three replies does not count.
        ("tokens_per_episode", 30, 1),
        ("cost_per_episode", Decimal("0.04"), Decimal("0.01")),
    ],
)
def test_a_budget_allows_its_amount_and_halts_below_it(model, limit, enough, unit):
    def program(name, amount):
        with reseal.durable(name, limits={limit: amount}, price={"input": 1000, "output": Decimal(2000)}):
            return agent(model)

    assert program("enough", enough) == "Done: paid 500"
    with pytest.raises(reseal.Waiting, match=f"--grant {limit}=") as waiting:
        program(RUN, enough - unit)
    assert (waiting.value.status["state"], waiting.value.status["reason"]) == ("halted", limit)
    reseal.Client().grant(RUN, limit, unit)
    assert program(RUN, enough - unit) == "Done: paid 500"
    assert (model.asked, payments(), state()) == (6, [500, 500], "finished")


def test_a_result_past_its_limit_names_the_step_and_is_not_repeated():
    @reseal.step
    def print_receipt(length):
        note("receipts.txt", length)
        return "x" * (length - len('""'))

    def program(length):
        with reseal.durable(f"receipt-{length}", limits={"result_bytes": 100}):
            print_receipt(length)

    program(100)
    with pytest.raises(reseal.DriveError, match="print_receipt.*result_bytes"):
        program(101)
    with pytest.raises(reseal.Waiting, match="resolve"):
        program(101)
    assert notes("receipts.txt") == ["100", "101"]


def test_a_line_that_drive_would_not_read_is_refused_without_harm_to_other_runs(monkeypatch):
    monkeypatch.setattr(child, "_LINE_BYTES_MAX", 1000)

    @reseal.step
    def download():
        return "x" * 1000

    with reseal.durable("bystander"):
        with pytest.raises(reseal.Unstorable, match="'download'.*at most 1,000") as refusal, reseal.durable(RUN):
            download()
        pay(1)
    assert refusal.value.tool == "download"
    assert (state(), state("bystander")) == ("unknown", "finished")


def test_the_mode_comes_from_the_option_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("RESEAL_MODE", "task")
    with pytest.raises(reseal.Waiting), reseal.durable("task"):
        stock()
        pay(1)
    with pytest.raises(reseal.Denied), reseal.durable("chat", mode="chat"):
        pay(2)
    with reseal.durable("auto", mode="auto"):
        pay(3)
    assert (payments(), notes("counts.txt")) == ([3], ["counted"])


def test_the_store_comes_from_the_option_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("RESEAL_STORE", "from-environment")
    with reseal.durable("a"):
        pay(1)
    with reseal.durable("b", store=Path("from-option")):
        monkeypatch.chdir("from-environment")
        pay(2)
    monkeypatch.chdir("..")
    assert [run["run"] for run in cli("runs")] == ["a"]
    assert [run["run"] for run in cli("--store", "from-option", "runs")] == ["b"]


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_store_that_was_deleted_between_blocks_is_not_written_to(is_made_again):
    with reseal.durable(RUN):
        pay(1)
    cli("export", RUN, "-o", "first.car")
    shutil.rmtree(".reseal")
    if is_made_again:
        cli("import", "first.car", "--name", "first")
    with reseal.durable(RUN):
        pay(2)
    assert payments() == [1, 2]
    assert cli("status", RUN)["state"] == "finished"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"name": 17}, "must be a string"),
        ({"name": "order 17"}, "order 17"),
        ({"store": ""}, "store is empty"),
        ({"mode": "fast"}, "fast.*auto"),
        ({"limits": {"model_calls": 1}}, "model_calls_per_episode"),
        ({"limits": {"model_calls_per_episode": -1}}, "-1"),
        ({"limits": {"model_calls_per_episode": float("inf")}}, "model_calls_per_episode.*inf"),
        ({"limits": {"cost_per_episode": 1}}, "price"),
        ({"limits": 5}, "limits must map"),
        ({"price": {"input": 1}}, "output"),
        ({"ask": [pay]}, "ask takes strings"),
        ({"effects": ["stock"]}, "effects must map"),
        ({"effects": {stock: "read"}}, "effects takes strings"),
        ({"effects": {"stock": "reed"}}, "not an effect"),
        ({"ignore": "("}, r"\(.*ignore"),
        ({"wait": "no"}, "wait must be True or False"),
        ({"erasable": 1}, "erasable must be True or False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_option_is_named_before_anything_runs(options, problem):
    with pytest.raises((TypeError, ValueError, reseal.DriveError), match=problem):
        with reseal.durable(**{"name": RUN, **options}):
            pay(1)
    assert (payments(), reseal.Client().runs()) == ([], [])
