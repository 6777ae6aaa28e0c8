"""Agents that were written against release 2's adapters for Python frameworks. It is never edited: see README.md.

RESEAL_BIN is the path of the command. The model is a server that this program starts.
"""

import json
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import agents
import pydantic_ai
from langchain.agents import create_agent

import reseal
import reseal.langchain
import reseal.openai_agents
import reseal.pydantic_ai

# An agent takes a question, and returns its answer.
Agent = Callable[[str], str]

effects: list[str] = []


def stock() -> str:
    """Count the bread."""
    effects.append("stock")
    return "12 loaves"


def pay(cents: int) -> str:
    """Pay the baker."""
    effects.append(f"pay {cents}")
    return "receipt 19"


class Model(BaseHTTPRequestHandler):
    """Counts the stock, pays and answers, in Chat Completions."""

    def do_POST(self) -> None:
        effects.append("model")
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = sum(message["role"] == "tool" for message in request["messages"])
        message: dict[str, Any] = {"role": "assistant", "content": "Paid."}
        if results < 2:
            function = [{"name": "stock", "arguments": "{}"}, {"name": "pay", "arguments": '{"cents":500}'}][results]
            message |= {
                "content": None,
                "tool_calls": [{"id": f"c{results}", "type": "function", "function": function}],
            }
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if results < 2 else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        reply = {"id": f"r{results}", "object": "chat.completion", "created": 1, "model": "m"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**reply, "choices": [choice], "usage": usage}).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def with_openai_agents() -> Agent:
    agents.set_tracing_disabled(True)
    agents.set_default_openai_api("chat_completions")
    plain = agents.Agent[None](name="Clerk", model="m", tools=[agents.function_tool(stock), agents.function_tool(pay)])
    agent = reseal.openai_agents.wrap(plain)
    return lambda question: str(agents.Runner.run_sync(agent, question).final_output)


def with_pydantic_ai() -> Agent:
    agent = pydantic_ai.Agent("openai-chat:m", tools=[stock, pay], capabilities=[reseal.pydantic_ai.Durability()])
    return lambda question: agent.run_sync(question).output


def with_langchain() -> Agent:
    agent = create_agent("openai:m", [stock, pay], middleware=[reseal.langchain.Middleware()])
    return lambda question: str(
        agent.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1].text
    )


def check(run: str, agent: Agent) -> None:
    def order(question: str = "Pay the baker.") -> str:
        with reseal.durable(run, ask=["pay"], effects={"stock": "read"}):
            return agent(question)

    effects.clear()
    try:
        raise AssertionError(f"{run} did not wait, and said {order()}")
    except reseal.Waiting as waiting:
        assert [(call["name"], call["state"]) for call in waiting.status["calls"]] == [("pay", "approval")]
    client = reseal.Client()
    client.approve(run)
    assert order() == order() == "Paid."
    with reseal.replaying(run):
        assert order() == "Paid."
    try:
        with reseal.replaying(run):
            raise AssertionError(f"{run} did not diverge, and said {order('Pay the miller.')}")
    except reseal.Diverged as diverged:
        assert diverged.step == 1
    assert effects == ["model", "stock", "model", "pay 500", "model"], (run, effects)
    status = client.status(run)
    assert (status["state"], status["text"], status["usage"]["input"]) == ("finished", "Paid.", 30), status


def main() -> None:
    # A user's own store, keys, servers and tracing must not reach these runs.
    for name in list(os.environ):
        if name not in ("PATH", "HOME", "XDG_CACHE_HOME", "RESEAL_BIN"):
            del os.environ[name]
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ.update(OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1", OPENAI_API_KEY="dummy")
        check("openai-agents", with_openai_agents())
        check("pydantic-ai", with_pydantic_ai())
        check("langchain", with_langchain())
        server.shutdown()
    print("The framework agents of release 2 passed.")


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    main()
