"""Answers a model request from the run, or else asks the model and seals its response."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..adapter import Json, Reply, ReplyCall, Request, Session, Stopped, Unstorable, Usage, decode, encode
from ._guards import RECORDED_KEY

# Set while a live request is being recorded, so that a model from `wrap` does not record it a second time.
is_recording: ContextVar[bool] = ContextVar("reseal_langchain_is_recording", default=False)

_REQUEST_PROBLEM = "the request to the model cannot be stored"
_REPLY_PROBLEM = "the model's response cannot be stored"
_REPLAY_PROBLEM = "the sealed response of the model cannot be rebuilt"


def exchange(
    session: Session, describe: Callable[[], Request], ask_model: Callable[[], ModelResponse[Any]]
) -> ModelResponse[Any]:
    try:
        with _converting(_REQUEST_PROBLEM):
            request = describe()
        with session.request(request) as pending:
            if not pending.is_live:
                return _decode_response(pending.value)
            with _recording():
                response = ask_model()
            pending.seal(_reply_for(response))
            return response
    except _AdapterStop as carrier:
        session.stop(carrier.stop)


async def exchange_async(
    session: Session, describe: Callable[[], Request], ask_model: Callable[[], Awaitable[ModelResponse[Any]]]
) -> ModelResponse[Any]:
    try:
        with _converting(_REQUEST_PROBLEM):
            request = describe()
        async with session.request(request) as pending:
            if not pending.is_live:
                return _decode_response(pending.value)
            with _recording():
                response = await ask_model()
            await pending.seal_async(_reply_for(response))
            return response
    except _AdapterStop as carrier:
        await session.stop_async(carrier.stop)


class _AdapterStop(Exception):
    """Carries a stop out of the code that converts values, to the caller that reports it to the session."""

    def __init__(self, stop: Stopped) -> None:
        self.stop = stop


@contextmanager
def _converting(problem: str) -> Iterator[None]:
    try:
        yield
    except (Unstorable, KeyError, TypeError) as error:
        raise _AdapterStop(Unstorable(f"{problem}: {error}")) from error
    except Stopped as stop:
        raise _AdapterStop(stop) from None


@contextmanager
def _recording() -> Iterator[None]:
    token = is_recording.set(True)
    try:
        yield
    finally:
        is_recording.reset(token)


def _reply_for(response: ModelResponse[Any]) -> Reply:
    for message in response.result:
        # LangGraph would add a different id each time the program runs.
        message.id = message.id or str(uuid4())
        message.response_metadata[RECORDED_KEY] = True
    with _converting(_REPLY_PROBLEM):
        value = {
            "messages": encode([_without_headers(message) for message in response.result]),
            "structured_response": encode(response.structured_response),
        }
    answers = [message for message in response.result if isinstance(message, AIMessage)]
    # The agent has already answered a call that only delivers structured output, so it will never start.
    answered_ids = {message.tool_call_id for message in response.result if isinstance(message, ToolMessage)}
    calls = [
        ReplyCall(call["id"], call["name"], json.dumps(encode(call["args"]), ensure_ascii=False))
        for answer in answers
        for call in answer.tool_calls
        if call["id"] and call["id"] not in answered_ids
    ]
    text = "".join(answer.text for answer in answers)
    return Reply(value, text=text or None, thinking=_thinking_of(answers), calls=calls, usage=_usage_of(answers))


def _without_headers(message: BaseMessage) -> BaseMessage:
    """With `include_response_headers`, a message holds the HTTP headers of its response, and so any cookies."""
    metadata = {key: value for key, value in message.response_metadata.items() if key != "headers"}
    return message.model_copy(update={"response_metadata": metadata})


def _thinking_of(answers: list[AIMessage]) -> str | None:
    blocks = [block for answer in answers for block in answer.content_blocks]
    return "".join(block.get("reasoning", "") for block in blocks if block["type"] == "reasoning") or None


def _usage_of(answers: list[AIMessage]) -> Usage | None:
    counts = [answer.usage_metadata for answer in answers if answer.usage_metadata]
    if not counts:
        return None
    details = [dict(count.get("input_token_details") or {}) for count in counts]
    return Usage(
        input=sum(count["input_tokens"] for count in counts),
        output=sum(count["output_tokens"] for count in counts),
        cache_read=sum(_tokens_named(detail, "cache_read") for detail in details),
        cache_write=sum(_tokens_written_to_cache(detail) for detail in details),
    )


def _tokens_named(details: dict[str, object], *names: str) -> int:
    """OpenAI's integration may put a service tier before a count's name, as in `flex_cache_read`."""
    return sum(count for name, count in details.items() if name.endswith(names) and isinstance(count, int))


def _tokens_written_to_cache(details: dict[str, object]) -> int:
    """Anthropic's integration may count writes by their lifetime, either beside their total or in place of it."""
    by_lifetime = _tokens_named(details, "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
    return max(_tokens_named(details, "cache_creation"), by_lifetime)


def _decode_response(value: Json) -> ModelResponse[Any]:
    with _converting(_REPLAY_PROBLEM):
        return ModelResponse(decode(value["messages"]), decode(value["structured_response"]))
