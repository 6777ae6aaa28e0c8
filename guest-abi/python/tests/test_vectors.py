"""Runs every file of vectors/, as its README describes."""

import base64
import json
import os
from typing import Any

import pytest

import reseal
from reseal._context import Splicer
from support import REPOSITORY, fill, keeping_blocks

VECTORS = REPOSITORY / "vectors"
EXPECTATIONS = {"refused", "state", "reason", "text", "calls", "notes", "memory", "context", "context_lacks"}


def load(name: str) -> Any:
    return json.loads((VECTORS / f"{name}.json").read_text(encoding="utf-8"))


TOPICS = sorted({path.stem for path in VECTORS.glob("*.json")} - {"blocks"})
NAMED = [(f"{topic}/{case['name']}", case) for topic in TOPICS for case in load(topic)]
CASES = dict(NAMED)


def refusal_of(session: reseal.Session, op: str, argument: Any, *supply: str) -> reseal.ResealError | None:
    try:
        session.call(op, argument, supply=supply)
    except reseal.ResealError as error:
        return error
    return None


class Player:
    """Plays one case on one session."""

    def __init__(self) -> None:
        self.session = reseal.Session({})
        self.splicer = Splicer(self.session.blocks)

    def status(self) -> reseal.Status:
        return reseal.Status.from_abi(self.session.call("status", {"run_id": "vector"}))

    def entry_text(self, entry: dict[str, Any]) -> str:
        ((kind, body),) = entry.items()
        if kind in ("assistant", "observed"):
            return self.splicer.content(body["message"] if kind == "assistant" else body).decode()
        return "".join(map(self.part_text, body["content"] if kind == "result" else body))

    def part_text(self, part: dict[str, Any]) -> str:
        if file := part.get("attachment"):
            return f"<{file['media_type']} {self.splicer.whole_text(file['name']) if file['name'] else ''}>"
        return self.splicer.text([part])

    def spliced_plan(self, root: str) -> str:
        plan = self.session.call("context", {"root": root, "since": None})
        tools = [self.splicer.text([tool]) for tool in plan["tools"]]
        return "\n".join(tools + [self.entry_text(entry) for entry in plan["entries"]])

    def step(self, step: dict[str, Any], where: str) -> str:
        assert step.keys() <= EXPECTATIONS | {"event", "step"}, where
        before, event, refusal = self.status(), fill(self.session, step["event"]), None
        try:
            keeping_blocks(self.session, "feed", {"step": step.get("step", before.step), "event": event})
        except reseal.ResealError as error:
            refusal = error
        assert (refusal and refusal.kind) == step.get("refused"), f"{where}: {refusal}"
        status = self.status()
        assert status == before if refusal else status.step == before.step + 1, where
        found = {
            "state": status.state,
            "reason": status.reason,
            "text": status.text,
            "calls": {call.id: call.state for call in status.calls},
            "notes": [note["code"] for note in self.session.call("checkpoint", status.root).get("emitted", [])],
            "memory": self.session.call("memory", status.root),
        }
        wanted = {key: step[key] for key in found if key in step}
        assert {key: found[key] for key in wanted} == wanted, where
        if "context" in step or "context_lacks" in step:
            plan = self.spliced_plan(status.root)
            assert [text for text in step.get("context", []) if text not in plan] == [], f"{where}: {plan}"
            assert [text for text in step.get("context_lacks", []) if text in plan] == [], f"{where}: {plan}"
        return status.root

    def play(self, case: dict[str, Any]) -> list[str]:
        if "refused" in case:
            with pytest.raises(reseal.ResealError) as refusal:
                self.session.call("define", case["spec"])
            assert refusal.value.kind == case["refused"]
            return []
        defined = keeping_blocks(self.session, "define", case["spec"])
        if "unchecked" in case:
            assert bool(defined["unchecked"]) == bool(case["unchecked"]), defined["unchecked"]
            for text in case["unchecked"]:
                assert any(text in report for report in defined["unchecked"]), defined["unchecked"]
        start = keeping_blocks(self.session, "start", defined["definition"])["root"]
        return [start] + [self.step(step, f"{case['name']}, line {at}") for at, step in enumerate(case["steps"], 1)]


@pytest.fixture(scope="module")
def roots() -> dict[str, list[str]]:
    for topic in TOPICS:
        path = VECTORS / "roots" / f"{topic}.json"
        if os.environ.get("RESEAL_BLESS") == "1" and not path.exists():
            lines = [f"{json.dumps(case['name'])}: {json.dumps(Player().play(case))}" for case in load(topic)]
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    return {f"{topic}/{name}": roots for topic in TOPICS for name, roots in load(f"roots/{topic}").items()}


def test_roots_and_cases_have_the_same_names(roots: dict[str, list[str]]) -> None:
    assert roots and sorted(roots) == sorted(name for name, _ in NAMED)


@pytest.mark.parametrize("name", CASES)
def test_case(name: str, roots: dict[str, list[str]]) -> None:
    assert Player().play(CASES[name]) == roots[name]


@pytest.mark.parametrize("name", [name for name, case in NAMED if "refused" not in case])
def test_each_step_follows_after_a_restart(name: str) -> None:
    player = Player()
    for root in dict.fromkeys(player.play(CASES[name])):
        assert reseal.Session(player.session.blocks).call("replay", root) is None


@pytest.mark.parametrize("name", [name for name, case in NAMED if "restored" in case])
def test_status_after_a_restart(name: str) -> None:
    player, wanted = Player(), CASES[name]["restored"]
    session = reseal.Session(player.session.blocks)
    session.call("restore", player.play(CASES[name])[-1])
    status = session.call("status", {"run_id": "vector"})
    status["calls"] = {call["id"]: call["state"] for call in status["calls"]}
    assert {key: status[key] for key in wanted} == wanted


@pytest.mark.parametrize("name", [name for name, case in NAMED if "bindings" in case])
def test_bindings(name: str) -> None:
    player = Player()
    definition = keeping_blocks(player.session, "define", CASES[name]["spec"])["definition"]
    for binding in CASES[name]["bindings"]:
        refusal = refusal_of(player.session, "bind", {"definition": definition, "tools": binding["tools"]})
        assert (refusal and refusal.kind) == binding.get("refused"), refusal
        assert all(text in str(refusal) for text in binding.get("says", [])), refusal


@pytest.mark.parametrize("case", load("blocks"), ids=lambda case: case["name"])
def test_block(case: dict[str, str]) -> None:
    session = reseal.Session({case["cid"]: base64.b64decode(case["bytes"])})
    refusal = refusal_of(session, case["op"], case["cid"], case["cid"])
    assert (refusal and refusal.kind) == case.get("refused"), refusal
