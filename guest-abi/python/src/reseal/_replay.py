"""Runs a chain's events again, and compares each root."""

from dataclasses import dataclass
from typing import Any

from ._bundle import Bundle
from ._context import Splicer
from ._errors import GuestError, MissingBlocks
from ._guest import Guest, Session, reading_answer
from ._types import Cid
from ._wasm_tool import WasmTool

_QUOTED_BYTES_MAX = 200


@dataclass(frozen=True)
class Divergence:
    """Where a chain does not follow from its events. `field` is a dotted path into the checkpoint."""

    step: int
    field: str
    recorded: str
    replayed: str

    def __str__(self) -> str:
        return f"step {self.step} differs in {self.field}: recorded {self.recorded}, replayed {self.replayed}"


@dataclass(frozen=True)
class Replay:
    """The outcome of running a bundle's events again, up to the first divergence.

    `steps` is the head's step. Where `first` is above 0, that step is taken as given and replay starts
    after it. `unchecked` are the steps that need an erased payload, or whose wasm tool trapped or passed a cap.
    """

    root: Cid
    steps: int
    first: int
    unchecked: list[int]
    divergence: Divergence | None


def read_specs(bundle: Bundle) -> dict[Cid, dict[str, Any] | None]:
    """Each definition of the chain, or `None` for one with an erased part."""
    session = Session(bundle.blocks)

    def spec(definition: Cid) -> Any:
        try:
            return session.call("spec", definition)
        except MissingBlocks:
            return None

    return {cid: spec(cid) for cid in {checkpoint["definition"] for checkpoint in bundle.chain.values()}}


class _Unchecked(Exception):
    """A step can be neither confirmed nor refuted here."""


class _Replayer:
    """Runs single steps of a bundle again."""

    def __init__(self, bundle: Bundle, guest: Guest | None) -> None:
        self._bundle, self._guest, self._specs = bundle, guest, read_specs(bundle)
        self._session, self._splicer = Session(bundle.blocks, guest), Splicer(bundle.blocks)
        self._tools: dict[Cid, WasmTool] = {}

    def step(self, root: Cid) -> Divergence | None:
        try:
            answer = self._session.call("replay", root, supply=[root])
            if answer is None:
                return self._rerun_wasm_tool(self._bundle.chain[root])
        except MissingBlocks as missing:
            if set(missing.cids) <= set(self._bundle.erased):
                raise _Unchecked from None
            raise
        with reading_answer():
            return Divergence(answer["step"], answer["field"], answer["recorded"], answer["replayed"])

    def _rerun_wasm_tool(self, checkpoint: dict[str, Any]) -> Divergence | None:
        """If the event holds what a wasm tool gave, runs that again and compares."""
        event, spec = checkpoint["event"], self._specs[checkpoint["definition"]]
        if not isinstance(event, dict) or event.keys().isdisjoint(["result", "oversize_result", "exhausted"]):
            return None
        if spec is None or "exhausted" in event:
            raise _Unchecked
        modules = {it["name"]: it["place"]["module"] for it in spec["tools"] if isinstance(it["place"], dict)}
        if not modules:
            return None
        (recorded,) = event.values()
        before = Session(self._bundle.blocks, self._guest)
        before.call("restore", checkpoint["parent"])
        (call,) = [it for it in before.call("status", {"run_id": ""})["calls"] if it["id"] == recorded["call"]]
        if call["name"] not in modules:
            return None
        content, error = self._run_tool(modules[call["name"]], call["arguments"])
        if "size" in recorded:
            sizes = f"{recorded['size']} bytes", f"{len(content)} bytes"
            same = recorded["size"] == len(content)
            return None if same else Divergence(checkpoint["step"], "event.oversize_result.size", *sizes)
        held = self._splicer.content(recorded["content"]) or b"", recorded.get("error", False)
        if held == (content, error):
            return None
        return Divergence(checkpoint["step"], "event.result.content", _quote(*held), _quote(content, error))

    def _run_tool(self, module: list[Any], arguments: str) -> tuple[bytes, bool]:
        try:
            if module[0] not in self._tools:
                self._tools[module[0]] = WasmTool(self._splicer.content(module) or b"")
            return self._tools[module[0]].run(arguments)
        except GuestError:
            # Caps and the words for a trap differ between hosts.
            raise _Unchecked from None


def _quote(content: bytes, error: bool) -> str:
    return f"{'the error ' if error else ''}{content[:_QUOTED_BYTES_MAX].decode(errors='replace')!r}"


def replay(bundle: Bundle, *, guest: Guest | None = None) -> Replay:
    """Runs every event and wasm tool again, and compares. It calls no model and no external tool."""
    replayer, unchecked, divergence = _Replayer(bundle, guest), [], None
    for root, checkpoint in bundle.chain.items():
        if "parent" in checkpoint and checkpoint["parent"] not in bundle.chain:
            continue
        try:
            if divergence := replayer.step(root):
                break
        except _Unchecked:
            unchecked.append(checkpoint["step"])
    return Replay(bundle.root, bundle.chain[bundle.root]["step"], bundle.first, unchecked, divergence)
