"""Counts of cached tokens, and images, in the OpenAI Agents SDK."""

import base64
import json

from agents import ToolOutputImage, Usage, function_tool
from mock_model import Answer, call, in_order
from openai.types.responses.response_usage import InputTokensDetails
from test_openai_agents_support import DONE, Shop, check_durable, run

from reseal import adapter
from reseal.openai_agents._replies import _token_counts

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"
BASE64 = base64.b64encode(PNG).decode()


def test_cached_tokens_are_reported():
    details = InputTokensDetails(cached_tokens=6, cache_write_tokens=3)
    cached = Usage(input_tokens=10, output_tokens=2, input_tokens_details=details)
    assert _token_counts(cached) == adapter.Usage(10, 2, 6, 3)
    assert _token_counts(Usage(input_tokens=10, output_tokens=2)) == adapter.Usage(10, 2)
    assert _token_counts(Usage()) is None


def test_images_survive_a_restart_and_a_replay(model):
    shop = Shop()
    url = f"data:image/png;base64,{BASE64}"

    @function_tool
    def shoot():
        """Take a picture."""
        shop.ran.append("shoot")
        return ToolOutputImage(image_url=url)

    model.script = in_order(Answer(calls=[call("shoot")]), DONE)
    agent = shop.agent(tools=[shoot])
    prompt = [{"role": "user", "content": [{"type": "input_image", "image_url": url, "detail": "auto"}]}]

    check_durable(lambda: run(agent, prompt), model, shop.ran)

    assert json.dumps(model.questions[1].body).count(BASE64) == 2
