"""Lets a block run again when the agent has a checkpointer.

A checkpointer keeps the messages of the interrupted execution, and LangGraph appends the same input to them:

    [earlier turns] input, reply, result, reply, input

The model would see the request twice, and might act on it twice. So the first request of a block drops everything after
the first copy of the input. The run then replays those steps, as it does without a checkpointer.

To find that point, each reply is marked with the name of its run, and with the input with which its block began.

A program that resumes the thread instead, with `invoke(None)` or `Command(resume=...)`, gives no input. Nothing is
dropped then, and the run is told that the earlier steps will not be asked for.

An agent that is a node of another graph cannot remove messages from that graph's state. They stay in the thread, and
are left out of every later request instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple, TypedDict
from weakref import WeakKeyDictionary

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langgraph.config import get_config
from langgraph.types import Command

from .. import idempotency_key
from ..adapter import Request, Session, Stopped
from ._config import graph_namespace, has_checkpointer, is_resuming
from ._digests import digests, ignored_patterns
from ._requests import describe_agent_request

_MARK_KEY = "reseal_block"


class _Mark(TypedDict):
    # The `owner` of the thread when the reply was given.
    owner: str
    # How many messages the thread had at the block's first request, apart from `copies`.
    start: int
    # A digest of each message of the input, which are the last of those.
    input: list[str]
    # The ids of repeated inputs that could not be removed from the thread.
    copies: list[str]


class _Thread(NamedTuple):
    """`owner` is what may run again: the name of the run, or the key of the call that the agent is inside."""

    owner: str
    id: str
    namespace: str


@dataclass(frozen=True)
class _Progress:
    """How far a block is in one thread. `stale` has the earlier execution's messages that it has not replayed."""

    mark: _Mark
    stale: Sequence[BaseMessage] = ()


# Each block's progress, in every thread in which it has had a reply.
_progress: WeakKeyDictionary[Session, dict[_Thread, _Progress]] = WeakKeyDictionary()


