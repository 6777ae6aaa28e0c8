"""A LangGraph agent. It knows nothing of Reseal: OPENAI_BASE_URL is all that changes."""

import os
import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def get_stock(item: str) -> int:
    """Count the sacks of an item."""
    return {"flour": 3, "yeast": 12}.get(item, 0)


def main(question: str, streams: bool) -> None:
    model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-5-mini"), streaming=streams, use_responses_api=False)
    agent = create_agent(model, [get_stock], system_prompt="You look after the shop.", name="clerk")
    for message in agent.invoke({"messages": [{"role": "user", "content": question}]})["messages"]:
        print(message.type, repr(message.content), getattr(message, "tool_calls", ""))


if __name__ == "__main__":
    main(sys.argv[1], "--stream" in sys.argv)
