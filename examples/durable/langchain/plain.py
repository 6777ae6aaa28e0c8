"""A shop's agent, written with LangChain."""

import os
from pathlib import Path

from langchain.agents import create_agent


def stock() -> str:
    """Count the bread."""
    return "12 loaves"


def pay(supplier: str, cents: int) -> str:
    """Pay a supplier."""
    with Path("payments.txt").open("a") as payments:
        payments.write(f"{supplier} {cents}\n")
    return f"paid {supplier} {cents}"


model = "openai:" + os.environ.get("MODEL", "gpt-4.1-mini")
agent = create_agent(model, [stock, pay])
result = agent.invoke({"messages": [{"role": "user", "content": "Pay the baker."}]})
print(result["messages"][-1].text)
