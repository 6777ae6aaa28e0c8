"""The verdicts on a bundle."""

from dataclasses import dataclass, field

from ._bundle import Bundle, events_of
from ._errors import GuestError, ResealError
from ._guest import Guest, Session
from ._replay import read_spec, replay
from ._types import Cid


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
    if isinstance(error, GuestError) or error.kind == "newer":
        raise error


def verify(data: bytes, *, root: Cid | None = None, allow_erased: bool = False, guest: Guest | None = None) -> Verdict:
    """Judges a bundle's bytes. `root` is the head that the caller expects. Signatures are not checked.

    A bad bundle gives a verdict; only a `GuestError`, or an error of the kind `newer`, is raised.
    """
    try:
        bundle = Bundle.read(data)
    except ResealError as error:
        _pass_on_unless_the_bundle_is_at_fault(error)
        return Verdict(ok=False, intact=False, problems=[str(error)])

    head, problems, unchecked, children, spec = bundle.chain[bundle.root], [], [], 0, None
    try:
        spec = read_spec(Session(bundle.blocks), head["definition"])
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
        mode=None if spec is None else spec["mode"],
        unchecked=unchecked,
        amendments=list(events_of(bundle.chain, "amend")),
        observed=len(events_of(bundle.chain, "observed")),
        children=children,
    )
