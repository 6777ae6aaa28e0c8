"""Refuses to run a tool where it would escape its record or its gate."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tracers.context import register_configure_hook

from ..adapter import ScopeError, Session

# Set in the metadata of every recorded reply, so it travels with the reply through a checkpointer.
RECORDED_KEY = "reseal_recorded"


def refuse_recorded_turn(messages: Sequence[BaseMessage]) -> None:
    """Call this outside a block. It raises if the agent is in the middle of a turn that began inside one.

    That turn's calls would run with no approval, and would run again when the block does.
    """
    reply = next((message for message in reversed(messages) if not isinstance(message, ToolMessage)), None)
    if isinstance(reply, AIMessage) and reply.tool_calls and reply.response_metadata.get(RECORDED_KEY):
        raise ScopeError(
            "this turn of the agent began in a durable block, so it cannot continue outside one; read a stream to its "
            "end inside the block, and resume a thread inside a block with the same name"
        )


class _GateWatcher(BaseCallbackHandler):
    """Sees each tool start while one recorded call is live, after every middleware has had its turn."""

    raise_error = True
    run_inline = True

    def __init__(self, session: Session, request: ToolCallRequest) -> None:
        self._gated_names = session.ask
        self._request = request

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        name = serialized["name"]
        # With no id, the program itself is calling the tool as a function.
        if name not in self._gated_names or details.get("tool_call_id") is None:
            return
        call = self._request.tool_call
        if details["tool_call_id"] != call["id"]:
            raise ScopeError(
                f"{name!r} needs approval, but an agent inside {call['name']!r} called it without asking; add "
                "`reseal.langchain.Middleware()` to that agent too"
            )
        if not self._is_recorded_call(name, details.get("inputs") or {}):
            raise ScopeError(
                f"{name!r} needs approval, but other middleware changed the call after it was recorded; put "
                "`reseal.langchain.Middleware()` after that middleware in the list"
            )

    def _is_recorded_call(self, name: str, arguments: dict[str, Any]) -> bool:
        call, tool = self._request.tool_call, self._request.tool
        if name != (tool.name if tool else call["name"]):
            return False
        # LangChain drops an argument from the model if it injects that one itself, and the model is not offered it.
        dropped = call["args"].keys() - arguments.keys()
        if tool and dropped & tool.args.keys():
            return False
        return arguments.items() <= call["args"].items()


_watcher: ContextVar[BaseCallbackHandler | None] = ContextVar("reseal_langchain_gate_watcher", default=None)
register_configure_hook(_watcher, inheritable=False)


@contextmanager
def watching_gates(session: Session, request: ToolCallRequest) -> Iterator[None]:
    """While `request` runs, refuses any other call by a model of a tool that the block lists in `ask`."""
    previous = _watcher.get()
    _watcher.set(_GateWatcher(session, request) if session.ask else None)
    try:
        yield
    finally:
        # A token could not be reset if a coroutine is closed from another context.
        _watcher.set(previous)
