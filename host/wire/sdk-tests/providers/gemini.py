"""Google's own API for Gemini."""

import sys
from typing import Required

from google import genai
from google.genai import types
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from mock_server import MockServer
from strict_types import check

from . import common
from .common import Reading, Reply, Sent, objects_in, pieces, to_json

name = "gemini"
base_path = ""


class RequestBody(TypedDict, total=False):
    """The SDK has types for the members of a body, but none for the body. `resend` confirms where each belongs."""

    contents: Required[list[types.Content]]
    systemInstruction: types.Content
    tools: list[types.Tool]
    toolConfig: types.ToolConfig
    safetySettings: list[types.SafetySetting]
    generationConfig: types.GenerationConfig


def check_request(body):
    check(body, RequestBody)
    assert as_sdk_values(resend(body)) == as_sdk_values(body), "the SDK sends this request differently"


def as_sdk_values(body):
    """Parses a body, so that the spelling of keys and the alphabet of base64 make no difference."""
    values = TypeAdapter(RequestBody).validate_python(body)
    assert values.keys() == body.keys()
    return {"generationConfig": types.GenerationConfig()} | values


def resend(body):
    """Returns the body that the SDK sends for the same request. It refuses what only Vertex AI takes."""
    beside_contents = {key: value for key, value in body.items() if key not in ("contents", "generationConfig")}
    config = types.GenerateContentConfig.model_validate(beside_contents | body.get("generationConfig", {}))
    contents = [types.Content.model_validate(content) for content in body["contents"]]
    with MockServer(sys.modules[__name__]) as server, client(server.base_url) as sdk:
        server.replies.append(Reply("Hello."))
        sdk.models.generate_content(model=common.MODEL, contents=contents, config=config)
        return server.requests[0].body


def parts(reply):
    thoughts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    texts = [{"text": reply.text}] if reply.text else []
    calls = [
        {"functionCall": {"id": f"call_{index}", "name": tool, "args": arguments}}
        for index, (tool, arguments) in enumerate(reply.calls)
    ]
    # The signature is on the first call. With no call, it ends the reply in a part of its own.
    if reply.thinking and calls:
        calls[0]["thoughtSignature"] = reply.signature
    elif reply.thinking:
        texts.append({"text": "", "thoughtSignature": reply.signature})
    return thoughts + texts + calls


def chunk(reply, parts, is_last):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    counts = {"promptTokenCount": reply.input_tokens, "totalTokenCount": reply.input_tokens}
    if is_last:
        candidate["finishReason"] = "STOP"
        counts["cachedContentTokenCount"] = common.CACHE_READ
        counts["thoughtsTokenCount"] = common.THINKING_TOKENS
        counts["candidatesTokenCount"] = common.OUTPUT_TOKENS - common.THINKING_TOKENS
        counts["totalTokenCount"] += common.OUTPUT_TOKENS
    response = {"candidates": [candidate], "usageMetadata": counts, "modelVersion": common.MODEL, "responseId": "r1"}
    check(response, types.GenerateContentResponse)
    return response


def whole(reply):
    return chunk(reply, parts(reply), is_last=True)


def stream(reply):
    split = []
    for part in parts(reply):
        split += [part | {"text": piece} for piece in pieces(part["text"])] if part.get("text") else [part]
    chunks = [chunk(reply, [part], is_last=part is split[-1]) for part in split]
    return "".join(f"data: {to_json(chunk)}\r\n\r\n" for chunk in chunks)


def client(base_url):
    # Reseal uses v1beta, since only that has aliases such as gemini-flash-latest.
    options = types.HttpOptions(base_url=base_url, api_version="v1beta")
    return genai.Client(vertexai=False, api_key=common.KEY, http_options=options)


def ask(base_url, stream):
    # A chat is the SDK's helper that gathers the chunks of a stream.
    with client(base_url) as sdk:
        chat = sdk.chats.create(model=common.MODEL)
        last = list(chat.send_message_stream("Hello."))[-1] if stream else chat.send_message("Hello.")
    received = [part for content in chat.get_history() if content.role == "model" for part in content.parts]
    text = "".join(part.text for part in received if part.text and not part.thought)
    calls = [(part.function_call.name, part.function_call.args) for part in received if part.function_call]
    counts = last.usage_metadata
    output = counts.total_token_count - counts.prompt_token_count
    return Reading(text, calls, common.usage(counts.prompt_token_count, output, counts.cached_content_token_count, 0))


def read_request(body):
    def all_of(key):
        return [part[key] for part in objects_in(body["contents"]) if key in part]

    declarations = [declared for tool in body.get("tools", []) for declared in tool["functionDeclarations"]]
    return Sent(
        tools={declared["name"]: declared["parametersJsonSchema"] for declared in declarations},
        calls=[(call.get("id"), call["name"], call["args"]) for call in all_of("functionCall")],
        results=[(result.get("id"), result) for result in all_of("functionResponse")],
        files=[f"data:{blob['mimeType']};base64,{blob['data']}" for blob in all_of("inlineData")],
        output_schema=body.get("generationConfig", {}).get("responseJsonSchema"),
        forbids_calls=body.get("toolConfig") == {"functionCallingConfig": {"mode": "NONE"}},
    )
