"""The middleware that connects an agent to the enclosing block."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)

from ..adapter import current
from ._calls import RecordedCall, ToolResult
from ._checkpoints import ThreadRewind
from ._exchange import exchange, exchange_async
from ._guards import refuse_recorded_turn
from ._stops import advice_on_summaries, stops_as_control_flow


class Middleware(AgentMiddleware[Any, Any, Any]):
    """Records the agent's model requests and tool calls in the enclosing `durable` block, or replays them.

    Put it last in the list, so that it records and gates what other middleware has made of a request or a call.
    Middleware that follows it does not run for a replayed step. That is the place for `ModelFallbackMiddleware`, whose
    choice of model could otherwise differ when the program runs again.

    Every agent needs it, including one that is handed off to, or that runs inside a tool.

    It holds no state, so agents and threads can share one instance.
    """

    @property
    def name(self) -> str:
        return "ResealMiddleware"

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        with stops_as_control_flow():
            session = current()
            if session is None:
                refuse_recorded_turn(request.state["messages"])
                return handler(request)
            rewind = ThreadRewind(session, request)

            def ask_model() -> ModelResponse[Any]:
                return rewind.mark(handler(rewind.request))

            with advice_on_summaries(request.messages):
                return rewind.finish(exchange(session, rewind.describe, ask_model))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        with stops_as_control_flow():
            session = current()
            if session is None:
                refuse_recorded_turn(request.state["messages"])
                return await handler(request)
            rewind = ThreadRewind(session, request)

            async def ask_model() -> ModelResponse[Any]:
                return rewind.mark(await handler(rewind.request))

            with advice_on_summaries(request.messages):
                return rewind.finish(await exchange_async(session, rewind.describe, ask_model))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        with stops_as_control_flow():
            session = current()
            if session is None:
                refuse_recorded_turn(request.state["messages"])
                return handler(request)
            return RecordedCall(session, request).run(handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        with stops_as_control_flow():
            session = current()
            if session is None:
                refuse_recorded_turn(request.state["messages"])
                return await handler(request)
            return await RecordedCall(session, request).run_async(handler)
