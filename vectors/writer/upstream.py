"""A model server on loopback, with one fixed answer for each API."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from .command import Json
from .messages import USAGE, says

SAMPLES = Path(__file__).resolve().parents[2] / "host/wire/samples"
CHAT = {"id": "c1", "choices": [{"index": 0, "finish_reason": "stop", "message": says("Rye.")}], "usage": USAGE}
ANTHROPIC = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "content": [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "tool_use", "id": "a", "name": "pay", "input": {"cents": 5}},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 9, "output_tokens": 5, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 10},
}
# Each key is the end of a path.
ANSWERS: dict[str, Json] = {
    "/chat/completions": CHAT,
    "/responses": json.loads((SAMPLES / "responses.json").read_text()),
    "/messages": ANTHROPIC,
    ":generateContent": json.loads((SAMPLES / "gemini.json").read_text()),
    "/count_tokens": {"input_tokens": 1200},
    "/embeddings": {"data": [{"index": 0, "embedding": [0.5, 0.25]}]},
}


class Handler(BaseHTTPRequestHandler):
    """Refuses the model `missing`. Under `/busy`, it fails every other request, so that the first is tried again."""

    was_busy = False

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        Handler.was_busy = self.path.startswith("/busy") and not Handler.was_busy
        if Handler.was_busy:
            self.answer(503, {"error": {"message": "Busy."}})
        elif request.get("model") == "missing":
            self.answer(404, {"error": {"message": "No such model."}})
        else:
            self.answer(200, next(answer for end, answer in ANSWERS.items() if self.path.endswith(end)))

    def answer(self, status: int, body: Json) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def serving() -> Iterator[str]:
    """Yields the server's origin."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
