"""Verifies and replays, in memory, the bundles of outside loops that `reseal drive` recorded."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import reseal
from forge import Forgery, encode
from support import needs_cli, refused, run_cli

pytestmark = needs_cli

RUN = "order-17"
ADDRESS = "12 Mill Lane"
QUESTION = {"role": "user", "content": f"Settle up with the baker at {ADDRESS}."}
PAYMENT = {"op": "call", "name": "pay", "arguments": {"cents": 500}, "provider_id": "c1"}
FIRST_REQUEST = {"op": "request", "messages": [QUESTION], "fields": {"model": "m"}}
FIRST_REPLY = {
    "op": "seal_reply",
    "ticket": 1,
    "value": "first",
    "input": QUESTION["content"],
    "calls": [{"id": "c1", "name": "pay", "arguments": '{"cents":500}'}],
}


def execute(folder: Path, lines: list[dict[str, Any]], **options: Any) -> str:
    """Runs one execution of a program in a new `drive`, and gives the outcome of its last line."""
    sent = [{"op": "open", "run": RUN, **options}, *({**line, "session": 1} for line in lines)]
    printed = run_cli(folder, "drive", stdin="".join(f"{json.dumps(line)}\n" for line in sent).encode())
    outcomes = [json.loads(line).get("outcome") for line in printed.splitlines()]
    assert None not in outcomes, printed
    return str(outcomes[-1])


def export(folder: Path, ref: str = RUN) -> bytes:
    file = folder / f"{ref}.car"
    run_cli(folder, "export", ref, "-o", file)
    return file.read_bytes()


@pytest.fixture
def paid(tmp_path: Path) -> Path:
    """The folder of a finished run: 1 reply, 2 call, 3 approve, 4 launch, 5 result, 6 reply and 7 end."""
    options = {"ask": ["pay"], "effects": {"stock": "read"}, "erasable": True}
    assert execute(tmp_path, [FIRST_REQUEST, FIRST_REPLY, PAYMENT], **options) == "waiting"
    run_cli(tmp_path, "drive", stdin=json.dumps({"op": "approve", "run": RUN, "call": "2.0"}).encode() + b"\n")
    second_execution = [
        FIRST_REQUEST,
        PAYMENT,
        {"op": "seal_result", "call": "2.0", "value": "receipt 8841"},
        {**FIRST_REQUEST, "messages": [QUESTION, {"role": "tool", "content": "receipt 8841"}]},
        {"op": "seal_reply", "ticket": 1, "value": "second", "text": "All settled."},
        {"op": "close", "completed": True},
    ]
    assert execute(tmp_path, second_execution, **options) == "closed"
    return tmp_path


def test_a_finished_run_verifies_and_replays(paid: Path) -> None:
    data = export(paid)
    expected_root = json.loads(run_cli(paid, "verify", RUN, "--json"))["root"]
    verdict = reseal.verify(data, root=expected_root)
    assert (verdict.problems, verdict.steps, verdict.mode, verdict.unchecked) == ([], 7, "auto", [])
    bundle = reseal.Bundle.read(data)
    assert reseal.replay(bundle).divergence is None
    assert bundle.to_bytes() == data


def test_the_status_and_the_gates_are_read_back(paid: Path) -> None:
    waiting = reseal.Run.from_bundle(export(paid, f"{RUN}@2"))
    assert waiting.spec()["outside"] == {"ask": ["pay"], "effects": {"stock": "read"}}
    assert waiting.status().state == "approval"
    approved = waiting.approve("2.0")
    assert approved.state == "program"
    assert [(call.name, call.arguments, call.state) for call in approved.calls] == [("pay", '{"cents":500}', "queued")]
    with refused("out_of_turn", match="no context"):
        waiting.context()

    assert reseal.Run.from_bundle(export(paid, f"{RUN}@4")).status().state == "unknown"
    finished = reseal.Run.from_bundle(export(paid)).status()
    assert (finished.state, finished.text) == ("finished", "All settled.")


@pytest.mark.parametrize(
    ("text", "unchecked"),
    [(ADDRESS, []), ("receipt 8841", []), ("cents", []), ("All settled.", [7]), ("pay", [2, 4])],
    ids=["request", "result", "arguments", "answer", "name"],
)
def test_an_erased_run_verifies_only_if_that_is_allowed(paid: Path, text: str, unchecked: list[int]) -> None:
    run_cli(paid, "erase", RUN, "--matching", text, "--yes")
    data = export(paid)
    assert not reseal.verify(data).ok
    verdict = reseal.verify(data, allow_erased=True)
    assert (verdict.problems, verdict.unchecked) == ([], unchecked)
    assert reseal.Run.from_bundle(data, allow_erased=True).status().state == "finished"


def release_at_once(folder: Path) -> Forgery:
    forgery = Forgery(export(folder, f"{RUN}@2"))
    forgery.set(forgery.head, ("program_calls", 0, "stage"), "released")
    forgery.set(forgery.head, ("spent", "external"), 1)
    return forgery


def cut_out_the_approval(folder: Path) -> Forgery:
    forgery = Forgery(export(folder, f"{RUN}@4"))
    launch = {**forgery.value(forgery.head), "step": 3, "parent": forgery.chain()[2]}
    forgery.replace(forgery.head, encode(launch))
    return forgery


def claim_a_gate_that_was_off(folder: Path) -> Forgery:
    ungated = folder / "ungated"
    ungated.mkdir()
    assert execute(ungated, [FIRST_REQUEST, FIRST_REPLY, PAYMENT]) == "live"
    forgery = Forgery(export(ungated))
    forgery.set(forgery.value(forgery.head)["definition"], ("outside", "ask"), ["pay"])
    return forgery


@pytest.mark.parametrize(
    ("forge", "step"), [(release_at_once, 2), (cut_out_the_approval, 3), (claim_a_gate_that_was_off, 2)]
)
def test_a_gated_call_that_started_with_no_approval_fails(
    paid: Path, forge: Callable[[Path], Forgery], step: int
) -> None:
    data = forge(paid).to_bytes()
    verdict = reseal.verify(data)
    assert (verdict.ok, verdict.intact, verdict.replayed) == (False, True, False)
    divergence = reseal.replay(reseal.Bundle.read(data)).divergence
    assert divergence is not None
    assert divergence.step == step
    with refused("unverified"):
        reseal.Run.from_bundle(data)

    (paid / "forged.car").write_bytes(data)
    run_cli(paid, "verify", "forged.car", exits=5)


def test_a_gate_that_is_hidden_by_an_erased_name_is_reported_as_unchecked(paid: Path) -> None:
    forgery = release_at_once(paid)
    forgery.erase(forgery.value(forgery.head)["program_calls"][0]["name"][0])
    data = forgery.to_bytes()
    assert not reseal.verify(data).ok
    assert reseal.verify(data, allow_erased=True).unchecked == [2]
