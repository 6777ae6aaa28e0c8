"""A client of release 2's `reseal serve`, `reseal proxy` and `reseal record`. It is never edited: see README.md.

RESEAL_BIN is the path of the command. Every request goes to a server that this program started.
"""

import base64
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

Json = Any

RESEAL = os.path.abspath(os.environ["RESEAL_BIN"])
# A user's own store, keys, servers and proxies must not reach these runs.
ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME") if name in os.environ}
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
OWNER = "a-token-with-every-right"
PATIENCE_SECONDS = 120

MONDAY_ROOT = "bafyr4ifujv63krntclcmnxlukvsr2pwadviecxmawzejcqtnhaxwffbxmq"

CLERK = """
name = "clerk"
model = { provider = "script", script = "replies.jsonl" }
limits = { model_calls_per_episode = 3 }
tools = [{ name = "pay", command = ["echo", "receipt 19"] }, { name = "wire", command = ["sh", "-c", "kill -9 $$"] }]
"""
CALLS = [("pay", '{"cents":500}'), ("pay", '{"cents":90000}'), ("wire", "{}")]
REPLIES: list[Json] = [{"tool_calls": [{"id": "c", "function": {"name": it[0], "arguments": it[1]}}]} for it in CALLS]
REPLIES += [{"content": "Paid."}, REPLIES[0]]

QUESTION = [{"role": "user", "content": "Which bread?"}]
RYE = {"role": "assistant", "content": "Rye."}
RYE_ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Rye."}]}
RYE_CONTENT = {"role": "model", "parts": [{"text": "Rye."}]}
# For each path, a request and the upstream's answer.
EXCHANGES: dict[str, tuple[Json, Json]] = {
    "/v1/chat/completions": (
        {"model": "m", "messages": QUESTION},
        {"id": "c", "choices": [{"index": 0, "message": RYE, "finish_reason": "stop"}]},
    ),
    "/v1/responses": ({"model": "m", "input": QUESTION}, {"id": "r", "status": "completed", "output": [RYE_ITEM]}),
    "/v1/messages": (
        {"model": "m", "max_tokens": 9, "messages": QUESTION},
        {"id": "a", "role": "assistant", "content": [{"type": "text", "text": "Rye."}], "stop_reason": "end_turn"},
    ),
    "/v1beta/models/m:generateContent": (
        {"contents": [{"role": "user", "parts": [{"text": "Which bread?"}]}]},
        {"candidates": [{"content": RYE_CONTENT, "finishReason": "STOP"}]},
    ),
    "/v1/embeddings": ({"model": "m", "input": "Rye."}, {"data": [{"index": 0, "embedding": [0.5]}]}),
}
# It asks its first argument with its second as the seed, writes a file, and exits with 7.
PROGRAM = """
import json, os, sys, urllib.request
body = {"model": "m", "seed": sys.argv[2], "messages": [{"role": "user", "content": sys.argv[1]}]}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
answer = json.load(opener.open(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode()))
print(answer["choices"][0]["message"]["content"])
open("bread.txt", "w").write("Rye.")
sys.exit(7)
"""


def has(value: Json, /, **expected: Json) -> None:
    """Checks some of an object's keys. A later release may add others."""
    assert {key: value[key] for key in expected} == expected, value


