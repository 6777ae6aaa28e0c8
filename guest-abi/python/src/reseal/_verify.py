"""The verdicts on a bundle."""

import os
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TypeAlias

from ._approvals import Approval, check_approvals
from ._bundle import Bundle, head_of, read_intact
from ._chain import events_of
from ._errors import ResealError
from ._guest import Guest, Session
from ._replay import replay
from ._signers import AllowedSigners, describe_unchecked
from ._sshsig import require_cryptography
from ._types import Cid

Keys: TypeAlias = AllowedSigners | str | os.PathLike[str]

# A broken guest, a lack of memory and a later release say nothing about the bundle.
_KINDS_WITHOUT_VERDICT = ("guest", "engine", "newer")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What `verify` found. A verdict that was not asked for is `None`.

    `timestamped` is always `None`, since only the CLI checks timestamps. `notes` names each timestamp or signature that
    is present and was not checked, unless that is among the `problems`.
    """

    ok: bool
    intact: bool
    problems: list[str]
    root: Cid | None = None
    steps: int | None = None
    replayed: bool = False
    expected: bool | None = None
    signed: bool | None = None
    approved: bool | None = None
    timestamped: None = None
    erased: list[Cid] = field(default_factory=list)
    first: int = 0
    mode: str | None = None
    unchecked: list[int] = field(default_factory=list)
    amendments: list[int] = field(default_factory=list)
    observed: int = 0
    children: int = 0
    journal: Cid | None = None
    signers: list[str] = field(default_factory=list)
    approvals: list[Approval] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _pass_on_unless_the_bundle_is_at_fault(error: ResealError) -> None:
    if error.kind in _KINDS_WITHOUT_VERDICT:
        raise error


@dataclass(frozen=True)
class _Trust:
    """What the caller knows from elsewhere."""

    root: Cid | None
    allow_erased: bool
    signers: AllowedSigners | None
    approvers: AllowedSigners | None

    def refusal(self, problems: list[str]) -> Verdict:
        """The verdict on a bundle that cannot be read."""
        signed = None if self.signers is None else False
        approved = None if self.approvers is None else False
        return Verdict(ok=False, intact=False, problems=problems, signed=signed, approved=approved)


def _read_keys(keys: Keys | None) -> AllowedSigners | None:
    if keys is None:
        return None
    require_cryptography()
    return keys if isinstance(keys, AllowedSigners) else AllowedSigners.read(keys)


def verify(
    data: bytes | Bundle,
    *,
    root: Cid | None = None,
    allow_erased: bool = False,
    guest: Guest | None = None,
    signers: Keys | None = None,
    approvers: Keys | None = None,
) -> Verdict:
    """Judges a bundle, or its bytes. `root` is the head that the caller expects.

    `signers` may sign the bundle, and `approvers` may approve its calls. Each is the path of an allowed-signers file,
    or an `AllowedSigners`. A key must be valid now, because timestamps are not checked.

    A bad bundle gives a verdict. Only errors of the kinds `guest`, `engine` and `newer` are raised, and `signers` for a
    bad file of keys, and `unsupported` if keys are given and `cryptography` is not installed.
    """
    trust = _Trust(root, allow_erased, _read_keys(signers), _read_keys(approvers))
    if isinstance(data, Bundle):
        # Its fields can be changed after it was read, so none is taken on trust.
        data = data.to_bytes()
    try:
        return _judge(data, trust, guest)
    except ResealError as error:
        if error.kind != "newer" or root is None or (head := head_of(data)) == root:
            raise
        # Anyone can make a record look newer, and a wrong head is wrong under any rules.
        problems = [f"the head is {head}, not the expected {root}", str(error)]
        return replace(trust.refusal(problems), root=head, expected=False)


def _mode(bundle: Bundle) -> str | None:
    """The mode at the head. Someone else's conversation has none, nor has a definition that cannot be read."""
    try:
        spec = Session(bundle.blocks).call("spec", bundle.chain[bundle.root]["definition"])
    except ResealError:
        return None
    return str(spec["mode"]) if spec["observed"] is None else None


def _judge(data: bytes, trust: _Trust, guest: Guest | None) -> Verdict:
    try:
        bundle = read_intact(data)
    except ResealError as error:
        _pass_on_unless_the_bundle_is_at_fault(error)
        return trust.refusal([str(error)])

    verdict = _judge_chain(bundle, trust.root, trust.allow_erased, guest)
    now = datetime.now(UTC)
    if trust.signers is not None:
        verdict = _with_signed(verdict, bundle, trust.signers, now)
    if trust.approvers is not None:
        verdict = _with_approved(verdict, bundle, trust.approvers, now, guest)
    if bundle.timestamps:
        advice = "`reseal verify --timestamp-ca` checks them"
        verdict.notes.append(f"it has {len(bundle.timestamps)} timestamp(s), which were not checked; {advice}")
    return replace(verdict, ok=not verdict.problems)


def _with_signed(verdict: Verdict, bundle: Bundle, signers: AllowedSigners, time: datetime) -> Verdict:
    signed = signers.who_signed(bundle.statement.encode(), bundle.signatures, time)
    unchecked = [f"it has {describe_unchecked(key_type)}" for key_type in signed.unchecked_key_types]
    if signed.signers:
        return replace(verdict, signed=True, signers=list(dict.fromkeys(signed.signers)), notes=unchecked)
    fault = "no allowed signer has signed this head" if bundle.signatures else "the head is not signed"
    return replace(verdict, signed=False, problems=verdict.problems + (unchecked or [fault]))


def _with_approved(
    verdict: Verdict, bundle: Bundle, approvers: AllowedSigners, time: datetime, guest: Guest | None
) -> Verdict:
    approvals: list[Approval] = []
    if gap := _gap_in_replay(verdict):
        problems = [f"the approvals cannot be proved, since {gap}"]
    else:
        try:
            approvals, problems = check_approvals(bundle, approvers, time, guest)
        except ResealError as error:
            _pass_on_unless_the_bundle_is_at_fault(error)
            problems = [f"the approvals cannot be read: {error}"]
    return replace(verdict, approved=not problems, approvals=approvals, problems=verdict.problems + problems)


def _gap_in_replay(verdict: Verdict) -> str | None:
    """Why the replay has not shown that each gated call had an approval, if it has not."""
    if not verdict.replayed:
        return "the chain does not verify"
    if verdict.first > 0:
        return "the chain lacks its first steps"
    if verdict.erased and verdict.unchecked:
        return "a step that was erased cannot be replayed, and may have passed a gate"
    return None


def _judge_chain(bundle: Bundle, root: Cid | None, allow_erased: bool, guest: Guest | None) -> Verdict:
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
        journal=bundle.journal,
    )
