"""Reads the requests of an observed run. This follows host/src/record/exchange.rs.

The proxy stores each large value of a request as a payload of its own, called a cutout. A zero byte marks its place.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NotRequired, TypedDict, cast

from ._chain import event_fields, read_checkpoint
from ._context import Splicer, member_at, parse_json
from ._errors import BundleError
from ._guest import Session
from ._types import Cid, Payload

_CUT_MARK = "\0"
# Twice the largest body that the proxy takes.
_JOINED_BYTES_MAX = 128 << 20


class Exchange(TypedDict):
    """A request and its response, without the messages that the chain holds. `repeat` counts equal earlier requests."""

    request: Payload
    response: Payload
    repeat: NotRequired[int]


class Provenance(TypedDict, total=False):
    """Where an observed message comes from, and which conversation it belongs to.

    `api` is the form of the message and of its exchange. `follows` is the step of the message before it, unless that
    is the latest, and 0 starts a conversation. `original` is what an import translated it from. `cutouts` are the
    values that the exchange's zero bytes stand for, the request's first. `rewritten` has the earlier messages that the
    request had in other words, each with its position.
    """

    api: Literal["chat", "responses", "anthropic", "gemini"]
    follows: int
    original: Payload
    cutouts: Sequence[Payload]
    rewritten: Sequence[tuple[int, Payload]]


class Observed(TypedDict):
    """The fields of the event `observed`: one message of someone else's conversation."""

    role: Literal["system", "user", "assistant", "tool", "other"]
    message: Payload
    exchange: NotRequired[Exchange]
    provenance: NotRequired[Provenance]


def latest_request(session: Session, splicer: Splicer, head: Cid) -> str | None:
    """The latest request of the latest conversation, as JSON text. `None` if there is none, or any of it was erased."""
    for observed in _latest_conversation(session, head):
        if "exchange" not in observed:
            continue
        provenance = observed.get("provenance", {})
        request = _join(splicer, observed["exchange"]["request"], provenance.get("cutouts", []))
        if not (provenance.get("api") == "anthropic" and _continues_thread(request)):
            return request
    return None


def _latest_conversation(session: Session, head: Cid) -> Iterator[Observed]:
    """The messages that lead to the latest one, newest first."""
    root: Cid | None = head
    wanted_step: int | None = None
    while root in session.blocks:
        checkpoint = read_checkpoint(session, root)
        root = checkpoint.get("parent")
        fields = event_fields(checkpoint, "observed")
        if fields is None or (wanted_step is not None and checkpoint["step"] > wanted_step):
            continue
        observed = cast(Observed, fields)
        yield observed
        wanted_step = observed.get("provenance", {}).get("follows")
        if wanted_step == 0:
            return


def _continues_thread(request: str | None) -> bool:
    """A request that continues one of Anthropic's threads leaves out the prompt and the tools."""
    return isinstance(member_at(parse_json(request), "thread", "previous_message_id"), str)


def _join(splicer: Splicer, request: Payload, cutouts: Sequence[Payload]) -> str | None:
    """Puts a request's cutouts back. They come before those of its response."""
    rest = splicer.whole_text(request)
    if rest is None:
        return None
    opening, *pieces = rest.split(_CUT_MARK)
    own = cutouts[: len(pieces)]
    # A forged step could link one large payload many times.
    if len(own) < len(pieces) or sum(size - salt for _, size, salt in own) > _JOINED_BYTES_MAX:
        raise BundleError("an exchange does not fit its cutouts; get a sound copy")
    joined = [opening]
    for cutout, piece in zip(own, pieces, strict=True):
        value = splicer.whole_text(cutout)
        if value is None:
            return None
        joined += [value, piece]
    return "".join(joined)
