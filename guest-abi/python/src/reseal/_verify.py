"""The verdicts on a bundle."""

from dataclasses import dataclass, field

from ._bundle import Bundle, head_of, read_intact
from ._chain import events_of
from ._errors import ResealError
from ._guest import Guest, Session
from ._replay import replay
from ._types import Cid

# A broken guest, a lack of memory and a later release say nothing about the bundle.
_KINDS_WITHOUT_VERDICT = ("guest", "engine", "newer")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What `verify` found. A verdict that was not asked for is `None`."""

    ok: bool
    intact: bool
    problems: list[str]
    root: Cid | None = None
    steps: int | None = None
    replayed: bool = False
    expected: bool | None = None
    signed: None = None
    erased: list[Cid] = field(default_factory=list)
    first: int = 0
    mode: str | None = None
    unchecked: list[int] = field(default_factory=list)
    amendments: list[int] = field(default_factory=list)
    observed: int = 0
    children: int = 0


def _pass_on_unless_the_bundle_is_at_fault(error: ResealError) -> None:
    if error.kind in _KINDS_WITHOUT_VERDICT:
        raise error


def verify(data: bytes, *, root: Cid | None = None, allow_erased: bool = False, guest: Guest | None = None) -> Verdict:
    """Judges a bundle's bytes. `root` is the head that the caller expects. Signatures are not checked.

    A bad bundle gives a verdict. Only errors of the kinds `guest`, `engine` and `newer` are raised.
    """
    try:
        return _judge(data, root, allow_erased, guest)
    except ResealError as error:
        if error.kind != "newer" or root is None or (head := head_of(data)) == root:
            raise
        # Anyone can make a record look newer, and a wrong head is wrong under any rules.
        problems = [f"the head is {head}, not the expected {root}", str(error)]
        return Verdict(ok=False, intact=False, problems=problems, root=head, expected=False)


def _mode(bundle: Bundle) -> str | None:
    """The mode at the head. Someone else's conversation has none, nor has a definition that cannot be read."""
    try:
        spec = Session(bundle.blocks).call("spec", bundle.chain[bundle.root]["definition"])
    except ResealError:
        return None
    return str(spec["mode"]) if spec["observed"] is None else None


def _judge(data: bytes, root: Cid | None, allow_erased: bool, guest: Guest | None) -> Verdict:
    try:
        bundle = read_intact(data)
    except ResealError as error:
        _pass_on_unless_the_bundle_is_at_fault(error)
        return Verdict(ok=False, intact=False, problems=[str(error)])

    head, problems, unchecked, children = bundle.chain[bundle.root], [], [], 0
    try:
        outcome = replay(bundle, guest=guest)
        unchecked, children = outcome.unchecked, outcome.children
        if outcome.divergence is not None:
            problems.append(str(outcome.divergence))
    except ResealError as error:
        _pass_on_unless_the_bundle_is_at_fault(error)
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
        mode=_mode(bundle),
        unchecked=unchecked,
        amendments=list(events_of(bundle.chain, "amend")),
        observed=len(events_of(bundle.chain, "observed")),
        children=children,
    )
