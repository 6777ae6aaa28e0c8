"""Describes the messages of a request, without redoing those that the previous request had.

Every request holds the whole history, and serialising all of it again would be the main cost of a long run. A hook may
edit an old message in place, so a message is recognised by its content, and never by its identity.
"""

import marshal
from collections.abc import Callable, Sequence
from dataclasses import fields
from operator import attrgetter

from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from .._durable.lines import EncodedMessage, encode_json
from ..adapter import Json

# The keys of a message's part that are new in every execution, or that only the application reads.
_UNSENT_PART_KEYS = frozenset({"timestamp", "metadata", "record_id", "origin_run_id", "content_file_digests"})
# Later versions also write which objects are shared, and so can give different bytes for equal values.
_MARSHAL_VERSION = 2


def describe_messages(messages: Sequence[ModelMessage]) -> list[Json]:
    """Keeps only the parts of each message. The rest is bookkeeping, such as run ids, times and usage."""
    dumped = ModelMessagesTypeAdapter.dump_python(list(messages), mode="json", by_alias=True, fallback=type_name)
    return [{"kind": message["kind"], "parts": list(map(_describe_part, message["parts"]))} for message in dumped]


def type_name(value: object) -> str:
    """Stands for a value that is not data, such as a callback or a client."""
    return f"<{type(value).__qualname__}>"


def _describe_part(part: dict[str, Json]) -> Json:
    """Leaves out nulls too, so that an optional field in a later release of Pydantic AI does not strand a run."""
    return {key: value for key, value in part.items() if key not in _UNSENT_PART_KEYS and value is not None}


class HistoryCache:
    """The messages of one agent run's latest request. It keeps no others, so a trimmed history frees its memory."""

    def __init__(self) -> None:
        self._by_fingerprint: dict[bytes | None, Json] = {}

    def describe(self, messages: Sequence[ModelMessage]) -> list[Json]:
        """The same as `describe_messages`, except that a message may be an `EncodedMessage`."""
        fingerprints = [_fingerprint(message) for message in messages]
        described = [self._by_fingerprint.get(fingerprint) for fingerprint in fingerprints]
        missing = [index for index, description in enumerate(described) if description is None]
        fresh = describe_messages([messages[index] for index in missing])
        for index, description in zip(missing, fresh, strict=True):
            described[index] = description if fingerprints[index] is None else _encoded(description)

        self._by_fingerprint = dict(zip(fingerprints, described, strict=True))
        self._by_fingerprint.pop(None, None)
        return described


def _encoded(description: Json) -> Json:
    try:
        return EncodedMessage(encode_json(description))
    except (ValueError, RecursionError):
        # The session meets the same error when it sends the request, and stops with an explanation.
        return description


def _sent_fields_reader(part_type: type) -> Callable[[object], object]:
    return attrgetter(*[field.name for field in fields(part_type) if field.name not in _UNSENT_PART_KEYS])


# Subclasses are left out, because one may be serialised from more than these fields.
_SENT_FIELDS_READERS: dict[type, Callable[[object], object]] = {
    part_type: _sent_fields_reader(part_type)
    for part_type in (SystemPromptPart, UserPromptPart, ToolReturnPart, TextPart, ThinkingPart, ToolCallPart)
}


def _fingerprint(message: ModelMessage) -> bytes | None:
    """A copy of all that the message's description depends on, or `None` if that is more than built-in values.

    `marshal` is fast and runs none of the program's code. Unlike `==`, it tells 1 from 1.0 and from True, and it
    notices the order of keys. The bytes are only compared, and are never loaded.
    """
    try:
        parts = [_SENT_FIELDS_READERS[type(part)](part) for part in message.parts]
        return marshal.dumps((message.kind, parts), _MARSHAL_VERSION)
    except (KeyError, ValueError):
        return None
