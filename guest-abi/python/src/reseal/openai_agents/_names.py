"""Chooses the name under which a function tool is recorded, and finds its effect.

A tool in a namespace is both `till.pay` and `pay`, and an MCP tool may be shown to the model with its server's name as
a prefix. The kernel gates a call by one name, so a call is recorded under the name that the block lists. A `replaying`
block lists nothing, so the names that were chosen are also sealed with each reply.
"""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from agents import FunctionTool, Tool

from .._durable.session import STEP_ATTRIBUTE
from ..adapter import Effect, Session

# For each session, the names that came with its sealed replies, by the tool's qualified name.
_sealed_names: WeakKeyDictionary[Session, dict[str, str]] = WeakKeyDictionary()


def recorded_name(session: Session, tool: FunctionTool) -> str:
    for listed in (session.ask, session.effects):
        for name in _all_names(tool):
            if name in listed:
                return name
    return _sealed_names.get(session, {}).get(tool.qualified_name, tool.qualified_name)


def names_to_seal(session: Session, tools: Iterable[Tool]) -> dict[str, str]:
    """Lists the tools that are not recorded under their qualified names."""
    chosen = {tool.qualified_name: recorded_name(session, tool) for tool in tools if isinstance(tool, FunctionTool)}
    return {qualified: name for qualified, name in chosen.items() if name != qualified}


def restore_names(session: Session, names: dict[str, str]) -> None:
    _sealed_names.setdefault(session, {}).update(names)


def effect_of(session: Session, tool: FunctionTool) -> Effect:
    for name in (recorded_name(session, tool), *_all_names(tool)):
        if name in session.effects:
            return session.effects[name]
    step = getattr(getattr(tool, "__wrapped__", None), STEP_ATTRIBUTE, None)
    if step is not None:
        return session.effects.get(step.name, step.effect)
    # An inner agent's own calls are recorded and gated, so it is safe to start again after a crash.
    return "read" if tool._is_agent_tool else "write"


def _all_names(tool: FunctionTool) -> list[str]:
    names = [tool.qualified_name, tool.name]
    if tool._mcp_tool_binding is not None:
        _server, name_on_server, *_ = tool._mcp_tool_binding
        names.append(name_on_server)
    return names
