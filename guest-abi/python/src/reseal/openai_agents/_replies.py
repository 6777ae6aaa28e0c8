"""Converts a model's reply, whole or streamed, to the data that is sealed and back."""

import json
from typing import Any

import openai
from agents import Model, ModelResponse, Usage
from agents import usage as sdk_usage
from agents.exceptions import ModelBehaviorError
from agents.items import TResponseOutputItem, TResponseStreamEvent
from openai.types.responses import ResponseCompletedEvent, ResponseIncompleteEvent
from pydantic import TypeAdapter

from .. import adapter
from ._requests import as_json

_USAGE = TypeAdapter(Usage)

# The output items that ask for a local tool and have no `name`, with the member that holds their arguments.
_BUILT_IN_CALLS = {
    "shell_call": ("shell", "action"),
    "local_shell_call": ("local_shell", "action"),
    "apply_patch_call": ("apply_patch", "operation"),
}


class _Parsed(openai.BaseModel):
    """Its `construct` builds objects as OpenAI's client does, which accepts what compatible providers send."""

    output: list[TResponseOutputItem]
    events: list[TResponseStreamEvent]


def encode_usage(usage: Usage) -> Any:
    return _USAGE.dump_python(usage, mode="json", warnings=False)


def decode_usage(value: Any) -> Usage:
    return _USAGE.validate_python(value)


def encode_response(response: ModelResponse) -> adapter.Reply:
    output = as_json(response._ordered_output())
    value = {
        "output": output,
        "usage": encode_usage(response.usage),
        "response_id": response.response_id,
        "request_id": response.request_id,
        "raw_usage": response.raw_usage,
        "checkpoint_reason": response.checkpoint_reason,
        "end_turn": response.end_turn,
    }
    return _reply(value, output, response.usage)


def decode_response(value: Any) -> ModelResponse:
    return ModelResponse._from_provider_output(
        output=_Parsed.construct(output=value["output"]).output,
        usage=decode_usage(value["usage"]),
        response_id=value["response_id"],
        request_id=value["request_id"],
        raw_usage=value["raw_usage"],
        checkpoint_reason=value["checkpoint_reason"],
        end_turn=value["end_turn"],
    )


def failure_in(event: TResponseStreamEvent) -> ModelBehaviorError | None:
    """The error that an event of a stream reports, if it reports one."""
    if event.type == "error":
        return ModelBehaviorError(f"the stream ended in an error: {event.message}")
    if event.type == "response.failed" or event.type == "response.incomplete":
        details = event.response.error or event.response.incomplete_details
        return ModelBehaviorError(f"the stream ended in {event.type}: {details or 'no reason was given'}")
    return None


class StreamRecorder:
    """Collects the events of one streamed reply."""

    def __init__(self) -> None:
        self._events: list[Any] = []

    def add(self, event: TResponseStreamEvent) -> adapter.Reply | None:
        """Adds an event, and returns the whole reply if the SDK will accept that event as its end."""
        # The copy is made now, because the Chat Completions model changes objects that it has already yielded.
        stored = as_json(event)
        if isinstance(stored.get("response"), dict) and "tools" in stored["response"]:
            # The provider repeats the request's tools, and a hosted tool may have credentials.
            stored["response"]["tools"] = adapter.without_credentials(stored["response"]["tools"])
        self._events.append(stored)

        if not isinstance(event, ResponseCompletedEvent | ResponseIncompleteEvent):
            return None
        control = getattr(event, "_agents_control", None)
        checkpoint_reason = getattr(control, "checkpoint_reason", None)
        if getattr(control, "rejected", False):
            return None
        if isinstance(event, ResponseIncompleteEvent) and not checkpoint_reason:
            return None

        response = event.response
        if response.usage:
            usage = sdk_usage._response_usage_to_usage(response.usage)
        else:
            usage = Usage(requests=sdk_usage._requests_for_response_without_usage(response))
        value = {
            "events": self._events,
            "usage": encode_usage(usage),
            "request_id": getattr(response, "_request_id", None),
            "raw_usage": sdk_usage._extract_raw_usage_snapshot(response),
            "checkpoint_reason": checkpoint_reason,
            "end_turn": getattr(control, "end_turn", None),
        }
        return _reply(value, stored["response"].get("output") or self._finished_items(), usage)

    def _finished_items(self) -> list[Any]:
        """Some providers leave the output out of their last event."""
        return [event["item"] for event in self._events if event["type"] == "response.output_item.done"]


def decode_events(value: Any) -> list[TResponseStreamEvent]:
    """Rebuilds a stream's events, with the details that the SDK attaches to the last one."""
    *events, last = _Parsed.construct(events=value["events"]).events
    assert isinstance(last, ResponseCompletedEvent | ResponseIncompleteEvent), "only a finished stream is sealed"

    response = last.response
    usage = decode_usage(value["usage"])
    if response.usage:
        sdk_usage._attach_normalized_usage(response.usage, usage)
    elif usage.requests:
        sdk_usage._mark_requests_completed_without_usage(response, usage.requests)
    if value["raw_usage"] is not None:
        sdk_usage._attach_raw_usage_snapshot(response, value["raw_usage"])
    if value["request_id"] is not None:
        response._request_id = value["request_id"]
    if value["checkpoint_reason"] is not None or value["end_turn"] is not None:
        last = Model.with_turn_decision(last, end_turn=value["end_turn"], checkpoint_reason=value["checkpoint_reason"])
    return [*events, last]


def _token_counts(usage: Usage) -> adapter.Usage | None:
    """The SDK gives zeros when the provider reports nothing, and a budget must not count that as free."""
    if usage.input_tokens == 0 and usage.output_tokens == 0:
        return None
    details = usage.input_tokens_details
    # Older versions of OpenAI's client have no count of writes.
    cache_write = getattr(details, "cache_write_tokens", None)
    return adapter.Usage(usage.input_tokens, usage.output_tokens, details.cached_tokens or 0, cache_write or 0)


def _reply(value: Any, output: list[Any], usage: Usage) -> adapter.Reply:
    """Adds what people and budgets read to the SDK's own form of a reply."""
    text: list[str] = []
    thinking: list[str] = []
    calls: list[adapter.ReplyCall] = []
    for item in output:
        kind = item.get("type")
        if kind == "message":
            text += _texts(item.get("content"))
        elif kind == "reasoning":
            thinking += _texts(item.get("summary")) + _texts(item.get("content"))
        elif kind == "function_call":
            name = f"{item['namespace']}.{item['name']}" if item.get("namespace") else item["name"]
            calls.append(adapter.ReplyCall(item["call_id"], name, item["arguments"]))
        elif kind == "custom_tool_call":
            calls.append(adapter.ReplyCall(item["call_id"], item["name"], json.dumps({"input": item["input"]})))
        elif kind in _BUILT_IN_CALLS:
            name, member = _BUILT_IN_CALLS[kind]
            calls.append(adapter.ReplyCall(item["call_id"], name, json.dumps(item.get(member))))

    return adapter.Reply(
        value,
        text="\n".join(text) or None,
        thinking="\n".join(thinking) or None,
        calls=calls,
        usage=_token_counts(usage),
    )


def _texts(parts: list[Any] | None) -> list[str]:
    return [part.get("text") or part.get("refusal") or "" for part in parts or []]
