"""A shop agent, written with Pydantic AI."""

import os

from pydantic_ai import Agent


def stock() -> str:
    """Count the bread."""
    return "12 loaves"


def pay(supplier: str, cents: int) -> str:
    """Pay a supplier."""
    with open("payments.txt", "a") as payments:
        payments.write(f"{supplier} {cents}\n")
    return f"paid {supplier} {cents}"


model = "openai:" + os.environ.get("MODEL", "gpt-5.2")
agent = Agent(model, tools=[stock, pay])
print(agent.run_sync("Pay the baker.").output)
