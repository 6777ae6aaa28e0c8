"""Threads, thread pools and tasks."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import reseal
from reseal._durable import child
from support import needs_cli, refused

from .shop import RUN, agent, cli, lock_the_run, note, pay, pay_async, payments, state, wait_until

pytestmark = needs_cli


def in_threads(amounts):
    threads = [threading.Thread(target=pay, args=[cents]) for cents in amounts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_a_pool(amounts):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(pay, amounts)) == [f"paid {cents}" for cents in amounts]


def in_tasks(amounts):
    async def main():
        assert await asyncio.gather(*map(pay_async, amounts)) == [f"paid {cents}" for cents in amounts]

    asyncio.run(main())


def in_threads_of_tasks(amounts):
    async def main():
        await asyncio.gather(*(asyncio.to_thread(pay, cents) for cents in amounts))

    asyncio.run(main())


@pytest.mark.parametrize("pay_all", [in_threads, in_a_pool, in_tasks, in_threads_of_tasks])
def test_parallel_calls_match_in_any_order(pay_all):
    for amounts in ([1, 2, 3, 3, 4, 5], [5, 3, 4, 3, 2, 1]):
        with reseal.durable(RUN):
            pay_all(amounts)
    assert sorted(payments()) == [1, 2, 3, 3, 4, 5]
    assert cli("verify", RUN)["ok"]


def test_blocks_that_share_a_pool_keep_their_own_calls():
    all_are_open = threading.Barrier(8)

    def order(number):
        with reseal.durable(f"order-{number}"):
            all_are_open.wait()
            return shared.submit(pay, number).result()

    with ThreadPoolExecutor(1) as shared, ThreadPoolExecutor(8) as orders:
        assert list(orders.map(order, range(8))) == [f"paid {number}" for number in range(8)]
        assert shared.submit(pay, 99).result() == "paid 99"
    for number in range(8):
        with reseal.replaying(f"order-{number}"):
            pay(number)
    assert sorted(payments()) == [*range(8), 99]


def test_blocks_on_one_event_loop_keep_their_own_calls():
    async def order(number):
        async with reseal.durable(f"order-{number}"):
            return await pay_async(number)

    async def main():
        return await asyncio.gather(*map(order, range(40)))

    assert asyncio.run(main()) == asyncio.run(main()) == [f"paid {number}" for number in range(40)]
    assert sorted(payments()) == list(range(40))


def test_a_worker_that_belongs_to_no_block_must_be_given_a_bound_function():
    jobs, outcomes = queue.Queue(), queue.Queue()

    def work():
        for job in iter(jobs.get, None):
            try:
                outcomes.put(job(500))
            except reseal.ScopeError as error:
                outcomes.put(str(error))

    threading.Thread(target=work, daemon=True).start()
    unrecorded = reseal.bind(pay)
    for _ in range(2):
        with reseal.durable(RUN):
            for job in (pay, reseal.bind(pay)):
                jobs.put(job)
            assert "reseal.bind" in outcomes.get()
            assert outcomes.get() == "paid 500"
    assert payments() == [500]
    with reseal.durable("other", ask="pay"):
        jobs.put(unrecorded)
        assert outcomes.get() == "paid 500"
    jobs.put(None)


def test_work_that_outlives_its_block_is_refused():
    with reseal.durable(RUN):
        late = reseal.bind(pay)
    with refused("scope", "has ended"):
        late(1)
    assert payments() == []


def test_a_stop_lets_the_writes_beside_it_finish():
    async def main():
        has_started = asyncio.Event()

        @reseal.step
        async def ship():
            has_started.set()
            while len((await reseal.AsyncClient().status(RUN))["calls"]) < 2:
                await asyncio.sleep(0.005)
            # A stop that did not wait would have cancelled this by now.
            await asyncio.sleep(0.2)

        async with reseal.durable(RUN, ask="pay"), asyncio.TaskGroup() as group:
            group.create_task(ship())
            await has_started.wait()
            group.create_task(pay_async(1))

    with pytest.raises(reseal.Waiting) as waiting:
        asyncio.run(main())
    assert [(call["name"], call["state"]) for call in waiting.value.status["calls"]] == [("pay", "approval")]


def test_a_cancelled_write_is_unknown():
    async def main():
        has_started = asyncio.Event()

        @reseal.step
        async def ship():
            note("payments.txt", 1)
            has_started.set()
            await asyncio.Event().wait()

        async with reseal.durable(RUN):
            task = asyncio.create_task(ship())
            await asyncio.wait([task, asyncio.create_task(has_started.wait())], return_when="FIRST_COMPLETED")
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    for _execution in range(2):
        with pytest.raises(reseal.Waiting, match="resolve"):
            asyncio.run(main())
        assert (state(), payments()) == ("unknown", [1])


def test_two_executions_of_one_run_pay_once():
    both_are_open = threading.Barrier(2)

    def order():
        with reseal.durable(RUN):
            both_are_open.wait()
            return pay(500)

    with ThreadPoolExecutor(2) as pool:
        errors = [future.exception() for future in [pool.submit(order), pool.submit(order)]]
    assert payments() == [500]
    assert {error.kind for error in errors if error} <= {"conflict", "waiting"}
    with reseal.durable(RUN):
        assert pay(500) == "paid 500"
    assert payments() == [500]


@pytest.mark.parametrize("op", ["seal_reply", "call", "seal_result", "close"])
def test_a_step_waits_while_another_process_has_locked_the_run(op, model, monkeypatch):
    ask = child.Child.ask
    outcomes = []

    async def ask_while_locked_once(self, line):
        if line["op"] != op or outcomes:
            return await ask(self, line)
        with lock_the_run():
            answer = await ask(self, line)
        outcomes.append(answer["outcome"])
        return answer

    monkeypatch.setattr(child.Child, "ask", ask_while_locked_once)
    with reseal.durable(RUN):
        agent(model)
    assert (outcomes, state()) == (["again"], "finished")
    with reseal.replaying(RUN):
        assert agent(model) == "Done: paid 500"


def test_a_block_waits_for_a_write_that_another_thread_is_still_making():
    has_started = threading.Event()

    @reseal.step
    def ship():
        has_started.set()
        wait_until(lambda: session._protocol._is_closing)

    with ThreadPoolExecutor() as pool:
        with reseal.durable(RUN):
            session = reseal.adapter.current()
            pool.submit(ship)
            has_started.wait()
        assert state() == "finished"


def test_labels_keep_the_times_of_two_branches_apart():
    def times(*labels):
        with reseal.durable(RUN):
            return {label: reseal.now(label=label) for label in labels}

    assert times("baker", "miller") == times("miller", "baker")


def test_patience_lets_a_slow_branch_reach_its_sealed_step():
    with pytest.raises(InterruptedError), reseal.durable(RUN):
        pay(1)
        raise InterruptedError
    with pytest.raises(reseal.Diverged, match="patience"), reseal.durable(RUN, patience=0):
        pay(2)

    async def pay_slowly():
        await asyncio.sleep(2.5)
        await pay_async(1)

    async def main():
        async with reseal.durable(RUN, patience=600):
            await asyncio.gather(pay_slowly(), pay_async(2))

    asyncio.run(main())
    assert payments() == [1, 2]
