"""Lets a block run again when the agent has a checkpointer.

A checkpointer keeps the messages of the interrupted execution, and LangGraph appends the same input to them:

    [earlier turns] input, reply, result, reply, input

The model would see the request twice, and might act on it twice. So the first request of a block drops everything after
the first copy of the input. The run then replays those steps, as it does without a checkpointer.

To find that point, each reply is marked with the name of its run, and with the input with which its block began.

A program that resumes the thread instead, with `invoke(None)` or `Command(resume=...)`, gives no input. Nothing is
dropped then, and the run is told that the earlier steps will not be asked for.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langgraph.config import get_config
from langgraph.types import Command

from ..adapter import Request, Session, Stopped
from ._requests import describe_agent_request, describe_message

_MARK_KEY = "reseal_block"
# What LangGraph passes to a node: its checkpointer, and whether this is the first step since the graph was resumed.
# Neither key has a public name.
_CHECKPOINTER_KEY = "__pregel_checkpointer"
_RESUMING_KEY = "__pregel_resuming"


class _Mark(TypedDict):
    run: str
    # How many messages the thread had at the block's first request.
    start: int
    # A digest of each message of the input, which are the last of those.
    input: list[str]


# The mark for each thread that a block has had a reply in, by the thread's id.
_marks: WeakKeyDictionary[Session, dict[str, _Mark]] = WeakKeyDictionary()


class ThreadRewind:
    """Handles one model request. Call `describe` first, which drops an earlier execution's messages from `request`."""

    def __init__(self, session: Session, request: ModelRequest[Any]) -> None:
        self.request = request
        self._session = session
        self._thread_id = _thread_id(session)
        self._mark: _Mark | None = None
        self._stale_ids: set[str] = set()
        self._is_resumed = False

    def describe(self) -> Request:
        if self._thread_id is not None:
            self._mark = _marks.get(self._session, {}).get(self._thread_id) or self._begin_block()
        return replace(describe_agent_request(self.request), resumed=self._is_resumed)

    def mark(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """Marks the messages of a response in place."""
        if self._mark is not None:
            for message in response.result:
                message.response_metadata[_MARK_KEY] = self._mark.copy()
        return response

    def finish(self, response: ModelResponse[Any]) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        """Adds the command that removes the dropped messages from the thread too."""
        if self._thread_id is None or self._mark is None:
            return response
        _marks.setdefault(self._session, {})[self._thread_id] = self._mark
        if not self._session.is_replay:
            # In a fork, a sealed reply has the name of the original run.
            self.mark(response)
        # A replayed message takes the place of its old copy, which has the same id.
        removed_ids = self._stale_ids - {message.id for message in response.result}
        if not removed_ids:
            return response
        removals = [RemoveMessage(id=message_id) for message_id in sorted(removed_ids)]
        return ExtendedModelResponse(response, Command(update={"messages": removals}))

    def _begin_block(self) -> _Mark:
        """Works out whether the program runs the block again, resumes the thread, or starts a new turn."""
        history: Sequence[BaseMessage] = self.request.state["messages"]
        input_start = _input_start(history)
        new_input = _digests(history[input_start:])
        mark = _last_mark(self._session, history)
        if mark is not None and self._repeats_input(mark, new_input):
            _check_rewindable(self._session, history[:input_start], mark)
            self._drop(history[mark["start"] :])
            return mark
        if mark is not None and not new_input:
            self._is_resumed = True
            return mark
        self._is_resumed = bool(get_config()["configurable"].get(_RESUMING_KEY))
        # If an execution ended before its first reply reached the thread, the copies of the input are adjacent.
        input_length = _shortest_period(new_input)
        self._drop(history[input_start + input_length :])
        return _Mark(run=self._session.name, start=input_start + input_length, input=new_input[:input_length])

    def _repeats_input(self, mark: _Mark, new_input: list[str]) -> bool:
        if not mark["input"]:
            return False
        if new_input:
            return new_input[-len(mark["input"]) :] == mark["input"]
        # An input with an id of its own is not appended. It replaces its first copy, so the last message is a reply.
        return bool(self.request.messages) and isinstance(self.request.messages[-1], AIMessage)

    def _drop(self, messages: Sequence[BaseMessage]) -> None:
        self._stale_ids = {message.id for message in messages if message.id}
        kept = [message for message in self.request.messages if message.id not in self._stale_ids]
        self.request = self.request.override(messages=kept)


def has_checkpointer() -> bool:
    """Whether the graph that is running has one. A thread id does not show that, since any graph accepts one."""
    return bool(get_config()["configurable"].get(_CHECKPOINTER_KEY))


def _thread_id(session: Session) -> str | None:
    """An agent inside a tool shares its caller's thread id, but has messages of its own."""
    if not has_checkpointer() or session.enclosing_call() is not None:
        return None
    return str(get_config()["configurable"]["thread_id"])


def _last_mark(session: Session, history: Sequence[BaseMessage]) -> _Mark | None:
    """The thread's latest mark, if it belongs to this run. A reply that other middleware made up has none."""
    for message in reversed(history):
        mark: _Mark | None = message.response_metadata.get(_MARK_KEY)
        if mark is not None:
            # A replay may be named after its bundle.
            return mark if session.is_replay or mark["run"] == session.name else None
    return None


def _check_rewindable(session: Session, earlier: Sequence[BaseMessage], mark: _Mark) -> None:
    """`earlier` is the thread without the new input. To go on without rewinding it could repeat a write."""
    start = mark["start"]
    first_input = earlier[start - len(mark["input"]) : start]
    last_marked = max(position for position, message in enumerate(earlier) if _MARK_KEY in message.response_metadata)
    has_other_turn = any(_is_input(message) for message in earlier[last_marked:])
    if _digests(first_input) != mark["input"] or has_other_turn:
        raise Stopped(
            "ambiguous",
            f"the run {session.name!r} has had this input before, but its thread has been summarised, trimmed or added "
            "to since then, so it cannot start again; continue the thread with `invoke(None, config)`, or use a new "
            "thread id to replay the run, or use another name for the run if this is a new turn",
        )


def _input_start(history: Sequence[BaseMessage]) -> int:
    """The position of the input messages at the end of the thread."""
    position = len(history)
    while position > 0 and _is_input(history[position - 1]):
        position -= 1
    return position


def _digests(messages: Sequence[BaseMessage]) -> list[str]:
    texts = (json.dumps(describe_message(message), sort_keys=True) for message in messages)
    return [hashlib.sha256(text.encode()).hexdigest() for text in texts]


def _shortest_period(items: list[str]) -> int:
    """The length of the shortest list that gives `items` when it is repeated."""
    lengths = range(1, len(items))
    return next((n for n in lengths if items[:n] * (len(items) // n) == items), len(items))


def _is_input(message: BaseMessage) -> bool:
    return not isinstance(message, AIMessage | ToolMessage)
