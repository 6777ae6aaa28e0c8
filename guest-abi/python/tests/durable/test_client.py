"""`Client` and `AsyncClient`. Other modules use their decisions, so this covers listing, exporting and refusals."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import reseal
from support import needs_cli, refused

from .shop import RUN, agent, cli, pay, payments, state

pytestmark = needs_cli


def test_the_client_lists_what_the_cli_does(model):
    assert reseal.Client().runs() == []
    assert not Path(".reseal").exists()
    with reseal.durable("paid"):
        agent(model)
    with pytest.raises(reseal.Waiting), reseal.durable("waiting", ask="pay"):
        agent(model)
    runs = reseal.Client().runs()
    assert runs == cli("runs") == asyncio.run(reseal.AsyncClient().runs())
    assert [(run["state"], run["text"]) for run in runs] == [("finished", "Done: paid 500"), ("approval", None)]


def test_the_list_is_not_cut_at_a_page():
    names = [f"order-{number}" for number in range(201)]
    for name in names:
        with reseal.durable(name):
            pass
    assert [run["run"] for run in reseal.Client().runs()] == names


def test_a_damaged_run_does_not_hide_the_others(caplog):
    for cents in (1, 2):
        with reseal.durable(f"order-{cents}", store="written"):
            pay(cents)
    Path("damaged").mkdir()
    with closing(sqlite3.connect("written/store.sqlite")) as written:
        with closing(sqlite3.connect("damaged/store.sqlite")) as damaged:
            written.backup(damaged)
            (root,) = damaged.execute("SELECT root FROM runs WHERE name = 'order-1'").fetchone()
            missing_root = root[:-32] + bytes(32)
            damaged.execute("UPDATE runs SET root = ? WHERE name = 'order-1'", [missing_root])
            damaged.commit()
    runs = reseal.Client("damaged").runs()
    assert [run["run"] for run in runs] == ["order-2"]
    assert [run["run"] for run in runs.unreadable] == ["order-1"]
    assert "cannot read run order-1" in caplog.text


def test_a_store_that_fails_during_a_write_names_the_step_and_does_not_repeat_it():
    def rename_table(old, new):
        with closing(sqlite3.connect(".reseal/store.sqlite")) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    @reseal.step
    def charge():
        pay.__wrapped__(1)
        rename_table("runs", "hidden")

    with pytest.raises(reseal.DriveError, match='result of "charge"'), reseal.durable(RUN):
        charge()
    rename_table("hidden", "runs")
    with pytest.raises(reseal.Waiting, match="resolve"), reseal.durable(RUN):
        charge()
    assert payments() == [1]


def test_each_of_several_calls_is_decided_by_its_id():
    def program():
        async def main():
            calls = [asyncio.to_thread(pay, cents) for cents in (1, 2)]
            return await asyncio.gather(*calls, return_exceptions=True)

        with reseal.durable(RUN, ask="pay", wait=True):
            return asyncio.run(main())

    async def main():
        client = reseal.AsyncClient()
        outcomes = asyncio.create_task(asyncio.to_thread(program))
        while len(calls := [call for run in await client.runs() for call in run["calls"]]) < 2:
            assert not outcomes.done()
        ids = {call["arguments"]: call["id"] for call in calls}
        try:
            with pytest.raises(reseal.DriveError):
                await client.approve(RUN)
        finally:
            await client.deny(RUN, ids['{"cents":1}'], reason="not this one")
            await client.approve(RUN, ids['{"cents":2}'])
        return await outcomes

    denied, paid = asyncio.run(main())
    assert (type(denied), paid, payments()) == (reseal.Denied, "paid 2", [2])


def test_export_writes_what_the_cli_does(model, folder):
    with reseal.durable(RUN):
        agent(model)
    cli("export", RUN, "-o", "cli.car")
    assert reseal.Client().export(RUN, "client.car") == folder / "client.car"
    assert Path("client.car").read_bytes() == Path("cli.car").read_bytes()


def test_a_refusal_has_the_kind_of_the_cli_and_changes_nothing():
    with pytest.raises(reseal.Waiting), reseal.durable(RUN, ask="pay"):
        pay(1)
    client = reseal.Client()
    with refused("not_found", "order-18"):
        client.approve("order-18")
    with pytest.raises(reseal.DriveError, match=r"9\.0"):
        client.approve(RUN, "9.0")
    with refused("request", "exactly one"):
        client.resolve(RUN, result="paid", retry=True)
    with refused("io", "no-such-folder"):
        client.export(RUN, "no-such-folder/order.car")
    with pytest.raises(TypeError, match="must map names to values"):
        client.approve(RUN, arguments='{"cents": 2}')
    assert state() == "approval"
