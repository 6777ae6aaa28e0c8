"""Stamping an agent."""

import json
from dataclasses import dataclass, field
from typing import Any

from ._guest import Session, from_wire
from ._types import Blocks, Cid, Spec, Tool


@dataclass(frozen=True)
class Definition:
    """A stamped agent. `unchecked` reports the schema keywords that will not be checked."""

    cid: Cid
    unchecked: list[str]
    blocks: Blocks = field(repr=False)


def minify(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's own escape.
    return text.encode(errors="backslashreplace")


def tool_in_abi_form(tool: Tool, session: Session) -> dict[str, Any]:
    """Turns a schema into text, and a wasm tool's bytes into a payload of `session`."""
    converted: dict[str, Any] = dict(tool)
    schema, place = tool.get("parameters", ""), tool.get("place", "external")
    if not isinstance(schema, str):
        converted["parameters"] = minify(schema).decode()
    if not isinstance(place, str) and isinstance(module := place["module"], bytes):
        converted["place"] = {"module": session.put(module)}
    return converted


def define(spec: Spec) -> Definition:
    """Stamps an agent, or refuses it with the error kind `definition`."""
    session = Session({})
    tools = [tool_in_abi_form(tool, session) for tool in spec.get("tools", [])]
    converted: dict[str, Any] = {**spec, "tools": tools}
    schema = spec.get("output_schema")
    if schema is not None and not isinstance(schema, str):
        converted["output_schema"] = minify(schema).decode()
    answer = session.call("define", converted)
    return Definition(answer["definition"], answer["unchecked"], session.blocks | from_wire(answer["blocks"]))
