"""Replies and files for the runs."""

import base64
import json

from .command import Json

USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 30,
    "prompt_tokens_details": {"cached_tokens": 800, "cache_write_tokens": 100},
}
# A file's first bytes decide its type, and nothing reads the rest.
FILES = {
    "shelf.png": b"\x89PNG\r\n\x1a\n shelf",
    "oven.jpg": b"\xff\xd8\xff\xe0 oven",
    "sign.gif": b"GIF89a sign",
    "door.webp": b"RIFF\x04\x00\x00\x00WEBPVP8 door",
    "invoice.pdf": b"%PDF-1.7\n invoice",
}


def calls(*made: tuple[str, Json]) -> Json:
    """A reply that calls each tool with its arguments."""
    listed = [
        {"id": f"c{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(made)
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def says(text: str) -> Json:
    return {"role": "assistant", "content": text}


def paying(cents: int) -> Json:
    return calls(("pay", {"cents": cents}))


def unnamed_attachment(file: str) -> Json:
    return {"data": base64.b64encode(FILES[file]).decode()}
