"""Anthropic's Messages API."""

import anthropic
from anthropic.types import Message, RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParams

from strict_types import check

from . import common
from .common import Reading, Sent, named_events, of_type, pieces, to_json

name = "anthropic"
base_path = ""


def check_request(body):
    check(body, MessageCreateParams)


def blocks(reply):
    content = [{"type": "thinking", "thinking": reply.thinking, "signature": reply.signature}] if reply.thinking else []
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for index, (tool, arguments) in enumerate(reply.calls):
        content.append({"type": "tool_use", "id": f"toolu_{index}", "name": tool, "input": arguments})
    return content


def whole(reply):
    message = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "model": common.MODEL,
        "content": blocks(reply),
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens - common.CACHE_READ - common.CACHE_WRITE,
            "cache_read_input_tokens": common.CACHE_READ,
            "cache_creation_input_tokens": common.CACHE_WRITE,
            "output_tokens": common.OUTPUT_TOKENS,
        },
    }
    check(message, Message)
    return message


def split_block(block):
    """Returns the block as it starts, and its deltas."""
    if block["type"] == "text":
        return block | {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return block | {"thinking": "", "signature": ""}, deltas
    arguments = ["", *pieces(to_json(block["input"]))]
    return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]


def stream(reply):
    message = whole(reply)
    opening = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(message["content"]):
        start, deltas = split_block(block)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": common.OUTPUT_TOKENS}})
    events.append({"type": "message_stop"})
    check(events, list[RawMessageStreamEvent])
    # The SDK skips a ping, and has no type for one.
    events.insert(1, {"type": "ping"})
    return named_events(events)


def ask(base_url, stream):
    request = {"model": common.MODEL, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello."}]}
    options = {"api_key": common.KEY, "max_retries": 0, "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=base_url, **options) as sdk:
        if stream:
            with sdk.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = sdk.messages.create(**request)
    text = "".join(block.text for block in message.content if block.type == "text")
    calls = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    counts = message.usage
    cached = (counts.cache_read_input_tokens, counts.cache_creation_input_tokens)
    return Reading(text, calls, common.usage(counts.input_tokens + sum(cached), counts.output_tokens, *cached))


def read_request(body):
    turns = body["messages"]
    return Sent(
        tools={tool["name"]: tool["input_schema"] for tool in body.get("tools", [])},
        calls=[(call["id"], call["name"], call["input"]) for call in of_type(turns, "tool_use")],
        results=[(result["tool_use_id"], result) for result in of_type(turns, "tool_result")],
        files=[f"data:{source['media_type']};base64,{source['data']}" for source in of_type(turns, "base64")],
        output_schema=body.get("output_config", {}).get("format", {}).get("schema"),
        forbids_calls=body.get("tool_choice") == {"type": "none"},
    )
