"""A shop agent, written with the OpenAI Agents SDK."""

import os
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def stock() -> str:
    """Count the bread."""
    return "12 loaves"


@function_tool
def pay(supplier: str, cents: int) -> str:
    """Pay a supplier."""
    with Path("payments.txt").open("a") as payments:
        payments.write(f"{supplier} {cents}\n")
    return f"Paid {cents} cents to {supplier}."


agent = Agent(
    name="Shopkeeper",
    instructions="You run a shop. Check the stock, and then pay the baker 500 cents.",
    model=os.environ.get("MODEL", "gpt-5-mini"),
    tools=[stock, pay],
)

print(Runner.run_sync(agent, "Pay the baker.").final_output)
