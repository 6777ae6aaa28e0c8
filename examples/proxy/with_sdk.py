"""An agent on the openai SDK. It knows nothing of Reseal: OPENAI_BASE_URL is all that changes."""

import json
import os
import sys

from openai import OpenAI
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

STOCK = {"flour": 3, "yeast": 12}
TOOL: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {
        "name": "get_stock",
        "description": "Count the sacks of an item.",
        "parameters": {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]},
    },
}


def main(question: str, streams: bool) -> None:
    completions, model = OpenAI().chat.completions, os.environ.get("MODEL", "gpt-5-mini")
    messages: list[ChatCompletionMessageParam] = [{"role": "user", "content": question}]
    while True:
        if streams:
            with completions.stream(model=model, messages=messages, tools=[TOOL]) as stream:
                reply = stream.get_final_completion().choices[0].message.to_dict()
        else:
            reply = completions.create(model=model, messages=messages, tools=[TOOL]).choices[0].message.to_dict()
        print(line := json.dumps(reply, sort_keys=True))
        messages.append(message := json.loads(line))
        if not message.get("tool_calls"):
            return
        for call in message["tool_calls"]:
            item = json.loads(call["function"]["arguments"])["item"]
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(STOCK.get(item, 0))})


if __name__ == "__main__":
    main(sys.argv[1], "--stream" in sys.argv)
