"""Replies and requests in a form that belongs to no provider."""

import base64
import json
from dataclasses import dataclass, field

KEY = "dummy-key-for-the-mock"
MODEL = "test-model"
# Every reply reports these counts. The input includes the cached tokens, and the output includes the thinking.
CACHE_READ = 60
CACHE_WRITE = 15
THINKING_TOKENS = 8
OUTPUT_TOKENS = 30


@dataclass
class Reply:
    text: str = ""
    # Each is a tool's name and its arguments.
    calls: list = field(default_factory=list)
    thinking: str = ""
    input_tokens: int = 100

    @property
    def signature(self):
        # The first bytes encode as `+` and `/`, which would change if something decoded and encoded them again.
        return base64.b64encode(b"\xfb\xef\xff" + self.thinking.encode()).decode()


@dataclass
class Reading:
    """What a client made of a reply."""

    text: str
    calls: list
    usage: dict


@dataclass
class Sent:
    """What a request holds."""

    # The schema of each tool, by its name.
    tools: dict
    # Each is an id, a name and the arguments.
    calls: list
    # Each is the id of a call, and the result in the provider's form.
    results: list
    # Each is a `data:` URL.
    files: list
    output_schema: dict | None
    forbids_calls: bool


def usage(input, output, cache_read, cache_write):
    """The counts as `reseal log` gives them, which leaves out a cache count of zero."""
    cached = {"cache_read": cache_read, "cache_write": cache_write}
    return {"input": input, "output": output} | {key: count for key, count in cached.items() if count}


def pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def to_json(value):
    return json.dumps(value, ensure_ascii=False)


def named_events(events):
    return "".join(f"event: {event['type']}\ndata: {to_json(event)}\n\n" for event in events)


def objects_in(value):
    """Yields every object in some JSON, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)


def of_type(value, type_name):
    return [found for found in objects_in(value) if found.get("type") == type_name]
