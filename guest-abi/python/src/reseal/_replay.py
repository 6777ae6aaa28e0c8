"""Runs a chain's events again, and compares each root."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ._bundle import Bundle
from ._cbor import read_fields
from ._chain import Chain, Checkpoint, event_fields, events_of, read_chain, read_checkpoint_or_stub, refuse_stub
from ._context import Splicer
from ._errors import CapReached, EngineError, GuestError, MissingBlocks
from ._guest import Guest, Session, reading_answer
from ._lookahead import BatchFailed, Lookahead
from ._sandbox import system_may_refuse
from ._types import Cid, Payload
from ._wasm_tool import Outcome, WasmTool, outcome_of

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
    after it. `unchecked` are the steps that need an erased payload, or whose wasm tool passed a cap.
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
    """Runs the chains of a bundle again. If it is `batched`, `chain` may raise `BatchFailed`."""

    def __init__(self, bundle: Bundle, guest: Guest | None, *, batched: bool) -> None:
        self._batched = batched
        self._bundle, self._guest, self.stock = bundle, guest, Session(bundle.blocks)
        self._session, self._splicer = Session(bundle.blocks, guest), Splicer(bundle.blocks)
        # For each definition that has been checked, the modules of its wasm tools by their place in `tools`.
        self._modules: dict[Cid, dict[int, Payload]] = {}
        self._tools: dict[Payload, WasmTool] = {}

    def chain(self, chain: Chain) -> tuple[list[int], Divergence | None]:
        """The steps that could not be checked, up to the first that diverges."""
        unchecked: list[int] = []
        lookahead = Lookahead(self._session, chain) if self._batched else None
        for root, checkpoint in chain.items():
            if "parent" in checkpoint and checkpoint["parent"] not in chain:
                # Its state is taken as given, but only under rules that are known.
                self._session.call("restore", root, supply=[root])
                self._check_definition(checkpoint)
                continue
            try:
                is_confirmed = lookahead is not None and lookahead.confirms(root)
                divergence = None if is_confirmed else self._replay_alone(root)
                if divergence := divergence or self._check_beyond_kernel(root, chain):
                    return unchecked, divergence
            except _Unchecked:
                unchecked.append(checkpoint["step"])
            except MissingBlocks as missing:
                if not set(missing.cids) <= set(self._bundle.erased):
                    raise
                unchecked.append(checkpoint["step"])
        return unchecked, None

    def _replay_alone(self, root: Cid) -> Divergence | None:
        answer = self._session.call("replay", root, supply=[root])
        if answer is None:
            return None
        with reading_answer():
            return Divergence(answer["step"], answer["field"], answer["recorded"], answer["replayed"])

    def _check_beyond_kernel(self, root: Cid, chain: Chain) -> Divergence | None:
        """Checks what the guest's replay of a step does not: its definition's texts, and a wasm tool's result."""
        checkpoint = chain[root]
        self._check_definition(checkpoint)
        if event_fields(checkpoint, "exhausted"):
            raise _Unchecked
        recorded = event_fields(checkpoint, "result") or event_fields(checkpoint, "oversize_result")
        if recorded is None:
            return None
        module = self._module_of(recorded["call"], chain[checkpoint["parent"]], checkpoint["definition"])
        return None if module is None else self._rerun_wasm_tool(module, checkpoint, recorded)

    def _check_definition(self, checkpoint: Checkpoint) -> None:
        """Reads a definition's texts, such as its prompt. No step needs them, so no replay would notice a bad one."""
        refuse_stub(checkpoint)
        definition = checkpoint["definition"]
        if definition in self._modules:
            return
        read_spec(self.stock, definition)
        # The places come from the block, since `spec` has no answer once any text of the definition is erased.
        places = [tool.get("place") for tool in read_fields(self.stock, definition).get("tools", [])]
        self._modules[definition] = {
            index: Payload(*place["module"]) for index, place in enumerate(places) if isinstance(place, dict)
        }

    def _module_of(self, call_id: str, parent: Checkpoint, definition: Cid) -> Payload | None:
        """The module of the wasm tool that an open call is for, if it is for one."""
        turn = parent.get("turn", {})
        for call in turn.get("open", []):
            if call_id == f"{turn['step']}.{call['index']}":
                return self._modules[definition].get(call.get("tool"))
        return None

    def _rerun_wasm_tool(self, module: Payload, checkpoint: Checkpoint, recorded: dict[str, Any]) -> Divergence | None:
        """Runs a call of a wasm tool again, and compares with the fields of the `recorded` event."""
        step = checkpoint["step"]
        arguments = self._arguments(recorded["call"], checkpoint["parent"])
        if "size" in recorded:
            field, was = "event.oversize_result.size", f"{recorded['size']} bytes"
        else:
            content, error = self._splicer.content(recorded["content"]) or b"", recorded.get("error", False)
            field, was = "event.result.content", _quote(content, error)
        try:
            outcome = self._run_tool(module, arguments)
        except GuestError as unfit:
            return Divergence(step, field, was, f"nothing, since the module is no wasm tool ({unfit})")
        if "size" in recorded:
            follows, now = outcome.size == recorded["size"], f"{outcome.size} bytes"
        else:
            follows, now = (outcome.content, outcome.error) == (content, error), _quote(outcome.content, outcome.error)
        if follows:
            return None
        if system_may_refuse(self._tools[module].memory_bytes):
            # The tool may have answered otherwise only because it was refused memory.
            raise _Unchecked
        return Divergence(step, field, was, now)

    def _arguments(self, call_id: str, parent: Cid) -> str:
        before = Session(self._bundle.blocks, self._guest)
        before.call("restore", parent)
        status = before.call("status", {"run_id": "", "without_answer": True})
        with reading_answer():
            (arguments,) = [call["arguments"] for call in status["calls"] if call["id"] == call_id]
        return str(arguments)

    def _run_tool(self, module: Payload, arguments: str) -> Outcome:
        try:
            if module not in self._tools:
                self._tools[module] = WasmTool(self._splicer.content(module) or b"")
            return outcome_of(self._tools[module], arguments)
        except (CapReached, EngineError):
            # Caps differ between hosts, and another machine may have the memory that this one lacks.
            raise _Unchecked from None


