"""The SDKs read the streams that Reseal emits. A Rust test keeps ../samples equal to the emitters' output."""

import json
from pathlib import Path

import openai
import pytest
from google.genai import types
from openai.types.responses import Response, ResponseStreamEvent

from mock_server import MockServer
from providers import gemini, responses
from providers.common import MODEL
from strict_types import check

SAMPLES = Path(__file__).parent.parent / "samples"


def sample_stream(provider):
    return (SAMPLES / f"{provider.name}.stream").read_bytes().decode()


def sample_response(provider):
    return json.loads((SAMPLES / f"{provider.name}.json").read_text())


def test_every_sample_is_tested():
    assert {path.stem for path in SAMPLES.glob("*.stream")} == {responses.name, gemini.name}


@pytest.mark.parametrize(
    ("provider", "event_type", "response_type"),
    [
        (responses, ResponseStreamEvent, Response),
        (gemini, types.GenerateContentResponse, types.GenerateContentResponse),
    ],
    ids=["responses", "gemini"],
)
def test_the_events_fit_the_sdks_types(provider, event_type, response_type):
    lines = sample_stream(provider).splitlines()
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
    assert events
    check(events, list[event_type])
    check(sample_response(provider), response_type)


def read_with_openais_helper(stream):
    with MockServer(responses) as server, responses.client(server.base_url) as sdk:
        server.replies.append(stream)
        with sdk.responses.stream(model=MODEL, input="Hello.") as helper:
            return list(helper), helper.get_final_response()


def test_openais_helper_accumulates_the_response():
    events, final = read_with_openais_helper(sample_stream(responses))
    expected = sample_response(responses)
    added_by_the_helper = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}
    exclude = {"output": {"__all__": added_by_the_helper}}
    assert final.model_dump(exclude_none=True, exclude=exclude, warnings=False) == expected
    assert [event.sequence_number for event in events] == list(range(len(events)))

    # The final response is copied from the last event, so only the snapshots show that the deltas add up.
    last_of_type = {event.type: event for event in events}
    reasoning, message, call = expected["output"]
    assert last_of_type["response.output_text.delta"].snapshot == message["content"][0]["text"]
    assert last_of_type["response.function_call_arguments.delta"].snapshot == call["arguments"]
    thinking = [event.delta for event in events if event.type == "response.reasoning_summary_text.delta"]
    assert "".join(thinking) == reasoning["summary"][0]["text"]


def test_openais_strict_validation_refuses_a_broken_stream():
    with pytest.raises(openai.APIResponseValidationError):
        read_with_openais_helper(sample_stream(responses).replace('"logprobs":[],', ""))


def test_googles_chat_accumulates_the_response():
    with MockServer(gemini) as server, gemini.client(server.base_url) as sdk:
        server.replies.append(sample_stream(gemini))
        chat = sdk.chats.create(model=MODEL)
        [chunk] = chat.send_message_stream("Hello.")
    expected = types.GenerateContentResponse.model_validate(sample_response(gemini))
    added_by_the_sdk = {"sdk_http_response", "automatic_function_calling_history"}
    assert chunk.model_dump(exclude=added_by_the_sdk) == expected.model_dump(exclude=added_by_the_sdk)
    assert chat.get_history(curated=True)[1:] == [expected.candidates[0].content]
