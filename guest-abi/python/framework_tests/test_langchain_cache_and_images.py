"""Counts of cached tokens, and images, in a LangChain agent."""

import base64
import json

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from mock_model import Answer, call, in_order
from test_langchain_support import DONE, Shop, check_durable, comparable, run, tool_messages

from reseal.adapter import Usage
from reseal.langchain._exchange import _usage_of

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"
BASE64 = base64.b64encode(PNG).decode()


@pytest.mark.parametrize(
    ("details", "cached"),
    [
        ({}, (0, 0)),
        ({"cache_read": 6, "cache_creation": 3, "audio": 1}, (6, 3)),
        ({"flex_cache_read": 6, "flex": 4}, (6, 0)),
        ({"cache_creation": 0, "ephemeral_5m_input_tokens": 1, "ephemeral_1h_input_tokens": 2}, (0, 3)),
        ({"cache_creation": 3, "ephemeral_5m_input_tokens": 3}, (0, 3)),
    ],
)
def test_cached_tokens_are_reported(details, cached):
    counts = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12, "input_token_details": details}
    assert _usage_of([AIMessage("", usage_metadata=counts)]) == Usage(10, 2, *cached)


def test_images_survive_a_restart_and_a_replay(model):
    shop = Shop()
    image = {"type": "image", "base64": BASE64, "mime_type": "image/png"}

    def shoot():
        """Take a picture."""
        shop.ran.append("shoot")
        return [image], PNG

    model.script = in_order(Answer(calls=[call("shoot")]), DONE)
    agent = shop.agent([tool(shoot, response_format="content_and_artifact")])
    given = {"messages": [{"role": "user", "content": [image]}]}

    state = check_durable(model, shop, lambda: comparable(run(agent, given=given)))

    assert tool_messages(state)[0].artifact == PNG
    assert json.dumps(model.questions[1].body).count(BASE64) == 2
