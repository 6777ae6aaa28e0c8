"""Guests that misbehave, and wasm tools."""

import json

import pytest
import wasmtime

import reseal
from support import REPOSITORY, answer, call, calling, finished, refused

STOCK = (REPOSITORY / "host/guest/guest.wasm").read_bytes()
CALCULATOR = (REPOSITORY / "examples/wasm-tool/calculator.wasm").read_bytes()
SUM = '{"expression": "1 + 2"}'
CAPS = {"fuel": 10_000_000, "memory_bytes": 1 << 24}


def module(body: str, *, start: str = "", abi: int = 1, buffer: int = 4096, entry: str = "reseal_call") -> bytes:
    parameter = "(param i32)" if entry == "reseal_call" else ""
    text = f"""(module {start} (memory (export "memory") 1) (func $dive (call $dive))
        (func (export "reseal_abi") (result i32) (i32.const {abi}))
        (func (export "reseal_buffer") (param i32) (result i32) (i32.const {buffer}))
        (func (export "{entry}") {parameter} (result i64) {body}))"""
    return bytes(wasmtime.wat2wasm(text))


def answering(response: object) -> bytes:
    text = json.dumps(response)
    return module(f"(i64.const {len(text)})", start=f"(data (i32.const 0) {json.dumps(text)})")


def sealing_a_wrong_block() -> bytes:
    root = reseal.Run.start({}).root
    return answering({"ok": {"sealed": {"root": root, "blocks": [{"cid": root, "bytes": "oA=="}]}}})


GROW = "(loop (br_if 0 (i32.ne (memory.grow (i32.const 16)) (i32.const -1)))) unreachable"
MISBEHAVIOUR = {
    "is no module": (lambda: b"(module)", "not a WebAssembly module"),
    "exports nothing": (lambda: bytes(wasmtime.wat2wasm("(module)")), "does not export"),
    "lacks its entry": (lambda: CALCULATOR, "reseal_call"),
    "imports": (lambda: module("unreachable", start='(import "env" "clock" (func))'), "imports env.clock"),
    "speaks another version": (lambda: module("unreachable", abi=2), "ABI version 2"),
    "loops": (lambda: module("(loop (br 0)) unreachable"), "out of fuel"),
    "loops as it starts": (lambda: module("unreachable", start="(func $s (loop (br 0))) (start $s)"), "out of fuel"),
    "grows": (lambda: module(GROW), "memory cap is 16777216"),
    "overflows its stack": (lambda: module("(call $dive) unreachable"), "stack"),
    "traps": (lambda: module("unreachable"), "trapped"),
    "gives a wild buffer": (lambda: module("(i64.const 0)", buffer=-8), "wild pointer"),
    "gives a wild answer": (lambda: module("(i64.const -1)"), "wild pointer"),
    "answers nothing": (lambda: module("(i64.const 0)"), "does not allow"),
    "answers in another shape": (lambda: answering({"ok": {"sealed": 7}}), "does not allow"),
    "asks without end": (lambda: answering({"need": [reseal.define({}).cid]}), "keeps asking"),
    "seals a wrong block": (sealing_a_wrong_block, "does not hold"),
}


@pytest.mark.parametrize("name", MISBEHAVIOUR)
def test_a_guest_that(name: str) -> None:
    wasm, words = MISBEHAVIOUR[name]
    with refused("guest", words):
        reseal.Run.start({}, guest=reseal.Guest(wasm(), **CAPS))


def test_a_guest_that_fails_leaves_the_head_where_it_was() -> None:
    guest = reseal.Guest(STOCK)
    run = reseal.Run.start({}, guest=guest)
    before = run.input("Hello.")
    guest.memory_bytes = 16
    with refused("guest"):
        run.reply(answer("Hi."))
    assert (run.root, run.status()) == (before.root, before)
    guest.memory_bytes = 1 << 30
    assert run.reply(answer("Hi.")).text == "Hi."


def test_a_broken_guest_gives_no_verdict() -> None:
    with refused("guest"):
        reseal.verify(finished().bundle().to_bytes(), guest=reseal.Guest(module("unreachable")))


def calculating(wasm: bytes = CALCULATOR) -> reseal.Run:
    run = reseal.Run.start({"tools": [{"name": "calculate", "effect": "read", "place": {"module": wasm}}]})
    run.input("Add one and two.")
    run.reply(calling(call("calculate", SUM)))
    return run


def test_a_wasm_tool_gives_results_and_errors() -> None:
    tool = reseal.WasmTool(CALCULATOR)
    assert tool.run(SUM) == (b"3", False)
    assert tool.run('{"expression": "1 / 0"}') == (b"division by zero", True)


@pytest.mark.parametrize(("content", "error", "holds"), [("3", False, True), ("4", False, False), ("3", True, False)])
def test_replay_runs_a_wasm_tool_again(content: str, error: bool, holds: bool) -> None:
    run = calculating()
    run.result("2.0", content, error=error)
    verdict = reseal.verify(run.bundle().to_bytes())
    assert (verdict.intact, verdict.replayed, verdict.unchecked) == (True, holds, [])


def test_a_false_claim_of_an_oversize_result_diverges() -> None:
    run = calculating()
    run.feed({"oversize_result": {"call": "2.0", "size": 1 << 30}})
    assert reseal.replay(run.bundle()).divergence.replayed == "1 bytes"


def test_a_wasm_tool_that_ran_out_or_traps_is_unchecked() -> None:
    exhausted, trapping = calculating(), calculating(module("unreachable", entry="reseal_tool"))
    exhausted.feed({"exhausted": {"call": "2.0"}})
    trapping.result("2.0", "trapped", error=True)
    assert [reseal.replay(run.bundle()).unchecked for run in (exhausted, trapping)] == [[3], [3]]
