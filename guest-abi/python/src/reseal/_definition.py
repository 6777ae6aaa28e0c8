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


def tool_in_abi_form(tool: Tool) -> dict[str, Any]:
    schema = tool.get("parameters", "")
    return dict(tool) if isinstance(schema, str) else {**tool, "parameters": minify(schema).decode()}


def define(spec: Spec) -> Definition:
    """Stamps an agent, or refuses it with the error kind `definition`."""
    answer = Session({}).call("define", {**spec, "tools": [tool_in_abi_form(tool) for tool in spec.get("tools", [])]})
    return Definition(answer["definition"], answer["unchecked"], from_wire(answer["blocks"]))
