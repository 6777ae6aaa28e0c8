"""`step` inside `durable`, with `with` and `async with`."""

import asyncio
import functools
import pickle
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest

import reseal
from support import needs_cli, refused

from .shop import RUN, cli, note, notes, pay, pay_async, payments, state, stock

pytestmark = needs_cli


def pay_blocking(cents, **options):
    with reseal.durable(RUN, **options):
        return pay(cents)


def pay_awaiting(cents, **options):
    async def main():
        async with reseal.durable(RUN, **options):
            return await pay_async(cents)

    return asyncio.run(main())


def pay_awaiting_in_a_blocking_block(cents, **options):
    with reseal.durable(RUN, **options):
        return asyncio.run(pay_async(cents))


each_way = pytest.mark.parametrize("order", [pay_blocking, pay_awaiting, pay_awaiting_in_a_blocking_block])


@each_way
def test_a_write_runs_once_however_often_its_block_does(order):
    assert order(500) == "paid 500"
    root = cli("status", RUN)["root"]
    assert order(500) == "paid 500"
    assert payments() == [500]
    assert cli("status", RUN)["root"] == root
    assert [(run["run"], run["state"]) for run in cli("runs")] == [(RUN, "finished")]
    assert cli("verify", RUN)["ok"]


@each_way
def test_a_call_that_the_cli_approves_runs_when_the_program_does(order):
    for _ in range(2):
        with pytest.raises(reseal.Waiting, match=f"reseal.* approve {RUN}") as waiting:
            order(500, ask="pay")
    (call,) = waiting.value.status["calls"]
    assert (call["name"], call["arguments"], call["state"]) == ("pay", '{"cents":500}', "approval")
    assert [run["state"] for run in cli("runs")] == ["approval"]

    cli("approve", RUN)
    assert payments() == []
    assert order(500, ask="pay") == order(500, ask="pay") == "paid 500"
    assert payments() == [500]
    assert cli("verify", RUN)["ok"]


@each_way
def test_edited_arguments_replace_the_programs(order):
    with pytest.raises(reseal.Waiting):
        order(500, ask="pay")
    reseal.Client().approve(RUN, arguments={"cents": 450})
    assert order(500, ask="pay") == order(500, ask="pay") == "paid 450"
    assert payments() == [450]


@each_way
def test_a_denied_step_raises_the_reason(order):
    with pytest.raises(reseal.Waiting):
        order(500, ask="pay")
    cli("deny", RUN, "--reason", "too dear")
    with pytest.raises(reseal.Denied, match="too dear"):
        order(500, ask="pay")
    assert payments() == []


def test_outside_a_block_a_step_is_its_function():
    assert [pay(1), pay(1), asyncio.run(pay_async(2))] == ["paid 1", "paid 1", "paid 2"]
    assert payments() == [1, 1, 2]
    assert not Path(".reseal").exists()


def test_equal_calls_are_separate_calls():
    for _ in range(2):
        with reseal.durable(RUN):
            pay(5)
            pay(cents=5)
    assert payments() == [5, 5]


