"""What the tests share: one agent, replies for it, and a way to expect a refusal."""

import base64
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
import wasmtime

import reseal

REPOSITORY = Path(__file__).resolve().parents[3]
RELEASED_BUNDLES = REPOSITORY / "vectors/format-1/bundles"

needs_cli = pytest.mark.skipif(not os.environ.get("RESEAL_BIN"), reason="RESEAL_BIN does not name the CLI")

PAY: reseal.Tool = {
    "name": "pay",
    "description": "Pay a supplier.",
    "parameters": {"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]},
    "effect": "write",
}
LOOK: reseal.Tool = {"name": "look", "description": "Look an order up.", "effect": "read"}
CLERK: reseal.Spec = {"name": "clerk", "prompt": "You look after the shop's orders.", "tools": [PAY, LOOK]}


def call(name: str, arguments: str = "{}", call_id: str = "a") -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls: dict[str, Any]) -> dict[str, Any]:
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def answer(text: str) -> dict[str, Any]:
    return {"role": "assistant", "content": text}


def awaiting_approval(spec: reseal.Spec = CLERK) -> reseal.Run:
    """A run at step 2, where call 2.0 would pay 500 cents."""
    run = reseal.Run.start(spec)
    run.input("Pay the baker.")
    run.reply(calling(call("pay", '{"cents": 500}')))
    return run


def finished(spec: reseal.Spec = CLERK) -> reseal.Run:
    """The same run at step 5, paid and answered."""
    run = awaiting_approval(spec)
    run.approve("2.0")
    run.result("2.0", "receipt 17")
    run.reply(answer("Paid."))
    return run


def spawning(spec: reseal.Spec = CLERK) -> reseal.Run:
    """A run at step 2 that waits for its one child, 2.2."""
    builtins: list[reseal.Tool] = [{"name": name, "place": "builtin"} for name in ("spawn", "wait")]
    run = reseal.Run.start({**spec, "tools": [*spec["tools"], *builtins]})
    run.input("Have the baker paid.")
    run.reply(calling(call("spawn", '{"task": "Pay the baker."}'), call("wait", call_id="b")))
    return run


def finished_with_child() -> reseal.Run:
    run = spawning()
    child = run.start_child("2.2")
    child.reply(answer("Nothing is owed."))
    run.end_child("2.2", child)
    run.reply(answer("All is settled."))
    return run


def summarised() -> reseal.Run:
    """A run whose window starts at step 6, after a summary."""
    run = awaiting_approval({**CLERK, "context_tokens": 100_000})
    run.approve("2.0")
    run.result("2.0", "receipt 17")
    run.overflow()
    run.reply(answer("The baker has been paid."))
    return run


def run_cli(folder: Path, *arguments: str | Path, stdin: bytes = b"", exits: int = 0) -> bytes:
    """Runs the CLI with a store in `folder`, and gives what it printed."""
    command = [os.environ["RESEAL_BIN"], "--store", "store", *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "RESEAL_MODE"}
    done = subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True, timeout=120)
    assert done.returncode == exits, done.stderr.decode()
    return done.stdout


def keeping_blocks(session: reseal.Session, op: str, argument: Any) -> Any:
    """Runs an op, and adds the blocks of its answer to the session's."""
    answer = session.call(op, argument)
    session.blocks.update({block["cid"]: base64.b64decode(block["bytes"]) for block in answer["blocks"]})
    return answer


def fill(session: reseal.Session, value: Any) -> Any:
    """Replaces the placeholders in an event of vectors/."""
    if isinstance(value, list):
        return [fill(session, item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$spec" in value:
        return keeping_blocks(session, "define", value["$spec"])["definition"]
    if "$text" in value or "$json" in value:
        minified = json.dumps(value.get("$json"), ensure_ascii=False, separators=(",", ":"))
        salt = base64.b64decode(value["$salt"]) if "$salt" in value else None
        return session.put(value.get("$text", minified).encode(), salt)
    return {key: fill(session, inner) for key, inner in value.items()}


@contextmanager
def refused(kind: str, match: str | None = None) -> Iterator[None]:
    with pytest.raises(reseal.ResealError, match=match) as refusal:
        yield
    assert refusal.value.kind == kind


def guest_of_release_1() -> reseal.Guest:
    bundle = reseal.Bundle.read((RELEASED_BUNDLES / "paid.car.zst").read_bytes())
    return reseal.Guest(bundle.blocks[bundle.guest.cid])


def module(
    body: str, *, start: str = "", abi: int = 1, buffer: int = 4096, entry: str = "reseal_call", pages: int = 1
) -> bytes:
    """A wasm module with the exports of the ABI, whose entry runs `body`."""
    parameter = "(param i32)" if entry == "reseal_call" else ""
    text = f"""(module {start} (memory (export "memory") {pages}) (func $dive (call $dive))
        (func (export "reseal_abi") (result i32) (i32.const {abi}))
        (func (export "reseal_buffer") (param i32) (result i32) (i32.const {buffer}))
        (func (export "{entry}") {parameter} (result i64) {body}))"""
    return bytes(wasmtime.wat2wasm(text))


def answering(response: object) -> bytes:
    """A guest that gives this response to every request."""
    text = json.dumps(response)
    return module(f"(i64.const {len(text)})", start=f"(data (i32.const 0) {json.dumps(text)})")
