"""Runs vectors/hosts/, as vectors/README.md says, on this package and on the CLI that RESEAL_BIN names."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

import reseal
from support import RELEASED_BUNDLES, REPOSITORY, answer, fill, guest_of_release_1, needs_cli, refused, run_cli

REPLIES = json.loads((REPOSITORY / "vectors/hosts/replies.json").read_bytes())
CONTEXTS = json.loads((REPOSITORY / "vectors/hosts/contexts.json").read_bytes())


def name_of(case: dict[str, Any]) -> str:
    return str(case["name"])


def awaiting_reply(guest: reseal.Guest | None = None) -> reseal.Run:
    run = reseal.Run.start(REPLIES["spec"], guest=guest)
    run.input(REPLIES["input"])
    return run


@pytest.mark.parametrize("case", REPLIES["cases"], ids=name_of)
def test_reply(case: dict[str, Any]) -> None:
    run = awaiting_reply()
    if "refused" in case:
        with refused(case["refused"]):
            run.reply(**case["reply"])
        assert run.status().step == 1
        return
    run.reply(**case["reply"])
    sealed = run.bundle().chain[run.root]["event"]["reply"]
    assert (sealed.get("finish", "stop"), sealed.get("usage")) == (case["finish"], case["usage"])
    assert run.root == case["root"]


@needs_cli
def test_replies_through_drive(tmp_path: Path) -> None:
    (tmp_path / "agent.toml").write_text(REPLIES["agent_file"])
    requests = []
    for number, case in enumerate(REPLIES["cases"]):
        ops = [
            {"op": "start", "agent": "agent.toml"},
            {"op": "input", "text": REPLIES["input"]},
            {"op": "reply", **case["reply"]},
        ]
        requests += [json.dumps({**op, "run": f"r{number}"}, ensure_ascii=False) + "\n" for op in ops]
    lines = run_cli(tmp_path, "drive", stdin="".join(requests).encode()).splitlines()
    answers = [json.loads(line) for line in lines[2::3]]
    found = {
        case["name"]: answer["error"]["kind"] if "error" in answer else answer["root"]
        for case, answer in zip(REPLIES["cases"], answers, strict=True)
    }
    assert found == {case["name"]: case.get("refused") or case["root"] for case in REPLIES["cases"]}


def test_a_guest_of_release_1_takes_replies() -> None:
    run = awaiting_reply(guest_of_release_1())
    (case,) = [case for case in REPLIES["cases"] if case["name"] == "the reason eos"]
    assert run.reply(**case["reply"]).root == case["root"]


def test_usage_may_hold_what_json_cannot() -> None:
    plain = {"prompt_tokens": 100, "completion_tokens": 20}
    odd = {**plain, "total_tokens": Decimal(120), "completion_tokens_details": object(), "cost": float("nan")}
    roots = [awaiting_reply().reply(answer("Hi."), usage=usage).root for usage in (plain, odd, None)]
    assert roots[0] == roots[1] != roots[2]


def played(case: dict[str, Any]) -> reseal.Run:
    run = reseal.Run.start(case["spec"])
    session = reseal.Session(run.blocks)
    for event in case["events"]:
        run.feed(fill(session, event))
        # A run extends the plan that it read last, so reading at every step must change nothing.
        run.context()
    return run


@pytest.mark.parametrize("case", CONTEXTS, ids=name_of)
def test_context(case: dict[str, Any]) -> None:
    run = played(case)
    assert run.context() == {"messages": case["messages"], "tools": case["tools"]}
    assert run.transcript() == {"messages": case.get("transcript", case["messages"]), "tools": case["tools"]}


def assert_cli_shows_the_same(run: reseal.Run, bundle: Path, folder: Path) -> None:
    assert json.loads(run_cli(folder, "show", bundle, "--context", "--json")) == run.context()
    if run.bundle().first == 0:
        exported = json.loads(run_cli(folder, "export", bundle, "--format", "openai", "-o", "-"))
        assert exported["messages"] == run.transcript()["messages"]


@needs_cli
@pytest.mark.parametrize("case", CONTEXTS, ids=name_of)
def test_context_in_the_cli(case: dict[str, Any], tmp_path: Path) -> None:
    run = played(case)
    (tmp_path / "run.car").write_bytes(run.bundle().to_bytes())
    assert_cli_shows_the_same(run, tmp_path / "run.car", tmp_path)


@needs_cli
@pytest.mark.parametrize("path", sorted(RELEASED_BUNDLES.iterdir()), ids=lambda path: path.name)
def test_context_of_a_released_bundle(path: Path, tmp_path: Path) -> None:
    bundle = reseal.Bundle.read(path.read_bytes())
    run = reseal.Run.restore(bundle.root, bundle.blocks, run_id="any", erased=bundle.erased)
    assert_cli_shows_the_same(run, path, tmp_path)
