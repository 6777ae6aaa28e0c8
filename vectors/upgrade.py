"""Has release 1 write a store with a run in every state, and continues each run with both releases.

    python3 -m vectors.upgrade RELEASE_1 RESEAL

Both commands must be built with PostgreSQL. `upgrade.sh` builds release 1, and runs this.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .writer import postgres
from .writer.command import Drive, Json, Reseal

AGENT = """
builtins = ["spawn"]
check = ["true"]
limits = { corrections = 1 }
tools = [{ name = "stock", effect = "read" }, { name = "pay" }]
"""
SCRIPTED_AGENT = 'model = { provider = "script", script = "replies.jsonl" }'


def calling(*calls: tuple[str, Json]) -> Json:
    listed = [{"function": {"name": name, "arguments": json.dumps(arguments)}} for name, arguments in calls]
    return {"op": "reply", "message": {"tool_calls": listed}}


START = {"op": "start", "agent": "agent.toml"}
ASK = {"op": "input", "text": "Look after the shop."}
ANSWER = {"op": "reply", "message": {"content": "Done."}}
PASS = {"op": "check", "passed": True, "content": ""}
PAY = calling(("pay", {"cents": 5}))
APPROVE = {"op": "approve", "call": "2.0"}
RESULT = {"op": "result", "call": "2.0", "content": "12"}
MISTAKES = [calling(("bake", {})), calling(("brew", {}))]

# Each run is named after its state. It has the ops that bring it there, and those that then finish it.
RUNS: dict[str, tuple[list[Json], list[Json]]] = {
    "idle": ([START], [ASK, ANSWER, PASS]),
    "model": ([START, ASK], [ANSWER, PASS]),
    "tools": ([START, ASK, calling(("stock", {}))], [RESULT, ANSWER, PASS]),
    "approval": ([START, ASK, PAY], [APPROVE, RESULT, ANSWER, PASS]),
    "unknown": ([START, ASK, PAY, APPROVE], [{"op": "resolve", "call": "2.0", "retry": True}, RESULT, ANSWER, PASS]),
    "check": ([START, ASK, ANSWER], [PASS]),
    "finished": ([START, ASK, ANSWER, PASS], [ASK, ANSWER, PASS]),
    "halted": ([START, ASK, *MISTAKES], [{"op": "grant", "limit": "corrections", "amount": 2}, ANSWER, PASS]),
    "children": ([START, ASK, calling(("spawn", {"task": "Count."}), ("wait", {}))], [{"op": "status"}, ANSWER, PASS]),
}


def heads(reseal: Reseal) -> dict[str, tuple[str, str]]:
    return {status["run"]: (status["state"], status["root"]) for status in reseal.ok("runs")}


def send_all(drive: Drive, run: str, ops: list[Json]) -> list[str]:
    """Returns the root after each op."""
    return [drive.op(run=run, **op)["root"] for op in ops]


def write_runs(release_1: Reseal) -> None:
    (release_1.folder / "agent.toml").write_text(AGENT)
    (release_1.folder / "scripted.toml").write_text(SCRIPTED_AGENT)
    (release_1.folder / "replies.jsonl").write_text('{"role": "assistant", "content": "Hello."}\n' * 2)
    (release_1.folder / "observed.jsonl").write_text('{"messages": [{"role": "user", "content": "Hello."}]}\n')
    release_1.ok("import observed.jsonl")
    with release_1.drive() as drive:
        for run, (ops, _) in RUNS.items():
            send_all(drive, run, ops)
    states = {run: state for run, (state, _) in heads(release_1).items()}
    assert states.items() >= ({run: run for run in RUNS} | {"observed-1": "observed"}).items(), states


def continue_runs(reseal: Reseal) -> list[str]:
    """Returns every root on the way."""
    (child,) = heads(reseal).keys() - RUNS.keys() - {"observed-1"}
    with reseal.drive() as drive:
        roots = send_all(drive, child, [ANSWER])
        for run, (_, ops) in RUNS.items():
            roots += send_all(drive, run, ops)
    reseal.ok("fork observed-1 heard --agent scripted.toml")
    roots.append(reseal.ok("resume heard")["root"])
    for run, (state, _) in heads(reseal).items():
        assert state == "finished" or run == "observed-1", (run, state)
        assert reseal.ok(f"verify {run}")["ok"], run
    return roots


def check_store(release_1: Reseal, binary: Path, copy: Callable[[Reseal], Reseal]) -> None:
    write_runs(release_1)
    upgraded = replace(copy(release_1), binary=binary)
    assert heads(upgraded) == heads(release_1)

    left_behind = replace(upgraded, binary=release_1.binary)
    with left_behind.drive() as still_running:
        still_running.op("status", "approval")
        roots = continue_runs(upgraded)
        assert "error" in still_running.send({"run": "approval", **APPROVE})
        assert still_running.send({"run": "late", **START})["error"]["kind"] == "store"
    assert json.loads(left_behind.run("runs --json").stdout)["error"]["kind"] == "newer"

    assert roots == continue_runs(release_1)
    assert heads(upgraded) == heads(release_1)
    kind = "PostgreSQL" if release_1.database else "SQLite"
    print(f"{kind}: {len(heads(upgraded))} runs, and {len(roots)} roots that agree. Release 1 then refuses the store.")


def main(release_1: Path, binary: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary, postgres.running() as cluster:
        folder = Path(temporary, "shop")
        folder.mkdir()

        def copy_folder(reseal: Reseal) -> Reseal:
            return replace(reseal, folder=shutil.copytree(reseal.folder, Path(temporary, "copy")))

        def copy_database(reseal: Reseal) -> Reseal:
            assert reseal.database
            return replace(reseal, database=cluster.create_database(cluster.dump(reseal.database)))

        check_store(Reseal(release_1, folder), binary, copy_folder)
        check_store(Reseal(release_1, folder, cluster.create_database()), binary, copy_database)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(strict=True), Path(sys.argv[2]).resolve(strict=True))
