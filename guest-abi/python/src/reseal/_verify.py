"""Replay, and the verdicts on a bundle."""

from dataclasses import dataclass, field
from typing import Any

from ._bundle import Bundle
from ._errors import GuestError, MissingBlocks, ResealError
from ._guest import Guest, Session, reading_answer
from ._types import Cid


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
    after it. `unchecked` are the steps that need an erased payload or hold what a wasm tool gave.
    """

    root: Cid
    steps: int
    first: int
    unchecked: list[int]
    divergence: Divergence | None


@dataclass(frozen=True)
class Verdict:
    """What `verify` found. A verdict is `None` where it was not asked for or not reached."""

    ok: bool
    intact: bool
    problems: list[str]
    root: Cid | None = None
    steps: int | None = None
    replayed: bool | None = None
    expected: bool | None = None
    signed: None = None
    erased: list[Cid] = field(default_factory=list)
    first: int | None = None
    mode: str | None = None
    unchecked: list[int] = field(default_factory=list)
    amendments: list[int] = field(default_factory=list)
    observed: list[int] = field(default_factory=list)


def _specs(bundle: Bundle) -> dict[Cid, dict[str, Any] | None]:
    """Each definition of the chain, or `None` for one with an erased part."""
    session = Session(bundle.blocks)

    def spec(definition: Cid) -> Any:
        try:
            return session.call("spec", definition)
        except MissingBlocks:
            return None

    return {cid: spec(cid) for cid in {checkpoint["definition"] for checkpoint in bundle.chain.values()}}


def _may_answer_module(event: Any, parent: dict[str, Any], spec: dict[str, Any] | None) -> bool:
    """Whether an event that the kernel has accepted holds the outcome of a wasm tool."""
    if not isinstance(event, dict) or event.keys().isdisjoint(["result", "oversize_result", "exhausted"]):
        return False
    if spec is None:
        return True
    (body,) = event.values()
    index = int(body["call"].partition(".")[2])
    tools = [call["tool"] for call in parent["turn"]["open"] if call["index"] == index and "tool" in call]
    return any(isinstance(spec["tools"][tool]["place"], dict) for tool in tools)


def replay(bundle: Bundle, *, guest: Guest | None = None) -> Replay:
    """Runs every event again and compares the roots. It calls no model and no tool."""
    session, specs = Session(bundle.blocks, guest), _specs(bundle)
    unchecked, divergence = [], None
    for root, checkpoint in bundle.chain.items():
        parent = bundle.chain.get(checkpoint.get("parent", ""))
        if parent is None and "parent" in checkpoint:
            continue
        try:
            answer = session.call("replay", root, supply=[root])
        except MissingBlocks as missing:
            if not set(missing.cids) <= set(bundle.erased):
                raise
            unchecked.append(checkpoint["step"])
            continue
        with reading_answer():
            if answer is not None:
                divergence = Divergence(answer["step"], answer["field"], answer["recorded"], answer["replayed"])
                break
            if parent is not None and _may_answer_module(checkpoint["event"], parent, specs[parent["definition"]]):
                unchecked.append(checkpoint["step"])
    return Replay(bundle.root, bundle.chain[bundle.root]["step"], bundle.first, unchecked, divergence)


def _steps_of(bundle: Bundle, kind: str) -> list[int]:
    return [it["step"] for it in bundle.chain.values() if isinstance(it["event"], dict) and kind in it["event"]]


def verify(data: bytes, *, root: Cid | None = None, allow_erased: bool = False, guest: Guest | None = None) -> Verdict:
    """Judges a bundle's bytes. `root` is the head that the caller expects. Signatures are not checked.

    A bad bundle gives a verdict; only a `GuestError` is raised.
    """
    try:
        bundle = Bundle.read(data)
    except GuestError:
        raise
    except ResealError as error:
        return Verdict(ok=False, intact=False, problems=[str(error)])

    head, problems, unchecked, spec = bundle.chain[bundle.root], [], [], None
    try:
        spec = _specs(bundle)[head["definition"]]
        outcome = replay(bundle, guest=guest)
        unchecked = outcome.unchecked
        if outcome.divergence is not None:
            problems.append(str(outcome.divergence))
    except GuestError:
        raise
    except ResealError as error:
        problems.append(f"replay stopped: {error}")
    replayed = not problems

    expected = None if root is None else root == bundle.root
    if expected is False:
        problems.append(f"the head is {bundle.root}, not the expected {root}")
    if bundle.erased and not allow_erased:
        problems.append(f"it claims {len(bundle.erased)} erased payload(s); pass allow_erased=True to accept that")
    return Verdict(
        ok=not problems,
        intact=True,
        problems=problems,
        root=bundle.root,
        steps=head["step"],
        replayed=replayed,
        expected=expected,
        erased=bundle.erased,
        first=bundle.first,
        mode=None if spec is None else spec["mode"],
        unchecked=unchecked,
        amendments=_steps_of(bundle, "amend"),
        observed=_steps_of(bundle, "observed"),
    )
