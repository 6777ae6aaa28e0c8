"""Records one call of a tool."""

import inspect
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic_ai import AbstractToolset, ApprovalRequired, RunContext, ToolDenied, ToolFailed, ToolsetTool, UserError
from pydantic_ai._enqueue import recording_unit_side_effects, unit_bodies_run_here
from pydantic_ai._run_context import set_current_run_context
from pydantic_ai.durable_exec import durable_unit_scope
from pydantic_ai.durable_exec._toolset import apply_unit_side_effects, guard_run_context
from pydantic_ai.toolsets import CombinedToolset, DynamicToolset, PrefixedToolset, RenamedToolset, WrapperToolset
from pydantic_core import to_json

from ..adapter import CallFailed, Denied, Json, Session, Stopped, current
from ._arguments import describe_arguments
from ._codec import CallCodec, RunChanges, reproducible, usage_added
from ._lost_answers import AnswerLost, is_answer_lost
from ._resuming import is_resumed


def choose_name(session: Session, *names: str) -> str:
    """Of a tool's names, the one that the block lists, so that a gate holds under any of them. Otherwise the first."""
    gated = [name for name in names if name in session.ask]
    with_effect = [name for name in names if name in session.effects]
    return [*gated, *with_effect, *names][0]


async def record_tool_call(
    toolset: AbstractToolset[Any],
    name: str,
    tool_args: dict[str, Any],
    ctx: RunContext[Any],
    tool: ToolsetTool[Any],
    *,
    outer_name: str,
) -> Any:
    """Takes the place of `toolset.call_tool`. `outer_name` is the tool's name for the model."""
    session = current()
    if session is None:
        return await toolset.call_tool(name, tool_args, ctx, tool)
    # Tools of several toolsets may share an original name, so that name can gate a tool but cannot make it a read.
    gated_names = [original for original in _original_names(toolset, name, tool) if original in session.ask]
    recorded_name = choose_name(session, outer_name, name, *gated_names)
    # `durable=False` asks for a tool to run in every execution, with no record and no gate. Only a read may do that.
    if tool.tool_def.durable is False and session.effects.get(recorded_name) == "read":
        if recorded_name not in session.ask:
            return await toolset.call_tool(name, tool_args, ctx, tool)

    # A tool that calls another tool directly passes on its own context.
    asked = ctx._tool_call if ctx._tool_call is not None and ctx._tool_call.tool_name == outer_name else None
    sent = tool_args if asked is None else asked.args_as_dict()
    function = _function_of(tool)

    async def run(edited: Json) -> Any:
        changes = codec.changes = RunChanges(was_approved=ctx.tool_call_approved)
        # With a count of its own, the call's usage can be told from that of calls that run beside it.
        usage_before = copy(ctx.usage)
        call_ctx = guard_run_context(replace(ctx, usage=copy(ctx.usage)), unit_noun="call", container_noun="block")
        try:
            with durable_unit_scope(), set_current_run_context(call_ctx), recording_unit_side_effects() as effects:
                arguments = tool_args if edited is None else await _validate(edited, call_ctx, tool)
                return reproducible(await toolset.call_tool(name, arguments, call_ctx, tool))
        except Exception as error:
            if is_answer_lost(error) and session.effect_of(recorded_name, function) != "read":
                raise AnswerLost from error
            if isinstance(error, UserError) and tool.tool_def.durable is False:
                error.add_note(f"durable=False applies only if the block has effects={{{recorded_name!r}: 'read'}}")
            raise
        finally:
            changes.side_effects = effects or None
            changes.usage = usage_added(usage_before, call_ctx.usage)

    provider_id = None if asked is None else asked.tool_call_id
    lost_answers = 0
    while True:
        codec = CallCodec()
        with unit_bodies_run_here() as run_here:
            try:
                result = await session.call_async(
                    recorded_name,
                    describe_arguments(sent, tool_args, tool.tool_def.parameters_json_schema),
                    run,
                    provider_id=provider_id,
                    codec=codec,
                    function=function,
                    abandon_on=(AnswerLost,),
                    resumed=is_resumed(ctx),
                )
            except AnswerLost as lost:
                # The call was abandoned, and is asked for again. An idempotent call then runs with the same key, which
                # a retry by the model would not have. A write is unknown, so the session raises `Waiting`.
                lost_answers += 1
                is_write = session.effect_of(recorded_name, function) == "write"
                if not is_write and lost_answers > tool.max_retries:
                    problem = f"{recorded_name!r} gave no answer ({lost.__cause__})"
                    advice = "run the program again, which repeats the call with the same idempotency key"
                    await session.stop_async(Stopped("no_answer", f"{problem}; {advice}"))
                continue
            except Denied as denied:
                return ToolDenied(denied.message)
            except CallFailed as failed:
                raise ToolFailed(failed.message) from failed
            except Stopped:
                raise
            except Exception as error:
                if _is_request_for_this_approval(error, codec.changes, ctx):
                    continue
                await _apply_changes(codec.changes, ctx, run_here)
                raise
        await _apply_changes(codec.changes, ctx, run_here)
        return result


def _is_request_for_this_approval(error: Exception, changes: RunChanges | None, ctx: RunContext[Any]) -> bool:
    """A tool that raises `ApprovalRequired` runs again once it is approved, and the two calls are equal.

    A program that resumes with the approval has not asked for the first of them, so it is given that one first.
    """
    was_approved = changes is not None and changes.was_approved
    return isinstance(error, ApprovalRequired) and ctx.tool_call_approved and not was_approved


def _original_names(toolset: AbstractToolset[Any] | None, name: str, tool: Any) -> Iterator[str]:
    """The names that a tool had before each `prefixed` and `renamed` inside `toolset`."""
    while True:
        if isinstance(toolset, PrefixedToolset):
            name = name.removeprefix(f"{toolset.prefix}_")
            yield name
        elif isinstance(toolset, RenamedToolset):
            name = toolset.name_map.get(name, name)
            yield name

        if isinstance(toolset, WrapperToolset):
            toolset = toolset.wrapped
        elif isinstance(toolset, DynamicToolset):
            toolset = toolset._toolset
        elif isinstance(toolset, CombinedToolset) and hasattr(tool, "source_tool"):
            toolset, tool = tool.source_toolset, tool.source_tool
        else:
            return


async def _apply_changes(changes: RunChanges | None, ctx: RunContext[Any], run_here: set[str]) -> None:
    """`run_here` names the calls that ran live, whose events have been delivered already."""
    if changes is None:
        return
    if changes.usage is not None:
        ctx.usage.incr(changes.usage)
    await apply_unit_side_effects(ctx, changes.side_effects, run_here=run_here)


async def _validate(edited: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> dict[str, Any]:
    """A person's arguments get the same checks as the model's."""
    arguments: dict[str, Any] = tool.args_validator.validate_json(to_json(edited), context=ctx.validation_context)
    if tool.args_validator_func is not None:
        checked = tool.args_validator_func(ctx, **arguments)
        if inspect.isawaitable(checked):
            await checked
    return arguments


def _function_of(tool: ToolsetTool[Any]) -> object:
    """The user's function behind a tool, if it has one. It may be a `reseal.step`."""
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)
