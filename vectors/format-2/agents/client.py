"""The program of the run `recorded`. It talks to each API, and prints the status and the text of each answer."""

import json
import os
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

ORIGIN = os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# This is large enough to be cut out of a request, and stored once.
MANUAL = " ".join(f"Rule {number}: count the loaves." for number in range(200))
answers: list[tuple[int, Any]] = []


def post(path: str, body: Any, *keys: str | int) -> None:
    """Sends a request, and notes the part of its answer that `keys` lead to."""
    try:
        with OPENER.open(urllib.request.Request(ORIGIN + path, json.dumps(body).encode())) as response:
            value = json.load(response)
    except urllib.error.HTTPError as error:
        answers.append((error.code, None))
        return
    for key in keys:
        value = value[key]
    answers.append((response.status, value))


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def chat(*messages: dict[str, str], model: str = "some-model") -> None:
    tools = [{"type": "function", "function": {"name": "stock", "description": MANUAL}}]
    body = {"model": model, "messages": messages, "tools": tools}
    post("/v1/chat/completions", body, "choices", 0, "message", "content")


rye = {"role": "assistant", "content": "Rye."}
chat(user("Which bread, on day 1?"))
chat(user("Which bread, on day 1?"))
Path("notes.txt").write_text("Rye.\n")
chat(user("Which bread, on day 2?"), rye, user("Sure?"))
chat(user("Anyone there?"), model="missing")
body: Any = {"model": "some-model", "instructions": MANUAL, "input": [user("Pay.")]}
post("/v1/responses", body, "output", -1, "arguments")
body = {"model": "some-model", "max_tokens": 99, "system": MANUAL, "messages": [user("Pay.")]}
post("/v1/messages", body, "content", -1, "input")
post("/v1/messages/count_tokens", body, "input_tokens")
body = {"contents": [{"role": "user", "parts": [{"text": "Pay."}]}]}
post("/v1beta/models/some-model:generateContent", body, "candidates", 0, "content", "parts", -1, "functionCall", "args")
post("/v1/embeddings", {"model": "some-model", "input": "Rye."}, "data", 0, "embedding")
chat(user("Which bread, on day 2?"), rye, user("Sure?"), rye, user("Thanks."))
print(json.dumps(answers))
