"""Reads the checkpoints that lead to a head."""

from collections.abc import Callable
from typing import Any, TypeAlias

from ._cbor import Link, read_fields
from ._errors import BundleError, ResealError
from ._guest import Session
from ._types import Cid

Checkpoint: TypeAlias = dict[str, Any]
Chain: TypeAlias = dict[Cid, Checkpoint]


def read_checkpoint(session: Session, root: Cid) -> Checkpoint:
    checkpoint: Checkpoint = session.call("checkpoint", root, supply=[root])
    return checkpoint


def read_checkpoint_or_stub(session: Session, root: Cid) -> Checkpoint:
    """A checkpoint or, if it does not fit its type, a stub with only its `step`, its `parent` and the `refusal`.

    A chain can be intact with such a checkpoint in its middle. It is the replay that fails there.
    """
    try:
        return read_checkpoint(session, root)
    except ResealError as refusal:
        if refusal.kind not in ("damaged", "newer"):
            raise
        fields = read_fields(session, root)
        step, parent = fields.get("step"), fields.get("parent")
        if type(step) is not int or step < 0 or not isinstance(parent, Link | None):
            raise BundleError(f"block {root} is not a checkpoint") from None
        stub = {"step": step, "refusal": refusal}
        return stub if parent is None else {**stub, "parent": parent}


def refuse_stub(checkpoint: Checkpoint) -> None:
    """Raises the error that `read_checkpoint_or_stub` put off, if there is one."""
    if "refusal" in checkpoint:
        raise checkpoint["refusal"]


def read_chain(
    session: Session,
    head: Cid,
    since: Cid | None = None,
    *,
    read: Callable[[Session, Cid], Checkpoint] = read_checkpoint,
) -> Chain:
    """The checkpoints at hand that lead to `head`, oldest first, leaving out `since` and those before it."""
    chain: Chain = {}
    root: Cid | None = head
    while root is not None and root != since and (root == head or root in session.blocks):
        later = next(reversed(chain.values()), None)
        chain[root] = read(session, root)
        if later is not None and later["step"] != chain[root]["step"] + 1:
            raise BundleError(f"block {root} is step {chain[root]['step']}, and the parent of step {later['step']}")
        root = chain[root].get("parent")
    return dict(reversed(chain.items()))


def event_fields(checkpoint: Checkpoint, kind: str) -> dict[str, Any] | None:
    """The fields of a checkpoint's event, if it is of this kind."""
    event = checkpoint.get("event")
    return event.get(kind) if isinstance(event, dict) else None


def events_of(chain: Chain, kind: str) -> dict[int, Any]:
    """The fields of each event of one kind, by its step."""
    events = {checkpoint["step"]: event_fields(checkpoint, kind) for checkpoint in chain.values()}
    return {step: fields for step, fields in events.items() if fields is not None}
