"""Finds every tool call of a run, whichever toolset or capability the tool comes from.

Capabilities wrap the agent's toolsets in layers, and a layer may rename a tool, change its arguments or add tools of
its own. So there are two recorders. The inner one sees the arguments that the agent's own tools really get, and marks
those tools. The outer one sees the names that the model uses, and records any tool that has no mark.
"""

from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext, ToolsetTool, WrapperToolset

from ._tools import record_tool_call

# The mark, in a tool's metadata. Its value is the name by which the inner recorder knows the tool.
_INNER_NAME = "reseal_name"
# These tools only change which tools the run offers, so they must run in every execution.
_FRAMEWORK_TOOL_KINDS = ("capability-load", "tool-search")


@dataclass(frozen=True)
class _Names:
    outer: str
    inner: str


# The names of the marked tool whose call is on its way from the outer recorder to the inner one.
_names_in_transit: ContextVar[_Names | None] = ContextVar("reseal_names_in_transit", default=None)


class InnerRecorder(WrapperToolset[Any]):
    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        return {name: _mark(name, tool) for name, tool in tools.items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        names = _names_in_transit.get()
        outer_name = names.outer if names is not None and names.inner == name else name
        return await record_tool_call(self.wrapped, name, tool_args, ctx, tool, outer_name=outer_name)


class OuterRecorder(WrapperToolset[Any]):
    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        inner_name = (tool.tool_def.metadata or {}).get(_INNER_NAME)
        token = _names_in_transit.set(None if inner_name is None else _Names(name, inner_name))
        try:
            if inner_name is not None or tool.tool_def.tool_kind in _FRAMEWORK_TOOL_KINDS:
                return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            return await record_tool_call(self.wrapped, name, tool_args, ctx, tool, outer_name=name)
        finally:
            _names_in_transit.reset(token)


def _mark(name: str, tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    metadata = {**(tool.tool_def.metadata or {}), _INNER_NAME: name}
    return replace(tool, tool_def=replace(tool.tool_def, metadata=metadata))
