"""Writes the lines that `reseal drive` reads."""

import json
from dataclasses import dataclass

from .status import Json, Line

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


@dataclass(frozen=True)
class EncodedMessage:
    """The result of `encode_json`, which may stand for a message in a request.

    Every request repeats the history, so an adapter that keeps these encodes each message only once.
    """

    data: bytes


def encode_json(value: Json) -> bytes:
    """Values are sealed as they are written, so text is left readable. Only lone surrogates are escaped."""
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def encode_line(line: Line) -> bytes:
    """The line as JSON, without its newline."""
    messages = line.get("messages", ())
    if not any(isinstance(message, EncodedMessage) for message in messages):
        return encode_json(line)
    encoded = [message.data if isinstance(message, EncodedMessage) else encode_json(message) for message in messages]
    other_keys = encode_json({key: value for key, value in line.items() if key != "messages"})
    return b'{"messages":[%b],%b' % (b",".join(encoded), other_keys.removeprefix(b"{"))
