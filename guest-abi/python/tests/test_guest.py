"""Guests that misbehave, and wasm tools."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import wasmtime

import reseal
from support import (
    RELEASED_BUNDLES,
    REPOSITORY,
    answer,
    answering,
    call,
    calling,
    finished,
    module,
    needs_cli,
    refused,
    run_cli,
)

STOCK = (REPOSITORY / "host/guest/guest.wasm").read_bytes()
CALCULATOR = (REPOSITORY / "examples/wasm-tool/calculator.wasm").read_bytes()
SUM = '{"expression": "1 + 2"}'
CAPS = {"fuel": 10_000_000, "memory_bytes": 1 << 24}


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


def tool_module(body: str, start: str = "") -> bytes:
    return module(body, start=start, entry="reseal_tool")


# It divides zero by zero at run time, and answers with the four bytes of that NaN.
MAKES_NAN = tool_module(
    "(f32.store (i32.const 1) (f32.div (f32.load (i32.const 8)) (f32.load (i32.const 12)))) (i64.const 5)"
)
# Without canonical NaNs, this one keeps the bits of its operand on every processor.
KEEPS_NAN = tool_module(
    "(f32.store (i32.const 1) (f32.add (f32.load (i32.const 8)) (f32.load (i32.const 12)))) (i64.const 5)",
    start=r'(data (i32.const 8) "\01\02\c3\ff")',
)
CANONICAL_NAN = bytes([0, 0, 0xC0, 0x7F])
RELAXED_SIMD = tool_module("(drop (i32x4.relaxed_trunc_f32x4_s (v128.load (i32.const 0)))) (i64.const 1)")


@pytest.mark.parametrize("wasm", [MAKES_NAN, KEEPS_NAN], ids=["made", "kept"])
def test_a_wasm_tool_gives_canonical_nans(wasm: bytes) -> None:
    assert reseal.WasmTool(wasm).run("{}") == (CANONICAL_NAN, False)


def test_a_wasm_tool_may_not_use_relaxed_simd() -> None:
    with refused("guest", "relaxed SIMD"):
        reseal.WasmTool(RELAXED_SIMD)


# The module, the result that is on record, whether that is an error, and what a replay must find.
RECORDS = {
    "a canonical NaN": (MAKES_NAN, CANONICAL_NAN, False, "follows"),
    "another NaN": (MAKES_NAN, bytes([0, 0, 0xC0, 0xFF]), False, "diverges"),
    "relaxed SIMD": (RELAXED_SIMD, b"", False, "diverges"),
    "a trap": (tool_module("unreachable"), b"the tool trapped", True, "follows"),
    "a trap that is passed off as a result": (tool_module("unreachable"), b"3", False, "diverges"),
    "a wild pointer": (tool_module("(i64.const -1)"), b"the tool trapped", True, "follows"),
    "no answer": (tool_module("(i64.const 0)"), b"the tool gave a malformed answer", True, "follows"),
    "no answer that is passed off as a result": (tool_module("(i64.const 0)"), b"3", False, "diverges"),
    "a module that is no wasm": (b"nothing", b"3", False, "diverges"),
    "a module that is no tool": (module("unreachable"), b"the tool trapped", True, "diverges"),
    "a module that traps as it starts": (
        tool_module("(i64.const 1)", start="(func $s unreachable) (start $s)"),
        b"the tool trapped",
        True,
        "diverges",
    ),
    "an overflowing stack": (tool_module("(call $dive) unreachable"), b"3", False, "unchecked"),
}
VERDICTS = {"follows": (True, []), "diverges": (False, []), "unchecked": (True, [3])}


def recording(name: str) -> bytes:
    wasm, content, error, _ = RECORDS[name]
    run = calculating(wasm)
    run.result("2.0", content, error=error)
    return run.bundle().to_bytes()


@pytest.mark.parametrize("name", RECORDS)
def test_the_record_of_a_wasm_tool_with(name: str) -> None:
    verdict = reseal.verify(recording(name))
    assert (verdict.replayed, verdict.unchecked) == VERDICTS[RECORDS[name][-1]]


@needs_cli
@pytest.mark.parametrize("name", RECORDS)
def test_the_cli_judges_alike_a_wasm_tool_with(name: str, tmp_path: Path) -> None:
    replayed, unchecked = VERDICTS[RECORDS[name][-1]]
    (tmp_path / "run.car").write_bytes(recording(name))
    verdict = json.loads(run_cli(tmp_path, "verify", "run.car", "--json", exits=0 if replayed else 5))
    assert (verdict["replayed"], verdict["unchecked"]) == (replayed, unchecked)


def test_a_wasm_tool_that_ran_out_is_unchecked() -> None:
    run = calculating()
    run.feed({"exhausted": {"call": "2.0"}})
    assert reseal.replay(run.bundle()).unchecked == [3]


def printed_under_a_limit(code: str, stdin: bytes) -> str:
    """Runs Python as under `ulimit -v 2097152`."""
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))"
    program = f"{limit}\nimport mmap, sys, reseal\ndata = sys.stdin.buffer.read()\n{code}"
    done = subprocess.run([sys.executable, "-c", program], input=stdin, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")


@needs_linux
def test_a_bundle_verifies_under_a_limit_on_address_space() -> None:
    code = "verdict = reseal.verify(data); print(verdict.ok, verdict.unchecked)"
    assert printed_under_a_limit(code, (RELEASED_BUNDLES / "day.car").read_bytes()) == "True [9]"


NEEDS_800_MB = {
    "at its start": module("(i64.const 1)", entry="reseal_tool", pages=12_800),
    "as it runs": tool_module(
        "(if (i32.lt_s (memory.grow (i32.const 12800)) (i32.const 0)) (then unreachable)) (i64.const 1)"
    ),
}
# This leaves room to compile and start a small module, and no more.
TAKE_MOST_OF_THE_LIMIT = "taken = mmap.mmap(-1, 1400 << 20)"


@needs_linux
@pytest.mark.parametrize("when", NEEDS_800_MB)
def test_a_module_is_not_blamed_for_memory_that_the_system_refuses(when: str) -> None:
    assert reseal.WasmTool(NEEDS_800_MB[when]).run("{}") == (b"", False)
    code = "try: reseal.WasmTool(data).run('{}')\nexcept reseal.ResealError as error: print(error.kind)"
    assert printed_under_a_limit(f"{TAKE_MOST_OF_THE_LIMIT}\n{code}", NEEDS_800_MB[when]) == "engine"
