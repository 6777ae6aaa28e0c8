"""A loopback server that speaks OpenAI's Chat Completions and Responses APIs, with and without streaming.

A script is a function from a `Question` to an `Answer`. The default is `shop`:

    model.script = in_order(Answer(calls=[call("pay", cents=500)]), Answer("Paid."))
    model.script = lambda question: Answer("Paid.") if question.results else Answer(calls=[call("pay", cents=500)])

Every reply has fresh random ids, as a real provider's has. So a reply that was lost and asked for again is never equal
to the first.
"""

import json
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import urlsplit

Json = dict[str, Any]


class Call(NamedTuple):
    """`arguments` is text, so a script can send malformed JSON. With no `id`, the call gets a random one."""

    name: str
    arguments: str
    id: str | None = None


def call(name: str, /, **arguments: object) -> Call:
    return Call(name, json.dumps(arguments))


@dataclass(frozen=True)
class Answer:
    """A reply. A `status` other than 200 is an error. `is_cut_off` ends a stream before its last events."""

    text: str | None = None
    calls: Sequence[Call] = ()
    thinking: str | None = None
    input_tokens: int = 10
    output_tokens: int = 5
    status: int = 200
    is_cut_off: bool = False


@dataclass(frozen=True)
class Question:
    """A request, with properties that read both APIs alike."""

    path: str
    body: Json

    @property
    def messages(self) -> list[Json]:
        messages = self.body.get("messages", self.body.get("input", []))
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    @property
    def instructions(self) -> str:
        return "\n".join(filter(None, [self.body.get("instructions"), *self._texts("system", "developer")]))

    @property
    def inputs(self) -> list[str]:
        """What the user has said, oldest first."""
        return self._texts("user")

    @property
    def results(self) -> list[str]:
        """The results of tools, oldest first."""
        outputs = [message for message in self.messages if message.get("type") == "function_call_output"]
        return self._texts("tool") + [_text_of(message["output"]) for message in outputs]

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool).get("name", tool["type"]) for tool in self.body.get("tools") or []]

    def _texts(self, *roles: str) -> list[str]:
        return [_text_of(message["content"]) for message in self.messages if message.get("role") in roles]


def _text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


Script = Callable[[Question], Answer]

SHOP_ANSWER = "The baker is paid."


def shop(question: Question) -> Answer:
    """Looks at the stock, pays the baker and answers. It keeps no state, so it serves any number of conversations."""
    calls = [call("stock"), call("pay", supplier="baker", cents=500)]
    done = len(question.results)
    return Answer(calls=[calls[done]]) if done < len(calls) else Answer(SHOP_ANSWER)


def in_order(*answers: Answer) -> Script:
    """Gives each answer once. A further request gets an error that SDKs do not retry."""
    remaining = iter(answers)
    return lambda _: next(remaining, Answer("the script has no more answers", status=400))


