"""Records a chat model that is called outside an agent's own model step, where no middleware sees it."""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from langchain.agents.middleware import ModelResponse
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.runnables import RunnableConfig

from ..adapter import Request, Session, current
from ._exchange import exchange, exchange_async, is_recording
from ._requests import describe_request
from ._settings import model_fields
from ._stops import stops_as_control_flow

ModelT = TypeVar("ModelT", bound=BaseChatModel)

if TYPE_CHECKING:
    _MixinBase = BaseChatModel
else:
    # A real base would override the settings of the class that the mixin is combined with.
    _MixinBase = object


def wrap(model: ModelT) -> ModelT:
    """Returns a copy of a chat model whose requests are recorded in the enclosing `durable` block.

    The agent's own model does not need this. Use it for a model that other middleware or your own code calls, as in
    `SummarizationMiddleware(wrap(model))`. Otherwise a restart gets another summary, and the run diverges.

    Inside a block, the copy's own `stream` and `astream` yield the whole reply as one chunk.
    """
    if not isinstance(model, BaseChatModel):
        advice = "make one with `init_chat_model`, and bind its tools afterwards"
        raise TypeError(f"wrap() takes a chat model, not {type(model).__name__}; {advice}")
    if isinstance(model, _RecordingMixin):
        return model
    model_class: type = type(model)
    copy = model.model_copy()
    # A subclass keeps what callers rely on: the provider's `bind_tools`, its profile, and `isinstance` checks.
    object.__setattr__(copy, "__class__", _recording_subclass(model_class))
    return copy


@cache
def _recording_subclass(model_class: type) -> type:
    return type(model_class.__name__, (_RecordingMixin, model_class), {"__module__": model_class.__module__})


def _session_to_record_in() -> Session | None:
    return None if is_recording.get() else current()


class _RecordingMixin(_MixinBase):
    __slots__ = ()

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        invoke = super().invoke
        with stops_as_control_flow():
            session = _session_to_record_in()
            if session is None:
                return invoke(input, config, **kwargs)

            def ask_model() -> ModelResponse[Any]:
                return ModelResponse([invoke(input, config, **kwargs)])

            response = exchange(session, lambda: self._describe_for_reseal(input, kwargs), ask_model)
            return cast(AIMessage, response.result[0])

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        ainvoke = super().ainvoke
        with stops_as_control_flow():
            session = _session_to_record_in()
            if session is None:
                return await ainvoke(input, config, **kwargs)

            async def ask_model() -> ModelResponse[Any]:
                return ModelResponse([await ainvoke(input, config, **kwargs)])

            response = await exchange_async(session, lambda: self._describe_for_reseal(input, kwargs), ask_model)
            return cast(AIMessage, response.result[0])

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        if _session_to_record_in() is None:
            yield from super().stream(input, config, **kwargs)
        else:
            # LangChain does the same for a model that cannot stream.
            yield cast(AIMessageChunk, self.invoke(input, config, **kwargs))

    async def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        if _session_to_record_in() is None:
            async for chunk in super().astream(input, config, **kwargs):
                yield chunk
        else:
            yield cast(AIMessageChunk, await self.ainvoke(input, config, **kwargs))

    def _describe_for_reseal(self, input: LanguageModelInput, kwargs: dict[str, Any]) -> Request:
        return describe_request(self._convert_input(input).to_messages(), model_fields(self, kwargs))
