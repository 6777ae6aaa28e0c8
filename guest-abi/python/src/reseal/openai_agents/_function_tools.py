"""Records the calls of function tools. MCP tools and agents that are used as tools are function tools too.

The record is made outside the SDK's timeout and error handling. So waiting for a person does not count towards a tool's
timeout, and a failure is sealed as the message that the model was given.
"""

import copy
import json
from collections.abc import Awaitable, Callable
from typing import Any

from agents import FunctionTool, ToolTimeoutError, Usage
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import _FunctionToolInvocationResult as Invocation
from agents.tool_context import ToolContext

from .._durable.session import STEP_ATTRIBUTE
from ..adapter import CallFailed, Codec, Denied, Json, Session, Stopped
from ._replies import decode_usage, encode_usage

# How the default codec's JSON marks a set. A quotation mark inside a string is escaped, so no string can match.
_SET_TAGS = ('"$type": "set"', '"$type": "frozenset"')


async def call_function_tool(
    session: Session,
    invoke: Callable[..., Awaitable[Invocation]],
    *,
    function_tool: FunctionTool,
    context: ToolContext[Any],
    arguments: str,
    **options: Any,
) -> Invocation:
    """Takes the place of `invoke`, which is the SDK's own way to run a function tool."""
    name = _recorded_name(session, function_tool)
    function = getattr(function_tool, "__wrapped__", None)
    is_agent = function_tool._is_agent_tool

    # A write that times out may still have happened. A model that was told of the timeout could ask for it again.
    may_become_unknown = function_tool.timeout_seconds is not None and not is_agent
    may_become_unknown = may_become_unknown and _is_write(session, name, function)
    if may_become_unknown:
        function_tool = copy.copy(function_tool)
        function_tool.timeout_behavior = "raise_exception"

    async def run(edited: Any) -> Any:
        if edited is not None:
            context.tool_arguments = json.dumps(edited)
            # The SDK may have parsed the model's arguments already, for `needs_approval`.
            context._function_tool_arguments = None
        given = arguments if edited is None else context.tool_arguments
        result = await invoke(function_tool=function_tool, context=context, arguments=given, **options)
        if result.is_sdk_generated_error:
            raise CallFailed(result.output)
        return result.output

    async def call() -> Any:
        if is_agent:
            return await _call_agent(session, name, _parse(arguments), run, context)
        return await session.call_async(
            name,
            _parse(arguments),
            run,
            provider_id=context.tool_call_id,
            codec=_OutputCodec(is_shown_as_text=function_tool.output_json_schema is None),
            function=function,
            abandon_on=(ToolTimeoutError,) if may_become_unknown else (),
        )

    while True:
        try:
            return Invocation(await call())
        except (CallFailed, Denied) as failure:
            # The flag exempts the message from the tool's output schema.
            return Invocation(failure.message, is_sdk_generated_error=True)
        except ToolTimeoutError:
            if not may_become_unknown:
                raise
            # The call is now unknown, so asking for it again waits for a person to resolve it.


async def _call_agent(
    session: Session, name: str, arguments: Any, run: Callable[[Any], Awaitable[Any]], context: ToolContext[Any]
) -> Any:
    """Runs an agent as a read. Its own calls are recorded and gated, so it is safe to start again after a crash."""
    outer_usage = context.usage
    # The inner agent counts its tokens apart, so that they can be sealed and counted again in a replay.
    inner_usage = context.usage = Usage()

    async def run_to_end(edited: Any) -> Any:
        output = await run(edited)
        if _is_interrupted(context):
            problem = f"a tool of the agent behind {name!r} has needs_approval, which cannot pause a recorded call"
            advice = "remove it, and list that tool in durable(ask=...)"
            await session.stop_async(Stopped("unsupported", f"{problem}; {advice}"))
        return output

    codec = _AgentCodec(inner_usage)
    try:
        return await session.call_async(
            name, arguments, run_to_end, provider_id=context.tool_call_id, effect="read", codec=codec
        )
    finally:
        context.usage = outer_usage
        outer_usage.add(codec.usage)


def _is_interrupted(context: ToolContext[Any]) -> bool:
    if context.tool_call is None:
        return False
    inner_result = peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
    return bool(getattr(inner_result, "interruptions", None))


def _recorded_name(session: Session, tool: FunctionTool) -> str:
    """A tool in a namespace may be listed as `shop.pay` or as `pay`, and a gate on either must hold."""
    for listed in (session.ask, session.effects):
        for name in (tool.qualified_name, tool.name):
            if name in listed:
                return name
    return tool.qualified_name


def _is_write(session: Session, name: str, function: object) -> bool:
    step = getattr(function, STEP_ATTRIBUTE, None)
    declared = "write" if step is None else session.effects.get(step.name, step.effect)
    return session.effects.get(name, declared) == "write"


def _parse(arguments: str) -> Any:
    """Arguments that are not JSON are recorded as text. The SDK reports the mistake to the model."""
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


class _OutputCodec(Codec):
    """Stores a tool's output so that the model is shown the same text after a restart."""

    def __init__(self, *, is_shown_as_text: bool) -> None:
        self._is_shown_as_text = is_shown_as_text

    def encode(self, value: Any) -> Json:
        data = super().encode(value)
        # The model is shown `str(value)`, and the order of a set differs between processes.
        if self._is_shown_as_text and any(tag in json.dumps(data) for tag in _SET_TAGS):
            return super().encode(str(value))
        return data

    def from_text(self, text: str) -> Any:
        return text

    def encode_failure(self, error: Exception) -> Json:
        # The default codec reads a plain message back as `CallFailed`.
        return error.message if isinstance(error, CallFailed) else super().encode_failure(error)


class _AgentCodec(_OutputCodec):
    """Stores an inner agent's output with its usage. Decoding replaces `usage` with the sealed one."""

    def __init__(self, usage: Usage) -> None:
        super().__init__(is_shown_as_text=True)
        self.usage = usage

    def encode(self, value: Any) -> Json:
        return {"output": super().encode(value), "usage": encode_usage(self.usage)}

    def decode(self, data: Json) -> Any:
        self.usage = decode_usage(data["usage"])
        return super().decode(data["output"])

    def encode_failure(self, error: Exception) -> Json:
        return {"failure": super().encode_failure(error), "usage": encode_usage(self.usage)}

    def decode_failure(self, data: Json) -> Exception:
        self.usage = decode_usage(data["usage"])
        return super().decode_failure(data["failure"])
