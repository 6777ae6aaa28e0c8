"""Digests of messages, which are equal if the run would match one message with the other."""

import hashlib
import json
import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from ..adapter import Json, Session, Stopped
from ._requests import describe_message


def ignored_patterns(session: Session) -> list[re.Pattern[str]]:
    """The block's `ignore`. Its classes, such as `\\w`, are ASCII, as they are when the run matches a request."""
    try:
        return [re.compile(pattern, re.ASCII) for pattern in session.ignore]
    except re.error as error:
        problem = f"with a checkpointer, Python's `re` must also accept {error.pattern!r} in `ignore`"
        raise Stopped("request", f"{problem}: {error}") from None


def digests(messages: Sequence[BaseMessage], ignored: Sequence[re.Pattern[str]] = ()) -> list[str]:
    texts = (json.dumps(_masked(describe_message(message), ignored), sort_keys=True) for message in messages)
    return [hashlib.sha256(text.encode()).hexdigest() for text in texts]


def _masked(value: Json, ignored: Sequence[re.Pattern[str]]) -> Json:
    if isinstance(value, dict):
        return {key: _masked(item, ignored) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, ignored) for item in value]
    if isinstance(value, str):
        for pattern in ignored:
            value = pattern.sub("[ignored]", value)
    return value
