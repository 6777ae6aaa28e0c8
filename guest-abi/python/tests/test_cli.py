"""Hands runs to the CLI that RESEAL_BIN names, and takes them back."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import reseal
from support import answer, call, calling, finished_with_child, needs_cli, run_cli, summarised

pytestmark = needs_cli

AGENT = """
name = "clerk"
prompt = "You look after the shop's orders."

[model]
provider = "script"
script = "replies.jsonl"

[[tools]]
name = "pay"
description = "Pay a supplier."
command = ["echo", "receipt 17"]
parameters = { type = "object", properties = { cents = { type = "integer" } }, required = ["cents"] }
"""
PAYING = calling(call("memory_patch", '{"intents": {"owed": 5.00}}', "m"), call("pay", '{"cents": 500}'))
WAITS = 3


class Cli:
    """The CLI, with a store and an agent in a folder of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "agent.toml").write_text(AGENT)
        (folder / "replies.jsonl").write_text(f"{json.dumps(PAYING)}\n{json.dumps(answer('Paid.'))}\n")

    def __call__(self, *arguments: str, exits: int = 0) -> Any:
        return json.loads(run_cli(self.folder, "--json", *arguments, exits=exits) or "null")

    def start(self) -> Any:
        return self("run", "agent.toml", "Pay the baker.", "--name", "theirs", exits=WAITS)

    def export(self, ref: str, name: str = "exported.car", *options: str) -> bytes:
        self("export", ref, "-o", name, *options)
        return (self.folder / name).read_bytes()

    def write(self, name: str, data: bytes) -> str:
        (self.folder / name).write_bytes(data)
        return name


@pytest.fixture
def cli(tmp_path: Path) -> Cli:
    return Cli(tmp_path)


def test_a_run_of_the_cli_goes_on_here_to_the_same_bytes(cli: Cli) -> None:
    waiting = cli.start()
    data = cli.export("theirs")
    assert reseal.verify(data, root=waiting["root"]).ok
    run = reseal.Run.from_bundle(data)
    run.approve("2.1")
    run.result("2.1", "receipt 17\n")
    run.reply(answer("Paid."))
    assert cli("approve", "theirs")["root"] == run.root
    assert cli.export("theirs") == run.bundle().to_bytes()
    assert cli("show", "theirs", "--context") == run.context()
    assert cli("show", "theirs", "--memory") == json.loads(run.memory()) == {"intents": {"owed": 5}}


def test_a_run_sealed_here_goes_on_in_the_cli(cli: Cli) -> None:
    cli.start()
    run = reseal.Run.start(reseal.Run.from_bundle(cli.export("theirs")).spec())
    run.input("Pay the miller.")
    run.reply(PAYING)
    file = cli.write("ours.car", run.bundle().to_bytes())
    assert cli("verify", file, "--root", run.root)["ok"]
    (imported,) = cli("import", file)
    assert (imported["root"], imported["state"]) == (run.root, "approval")
    done = cli("approve", "ours", "--agent", "agent.toml")
    assert done["text"] == "Paid."
    assert reseal.verify(cli.export("ours"), root=done["root"]).ok


@pytest.mark.parametrize("make", [finished_with_child, summarised])
def test_children_and_summaries_read_the_same(cli: Cli, make: Callable[[], reseal.Run]) -> None:
    run = make()
    data = run.bundle().to_bytes()
    verdict = cli("verify", cli.write("ours.car", data), "--root", run.root)
    assert (verdict["ok"], verdict["children"]) == (True, reseal.verify(data).children)
    assert cli("show", "ours.car", "--context") == run.context()
    cli("import", "ours.car")
    assert cli.export("ours") == data


def test_a_bundle_of_the_window_alone_goes_on(cli: Cli) -> None:
    run = summarised()
    cli("import", cli.write("ours.car", run.bundle().to_bytes()))
    data = cli.export("ours", "window.car", "--head-only")
    verdict, again = reseal.verify(data), reseal.Run.from_bundle(data)
    assert (verdict.ok, verdict.first) == (True, 6)
    assert (again.context(), again.bundle().to_bytes()) == (run.context(), data)
    assert again.reply(answer("Paid.")).root == run.reply(answer("Paid.")).root


def test_compressed_bundles_pass_both_ways(cli: Cli) -> None:
    root = cli.start()["root"]
    data = cli.export("theirs", "theirs.car.zst")
    bundle = reseal.Bundle.read(data)
    assert bundle.root == root and len(data) < len(bundle.to_bytes())
    assert cli("replay", cli.write("ours.car.zst", bundle.to_bytes(compressed=True)))["root"] == root


def test_an_erasure_reads_the_same(cli: Cli) -> None:
    cli.start()
    cli("approve", "theirs")
    cli("erase", "theirs", "--matching", "receipt 17", "--yes")
    data = cli.export("theirs")
    assert len(reseal.verify(data, allow_erased=True).erased) == 1
    run = reseal.Run.from_bundle(data, allow_erased=True)
    assert (run.context(), run.bundle().to_bytes()) == (cli("show", "theirs", "--context"), data)


def test_an_imported_conversation_reads_the_same(cli: Cli) -> None:
    messages = [
        {"role": "user", "content": "Look."},
        calling(call("look", call_id="a"), call("look", call_id="a"), call("look", call_id="b")),
        {"role": "tool", "tool_call_id": "a", "content": "one"},
        {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "two"}]},
        {"role": "tool", "tool_call_id": "z", "content": "stray"},
    ]
    (imported,) = cli("import", cli.write("chat.jsonl", json.dumps({"messages": messages}).encode()))
    assert reseal.verify(cli.export(imported["run"]), root=imported["root"]).observed == 5
    cli("fork", imported["run"], "forked", "--agent", "agent.toml")
    assert reseal.Run.from_bundle(cli.export("forked")).context() == cli("show", "forked", "--context")
