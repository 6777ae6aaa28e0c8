"""Splices the kernel's plan into messages in OpenAI's form."""

import codecs
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ._errors import MissingBlocks
from ._types import Blocks, Cid, Context, Message, Payload

ERASED = "[erased]"
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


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
            return ERASED if start == 0 else ""
        piece = content[start:end].lstrip(_CONTINUATION_BYTES) if start > 0 else content[:end]
        # A decoder that expects more holds back a character that the end splits.
        return codecs.getincrementaldecoder("utf-8")("replace").decode(piece, final=end >= len(content))

    def context(self, entries: Iterable[Mapping[str, Any]], tools: Iterable[Mapping[str, Any]]) -> Context:
        messages: list[Message] = []
        calls: list[dict[str, Any]] | None = None
        for entry in entries:
            ((kind, body),) = entry.items()
            if kind == "assistant":
                reply = self.content(body["message"])
                messages.append({"role": kind, "content": ERASED} if reply is None else _reply(reply, body["step"]))
                calls = None if reply is None else messages[-1].get("tool_calls")
            elif kind == "result":
                messages.append(_result(calls, body["call"], self.text(body["content"])))
            elif kind == "observed":
                message = self.content(body)
                messages.append({"role": "user", "content": ERASED} if message is None else json.loads(message))
            else:
                messages.append({"role": kind, "content": self.text(body)})
        descriptors = (self.text([tool]) for tool in tools)
        return {"messages": messages, "tools": [json.loads(text) for text in descriptors if text != ERASED]}


def _reply(content: bytes, step: int) -> Message:
    """The reply as it was written, with a role, and with an id of its own for each call."""
    message: Message = json.loads(content)
    message["role"] = "assistant"
    calls, seen = message.get("tool_calls") or [], set()
    for index, call in enumerate(calls):
        call = calls[index] = call if isinstance(call, dict) else {}
        if not isinstance(call.get("id"), str) or not call["id"] or call["id"] in seen:
            call["id"] = f"call_{step}_{index}"
        seen.add(call["id"])
    return message


def _result(calls: list[dict[str, Any]] | None, call_id: str, content: str) -> Message:
    if calls is None:
        # Its call was erased, and providers refuse a tool message that answers none.
        return {"role": "user", "content": content}
    call = calls[int(call_id.partition(".")[2])]
    name = call["function"].get("name") if isinstance(call.get("function"), dict) else None
    name = name if isinstance(name, str) else ""
    return {"role": "tool", "tool_call_id": call["id"], "name": name, "content": content}
