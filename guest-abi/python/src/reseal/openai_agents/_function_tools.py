"""Records the calls of function tools. MCP tools and agents that are used as tools are function tools too.

The record is made outside the SDK's timeout and error handling. So waiting for a person does not count towards a tool's
timeout, and a failure is sealed as the message that the model was given.
"""

import copy
import functools
import json
from collections.abc import Awaitable, Callable
from typing import Any

from agents import FunctionTool, Usage
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import _FunctionToolInvocationResult as Invocation
from agents.tool_context import ToolContext

from .._durable.values import holds_a_set
from ..adapter import CallFailed, Codec, Denied, Json, Session, Stopped
from ._codec import TextCodec
from ._lost_answers import is_answer_lost, is_sent_again
from ._names import effect_of, recorded_name
from ._replies import decode_usage, encode_usage
from ._resuming import is_resumed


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
    name = recorded_name(session, function_tool)
    effect = effect_of(session, function_tool)
    if effect == "write" and is_sent_again(function_tool) and not session.is_replay:
        problem = f"the MCP server of {name!r} has max_retry_attempts, so the SDK could repeat this write"
        advice = "remove that option, or list the tool in durable(effects=...) as a read or as idempotent"
        await session.stop_async(Stopped("unsupported", f"{problem}; {advice}"))
    if effect == "write" and function_tool.timeout_seconds is not None:
        function_tool = copy.copy(function_tool)
        function_tool.timeout_behavior = "raise_exception"

    async def run(edited: Any) -> Any:
        if edited is not None:
            context.tool_arguments = json.dumps(edited)
            # The SDK may have parsed the model's arguments already, for `needs_approval`.
            context._function_tool_arguments = None
        given = arguments if edited is None else context.tool_arguments
        try:
            result = await invoke(function_tool=function_tool, context=context, arguments=given, **options)
        except Exception as error:
            if leaves_write_unknown(session, function_tool, error):
                raise _UnknownWrite from error
            raise
        if result.is_sdk_generated_error:
            raise CallFailed(result.output)
        return result.output

    record = functools.partial(
        session.call_async,
        name,
        _parse_arguments(arguments),
        provider_id=context.tool_call_id,
        effect=effect,
        function=getattr(function_tool, "__wrapped__", None),
        abandon_on=(_UnknownWrite,),
        resumed=is_resumed(),
    )
    while True:
        try:
            if function_tool._is_agent_tool:
                return Invocation(await _call_agent(session, name, record, run, context))
            return Invocation(await record(run, codec=_choose_codec(function_tool, context)))
        except (CallFailed, Denied) as failure:
            # The flag exempts the message from the tool's output schema.
            return Invocation(failure.message, is_sdk_generated_error=True)
        except _UnknownWrite:
            # Asking for the call again raises `Waiting`, with the run's status.
            continue


def leaves_write_unknown(session: Session, tool: FunctionTool, error: BaseException) -> bool:
    return is_answer_lost(tool, error) and effect_of(session, tool) == "write"


class _UnknownWrite(Exception):
    """The write gave no answer, and may still have happened."""


async def _call_agent(
    session: Session,
    name: str,
    record: Callable[..., Awaitable[Any]],
    run: Callable[[Any], Awaitable[Any]],
    context: ToolContext[Any],
) -> Any:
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
        return await record(run_to_end, codec=codec)
    finally:
        context.usage = outer_usage
        outer_usage.add(codec.usage)


def _is_interrupted(context: ToolContext[Any]) -> bool:
    if context.tool_call is None:
        return False
    inner_result = peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
    return bool(getattr(inner_result, "interruptions", None))


def _parse_arguments(arguments: str) -> Any:
    """Arguments that are not JSON are recorded as text. The SDK reports the mistake to the model."""
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _choose_codec(tool: FunctionTool, context: ToolContext[Any]) -> Codec:
    if tool._mcp_server_ref is not None:
        return _McpCodec(context)
    return _OutputCodec(is_shown_as_text=tool.output_json_schema is None)


class _OutputCodec(TextCodec):
    """Stores a tool's output so that the model is shown the same text after a restart."""

    def __init__(self, *, is_shown_as_text: bool) -> None:
        self._is_shown_as_text = is_shown_as_text

    def encode(self, value: Any) -> Json:
        data = super().encode(value)
        # The model is shown `str(value)`, and the order of a set differs between processes.
        if self._is_shown_as_text and holds_a_set(data):
            return super().encode(str(value))
        return data

    def encode_failure(self, error: Exception) -> Json:
        # The default codec reads a plain message back as `CallFailed`.
        return error.message if isinstance(error, CallFailed) else super().encode_failure(error)


class _McpCodec(_OutputCodec):
    """Also stores what the server's `custom_data_extractor` left in the context. No MCP output has that key itself."""

    def __init__(self, context: ToolContext[Any]) -> None:
        super().__init__(is_shown_as_text=False)
        self._context = context

    def encode(self, value: Any) -> Json:
        custom_data = self._context._custom_data
        return super().encode({"output": value, "custom_data": custom_data} if custom_data else value)

    def decode(self, data: Json) -> Any:
        value = super().decode(data)
        if not (isinstance(value, dict) and "custom_data" in value):
            return value
        self._context._custom_data = value["custom_data"]
        return value["output"]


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
