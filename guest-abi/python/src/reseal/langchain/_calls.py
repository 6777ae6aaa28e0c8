"""Answers a tool call from the run, or else runs the tool and seals its result."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, cast

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from ..adapter import CallFailed, Denied, Session
from ._config import has_checkpointer
from ._guards import watching_gates
from ._inner_graphs import restart_inner_graphs
from ._results import RaisedCommand, ResultCodec
from ._siblings import failing_after_siblings

ToolResult = ToolMessage | Command[Any]


class RecordedCall:
    """One attempt at a tool call. Each retry by other middleware is another, which is gated and sealed by itself."""

    def __init__(self, session: Session, request: ToolCallRequest) -> None:
        self._session = session
        self._request = request
        self._call = request.tool_call
        self._codec = ResultCodec(request)

    def run(self, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        def run_tool(edited_arguments: object) -> object:
            request = self._request_with(edited_arguments)
            restart_inner_graphs(self._session, request)
            try:
                with watching_gates(self._session, request):
                    return self._with_ids(handler(request))
            except ParentCommand as raised:
                return self._with_ids(self._as_result(raised))

        try:
            result = self._session.call(self._name(), self._call["args"], run_tool, **self._options())
        except (Denied, CallFailed) as refusal:
            return self._codec.message(refusal.message, "error")
        return _deliver(result)

    async def run_async(self, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]) -> ToolResult:
        async def run_tool(edited_arguments: object) -> object:
            request = self._request_with(edited_arguments)
            restart_inner_graphs(self._session, request)
            try:
                with watching_gates(self._session, request):
                    return self._with_ids(await handler(request))
            except ParentCommand as raised:
                return self._with_ids(self._as_result(raised))

        async with failing_after_siblings(self._session, self._codec.reply_id):
            try:
                result = await self._session.call_async(self._name(), self._call["args"], run_tool, **self._options())
            except (Denied, CallFailed) as refusal:
                return self._codec.message(refusal.message, "error")
        return _deliver(result)

    def _name(self) -> str:
        """Other middleware may have put another tool in the place of the one asked for. A gate on either must hold."""
        tool = self._request.tool
        return self._call["name"] if tool is None or self._call["name"] in self._session.ask else tool.name

    def _options(self) -> dict[str, Any]:
        tool = self._request.tool
        return {
            "provider_id": self._call["id"] or None,
            "codec": self._codec,
            "function": getattr(tool, "func", None) or getattr(tool, "coroutine", None),
            # An interrupt is no failure. The tool stopped halfway, so it has no result at all.
            "abandon_on": (GraphBubbleUp,),
            # A call can come before any request only if a checkpointer has restored the reply that asked for it.
            "resumed": has_checkpointer(),
        }

    def _request_with(self, edited_arguments: object) -> ToolCallRequest:
        if edited_arguments is None:
            return self._request
        if not isinstance(edited_arguments, Mapping):
            raise TypeError(f"the edited arguments of {self._call['name']!r} must be a JSON object")
        return self._request.override(tool_call={**self._call, "args": dict(edited_arguments)})

    def _with_ids(self, result: object) -> object:
        self._codec.assign_ids(result)
        return result

    def _as_result(self, raised: ParentCommand) -> RaisedCommand:
        """The command names this task by a random id. LangGraph also accepts the node's name, which can be replayed."""
        command: Command[Any] = raised.args[0]
        metadata = self._request.runtime.config["metadata"]
        if command.graph == metadata["langgraph_checkpoint_ns"]:
            command = replace(command, graph=metadata["langgraph_node"])
        return RaisedCommand(command)


def _deliver(result: object) -> ToolResult:
    if isinstance(result, RaisedCommand):
        raise ParentCommand(result.command)
    return cast(ToolResult, result)
