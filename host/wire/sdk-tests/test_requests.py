"""What Reseal sends. `Agent` checks every body against the SDK's types, so these tests assert only what it holds."""

import base64
import itertools
import json

import pytest

import providers
from agent import ITEM, tool
from providers import chat, gemini, messages, responses
from providers.common import KEY, Reply

APPLES = ("stock", {"item": "apples"})
PEARS = ("stock", {"item": "poires d'été"})
FAILING = ("price", {"item": "apples"})
CALLING = Reply("Let me look.", [APPLES, PEARS], thinking="The shop has a tool for this.")
ANSWER = Reply("There are 42.", thinking="Both results are in.")

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PDF = base64.b64encode(b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n").decode()
FILE_URLS = [f"data:image/png;base64,{PNG}", f"data:application/pdf;base64,{PDF}"]

CLOSED_SCHEMA = ITEM | {"additionalProperties": False}
SCHEMA_WITH_AN_OPTIONAL_KEY = CLOSED_SCHEMA | {"properties": ITEM["properties"] | {"note": {"type": "string"}}}

PAIRS = list(itertools.permutations(providers.ALL, 2))

streamed_or_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@pytest.fixture
def files(tmp_path):
    (tmp_path / "shelf.png").write_bytes(base64.b64decode(PNG))
    (tmp_path / "order.pdf").write_bytes(base64.b64decode(PDF))
    return ["shelf.png", "order.pdf"]


def assert_calls_are_answered(sent, calls):
    assert [(name, arguments) for _, name, arguments in sent.calls] == calls
    assert [id for id, _ in sent.results] == [id for id, _, _ in sent.calls]


def requests_of_reseal_and_the_sdk(make_agent, provider, stream):
    agent = make_agent(provider, model=f"stream = {json.dumps(stream)}")
    agent.run(ANSWER)
    agent.server.replies.append(ANSWER)
    provider.ask(agent.server.base_url, stream)
    return agent.server.requests


@streamed_or_not
def test_the_url_is_the_sdks(provider, make_agent, stream):
    ours, theirs = requests_of_reseal_and_the_sdk(make_agent, provider, stream)
    assert ours.path == theirs.path


def test_the_key_is_sent_as_the_sdk_sends_it(provider, make_agent):
    def headers_with_the_key(request):
        return {name: value for name, value in request.headers.items() if KEY in value}

    ours, theirs = requests_of_reseal_and_the_sdk(make_agent, provider, stream=True)
    assert headers_with_the_key(theirs)
    # Anthropic takes either header, and older compatible servers take only this one.
    assert headers_with_the_key(ours) == ({"x-api-key": KEY} if provider is messages else headers_with_the_key(theirs))


def test_the_content_type_is_the_sdks_and_the_version_is_the_older_one(provider, make_agent):
    ours, theirs = requests_of_reseal_and_the_sdk(make_agent, provider, stream=True)
    assert ours.headers["content-type"] == theirs.headers["content-type"]
    assert ours.headers.get("anthropic-version") == ("2023-06-01" if provider is messages else None)


def test_an_agent_with_no_tools(provider, make_agent):
    [body] = make_agent(provider, tools="").run(ANSWER)
    assert "tools" not in body
    assert "You look after a shop." in json.dumps(body)


@streamed_or_not
def test_parallel_calls_and_their_results(provider, make_agent, stream):
    first, second = make_agent(provider, model=f"stream = {json.dumps(stream)}").run(CALLING, ANSWER)
    assert provider.read_request(first).tools == {"stock": ITEM, "price": ITEM}
    sent = provider.read_request(second)
    assert_calls_are_answered(sent, [APPLES, PEARS])
    assert "apples" in str(sent.results[0])
    assert "été" in str(sent.results[1])


def test_a_failed_result(provider, make_agent):
    _, body = make_agent(provider).run(Reply(calls=[FAILING]), ANSWER)
    [(_, result)] = provider.read_request(body).results
    assert "The till is down." in str(result)
    if provider is messages:
        assert result["is_error"] is True
    if provider is gemini:
        assert list(result["response"]) == ["error"]


def test_tool_schemas_that_providers_refuse_are_adapted(provider, make_agent):
    by_code = {"type": "object", "properties": {"code": {"type": "integer"}}, "required": ["code"]}
    schemas = {
        "either": {"oneOf": [ITEM, by_code]},
        "untyped": {"properties": {"items": {"type": "array"}}},
        "referring": {"$ref": "#/$defs/item", "$defs": {"item": ITEM}},
        "empty": {},
    }
    [body] = make_agent(provider, tools="".join(tool(name, schema) for name, schema in schemas.items())).run(ANSWER)
    sent = provider.read_request(body).tools
    properties = {name: list(schema["properties"]) for name, schema in sent.items()}
    assert properties == {"either": ["item", "code"], "untyped": ["items"], "referring": ["item"], "empty": []}
    for schema in sent.values():
        assert schema["type"] == "object"
        assert not {"oneOf", "$ref"} & schema.keys()


def test_files_in_an_input(provider, make_agent, files):
    [body] = make_agent(provider).run(ANSWER, options=[f"--attach={file}" for file in files])
    assert provider.read_request(body).files == FILE_URLS


def test_files_in_results(provider, make_agent, files):
    calls = [("read_file", {"path": file}) for file in files]
    _, body = make_agent(provider, top='builtins = ["read_file"]').run(Reply(calls=calls), ANSWER)
    sent = provider.read_request(body)
    assert_calls_are_answered(sent, calls)
    assert sent.files == FILE_URLS


@pytest.mark.parametrize("schema", [CLOSED_SCHEMA, SCHEMA_WITH_AN_OPTIONAL_KEY], ids=["closed", "optional"])
def test_an_output_schema(provider, make_agent, schema):
    agent = make_agent(provider, top=f"output_schema = '{json.dumps(schema)}'", tools="")
    [body] = agent.run(Reply('{"item": "apples"}'))
    assert provider.read_request(body).output_schema == schema


def test_an_output_schema_beside_tools_is_sent_by_the_time_of_a_correction(provider, make_agent):
    agent = make_agent(provider, top=f"output_schema = '{json.dumps(CLOSED_SCHEMA)}'")
    *_, body = agent.run(CALLING, Reply("Apples."), Reply('{"item": "apples"}'))
    assert provider.read_request(body).output_schema == CLOSED_SCHEMA


def test_a_request_for_a_summary(provider, make_agent):
    fills_the_context = Reply(calls=[APPLES], thinking="A long thought.", input_tokens=7000)
    agent = make_agent(provider, model="context_tokens = 8000")
    bodies = agent.run(fills_the_context, Reply("We counted the apples."), ANSWER)
    assert [provider.read_request(body).forbids_calls for body in bodies] == [False, True, False]
    assert_calls_are_answered(provider.read_request(bodies[1]), [APPLES])
    assert "We counted the apples." in json.dumps(bodies[2])


PARAMETERS = [
    (
        responses,
        '{ max_tokens = 50, temperature = 0.5, reasoning_effort = "low", verbosity = "low" }',
        {"max_output_tokens": 50, "temperature": 0.5, "reasoning": {"effort": "low"}, "text": {"verbosity": "low"}},
    ),
    (
        gemini,
        "{ max_tokens = 50, top_p = 0.5, thinkingConfig = { includeThoughts = true }, "
        'safety_settings = [{ category = "HARM_CATEGORY_HARASSMENT", threshold = "BLOCK_NONE" }] }',
        {
            "generationConfig": {"maxOutputTokens": 50, "topP": 0.5, "thinkingConfig": {"includeThoughts": True}},
            "safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}],
        },
    ),
    (
        messages,
        '{ max_tokens = 2000, thinking = { type = "enabled", budget_tokens = 1024 } }',
        {"max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}},
    ),
    (chat, '{ max_completion_tokens = 50, stop = ["END"] }', {"max_completion_tokens": 50, "stop": ["END"]}),
]


@pytest.mark.parametrize(("provider", "written", "expected"), PARAMETERS, ids=[case[0].name for case in PARAMETERS])
def test_parameters(provider, make_agent, written, expected):
    [body] = make_agent(provider, model=f"parameters = {written}").run(ANSWER)
    assert {key: body.get(key) for key in expected} == expected


@streamed_or_not
@pytest.mark.parametrize(("writer", "reader"), PAIRS, ids=lambda module: module.name)
def test_a_history_that_another_provider_wrote(make_agent, files, writer, reader, stream):
    calling = Reply("Let me look.", [APPLES, FAILING], thinking="Two tools.")
    before = make_agent(writer, model=f"stream = {json.dumps(stream)}")
    before.run(calling, ANSWER, options=[f"--attach={file}" for file in files])
    after = make_agent(reader)
    after.reseal("amend", "shop", "--agent", after.file)
    [body] = after.send(Reply("Still 42."))

    sent = reader.read_request(body)
    assert_calls_are_answered(sent, calling.calls)
    assert sent.files == FILE_URLS
    text = json.dumps(body)
    for reply in [calling, ANSWER]:
        assert reply.text in text
        assert reply.signature not in text


def later_requests(make_agent, provider, stream):
    """The requests after a reply with calls, and after the answer. A new process makes the last from the store."""
    agent = make_agent(provider, model=f"stream = {json.dumps(stream)}")
    _, second = agent.run(CALLING, ANSWER)
    [third] = agent.send(Reply("Still 42."))
    return second, third


@streamed_or_not
def test_reasoning_items_and_phases_go_back_exactly(make_agent, stream):
    def written_by_the_model(body):
        return [item for item in body["input"] if item["type"] in ("reasoning", "function_call") or "phase" in item]

    second, third = later_requests(make_agent, responses, stream)
    assert written_by_the_model(second) == responses.output_items(CALLING)
    assert written_by_the_model(third) == responses.output_items(CALLING) + responses.output_items(ANSWER)
    assert second["store"] is False
    assert second["include"] == ["reasoning.encrypted_content"]


@streamed_or_not
def test_thought_signatures_go_back_exactly(make_agent, stream):
    def written_by_the_model(body):
        return [content["parts"] for content in body["contents"] if content["role"] == "model"]

    second, third = later_requests(make_agent, gemini, stream)
    assert written_by_the_model(second) == [gemini.parts(CALLING)]
    assert written_by_the_model(third) == [gemini.parts(CALLING), gemini.parts(ANSWER)]


@streamed_or_not
def test_thinking_blocks_go_back_exactly(make_agent, stream):
    def written_by_the_model(body):
        return [turn["content"] for turn in body["messages"] if turn["role"] == "assistant"]

    second, third = later_requests(make_agent, messages, stream)
    assert written_by_the_model(second) == [messages.blocks(CALLING)]
    assert written_by_the_model(third) == [messages.blocks(CALLING), messages.blocks(ANSWER)]
