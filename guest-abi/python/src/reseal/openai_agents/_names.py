"""Chooses the name under which a function tool is recorded, and finds its effect.

A tool in a namespace is both `till.pay` and `pay`, and an MCP tool may be shown to the model with its server's name as
a prefix. The kernel gates a call by one name, so a call is recorded under the name that the block lists.
"""

from agents import FunctionTool

from ..adapter import Effect, Session


def recorded_name(session: Session, tool: FunctionTool) -> str:
    for listed in (session.ask, session.effects):
        for name in _all_names(tool):
            if name in listed:
                return name
    return tool.qualified_name


def effect_of(session: Session, tool: FunctionTool) -> Effect:
    for name in (recorded_name(session, tool), *_all_names(tool)):
        if name in session.effects:
            return session.effects[name]
    # An inner agent's own calls are recorded and gated, so it is safe to start again after a crash.
    default: Effect = "read" if tool._is_agent_tool else "write"
    return session.effect_of(tool.qualified_name, getattr(tool, "__wrapped__", None), default=default)


def _all_names(tool: FunctionTool) -> list[str]:
    names = [tool.qualified_name, tool.name]
    if tool._mcp_tool_binding is not None:
        _server, name_on_server, *_ = tool._mcp_tool_binding
        names.append(name_on_server)
    return names
