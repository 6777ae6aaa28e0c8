"""Stores what a tool gives back: a `ToolMessage`, a `Command`, or a list of them.

Stored results name the dataclasses in this module, so moving or renaming one makes existing runs unreadable.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.types import Command, Overwrite, Send

from ..adapter import Codec, Json, decode, encode


@dataclass(frozen=True)
class MessageInState:
    """A message with the id of one in the agent's state, as when a hand-off passes on the conversation.

    The ids of the user's messages differ each time the program runs, so this refers to it by position.
    `replacement` is set if the tool changed or removed the message.
    """

    position: int
    replacement: BaseMessage | None


@dataclass(frozen=True)
class StoredSend:
    """A `Send`, as a dataclass."""

    node: str
    arg: object
    timeout: Any


@dataclass(frozen=True)
class RaisedCommand:
    """A command that a graph inside the tool addressed to its parent. LangGraph delivers it as an exception."""

    command: Command[Any]


class ResultCodec(Codec):
    """The codec of one call. `reply_id` is the id of the message that asked for the call."""

    def __init__(self, request: ToolCallRequest) -> None:
        history: Sequence[BaseMessage] = request.state["messages"]
        self.reply_id = next((message.id for message in reversed(history) if isinstance(message, AIMessage)), None)
        self._call = request.tool_call
        self._history = history
        self._positions = {message.id: position for position, message in enumerate(history) if message.id}
        # LangGraph keeps only one of two messages with the same id. Some providers use a call's id again, in a later
        # reply or even in the same one, where only the path of the task tells the calls apart.
        task_path = request.runtime.config["metadata"].get("langgraph_path")
        self._message_id = str(uuid5(NAMESPACE_OID, f"{self.reply_id}/{self._call['id']}/{task_path}"))

    def message(self, text: str, status: Literal["success", "error"] = "success") -> ToolMessage:
        """The message that answers the call with this text."""
        call = self._call
        return ToolMessage(text, id=self._message_id, name=call["name"], tool_call_id=call["id"], status=status)

    def assign_ids(self, result: object) -> None:
        """Gives the messages of a live result their ids. LangGraph would add different ones each time."""

        def assign_id(part: object) -> object:
            if isinstance(part, BaseMessage) and part.id is None:
                part.id = self._message_id if part is result else str(uuid4())
            return part

        _map_parts(result, assign_id)

    def encode(self, value: Any) -> Json:
        # The usual result is stored as its text alone, which is what a person wants to read in the log.
        if isinstance(value, ToolMessage) and isinstance(value.content, str) and value == self.message(value.content):
            return encode(str(value.content))
        return encode(_map_parts(value, self._to_stored))

    def decode(self, data: Json) -> Any:
        value = decode(data)
        return self.message(value) if isinstance(value, str) else _map_parts(value, self._from_stored)

    def from_text(self, text: str) -> ToolMessage:
        return self.message(text)

    def _to_stored(self, part: object) -> object:
        if isinstance(part, Send):
            return StoredSend(part.node, _map_parts(part.arg, self._to_stored), part.timeout)
        if isinstance(part, BaseMessage) and part.id in self._positions:
            position = self._positions[part.id]
            return MessageInState(position, None if part == self._history[position] else part)
        return part

    def _from_stored(self, part: object) -> object:
        if isinstance(part, StoredSend):
            return Send(part.node, _map_parts(part.arg, self._from_stored), timeout=part.timeout)
        if isinstance(part, MessageInState):
            original = self._history[part.position]
            return original if part.replacement is None else part.replacement.model_copy(update={"id": original.id})
        return part


def _map_parts(value: Any, convert: Callable[[object], object]) -> Any:
    """Copies the commands and containers in a result, and applies `convert` to everything else in them."""
    if isinstance(value, RaisedCommand):
        return RaisedCommand(_map_parts(value.command, convert))
    if isinstance(value, Command):
        return replace(value, update=_map_parts(value.update, convert), goto=_map_parts(value.goto, convert))
    if isinstance(value, Overwrite):
        return replace(value, value=_map_parts(value.value, convert))
    if type(value) is dict:
        return {key: _map_parts(item, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_parts(item, convert) for item in value)
    return convert(value)
