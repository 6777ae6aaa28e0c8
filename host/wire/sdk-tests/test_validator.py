"""Negative controls: a real request is spoiled in every place, and the validator must refuse each one."""

import pytest

from providers import chat, gemini, messages, responses
from providers.common import Reply

# The APIs take any JSON under these keys.
FREE_FORM = {"parameters", "parametersJsonSchema", "input_schema", "args", "response"}


@pytest.fixture
def body(provider, make_agent):
    calling = Reply("Let me look.", [("stock", {"item": "apples"})], thinking="There is a tool for this.")
    return make_agent(provider).run(calling, Reply("There are 42."))[1]


def typed_places(value):
    """Yields each list or object that the SDK has a type for, with the key of each of its typed members."""
    for key, member in list(enumerate(value) if isinstance(value, list) else value.items()):
        is_anthropics_arguments = key == "input" and value.get("type") == "tool_use"
        if key not in FREE_FORM and not is_anthropics_arguments:
            yield value, key
            if isinstance(member, list | dict):
                yield from typed_places(member)


def assert_refused(provider, body, reason=None):
    with pytest.raises(AssertionError, match=reason):
        provider.check_request(body)


def test_an_unknown_key_is_refused_at_every_depth(provider, body):
    objects = [body] + [parent[key] for parent, key in typed_places(body) if isinstance(parent[key], dict)]
    assert len(objects) > 8
    for spoiled in objects:
        spoiled["surprise"] = 1
        assert_refused(provider, body, "surprise")
        del spoiled["surprise"]


def test_a_wrong_type_is_refused_at_every_depth(provider, body):
    places = list(typed_places(body))
    assert len(places) > 25
    for parent, key in places:
        original = parent[key]
        # A lenient validator would convert a number to a boolean or a string, and this string to a number.
        parent[key] = "1" if type(original) is int else 1
        assert_refused(provider, body)
        parent[key] = original


def test_a_missing_key_is_refused(provider, body):
    if provider is gemini:
        del body["contents"]
    else:
        del body["tools"][0][{responses: "name", messages: "name", chat: "function"}[provider]]
    assert_refused(provider, body, "is missing")


@pytest.mark.parametrize("provider", [messages], ids=["anthropic"])
def test_a_union_with_a_plain_dict_does_not_take_everything(provider, body):
    body["tools"][0]["input_schema"]["type"] = "array"
    assert_refused(provider, body, "input_schema/type")


@pytest.mark.parametrize("provider", [gemini], ids=["gemini"])
def test_a_parameter_that_only_vertex_ai_takes_is_refused(provider, body):
    body["generationConfig"] = {"audioTimestamp": True}
    with pytest.raises(ValueError, match="audio_timestamp"):
        provider.check_request(body)
