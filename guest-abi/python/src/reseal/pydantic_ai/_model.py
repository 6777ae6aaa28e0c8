"""Records the requests that an agent makes of its model."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ModelAPIError, ModelMessage, ModelResponse, ModelSettings, RequestUsage, RunContext
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel, serving_wrapper_scope

from ..adapter import Exchange, Request, Session
from ._history import HistoryCache
from ._replies import RecordedResponse, read_reply, reply_for_failure, reply_for_response
from ._requests import describe_request


@dataclass(frozen=True)
class FailedAttempt:
    """A request that the provider refused. It is sealed only if the agent then gets its answer by another request."""

    request: Request
    error: ModelAPIError


class RecordedModel(WrapperModel):
    """Answers a sealed request from the record, and passes any other to the real model."""

    def __init__(
        self,
        wrapped: Model,
        session: Session,
        failed_attempts: list[FailedAttempt],
        history: HistoryCache,
        *,
        is_resumed: bool,
    ) -> None:
        super().__init__(wrapped)
        # The settings that arrive with a request also hold what `resolve_model_settings` added, which is secret.
        self.settings_to_record: ModelSettings | None = None
        self._session = session
        self._failed_attempts = failed_attempts
        self._history = history
        self._agent_model = wrapped
        self._is_resumed = is_resumed

    def _with_serving_wrapper(self, wrap: Callable[[Model], Model]) -> Model:
        """Keeps other capabilities' wrappers inside this one, since they may send the request themselves."""
        served = copy(self)
        served.wrapped = wrap(self.wrapped)
        return served

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        request = self._describe(messages, self.settings_to_record, model_request_parameters)
        return await self._ask(request, lambda model: model.request(messages, model_settings, model_request_parameters))

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        """Hands over the provider's own stream. The agent leaves this context before it acts on the response."""
        request = self._describe(messages, self.settings_to_record, model_request_parameters)
        async with self._session.request(request) as exchange:
            if not exchange.is_live:
                yield self._replay_stream(read_reply(exchange.value), model_settings, model_request_parameters)
                return
            async with (
                self._live_model(request) as model,
                model.request_stream(messages, model_settings, model_request_parameters, run_context) as stream,
            ):
                _cancel_on_close(stream)
                yield stream
            # A response that was cut short must not be replayed as if it were whole.
            if stream._finished:
                mode = stream.model_request_parameters.output_mode
                structured_mode = mode if mode in ("tool", "native", "prompted") else None
                await self._seal(exchange, request, RecordedResponse(stream.get(), structured_mode))

    async def compact_messages(
        self, request_context: ModelRequestContext, *, instructions: str | None = None
    ) -> ModelResponse:
        context = request_context
        request = self._describe(context.messages, context.model_settings, context.model_request_parameters)
        fields = {**request.fields, "compaction": {"instructions": instructions}}
        compaction = replace(request, fields=fields, input=None)
        return await self._ask(compaction, lambda model: model.compact_messages(context, instructions=instructions))

    async def count_tokens(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        """Recorded as a read, so that a replay needs no provider. The request that follows checks the content."""
        return await self._session.call_async(
            "model.count_tokens",
            {"model": self.model_name, "messages": len(messages)},
            lambda _: self.wrapped.count_tokens(messages, model_settings, model_request_parameters),
            effect="read",
            # A provider's error says nothing about the next try.
            abandon_on=(ModelAPIError,),
        )

    def _describe(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> Request:
        request = describe_request(self, messages, settings, parameters, self._history)
        return replace(request, resumed=self._is_resumed)

    async def _ask(self, request: Request, send: Callable[[Model], Awaitable[ModelResponse]]) -> ModelResponse:
        async with self._session.request(request) as exchange:
            if not exchange.is_live:
                return read_reply(exchange.value).response
            async with self._live_model(request) as model:
                response = await send(model)
            await self._seal(exchange, request, RecordedResponse(response))
            return response

    @asynccontextmanager
    async def _live_model(self, request: Request) -> AsyncGenerator[Model]:
        """Enters other capabilities' wrappers, as the agent would have done, and notes a provider's error."""
        try:
            if self.wrapped is self._agent_model:
                yield self.wrapped
            else:
                async with serving_wrapper_scope(self.wrapped, self._agent_model) as entered:
                    yield entered
        except ModelAPIError as error:
            self._failed_attempts.append(FailedAttempt(request, error))
            raise

    async def _seal(self, exchange: Exchange, request: Request, recorded: RecordedResponse) -> None:
        """Seals the response, after the failures that led the agent to this model.

        On a restart the agent tries those models first again, and only the same failures bring it back here.
        """
        sealed_requests = [request]
        while self._failed_attempts:
            attempt = self._failed_attempts.pop(0)
            if attempt.request in sealed_requests:
                continue
            sealed_requests.append(attempt.request)
            async with self._session.request(attempt.request) as failed_exchange:
                if failed_exchange.is_live:
                    await failed_exchange.seal_async(reply_for_failure(attempt.error))
        await exchange.seal_async(reply_for_response(recorded))

    def _replay_stream(
        self, recorded: RecordedResponse, settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> StreamedResponse:
        """Each part arrives whole. The prepared parameters tell the stream which part is the final result."""
        if recorded.output_mode is not None:
            parameters = parameters.with_default_output_mode(recorded.output_mode)
            if recorded.output_mode != "tool":
                parameters = replace(parameters, output_tools=[])
        _, prepared = self.prepare_request(settings, parameters)
        return CompletedStreamedResponse(recorded.response, model_request_parameters=prepared, replay_events=True)


def _cancel_on_close(stream: StreamedResponse) -> None:
    """When the caller cancels, the agent only closes this stream, which may then end as if it had finished."""
    close_stream = stream.close_stream

    async def cancel_and_close() -> None:
        stream._cancelled = not stream._finished
        await close_stream()

    stream.close_stream = cancel_and_close  # type: ignore[method-assign]


def find_recorded_model(model: Model) -> RecordedModel | None:
    """The `RecordedModel` that `model` is or wraps."""
    while isinstance(model, WrapperModel):
        if isinstance(model, RecordedModel):
            return model
        model = model.wrapped
    return None