class ThreadRewind:
    """Handles one model request. Call `describe` first, which drops an earlier execution's messages from `request`."""

    def __init__(self, session: Session, request: ModelRequest[Any]) -> None:
        self.request = request
        self._session = session
        self._thread = _current_thread(session)
        self._progress: _Progress | None = None
        self._dropped_ids: set[str | None] = set()
        self._is_resumed = False

    def describe(self) -> Request:
        if self._thread is not None:
            self._progress = _progress.get(self._session, {}).get(self._thread) or self._begin_block(self._thread)
            self._dropped_ids = {*self._progress.mark["copies"], *(message.id for message in self._progress.stale)}
            kept = [message for message in self.request.messages if message.id not in self._dropped_ids]
            self.request = self.request.override(messages=kept)
        return replace(describe_agent_request(self.request), resumed=self._is_resumed)

    def mark(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """Marks the messages of a response in place."""
        if self._progress is not None:
            for message in response.result:
                message.response_metadata[_MARK_KEY] = self._progress.mark.copy()
        return response

    def finish(self, response: ModelResponse[Any]) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        """Adds the command that removes the dropped messages from the agent's state too."""
        if self._thread is None or self._progress is None:
            return response
        reply_ids = {message.id for message in response.result}
        stale = _without_reply(self._progress.stale, reply_ids)
        _progress.setdefault(self._session, {})[self._thread] = replace(self._progress, stale=stale)
        if not self._session.is_replay:
            # In a fork, a sealed reply has the name of the original run.
            self.mark(response)
        # A replayed message takes the place of its old copy, which has the same id.
        removed_ids = self._dropped_ids - reply_ids
        history = self.request.state["messages"]
        removals = [RemoveMessage(id=message.id) for message in history if message.id and message.id in removed_ids]
        return ExtendedModelResponse(response, Command(update={"messages": removals})) if removals else response

    def _begin_block(self, thread: _Thread) -> _Progress:
        """Works out whether the program runs the block again, resumes the thread, or starts a new turn."""
        messages = self.request.state["messages"]
        mark = _last_mark(messages)
        copies = mark["copies"] if mark else []
        history = [message for message in messages if message.id not in copies]
        input_start = _input_start(history)
        ignored = ignored_patterns(self._session)
        new_input = digests(history[input_start:], ignored)
        # A replay may be named after its bundle.
        if mark is not None and (self._session.is_replay or mark["owner"] == thread.owner):
            # The thread's copy is compared too, because `ignore` may have changed since the mark was made.
            known_inputs = (mark["input"], digests(_first_input(history[:input_start], mark), ignored))
            if any(self._repeats_input(known, new_input) for known in known_inputs):
                _check_rewindable(self._session, history[:input_start], mark)
                return _rewound(mark, history)
            if not new_input:
                self._is_resumed = True
                return _Progress(mark)
        self._is_resumed = is_resuming()
        # If an execution ended before its first reply reached the thread, the copies of the input are adjacent.
        length = _shortest_period(new_input)
        mark = _Mark(owner=thread.owner, start=input_start + length, input=new_input[:length], copies=copies)
        return _rewound(mark, history)

    def _repeats_input(self, known_input: list[str], new_input: list[str]) -> bool:
        if not known_input:
            return False
        if new_input:
            return new_input[-len(known_input) :] == known_input
        # An input with an id of its own is not appended. It replaces its first copy, so the last message is a reply.
        # An agent that is resumed after another agent's answer sees the same.
        ends_in_reply = bool(self.request.messages) and isinstance(self.request.messages[-1], AIMessage)
        return ends_in_reply and not is_resuming()


def _current_thread(session: Session) -> _Thread | None:
    """The thread that holds this agent's messages, if they outlive an execution."""
    if not has_checkpointer():
        return None
    thread_id = str(get_config()["configurable"]["thread_id"])
    if not session.is_inside_call:
        return _Thread(session.name, thread_id, "")
    # An agent inside a tool is usually saved under the id of the tool's task, and so starts with no messages.
    namespace = graph_namespace()
    return None if ":" in namespace else _Thread(idempotency_key(), thread_id, namespace)


def _last_mark(history: Sequence[BaseMessage]) -> _Mark | None:
    """A reply that other middleware made up has none."""
    marks = (message.response_metadata.get(_MARK_KEY) for message in reversed(history))
    return next(filter(None, marks), None)


def _rewound(mark: _Mark, history: Sequence[BaseMessage]) -> _Progress:
    """The progress of a block that starts at `mark`, so that all later messages are stale."""
    stale = history[mark["start"] :]
    if graph_namespace():
        copies = [message.id for message in stale if message.id and _is_input(message)]
        mark = {**mark, "copies": [*mark["copies"], *copies]}
    return _Progress(mark, stale)


def _without_reply(stale: Sequence[BaseMessage], reply_ids: set[str | None]) -> Sequence[BaseMessage]:
    """Leaves out a reply that has been replayed, and the results of its calls, which are replayed next."""
    position = next((position for position, message in enumerate(stale) if message.id in reply_ids), None)
    if position is None:
        return stale
    results = list(takewhile(lambda message: not isinstance(message, AIMessage), stale[position + 1 :]))
    return [*stale[:position], *stale[position + 1 + len(results) :]]


def _first_input(history: Sequence[BaseMessage], mark: _Mark) -> Sequence[BaseMessage]:
    return history[mark["start"] - len(mark["input"]) : mark["start"]]


def _check_rewindable(session: Session, earlier: Sequence[BaseMessage], mark: _Mark) -> None:
    """`earlier` is the thread without the new input. To continue without rewinding it could repeat a write."""
    first_input = _first_input(earlier, mark)
    is_intact = mark["input"] in (digests(first_input, ignored_patterns(session)), digests(first_input))
    last_marked = max(position for position, message in enumerate(earlier) if _MARK_KEY in message.response_metadata)
    has_other_turn = any(_is_input(message) for message in earlier[last_marked:])
    if not is_intact or has_other_turn:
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


def _shortest_period(items: list[str]) -> int:
    """The length of the shortest list that gives `items` when it is repeated."""
    lengths = range(1, len(items))
    return next((n for n in lengths if items[:n] * (len(items) // n) == items), len(items))


def _is_input(message: BaseMessage) -> bool:
    return not isinstance(message, AIMessage | ToolMessage)
