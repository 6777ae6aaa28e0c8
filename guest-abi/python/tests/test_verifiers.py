"""The command, this package and the JavaScript package must give the same verdicts on altered bundles.

RESEAL_SEED and RESEAL_CASES choose other cases than the usual ones.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

import pytest

import reseal
from alterations import Case, altered, released
from forge import RAW, Forgery, Link, Place
from support import REPOSITORY, needs_cli

SEED = int(os.environ.get("RESEAL_SEED", 1))
CASES = int(os.environ.get("RESEAL_CASES", 400))

Report: TypeAlias = dict[str, Any]

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="there is no node on PATH")


def ask_command(files: Sequence[Path]) -> list[Report]:
    def verify(file: Path) -> Report:
        command = [os.environ["RESEAL_BIN"], "verify", "--json", "--allow-erased", file]
        return json.loads(subprocess.run(command, cwd=file.parent, capture_output=True, timeout=120).stdout)

    return [verify(file) for file in files]


def ask_javascript(files: Sequence[Path]) -> list[Report]:
    script, guest = REPOSITORY / "guest-abi/js/test/print-verdicts.js", REPOSITORY / "host/guest/guest.wasm"
    done = subprocess.run(["node", script, guest, *files], stdout=subprocess.PIPE, check=True, timeout=600)
    return [json.loads(line) for line in done.stdout.splitlines()]


def ask_python(files: Sequence[Path]) -> list[Report]:
    def verify(file: Path) -> Report:
        try:
            return asdict(reseal.verify(file.read_bytes(), allow_erased=True))
        except reseal.ResealError as error:
            return {"error": {"kind": error.kind, "message": str(error)}}

    return [verify(file) for file in files]


def write(cases: Sequence[Case], folder: Path) -> list[Path]:
    files = [folder / f"{number}.car" for number in range(len(cases))]
    for file, case in zip(files, cases, strict=True):
        file.write_bytes(case.data)
    return files


def outcome(report: Report) -> str:
    """A report in one word."""
    if "error" in report:
        return str(report["error"]["kind"])
    return "ok" if report["ok"] else "not replayed" if report["intact"] else "damaged"


def comparable(report: Report) -> Report:
    """What the format settles. A verifier may stop at the first fault, so what it knows beyond that is left out."""
    if "error" in report:
        return {"error": report["error"]["kind"]}
    keys = ["ok", "intact", "replayed"]
    if report["intact"]:
        keys += ["root", "steps", "erased", "mode"]
    if report["replayed"]:
        keys += ["first", "unchecked", "children", "amendments", "observed"]
    return {key: report[key] for key in keys if key in report}


def wasm_steps(case: Case) -> set[int]:
    """The steps of the main chain that hold the result of a wasm tool."""
    forgery, steps = Forgery(case.data), set()
    for root in forgery.chain()[1:]:
        checkpoint = forgery.value(root)
        event = checkpoint["event"]
        result = isinstance(event, dict) and (event.get("result") or event.get("oversize_result"))
        if not result:
            continue
        tools = forgery.value(checkpoint["definition"])["tools"]
        for call in forgery.value(checkpoint["parent"])["turn"]["open"]:
            if call["index"] == result["call"][1] and isinstance(tools[call["tool"]].get("place"), dict):
                steps.add(checkpoint["step"])
    return steps


def javascript_agrees(case: Case, javascript: Report, command: Report) -> bool:
    """JavaScript gives no mode. It runs no wasm tool, so it must list those steps as unchecked."""
    found, expected = comparable(javascript), comparable(command)
    expected.pop("mode", None)
    if found.get("replayed") and expected.get("replayed"):
        expected["unchecked"] = sorted({*expected["unchecked"], *wasm_steps(case)})
    elif found.get("replayed") and expected.get("intact"):
        excused = [f"step {step} differs in event.result.content" for step in wasm_steps(case)]
        return command["problems"][0].startswith(tuple(excused)) and wasm_steps(case) <= set(found["unchecked"])
    return found == expected


@needs_cli
@needs_node
def test_all_three_agree_on_altered_bundles(tmp_path: Path) -> None:
    cases = [altered(SEED, number) for number in range(CASES)]
    files = write(cases, tmp_path)
    with ThreadPoolExecutor() as pool:
        command, javascript, python = pool.map(lambda ask: ask(files), [ask_command, ask_javascript, ask_python])

    disagreements = []
    for number, case in enumerate(cases):
        reports = {"command": command[number], "Python": python[number], "JavaScript": javascript[number]}
        python_agrees = comparable(python[number]) == comparable(command[number])
        if not python_agrees or not javascript_agrees(case, javascript[number], command[number]):
            disagreements.append(f"seed {SEED}, case {number} ({files[number]}): {case.story}")
            for name, report in reports.items():
                disagreements.append(f"  {name}: {comparable(report)} {report.get('problems') or report.get('error')}")
    if disagreements:
        pytest.fail("\n".join(disagreements), pytrace=False)
    # Agreement would prove little if every case were refused for one reason.
    assert {outcome(report) for report in command} >= {"ok", "not replayed", "damaged", "newer"}


def place_of(forgery: Forgery, role: str, which: int = 0) -> Place:
    return [place for place in forgery.places() if place.role == role][which]


def spoiling(role: str, which: int = 0) -> Callable[[Forgery], None]:
    """Makes a payload something other than UTF-8."""
    return lambda forgery: forgery.replace(place_of(forgery, role, which).target, b"\xff\xfe")


def linking(role: str, to_role: str, which: int = -1) -> Callable[[Forgery], None]:
    """Points a link at the block that a link of another role names."""

    def alter(forgery: Forgery) -> None:
        place = place_of(forgery, role, which)
        forgery.set(place.block, place.path, place_of(forgery, to_role).target)

    return alter


def erasing(role: str) -> Callable[[Forgery], None]:
    return lambda forgery: forgery.erase(place_of(forgery, role).target)


def setting(step: int, field: str, value: object) -> Callable[[Forgery], None]:
    """Sets a field of one checkpoint."""
    return lambda forgery: forgery.set(forgery.chain()[step], (field,), value)


def spoiling_the_first_prompt_alone(forgery: Forgery) -> None:
    place = place_of(forgery, "prompt")
    forgery.set(place.block, ("prompt",), [forgery.add(b"\xff\xfe", RAW), 2, 0])


def erasing_the_guest(forgery: Forgery) -> None:
    guest: Link = forgery.manifest["guest"][0]
    forgery.erase(guest)


# The bundle, the alteration, and what every verifier must say.
PINNED: dict[str, tuple[str, Callable[[Forgery], None], str]] = {
    "a prompt is not UTF-8": ("waiting.car", spoiling("prompt"), "not replayed"),
    "a name is not UTF-8": ("waiting.car", spoiling("name"), "not replayed"),
    "a prompt before an amendment is not UTF-8": ("amended.car", spoiling_the_first_prompt_alone, "not replayed"),
    "an observed envelope is not UTF-8": ("seen-1.car", spoiling("observed"), "not replayed"),
    "a parent is a definition": ("lost.car", linking("parent", "definition"), "damaged"),
    "a definition is a checkpoint": ("lost.car", linking("definition", "parent"), "not replayed"),
    "a child's root is a definition": ("family.car", linking("event.child.root", "definition"), "not replayed"),
    "a middle checkpoint does not fit its type": ("lost.car", setting(3, "replies", "two"), "not replayed"),
    "a middle checkpoint has a later field": ("lost.car", setting(3, "later", 1), "newer"),
    "the guest is said to be erased": ("paid.car.zst", erasing_the_guest, "damaged"),
    "the prompt is erased": ("lost.car", erasing("prompt"), "ok"),
}


@pytest.mark.parametrize(
    "ask", [ask_python, pytest.param(ask_javascript, marks=needs_node), pytest.param(ask_command, marks=needs_cli)]
)
def test_pinned_verdicts(ask: Callable[[Sequence[Path]], list[Report]], tmp_path: Path) -> None:
    cases = []
    for name, (bundle, alter, _) in PINNED.items():
        forgery = Forgery(released(bundle))
        alter(forgery)
        cases.append(Case(name, forgery.to_bytes()))
    reports = dict(zip(PINNED, ask(write(cases, tmp_path)), strict=True))
    assert {name: outcome(report) for name, report in reports.items()} == {
        name: expected for name, (_, _, expected) in PINNED.items()
    }
    # No step needs the prompt, so each can still be checked without it.
    assert reports["the prompt is erased"]["unchecked"] == []


def test_a_wrong_head_outweighs_a_later_release() -> None:
    forgery = Forgery(released("lost.car"))
    forgery.set(forgery.head, ("later",), 1)
    verdict = reseal.verify(forgery.to_bytes(), root=reseal.Bundle.read(released("lost.car")).root)
    assert (verdict.ok, verdict.expected) == (False, False)