def test_a_block_continues_after_the_programs_own_exception():
    with pytest.raises(ZeroDivisionError), reseal.durable(RUN):
        pay(1)
        pay(1 // 0)
    assert state() == "program"
    with reseal.durable(RUN):
        pay(1)
        pay(2)
    assert (payments(), state()) == ([1, 2], "finished")


def test_a_stop_that_the_program_swallows_still_stops_it():
    with pytest.raises(reseal.Waiting), reseal.durable(RUN, ask="pay"):
        for function in (lambda: pay(1), stock):
            try:
                function()
            except Exception:
                pass
    assert (payments(), notes("counts.txt")) == ([], [])


def test_a_failed_write_raises_again_without_running():
    @reseal.step
    def charge():
        note("charges.txt", "tried")
        raise ConnectionError("the bank is shut")

    for _ in range(2):
        with pytest.raises(ConnectionError, match="^the bank is shut$"), reseal.durable(RUN):
            charge()
    assert notes("charges.txt") == ["tried"]


def test_a_read_whose_failure_ended_the_program_runs_again():
    @reseal.step(effect="read")
    def price():
        return Path("price.txt").read_text()

    with pytest.raises(FileNotFoundError), reseal.durable(RUN):
        price()
    Path("price.txt").write_text("3")
    with reseal.durable(RUN):
        assert price() == "3"


def interrupt_once(effect, **options):
    """Runs a step that Ctrl-C interrupts, and returns a program that runs it again."""

    @reseal.step(effect=effect)
    def send() -> Decimal:
        note("keys.txt", reseal.idempotency_key())
        if len(notes("keys.txt")) == 1:
            raise KeyboardInterrupt
        return Decimal(1)

    def program():
        with reseal.durable(RUN, **options):
            return send()

    with pytest.raises(KeyboardInterrupt):
        program()
    return program


@pytest.mark.parametrize(
    ("effect", "effects"), [("read", {}), ("idempotent", {}), ("write", {"send": "idempotent"})], ids=str
)
def test_an_interrupted_call_that_is_no_write_runs_again_with_the_same_key(effect, effects):
    assert interrupt_once(effect, effects=effects)() == 1
    first, second = notes("keys.txt")
    assert first == second


def test_an_interrupted_write_waits_for_its_result():
    program = interrupt_once("write")
    with pytest.raises(reseal.Waiting, match=f"resolve {RUN}") as waiting:
        program()
    assert [(call["state"], call["key"]) for call in waiting.value.status["calls"]] == [("unknown", *notes("keys.txt"))]
    cli("resolve", RUN, "--result", "1.10")
    assert repr(program()) == "Decimal('1.10')"
    assert len(notes("keys.txt")) == 1


def test_an_interrupted_write_may_be_declared_failed():
    program = interrupt_once("write")
    reseal.Client().resolve(RUN, failed="it never arrived")
    with pytest.raises(reseal.CallFailed, match="it never arrived"):
        program()
    assert len(notes("keys.txt")) == 1


def test_an_interrupted_write_may_be_retried_with_the_same_key():
    program = interrupt_once("write")
    reseal.Client().resolve(RUN, retry=True)
    assert program() == program() == 1
    first, second = notes("keys.txt")
    assert first == second


def test_a_result_that_a_person_mistyped_names_the_step():
    program = interrupt_once("write")
    reseal.Client().resolve(RUN, result="about one")
    with pytest.raises(reseal.Unstorable, match="'send' was resolved.*'about one'.*Decimal"):
        program()


def test_keys_differ_between_calls_and_between_runs():
    key = reseal.step(reseal.idempotency_key)
    keys = set()
    for name in ("a", "b"):
        with reseal.durable(name):
            keys |= {key(), key()}
            with pytest.raises(reseal.ScopeError, match="inside a tool or a step"):
                reseal.idempotency_key()
    assert len(keys) == 4


def test_a_step_may_call_steps_and_itself():
    @reseal.step(effect="idempotent")
    def pay_down_from(cents):
        return [pay(cents), *pay_down_from(cents - 1)] if cents else []

    for _ in range(2):
        with pytest.raises(reseal.Waiting), reseal.durable(RUN, ask="pay"):
            pay_down_from(2)
        reseal.Client().approve(RUN)
    with reseal.durable(RUN, ask="pay"):
        assert pay_down_from(2) == ["paid 2", "paid 1"]
    assert payments() == [2, 1]
    assert cli("verify", RUN)["ok"]


def test_a_step_may_be_a_method_or_any_callable():
    @dataclass
    class Till:
        connection: object

        @reseal.step
        def ring(self, *items, **extras):
            note("rings.txt", items)
            return items, extras

    partial = reseal.step(functools.partial(note, "rings.txt"), name="note")
    for _ in range(2):
        with reseal.durable(RUN):
            assert Till(object()).ring(1, 2, tip=3) == ((1, 2), {"tip": 3})
            partial("bell")
    assert notes("rings.txt") == ["(1, 2)", "bell"]


def test_a_plain_function_that_returns_a_coroutine_is_refused():
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args)

        return wrapper

    @reseal.step
    @logged
    async def send(cents):
        note("payments.txt", cents)
        return "sent"

    async def main():
        async with reseal.durable(RUN):
            return await send(5)

    with pytest.raises(reseal.Unstorable, match="'send'.*coroutine.*async def"):
        asyncio.run(main())
    assert payments() == []


@pytest.mark.parametrize(("arguments", "problem"), [({"pence": 5}, "keys among"), ({}, "missing.*'cents'")])
def test_edited_arguments_that_do_not_fit_fail_the_call(arguments, problem):
    with pytest.raises(reseal.Waiting):
        pay_blocking(500, ask="pay")
    reseal.Client().approve(RUN, arguments=arguments)
    with pytest.raises(TypeError, match=problem):
        pay_blocking(500, ask="pay")
    assert payments() == []


def test_blocks_of_different_runs_may_nest():
    for _ in range(2):
        with reseal.durable("outer"):
            pay(1)
            with reseal.durable("inner"):
                pay(2)
            pay(3)
            with refused("scope", "already open"), reseal.durable("outer"):
                pay(4)
    assert payments() == [1, 2, 3]
    assert {run["run"]: run["step"] for run in cli("runs")} == {"outer": 5, "inner": 3}


def test_errors_cross_process_boundaries():
    with pytest.raises(reseal.Waiting) as waiting:
        pay_blocking(500, ask="pay")
    copy = pickle.loads(pickle.dumps(waiting.value))
    assert (type(copy), str(copy), copy.status) == (reseal.Waiting, str(waiting.value), waiting.value.status)


def generator():
    yield


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: reseal.step("read"), "give options by name"),
        (lambda: reseal.step(effect="reed"), "not an effect"),
        (lambda: reseal.step(generator), "return a list"),
        (lambda: reseal.step(staticmethod(print)), "below @staticmethod"),
        (lambda: reseal.step(functools.partial(print)), "needs a name"),
    ],
)
def test_a_misused_step_says_what_to_do(make, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        make()
