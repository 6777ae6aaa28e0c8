"""Runs a chain's events again, and compares each root."""

from dataclasses import dataclass, replace
from typing import Any

from ._bundle import Bundle, Chain, events_of, read_chain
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
    `children` counts the children, at any depth, whose chains were run again too.
    """

    root: Cid
    steps: int
    first: int
    unchecked: list[int]
    divergence: Divergence | None
    children: int


def read_spec(session: Session, definition: Cid) -> Any:
    """A definition, or `None` for one with an erased part."""
    try:
        return session.call("spec", definition)
    except MissingBlocks:
        return None


class _Unchecked(Exception):
    """A step can be neither confirmed nor refuted here."""


class _Replayer:
    """Runs the chains of a bundle again."""

    def __init__(self, bundle: Bundle, guest: Guest | None) -> None:
        self._bundle, self._guest, self.stock = bundle, guest, Session(bundle.blocks)
        self._specs: dict[Cid, Any] = {}
        self._session, self._splicer = Session(bundle.blocks, guest), Splicer(bundle.blocks)
        self._tools: dict[Cid, WasmTool] = {}

    def chain(self, chain: Chain) -> tuple[list[int], Divergence | None]:
        """The steps that could not be checked, up to the first that diverges."""
        unchecked: list[int] = []
        for root, checkpoint in chain.items():
            if "parent" in checkpoint and checkpoint["parent"] not in chain:
                # Its state is taken as given, but only under rules that are known.
                self._session.call("restore", root, supply=[root])
                continue
            try:
                if divergence := self._step(root, checkpoint):
                    return unchecked, divergence
            except _Unchecked:
                unchecked.append(checkpoint["step"])
        return unchecked, None

    def _step(self, root: Cid, checkpoint: dict[str, Any]) -> Divergence | None:
        try:
            answer = self._session.call("replay", root, supply=[root])
            if answer is None:
                return self._rerun_wasm_tool(checkpoint)
        except MissingBlocks as missing:
            if set(missing.cids) <= set(self._bundle.erased):
                raise _Unchecked from None
            raise
        with reading_answer():
            return Divergence(answer["step"], answer["field"], answer["recorded"], answer["replayed"])

    def _rerun_wasm_tool(self, checkpoint: dict[str, Any]) -> Divergence | None:
        """If the event holds what a wasm tool gave, runs that again and compares."""
        event, definition = checkpoint["event"], checkpoint["definition"]
        if not isinstance(event, dict) or event.keys().isdisjoint(["result", "oversize_result", "exhausted"]):
            return None
        if definition not in self._specs:
            self._specs[definition] = read_spec(self.stock, definition)
        spec = self._specs[definition]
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
    replayer, children = _Replayer(bundle, guest), set()
    unchecked, divergence = replayer.chain(bundle.chain)
    # Each child is kept with the step of the main chain that it descends from.
    pending = [(step, event["root"]) for step, event in events_of(bundle.chain, "child").items()]
    while pending and divergence is None:
        step, root = pending.pop()
        if root in children:
            continue
        children.add(root)
        chain = read_chain(replayer.stock, root)
        gaps, fault = replayer.chain(chain)
        unchecked += [step] if gaps else []
        divergence = fault and replace(fault, step=step, field=f"child.{fault.step}.{fault.field}")
        pending += [(step, event["root"]) for event in events_of(chain, "child").values()]
    steps = bundle.chain[bundle.root]["step"]
    return Replay(bundle.root, steps, bundle.first, sorted(set(unchecked)), divergence, len(children))
