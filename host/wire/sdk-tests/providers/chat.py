"""OpenAI's Chat Completions API, which has no place for thinking."""

import json

from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParams

from strict_types import check

from . import common
from .common import Reading, Sent, of_type, pieces, to_json
from .responses import client

name = "openai"
base_path = "/v1"
ENVELOPE = {"id": "chatcmpl-1", "created": 1, "model": common.MODEL}


def without_tool_name(message):
    """A result names its tool on purpose. The SDK has no type for that, but compatible servers depend on it."""
    is_named_result = isinstance(message, dict) and message.get("role") == "tool" and type(message.get("name")) is str
    return {key: value for key, value in message.items() if key != "name"} if is_named_result else message


def check_request(body):
    if isinstance(body.get("messages"), list):
        body = body | {"messages": [without_tool_name(message) for message in body["messages"]]}
    check(body, CompletionCreateParams)


def whole(reply):
    message = {"role": "assistant", "content": reply.text or None, "refusal": None, "annotations": []}
    if reply.calls:
        message["tool_calls"] = [
            {"id": f"call_{index}", "type": "function", "function": {"name": tool, "arguments": to_json(arguments)}}
            for index, (tool, arguments) in enumerate(reply.calls)
        ]
    completion = ENVELOPE | {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "prompt_tokens_details": {"cached_tokens": common.CACHE_READ},
            "completion_tokens": common.OUTPUT_TOKENS,
            "completion_tokens_details": {"reasoning_tokens": common.THINKING_TOKENS},
            "total_tokens": reply.input_tokens + common.OUTPUT_TOKENS,
        },
    }
    check(completion, ChatCompletion)
    return completion


def deltas(message):
    yield {"role": "assistant", "content": "", "refusal": None}
    for piece in pieces(message["content"] or ""):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def stream(reply):
    completion = whole(reply)
    choice = completion["choices"][0]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas(choice["message"])]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    envelope = ENVELOPE | {"object": "chat.completion.chunk"}
    chunks = [envelope | {"choices": [choice], "usage": None} for choice in choices]
    chunks.append(envelope | {"choices": [], "usage": completion["usage"]})
    check(chunks, list[ChatCompletionChunk])
    return "".join(f"data: {to_json(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def ask(base_url, stream):
    request = {"model": common.MODEL, "messages": [{"role": "user", "content": "Hello."}]}
    with client(base_url) as sdk:
        if stream:
            with sdk.chat.completions.stream(**request) as events:
                completion = events.get_final_completion()
        else:
            completion = sdk.chat.completions.create(**request)
    message = completion.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]
    counts = completion.usage
    usage = common.usage(counts.prompt_tokens, counts.completion_tokens, counts.prompt_tokens_details.cached_tokens, 0)
    return Reading(message.content or "", calls, usage)


def read_request(body):
    messages = body["messages"]
    calls = of_type(messages, "function")
    images = [part["image_url"]["url"] for part in of_type(messages, "image_url")]
    return Sent(
        tools={tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])},
        calls=[(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls],
        results=[(message["tool_call_id"], message) for message in messages if message["role"] == "tool"],
        files=images + [part["file"]["file_data"] for part in of_type(messages, "file")],
        output_schema=body.get("response_format", {}).get("json_schema", {}).get("schema"),
        forbids_calls=body.get("tool_choice") == "none",
    )
