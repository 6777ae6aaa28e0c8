"""Splices the kernel's plan into messages in OpenAI's form."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ._errors import MissingBlocks, ResealError
from ._types import Blocks, Cid, Context, Message, Payload

ERASED = "[erased]"
_CONTINUATION_BYTES_MAX = 3


class Splicer:
    """Reads a plan's text out of blocks."""

    def __init__(self, blocks: Blocks, erased: Collection[Cid] = ()) -> None:
        self._blocks, self._erased = blocks, erased

    def content(self, reference: Iterable[Any]) -> bytes | None:
        """A payload without its salt, or `None` where it was erased."""
        payload = Payload(*reference)
        if payload.cid in self._blocks:
            return self._blocks[payload.cid][payload.salt :]
        if payload.cid in self._erased:
            return None
        raise MissingBlocks([payload.cid])

    def text(self, parts: Iterable[Mapping[str, Any]]) -> str:
        return "".join(part["literal"] if "literal" in part else self._range(**part["range"]) for part in parts)

    def _range(self, payload: Iterable[Any], start: int, end: int) -> str:
        content = self.content(payload)
        if content is None:
            return ERASED
        for _ in range(_CONTINUATION_BYTES_MAX):
            start, end = start + _splits(content, start), end - _splits(content, end)
        return content[start:end].decode(errors="replace")

    def _message(self, reference: Iterable[Any], role_if_erased: str) -> Message:
        try:
            message = json.loads(self.content(reference) or "null")
        except ValueError:
            message = None
        return message if isinstance(message, dict) else {"role": role_if_erased, "content": ERASED}

    def context(self, entries: Iterable[Mapping[str, Any]], tools: Iterable[Mapping[str, Any]]) -> Context:
        messages: list[Message] = []
        observed: list[Message] = []
        calls: list[dict[str, Any]] = []
        for entry in entries:
            ((kind, body),) = entry.items()
            if kind == "observed":
                observed.append(self._message(body, "user"))
                continue
            _extend_paired(messages, observed)
            if kind == "assistant":
                messages.append(self._message(body["message"], kind))
                messages[-1].setdefault("role", kind)
                calls = _name_calls(messages[-1], body["step"])
            elif kind == "result":
                index, content = int(body["call"].partition(".")[2]), self.text(body["content"])
                messages.append(_result(calls[index], content) if index < len(calls) else _orphan(content))
            elif kind in ("system", "user"):
                messages.append({"role": kind, "content": self.text(body)})
            else:
                raise ResealError("newer", f"the guest planned a message of the kind {kind}; upgrade this package")
        _extend_paired(messages, observed)
        descriptors = (self.text([tool]) for tool in tools)
        return {"messages": messages, "tools": [json.loads(text) for text in descriptors if text != ERASED]}


def _splits(content: bytes, at: int) -> bool:
    """Whether a cut at `at` falls inside a UTF-8 character."""
    return 0 < at < len(content) and content[at] & 0xC0 == 0x80


def _text_at(value: object, *path: str) -> str:
    """The text under `path`, or nothing: a model's message may have any shape."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def _calls(message: Message) -> list[Any]:
    calls = message.get("tool_calls")
    return calls if isinstance(calls, list) else []


def _name_calls(reply: Message, step: int) -> list[dict[str, Any]]:
    """Gives each call of a reply an id of its own, where the provider's is missing or repeated."""
    calls, seen = _calls(reply), set()
    for index, call in enumerate(calls):
        if not _text_at(call, "id") or call["id"] in seen:
            calls[index] = {**(call if isinstance(call, dict) else {}), "id": f"call_{step}_{index}"}
        seen.add(calls[index]["id"])
    return calls


def _result(call: Mapping[str, Any], content: str) -> Message:
    return {"role": "tool", "tool_call_id": call["id"], "name": _text_at(call, "function", "name"), "content": content}


def _orphan(content: str) -> Message:
    """Providers refuse a tool message that answers no call."""
    return {"role": "user", "content": f"The result of a call that is no longer on record:\n{content}"}


def _content_text(message: Message) -> str:
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    return "".join(_text_at(part, "text") or _text_at(part) for part in parts)


def _extend_paired(messages: list[Message], observed: list[Message]) -> None:
    """Moves someone else's messages into `messages`, giving every call a result and every result a call."""
    observed.reverse()
    while observed:
        message = observed.pop()
        results = [message] if message.get("role") == "tool" else []
        recorded_ids = [] if results else [_text_at(call, "id") for call in _calls(message)]
        calls = [] if results else _name_calls(message, len(messages))
        if not results:
            messages.append(message)
        while observed and observed[-1].get("role") == "tool":
            results.append(observed.pop())
        for recorded_id, call in zip(recorded_ids, calls, strict=True):
            result = next((it for it in results if _text_at(it, "tool_call_id") == recorded_id), None)
            if result is None:
                messages.append(_result(call, "No result was recorded for this call."))
                continue
            results.remove(result)
            messages.append(result if recorded_id == call["id"] else _result(call, _content_text(result)))
        messages.extend(_orphan(_content_text(result)) for result in results)
