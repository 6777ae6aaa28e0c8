"""Counts of cached tokens, and images, in a Pydantic AI agent."""

import base64
import json

from mock_model import Answer, call, in_order
from pydantic_ai import BinaryContent, ModelResponse, RequestUsage
from test_pydantic_ai_support import DONE, Shop, check_durable, run

from reseal.adapter import Usage
from reseal.pydantic_ai._replies import RecordedResponse, reply_for_response

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"
BASE64 = base64.b64encode(PNG).decode()


def test_cached_tokens_are_reported():
    usage = RequestUsage(input_tokens=10, output_tokens=2, cache_read_tokens=6, cache_write_tokens=3)
    assert reply_for_response(RecordedResponse(ModelResponse([], usage=usage))).usage == Usage(10, 2, 6, 3)


def test_images_survive_a_restart_and_a_replay(model):
    shop = Shop()
    image = BinaryContent(PNG, media_type="image/png")

    def shoot():
        """Take a picture."""
        shop.ran.append("shoot")
        return image

    model.script = in_order(Answer(calls=[call("shoot")]), DONE)
    agent = shop.agent(tools=[shoot])

    check_durable(lambda: run(agent, ["Look.", image]), model, shop.ran)

    assert json.dumps(model.questions[1].body).count(BASE64) == 2
