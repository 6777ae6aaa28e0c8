"""The capability, which connects the other modules to an agent's hooks.

Pydantic AI's base class is written for engines that send work to another process. So it wants a name for every agent,
toolset and model, and it finishes a model's stream before the caller sees any of it. Here everything runs in the
caller's process and is matched by content. The overrides below drop those demands, and the base class keeps one job:
dispatching `@durable_operation` methods and workspace calls.
"""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from pydantic_ai import AbstractToolset, AgentRunResult, ModelResponse, RunContext
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapOutputProcessHandler,
    WrapRunHandler,
)
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.models import Model, ModelRequestContext, ModelResolutionContext
from pydantic_ai.output import OutputContext

from .. import Diverged, Waiting
from ..adapter import Stopped, current
from ._history import HistoryCache
from ._keyless import infer_model_for_replay
from ._model import FailedAttempt, RecordedModel, find_recorded_model
from ._operations import OperationBackend
from ._outputs import Output, note_raw_output, processing
from ._resuming import is_resumed
from ._toolsets import InnerRecorder, OuterRecorder

# The attempts that have failed at the current model request. Each attempt may be on another model.
_failed_attempts: ContextVar[list[FailedAttempt]] = ContextVar("reseal_failed_attempts")
# Each agent run has its own, so that runs that take turns do not evict each other's messages.
_history: ContextVar[HistoryCache] = ContextVar("reseal_history")


class Durability(BaseDurabilityCapability[Any]):
    """Records an agent's model requests, tool calls and output functions inside `reseal.durable`.

    Outside a block the agent runs as it would without this. Give one to every agent that the block runs.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="Reseal",
        durable_unit_noun="call",
        durable_container_noun="block",
        codec=JSON_CODEC,
        control_flow_error_types=(Waiting,),
        nondeterminism_error_types=(Diverged,),
    )

    def __init__(self) -> None:
        # The base class insists on a name, which is never recorded.
        super().__init__(name="agent")

    @property
    def in_durable_context(self) -> bool:
        return current() is not None

    def get_durable_operation_backend(self) -> OperationBackend:
        return OperationBackend()

    async def before_run(self, ctx: RunContext[Any]) -> None:
        """Accepts a cancellation token, which the base class refuses. A cancelled run is left as after a crash."""

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        if not self.in_durable_context or not isinstance(ctx.model, Model):
            return await handler()
        # The agent skips these two steps in a durable run, as it expects requests to leave from another process.
        # Without them, a second `asyncio.run` would reuse connections that belong to a closed event loop.
        ctx.model._refresh_http_client()
        token = _history.set(HistoryCache())
        try:
            async with ctx.model._run_scope():
                return await super().wrap_run(ctx, handler=handler)
        finally:
            _history.reset(token)

    # Models

    @property
    def has_resolve_model_id(self) -> bool:
        """While this is true, the agent builds a new model, with a new HTTP client, for every run."""
        return _is_replaying()

    async def resolve_model_id(self, ctx: ModelResolutionContext[Any], *, model_id: str) -> Model | None:
        return infer_model_for_replay(model_id) if _is_replaying() else None

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        token = _failed_attempts.set([])
        try:
            # Other capabilities' hooks may use the model before the request is sent, as compaction does.
            return await handler(_record_model(ctx, request_context))
        finally:
            _failed_attempts.reset(token)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        return _record_model(ctx, request_context)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        return _record_model(ctx, request_context)

    def _bind_models(self, agent: AbstractAgent[Any, Any]) -> None:
        """No model needs registering, so an agent may also be given its model at run time."""

    def _find_model_id(self, model: Model) -> str | None:
        return None

    @asynccontextmanager
    async def _durable_model_scope(
        self, model_id: str | None, run_context: RunContext[Any], *, serving: bool = False
    ) -> AsyncGenerator[tuple[Model, RunContext[Any]]]:
        """Gives a `@durable_operation` the run's own model, where the base class would rebuild it from its name."""
        model = run_context.model
        if model_id in (None, run_context.model_id) and isinstance(model, Model):
            with self._durable_run_context_scope(run_context) as guarded:
                yield model, guarded
        else:
            async with super()._durable_model_scope(model_id, run_context, serving=serving) as rebuilt:
                yield rebuilt

    # Tools

    def _bind_to_agent(self, agent: AbstractAgent[Any, Any]) -> None:
        """No toolset needs registering, because each run's toolsets are wrapped together."""

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return InnerRecorder(toolset) if self.in_durable_context else None

    def _companion_capabilities(self) -> list[AbstractCapability[Any]]:
        return [_OutermostLayer(), *super()._companion_capabilities()]

    # Output functions

    async def before_output_validate(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: str | dict[str, Any]
    ) -> str | dict[str, Any]:
        if output_context.has_function and self.in_durable_context:
            note_raw_output(output)
        return output

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: WrapOutputProcessHandler
    ) -> Any:
        session = current()
        with processing(None if session is None else Output(session, ctx, output_context, output)):
            return await handler(output)


def _is_replaying() -> bool:
    try:
        session = current()
    except Stopped:
        # An agent may be constructed in any thread, even one in which it could not run.
        return False
    return session is not None and session.is_replay


def _record_model(ctx: RunContext[Any], request_context: ModelRequestContext) -> ModelRequestContext:
    """Wraps the request's model. This is repeated after other capabilities' hooks, since they may swap the model."""
    session = current()
    if session is None:
        return request_context
    model = find_recorded_model(request_context.model)
    if model is None:
        failed_attempts = _failed_attempts.get([])
        history = _history.get(HistoryCache())
        model = RecordedModel(request_context.model, session, failed_attempts, history, is_resumed=is_resumed(ctx))
        request_context.model = model
    model.settings_to_record = request_context.model_settings
    return request_context


class _OutermostLayer(AbstractCapability[Any]):
    """Covers the tools that other capabilities add around the agent's own, where `Durability` cannot see them."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost", wraps=[AbstractCapability])

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return None if current() is None else OuterRecorder(toolset)
