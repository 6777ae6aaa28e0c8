"""A shop's web service. Each order is a durable run, whose payment a person approves over HTTP."""

from fastapi import FastAPI, HTTPException
from pydantic_ai import Agent

import reseal
import reseal.pydantic_ai

app = FastAPI()
agent = Agent("openai:gpt-5.2", capabilities=[reseal.pydantic_ai.Durability()])
client = reseal.AsyncClient()


@agent.tool_plain
def pay(supplier: str, cents: int) -> str:
    with open("payments.txt", "a") as payments:
        payments.write(f"{supplier} {cents}\n")
    return f"paid {supplier} {cents}"


@app.put("/orders/{name}")
async def order(name: str, prompt: str) -> reseal.RunStatus:
    """Starts an order, or continues it after an approval or a crash."""
    with suppress(reseal.Waiting):
        async with reseal.durable(name, ask=["pay"]):
            await agent.run(prompt)
    return await client.status(name)


@app.post("/orders/{name}/calls/{call}/approval")
async def approve(name: str, call: str) -> reseal.RunStatus:
    return await client.approve(name, call)