class MockModel(ThreadingHTTPServer):
    """Starts when it is made. `questions` lists every request so far. Scripts run on the server's threads."""

    request_queue_size = 1024

    def __init__(self, script: Script = shop) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.questions: list[Question] = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.is_stopped = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        """Drops every connection from now on. The port stays bound, so no other server can answer in its place."""
        self.is_stopped = True

    def reset(self) -> None:
        self.script = shop
        self.questions = []
        self.is_stopped = False

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests kill and cancel their clients on purpose.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """Uses HTTP/1.0, so no pooled connection outlives the event loop of the test that opened it."""

    server: MockModel
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps the output of tests quiet."""

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if not body or len(body) < length:
            return
        question = Question(urlsplit(self.path).path, json.loads(body))
        self.server.questions.append(question)
        if self.server.is_stopped:
            return
        api = {"/v1/chat/completions": _ChatReply, "/v1/responses": _ResponsesReply}.get(question.path)
        answer = self.server.script(question) if api else Answer(f"no route {self.path}", status=404)
        if api is None or answer.status != 200:
            self._send_json(answer.status, {"error": {"message": answer.text or "failed", "type": "mock_error"}})
        elif question.body.get("stream"):
            self._send_stream(list(api(question, answer).events()), answer.is_cut_off)
        else:
            self._send_json(200, api(question, answer).whole())

    def _send_json(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self._send(status, "application/json", len(data), [data])

    def _send_stream(self, events: list[str], is_cut_off: bool) -> None:
        parts = [event.encode() for event in events]
        # The full length is announced, so a client sees a stream that is cut off as an error.
        length = sum(map(len, parts))
        self._send(200, "text/event-stream", length, parts[: len(parts) // 2] if is_cut_off else parts)

    def _send(self, status: int, content_type: str, length: int, parts: list[bytes]) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(length))
        self.end_headers()
        for part in parts:
            self.wfile.write(part)


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _pieces(text: str | None) -> list[str]:
    return [text[start : start + 6] for start in range(0, len(text), 6)] if text else []


class _ChatReply:
    def __init__(self, question: Question, answer: Answer) -> None:
        self._answer = answer
        self._head = {"id": _new_id("chatcmpl"), "created": int(time.time()), "model": question.body["model"]}
        self._finish_reason = "tool_calls" if answer.calls else "stop"
        self._calls: list[Json] = [
            {"id": id or _new_id("call"), "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments, id in answer.calls
        ]
        self._usage = {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }

    def whole(self) -> Json:
        message: Json = {"role": "assistant", "content": self._answer.text}
        if self._answer.thinking:
            message["reasoning_content"] = self._answer.thinking
        if self._calls:
            message["tool_calls"] = self._calls
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": self._usage}

    def events(self) -> Iterator[str]:
        for delta in self._deltas():
            yield self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
        yield self._chunk(choices=[{"index": 0, "delta": {}, "finish_reason": self._finish_reason}])
        yield self._chunk(choices=[], usage=self._usage)
        yield "data: [DONE]\n\n"

    def _deltas(self) -> Iterator[Json]:
        yield {"role": "assistant"}
        yield from ({"reasoning_content": piece} for piece in _pieces(self._answer.thinking))
        yield from ({"content": piece} for piece in _pieces(self._answer.text))
        for index, tool_call in enumerate(self._calls):
            function = tool_call["function"]
            yield {"tool_calls": [{**tool_call, "index": index, "function": {**function, "arguments": ""}}]}
            for piece in _pieces(function["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _chunk(self, **keys: object) -> str:
        return f"data: {json.dumps({**self._head, 'object': 'chat.completion.chunk', **keys})}\n\n"


class _ResponsesReply:
    def __init__(self, question: Question, answer: Answer) -> None:
        self._answer = answer
        self._head = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": question.body["model"],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        self._items = list(self._make_items())

    def _make_items(self) -> Iterator[Json]:
        if self._answer.thinking:
            summary = [{"type": "summary_text", "text": self._answer.thinking}]
            yield {"type": "reasoning", "id": _new_id("rs"), "summary": summary}
        if self._answer.text is not None:
            parts = [{"type": "output_text", "text": self._answer.text, "annotations": []}]
            yield {
                "type": "message",
                "id": _new_id("msg"),
                "role": "assistant",
                "status": "completed",
                "content": parts,
            }
        for name, arguments, call_id in self._answer.calls:
            ids = {"id": _new_id("fc"), "call_id": call_id or _new_id("call")}
            yield {"type": "function_call", **ids, "name": name, "arguments": arguments, "status": "completed"}

    def whole(self) -> Json:
        usage = {
            "input_tokens": self._answer.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": self._answer.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": self._answer.input_tokens + self._answer.output_tokens,
        }
        return {**self._head, "status": "completed", "output": self._items, "usage": usage}

    def events(self) -> Iterator[str]:
        for number, (kind, keys) in enumerate(self._events()):
            event = {"type": f"response.{kind}", "sequence_number": number, **keys}
            yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"

    def _events(self) -> Iterator[tuple[str, Json]]:
        yield "created", {"response": {**self._head, "status": "in_progress", "output": []}}
        for index, item in enumerate(self._items):
            empty = {key: type(item[key])() for key in ("content", "summary", "arguments") if key in item}
            yield "output_item.added", {"output_index": index, "item": {**item, **empty}}
            for kind, keys in self._item_events(item):
                yield kind, {"output_index": index, "item_id": item["id"], **keys}
            yield "output_item.done", {"output_index": index, "item": item}
        yield "completed", {"response": self.whole()}

    def _item_events(self, item: Json) -> Iterator[tuple[str, Json]]:
        if item["type"] == "function_call":
            yield from (("function_call_arguments.delta", {"delta": piece}) for piece in _pieces(item["arguments"]))
            yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
            return
        if item["type"] == "message":
            part, part_kind, text_kind = item["content"][0], "content_part", "output_text"
            place: Json = {"content_index": 0, "logprobs": []}
        else:
            part, part_kind, text_kind = item["summary"][0], "reasoning_summary_part", "reasoning_summary_text"
            place = {"summary_index": 0}
        yield f"{part_kind}.added", {**place, "part": {**part, "text": ""}}
        yield from ((f"{text_kind}.delta", {**place, "delta": piece}) for piece in _pieces(part["text"]))
        yield f"{text_kind}.done", {**place, "text": part["text"]}
        yield f"{part_kind}.done", {**place, "part": part}