def _quote(content: bytes, error: bool) -> str:
    return f"{'the error ' if error else ''}{content[:_QUOTED_BYTES_MAX].decode(errors='replace')!r}"


def replay(bundle: Bundle, *, guest: Guest | None = None) -> Replay:
    """Runs every event and wasm tool again, and compares. It calls no model and no external tool."""
    with suppress(BatchFailed):
        return _replay_with_children(bundle, _Replayer(bundle, guest, batched=True))
    # This starts over, and not at the failed batch. An agent that is restored there may need an erased payload which
    # one that ran from the start has made for itself, and a step that diverges would then pass as unchecked.
    return _replay_with_children(bundle, _Replayer(bundle, guest, batched=False))


def _replay_with_children(bundle: Bundle, replayer: _Replayer) -> Replay:
    children: set[Cid] = set()
    unchecked, divergence = replayer.chain(bundle.chain)
    # Each child is kept with the step of the main chain that it descends from.
    pending = [(step, event["root"]) for step, event in events_of(bundle.chain, "child").items()]
    while pending and divergence is None:
        step, root = pending.pop()
        if root in children:
            continue
        children.add(root)
        chain = read_chain(replayer.stock, root, read=read_checkpoint_or_stub)
        gaps, fault = replayer.chain(chain)
        starts_late = "parent" in next(iter(chain.values()))
        if gaps or starts_late:
            unchecked.append(step)
        divergence = fault and replace(fault, step=step, field=f"child.{fault.step}.{fault.field}")
        pending += [(step, event["root"]) for event in events_of(chain, "child").values()]
    steps = bundle.chain[bundle.root]["step"]
    return Replay(bundle.root, steps, bundle.first, sorted(set(unchecked)), divergence, len(children))
