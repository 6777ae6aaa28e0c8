"""A shop's web service, with a durable run for each order. Start it with `uvicorn service:app`."""

from contextlib import suppress

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic_ai import Agent

import reseal.pydantic_ai

app = FastAPI()
agent = Agent("openai:gpt-5.2", capabilities=[reseal.pydantic_ai.Durability()])
client = reseal.AsyncClient()


@agent.tool_plain
def pay(supplier: str, cents: int) -> str:
    with open("payments.txt", "a") as payments:
        payments.write(f"{supplier} {cents}\n")
    return f"paid {supplier} {cents}"


@app.put("/orders/{name}", description="Starts an order, or continues it after an approval or a crash.")
async def order(name: str, prompt: str) -> object:
    with suppress(reseal.Waiting):
        async with reseal.durable(name, ask=["pay"]):
            await agent.run(prompt)
    return await client.status(name)


@app.post("/orders/{name}/calls/{call}/approval")
async def approve(name: str, call: str) -> object:
    return await client.approve(name, call)


@app.exception_handler(reseal.ResealError)
async def refuse(_request: Request, error: reseal.ResealError) -> JSONResponse:
    return JSONResponse({"kind": error.kind, "message": str(error)}, 404 if error.kind == "not_found" else 409)
