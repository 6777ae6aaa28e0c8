"""Records the local tools that are not function tools: shells, patches and custom tools.

Each is copied with a recording executor. The SDK reports any exception from these to the model, so a denial is simply
raised. It swallows a stop in the same way, and the next model request raises that again.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from agents import (
    ApplyPatchEditor,
    ApplyPatchOperation,
    ApplyPatchTool,
    CodeInterpreterTool,
    CustomTool,
    FileSearchTool,
    FunctionTool,
    HostedMCPTool,
    ImageGenerationTool,
    LocalShellCommandRequest,
    LocalShellTool,
    ShellActionRequest,
    ShellCommandRequest,
    ShellTool,
    Tool,
    ToolSearchTool,
    WebSearchTool,
)
from agents.tool import ProgrammaticToolCallingTool
from agents.tool_context import ToolContext

from ..adapter import CallFailed, Denied, current
from ._codec import TextCodec
from ._resuming import is_resumed

# The provider runs these, so their calls and results are part of a model's reply.
_HOSTED_TOOLS = (
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    ProgrammaticToolCallingTool,
    ToolSearchTool,
    WebSearchTool,
)
_RECORDING_MARK = "_reseal_is_recording"


def is_recordable(tool: Tool) -> bool:
    """Whether every call of this tool will be recorded. A kind of tool that is unknown here is not."""
    return isinstance(tool, FunctionTool) or is_hosted(tool) or hasattr(tool, _RECORDING_MARK)


def is_hosted(tool: Tool) -> bool:
    return isinstance(tool, _HOSTED_TOOLS) or (isinstance(tool, ShellTool) and tool.executor is None)


def with_recording(tool: Tool) -> Tool:
    """Returns a recording copy of a local tool, and any other tool as it is."""
    replaced: dict[str, object]
    if is_recordable(tool):
        return tool
    if isinstance(tool, ShellTool) and tool.executor is not None:
        replaced = {"executor": _recording_shell(tool.name, tool.executor)}
    elif isinstance(tool, LocalShellTool):
        replaced = {"executor": _recording_local_shell(tool.name, tool.executor)}
    elif isinstance(tool, CustomTool):
        replaced = {"on_invoke_tool": _recording_custom_tool(tool.name, tool.on_invoke_tool)}
    elif isinstance(tool, ApplyPatchTool):
        replaced = {"editor": _RecordingEditor(tool.name, tool.editor)}
    else:
        return tool
    recording = copy.copy(tool)
    vars(recording).update(replaced, **{_RECORDING_MARK: True})
    return recording


def _recording_shell(name: str, executor: Callable[..., Any]) -> Callable[..., Any]:
    async def execute(request: ShellCommandRequest) -> Any:
        def run(action: dict[str, Any]) -> Any:
            data = dataclasses.replace(request.data, action=ShellActionRequest(**action))
            return executor(dataclasses.replace(request, data=data))

        return await _call(name, dataclasses.asdict(request.data.action), run, request.data.call_id)

    return execute


def _recording_local_shell(name: str, executor: Callable[..., Any]) -> Callable[..., Any]:
    async def execute(request: LocalShellCommandRequest) -> Any:
        def run(action: dict[str, Any]) -> Any:
            data = request.data.model_copy(update={"action": type(request.data.action).construct(**action)})
            return executor(dataclasses.replace(request, data=data))

        try:
            return await _call(name, request.data.action.to_dict(), run, request.data.call_id)
        except (CallFailed, Denied) as failure:
            # This is the one kind whose exceptions end the run instead of reaching the model.
            return failure.message

    return execute


def _recording_custom_tool(name: str, executor: Callable[..., Any]) -> Callable[..., Any]:
    async def execute(context: ToolContext[Any], text: str) -> Any:
        return await _call(name, {"input": text}, lambda given: executor(context, given["input"]), context.tool_call_id)

    return execute


class _RecordingEditor:
    def __init__(self, name: str, editor: ApplyPatchEditor) -> None:
        self._name = name
        self._editor = editor

    async def _apply(self, operation: ApplyPatchOperation) -> Any:
        def run(given: dict[str, Any]) -> Any:
            chosen = ApplyPatchOperation(**given, ctx_wrapper=operation.ctx_wrapper, call_id=operation.call_id)
            methods = {
                "create_file": self._editor.create_file,
                "update_file": self._editor.update_file,
                "delete_file": self._editor.delete_file,
            }
            return methods[chosen.type](chosen)

        arguments = {key: getattr(operation, key) for key in ("type", "path", "diff", "move_to")}
        return await _call(self._name, arguments, run, operation.call_id)

    create_file = update_file = delete_file = _apply


async def _call(
    name: str, arguments: dict[str, Any], run: Callable[[dict[str, Any]], Any], provider_id: str | None
) -> Any:
    """Records one call. `run` is given the arguments, edited or not, and may be synchronous."""

    async def run_and_await(edited: dict[str, Any] | None) -> Any:
        result = run(arguments if edited is None else edited)
        return await result if inspect.isawaitable(result) else result

    session = current()
    if session is None:
        # A saved `RunState` can carry a recording tool out of its block.
        return await run_and_await(None)
    return await session.call_async(
        name, arguments, run_and_await, provider_id=provider_id, codec=TextCodec(), resumed=is_resumed()
    )
