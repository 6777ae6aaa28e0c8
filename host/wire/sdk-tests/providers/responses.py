"""OpenAI's Responses API."""

import json

import openai
from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParams

from strict_types import check

from . import common
from .common import Reading, Sent, named_events, of_type, pieces, to_json

name = "responses"
base_path = "/v1"


def check_request(body):
    check(body, ResponseCreateParams)


def output_items(reply):
    items = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        items.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": reply.signature})
    if reply.text:
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        content = [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}]
        items.append(message | {"phase": "commentary" if reply.calls else "final_answer", "content": content})
    for index, (tool, arguments) in enumerate(reply.calls):
        call = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}", "status": "completed"}
        items.append(call | {"name": tool, "arguments": to_json(arguments)})
    return items


def whole(reply):
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": common.MODEL,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": output_items(reply),
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": common.CACHE_READ, "cache_write_tokens": common.CACHE_WRITE},
            "output_tokens": common.OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": common.THINKING_TOKENS},
            "total_tokens": reply.input_tokens + common.OUTPUT_TOKENS,
        },
    }
    check(response, Response)
    return response


def reasoning_events(item):
    part = item["summary"][0]
    place = {"item_id": item["id"], "summary_index": 0}
    # Only the item that is done has the whole of its encrypted content.
    yield "output_item.added", {"item": item | {"summary": [], "encrypted_content": "cGFydGlhbA=="}}
    yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
    for piece in pieces(part["text"]):
        yield "reasoning_summary_text.delta", place | {"delta": piece}
    yield "reasoning_summary_text.done", place | {"text": part["text"]}
    yield "reasoning_summary_part.done", place | {"part": part}


def message_events(item):
    part = item["content"][0]
    place = {"item_id": item["id"], "content_index": 0}
    yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
    yield "content_part.added", place | {"part": part | {"text": ""}}
    for piece in pieces(part["text"]):
        yield "output_text.delta", place | {"delta": piece, "logprobs": []}
    yield "output_text.done", place | {"text": part["text"], "logprobs": []}
    yield "content_part.done", place | {"part": part}


def call_events(item):
    yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
    for piece in pieces(item["arguments"]):
        yield "function_call_arguments.delta", {"item_id": item["id"], "delta": piece}
    yield "function_call_arguments.done", {"item_id": item["id"], "arguments": item["arguments"]}


def response_events(response):
    opening = response | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": opening}
    yield "in_progress", {"response": opening}
    events_of = {"reasoning": reasoning_events, "message": message_events, "function_call": call_events}
    for index, item in enumerate(response["output"]):
        for kind, members in events_of[item["type"]](item):
            yield kind, members | {"output_index": index}
        yield "output_item.done", {"item": item, "output_index": index}
    yield "completed", {"response": response}


def stream(reply):
    numbered = enumerate(response_events(whole(reply)))
    events = [{"type": f"response.{kind}", "sequence_number": number} | members for number, (kind, members) in numbered]
    check(events, list[ResponseStreamEvent])
    return named_events(events)


def client(base_url):
    return openai.OpenAI(base_url=base_url, api_key=common.KEY, max_retries=0, _strict_response_validation=True)


def ask(base_url, stream):
    with client(base_url) as sdk:
        if stream:
            with sdk.responses.stream(model=common.MODEL, input="Hello.") as events:
                response = events.get_final_response()
        else:
            response = sdk.responses.create(model=common.MODEL, input="Hello.")
    calls = [(item.name, json.loads(item.arguments)) for item in response.output if item.type == "function_call"]
    counts = response.usage
    cached = counts.input_tokens_details
    usage = common.usage(counts.input_tokens, counts.output_tokens, cached.cached_tokens, cached.cache_write_tokens)
    return Reading(response.output_text, calls, usage)


def read_request(body):
    items = body["input"]
    images = [part["image_url"] for part in of_type(items, "input_image")]
    calls = of_type(items, "function_call")
    return Sent(
        tools={tool["name"]: tool["parameters"] for tool in body.get("tools", [])},
        calls=[(call["call_id"], call["name"], json.loads(call["arguments"])) for call in calls],
        results=[(result["call_id"], result) for result in of_type(items, "function_call_output")],
        files=images + [part["file_data"] for part in of_type(items, "input_file")],
        output_schema=body.get("text", {}).get("format", {}).get("schema"),
        forbids_calls=body.get("tool_choice") == "none",
    )