def run(words: list[str], exits: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([RESEAL, *words], env=ENVIRONMENT, input="", capture_output=True, text=True)
    assert done.returncode == exits, done
    return done


def command(line: str) -> Json:
    return json.loads(run([*shlex.split(line), "--json"]).stdout)


@contextmanager
def listening(line: str, **variables: str) -> Iterator[str]:
    words = [RESEAL, *shlex.split(line), "--listen", "127.0.0.1:0", "--json"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, env=ENVIRONMENT | variables, stdout=subprocess.PIPE, stderr=quiet) as process:
        assert process.stdout
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


class Client:
    def __init__(self, url: str, token: str = "") -> None:
        self.url = url
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def fetch(self, path: str, body: Json = None, status: int = 200, headers: Json = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, self.headers | (headers or {}))
        try:
            response = OPENER.open(request, timeout=PATIENCE_SECONDS)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            content = bytes(response.read())
            assert response.status == status, (path, response.status, content)
        return content

    def json(self, path: str, body: Json = None, status: int = 200) -> Json:
        return json.loads(self.fetch(path, body, status))

    def refuses(self, status: int, kind: str, path: str, body: Json = None) -> None:
        has(self.json(path, body, status)["error"], kind=kind)

    def op(self, op: str, **keys: Json) -> Json:
        return self.json("/v1/runs/monday/ops", {"op": op, **keys})

    def settles(self, state: str, step: int) -> Json:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            status = self.json("/v1/runs/monday")
            if (status["state"], status["step"]) == (state, step) and not status.get("busy"):
                return status
            assert time.monotonic() < deadline, status
            time.sleep(0.02)


def decide_over_http(app: Client, finance: Client, owner: Client) -> None:
    shelf = {"data": base64.b64encode(b"GIF89a shelf").decode(), "name": "shelf.gif"}
    start = {"agent": "clerk", "name": "monday", "text": "Pay the baker.", "attachments": [shelf]}
    has(app.json("/v1/runs", start, 201), run="monday", step=1, agent="clerk")
    has(app.json("/v1/runs", start, 200), run="monday")
    app.refuses(409, "name_taken", "/v1/runs", {**start, "text": "Another."})

    root = app.settles("approval", 2)["root"]
    (item,) = finance.json("/v1/inbox")["items"]
    has(item, kind="approval", run="monday", step=2, root=root, input="Pay the baker.")
    has(item["call"], id="2.0", name="pay")
    app.refuses(403, "forbidden", "/v1/runs/monday/ops", {"op": "approve", "step": 2})
    finance.refuses(409, "stale", "/v1/runs/monday/ops", {"op": "approve", "step": 1})
    assert finance.op("approve", step=2, statement=True)["statement"].startswith("reseal decision\n")
    has(finance.op("approve", step=2, root=root, call="2.0", arguments='{"cents":450}', comment="Invoiced."), step=3)
    app.settles("approval", 5)
    owner.op("deny", step=5, reason="Too much.", by="Ada")
    app.settles("approval", 7)
    finance.op("approve", step=7)
    app.settles("unknown", 8)
    finance.op("resolve", step=8, result="Arrived.")
    has(app.settles("halted", 9), reason="model_calls_per_episode")
    finance.op("grant", limit="model_calls_per_episode", amount=1)
    has(app.settles("finished", 11), text="Paid.", root=MONDAY_ROOT, served=True, parent=None)


def read_over_http(app: Client) -> None:
    page = app.json("/v1/runs?state=finished&limit=10")
    has(page, next=None)
    assert [status["run"] for status in page["runs"]] == ["monday"]
    steps = app.json("/v1/runs/monday/steps?from=3&limit=4")["steps"]
    has(steps[0], step=3, kind="approve", by="finance", comment="Invoiced.")
    has(steps[3], step=6, kind="deny", by="Ada")
    has(app.json("/v1/search?text=arrived")["hits"][0], run="monday", step=9)

    stream = app.fetch("/v1/runs/monday/events?follow=false", headers={"Last-Event-ID": "9"}).decode()
    events = [dict(line.partition(": ")[::2] for line in block.splitlines()) for block in stream.split("\n\n")]
    assert [event["id"] for event in events if event.get("event") == "step"] == ["10", "11"]
    statuses = [json.loads(event["data"]) for event in events if event.get("event") == "status"]
    has(statuses[-1], state="finished")

    for query, has_journal in [("", False), ("?audit=true", True)]:
        Path("monday.car").write_bytes(app.fetch(f"/v1/runs/monday/bundle{query}"))
        assert bool(command(f"verify monday.car --root {MONDAY_ROOT}")["journal"]) == has_journal
    assert b"<html" in app.fetch("/v1/runs/monday/page").lower()
    assert app.fetch("/metrics")
    app.refuses(404, "not_found", "/v1/runs/tuesday")


def serve() -> None:
    Path("agent.toml").write_text(CLERK)
    Path("replies.jsonl").write_text("".join(json.dumps(reply) + "\n" for reply in REPLIES))
    app_token = command("token app --rights read,run --tokens tokens.toml")["token"]
    finance_token = command("token finance --rights read,approve --tokens tokens.toml")["token"]
    limits = "--runs 2 --queue 10 --connections 64 --body-bytes 100000"
    with listening(f"serve --agent agent.toml --tokens tokens.toml {limits}", RESEAL_SERVE_TOKEN=OWNER) as url:
        stranger, app = Client(url), Client(url, app_token)
        for path in ("/healthz", "/", "/console.js", "/console.css"):
            stranger.fetch(path)
        assert "/v1/runs" in stranger.json("/openapi.json")["paths"]
        stranger.refuses(401, "unauthorized", "/v1/runs")
        session = app.json("/v1/session")
        has(session, name="app", rights=["read", "run"])
        has(session["agents"][0], name="clerk")

        decide_over_http(app, Client(url, finance_token), Client(url, OWNER))
        read_over_http(app)

        has(app.op("status", id=7), id=7, step=11)
        app.refuses(409, "out_of_turn", "/v1/runs/monday/ops", {"op": "resume"})
        has(app.op("context")["messages"][-1], content="Paid.")
        app.op("input", step=11, text="Again.")
        app.settles("approval", 13)
        has(app.op("cancel"), calls=[])


class Upstream(BaseHTTPRequestHandler):
    requests = 0
    authorization: str | None = None

    def do_POST(self) -> None:
        Upstream.requests += 1
        Upstream.authorization = self.headers["Authorization"]
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(EXCHANGES[self.path][1]).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def proxy(upstream: str) -> None:
    def exchange_all(url: str) -> None:
        for path, (request, answer) in EXCHANGES.items():
            has(Client(url.removesuffix("/v1"), "dummy").json(path, request), **answer)

    with listening(f"proxy --store proxied --upstream {upstream} --timeout-seconds 100") as url:
        exchange_all(url)
    with listening("proxy --store proxied --replay") as url:
        exchange_all(url)
        # Each answer is served once.
        Client(url).fetch("/chat/completions", EXCHANGES["/v1/chat/completions"][0], 400)
    assert Upstream.requests == len(EXCHANGES)

    flags = "--record-missing --ignore-field seed --ignore-text 'bread|cake'"
    with listening(f"proxy --store proxied --upstream {upstream} {flags}") as url:
        for text, forwarded in [("Which cake?", 0), ("Which flour?", 1)]:
            Client(url).fetch(
                "/chat/completions", {"model": "m", "seed": 1, "messages": [{**QUESTION[0], "content": text}]}
            )
            assert Upstream.requests == len(EXCHANGES) + forwarded


def guard_the_proxy(upstream: str) -> None:
    request = EXCHANGES["/v1/chat/completions"][0]
    flags = f"--store guarded --upstream {upstream} --token {OWNER} --api-key-env SHOP_KEY --body-bytes 1000"
    with listening(f"proxy {flags}", SHOP_KEY="dummy") as url:
        Client(url).fetch("/chat/completions", request, 401)
        Client(url, OWNER).fetch("/chat/completions", request, headers={"X-Reseal-Run": "named"})
    assert Upstream.authorization == "Bearer dummy"
    has(command("status named --store guarded"), state="observed", step=2)


def record(upstream: str) -> None:
    def record_program(flags: str, question: str, seed: str, exits: int = 7) -> Json:
        program = [sys.executable, "-S", "-c", PROGRAM, question, seed]
        done = run(["record", "--json", *shlex.split(flags), "--", *program], exits)
        assert done.stdout == ("Rye.\n" if exits == 7 else ""), done
        return json.loads(done.stderr.splitlines()[-1])

    summary = record_program(f"--name bread --upstream {upstream} --snapshots --ignore-field seed", "Bread?", "1")
    has(summary, run="bread", recorded=1, replayed=0, misses=[])
    assert [step["kind"] for step in command("log bread")] == ["start", "snapshot", "observed", "observed", "snapshot"]

    forwarded = Upstream.requests
    has(record_program("--replay bread --no-sandbox --folder ../copy", "Bread?", "2"), replayed=1, unasked=0, misses=[])
    assert Path("../copy/bread.txt").read_text() == "Rye."
    assert len(record_program("--replay bread --here", "Cake?", "1", exits=5)["misses"]) == 1
    assert record_program("--replay bread --here --ignore-text 'Bread|Cake'", "Cake?", "1")["inexact"]
    assert Upstream.requests == forwarded
    flags = f"--replay bread --here --record-missing --upstream {upstream} --name cake"
    has(record_program(flags, "Cake?", "1"), run="cake", recorded=1)


def main() -> None:
    serve()
    with HTTPServer(("127.0.0.1", 0), Upstream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        upstream = f"http://127.0.0.1:{server.server_port}/v1"
        proxy(upstream)
        guard_the_proxy(upstream)
        os.mkdir("desk")
        with chdir("desk"):
            record(upstream)
        server.shutdown()
    print("The HTTP client of release 2 passed.")


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    main()
