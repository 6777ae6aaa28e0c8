"""The cache of a run's messages must never change what a request is sealed as."""

from dataclasses import dataclass

import pytest
from mock_model import Answer, call, in_order
from pydantic_ai import ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart
from test_pydantic_ai_support import DONE, PAY, RUN, Shop, run

import reseal
from reseal._durable.lines import encode_line
from reseal.pydantic_ai import _history
from reseal.pydantic_ai._history import HistoryCache, describe_messages


@dataclass
class Receipt:
    cents: int


def history_with(result):
    return [
        ModelRequest([UserPromptPart("Pay the café.")]),
        ModelResponse([ToolCallPart("pay", {"cents": 500}, "c1")]),
        ModelRequest([ToolReturnPart("pay", result, "c1")]),
    ]


def check(cache, messages):
    """Compares the bytes that `drive` would be sent, with the cache and without it."""
    cached = encode_line({"messages": cache.describe(messages), "op": "request"})
    assert cached == encode_line({"messages": describe_messages(messages), "op": "request"})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("paid", "refused"),
        (1, True),
        (1, 1.0),
        (0.0, -0.0),
        ("paid", b"paid"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (Receipt(1), Receipt(2)),
        ("paid", Receipt(1)),
    ],
)
def test_a_result_that_is_edited_in_place_is_described_again(before, after):
    cache = HistoryCache()
    nested = [before]
    messages = history_with({"items": nested})
    check(cache, messages)
    check(cache, messages)
    nested[0] = after
    check(cache, messages)


def test_a_history_may_be_trimmed_reordered_and_repeated():
    cache = HistoryCache()
    messages = history_with("paid")
    for variant in (messages, messages[1:], messages[::-1], messages * 2, [], messages):
        check(cache, variant)


def test_a_message_that_is_not_json_is_left_for_the_session_to_refuse():
    too_long_to_print = 10**5000
    described = HistoryCache().describe(history_with(too_long_to_print))
    with pytest.raises(ValueError, match="digits"):
        encode_line({"messages": described, "op": "request"})


def test_a_run_serialises_each_message_once(model, monkeypatch):
    counts = []

    def describe_and_count(messages):
        counts.append(len(messages))
        return describe_messages(messages)

    monkeypatch.setattr(_history, "describe_messages", describe_and_count)
    model.script = in_order(Answer(calls=[call("stock")]), Answer(calls=[PAY]), DONE)
    with reseal.durable(RUN):
        run(Shop().agent())
    assert counts == [1, 2, 2]
