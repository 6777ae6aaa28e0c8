"""Records output functions, and the actions of a `Choices` output. They may have effects like any tool.

Pydantic AI's hooks do not say which function an output will run, or with which arguments. So the hooks only note the
output, and the two functions through which Pydantic AI calls the user's code are wrapped. The wrappers do nothing
unless an agent with `Durability` has noted an output inside a block.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from pydantic_ai import ModelRetry, RunContext, _output
from pydantic_ai._function_schema import FunctionSchema
from pydantic_ai._utils import strip_markdown_fences
from pydantic_ai.output import OutputContext
from pydantic_core import from_json, to_json

from .._durable import scope
from ..adapter import CallFailed, Denied, Json, Session
from ._arguments import describe_arguments
from ._codec import CallCodec, RunChanges, usage_added
from ._resuming import is_resumed
from ._tools import choose_name


@dataclass(frozen=True)
class Output:
    """An output that an agent is processing. `value` has been validated."""

    session: Session
    ctx: RunContext[Any]
    context: OutputContext
    value: Any

    def name_for(self, function: object) -> str:
        while isinstance(function, partial):
            function = function.func
        name = getattr(function, "__name__", "")
        tool_names = [] if self.context.tool_def is None else [self.context.tool_def.name]
        return choose_name(self.session, name if name.isidentifier() else "output", *tool_names)


_current_output: ContextVar[Output | None] = ContextVar("reseal_current_output", default=None)
# Pydantic AI validates a text and then processes it in the same task, but only the first step sees the text.
_latest_raw_output: ContextVar[str | dict[str, Any]] = ContextVar("reseal_latest_raw_output", default="")


def note_raw_output(content: str | dict[str, Any]) -> None:
    _latest_raw_output.set(content)


@contextmanager
def processing(output: Output | None) -> Iterator[None]:
    """Records the function or the action that `output` runs inside this context."""
    token = _current_output.set(output)
    try:
        yield
    finally:
        _current_output.reset(token)


async def _record(
    output: Output, function: object, arguments: Json, run_function: Callable[[Json], Awaitable[Any]]
) -> Any:
    ctx = output.ctx
    codec = CallCodec()
    is_live = False

    async def run(edited: Json) -> Any:
        nonlocal is_live
        is_live = True
        usage_before = copy(ctx.usage)
        try:
            with processing(None):
                return await run_function(edited)
        finally:
            codec.changes = RunChanges(usage=usage_added(usage_before, ctx.usage))

    tool_call = output.context.tool_call
    try:
        return await output.session.call_async(
            output.name_for(function),
            arguments,
            run,
            provider_id=None if tool_call is None else tool_call.tool_call_id,
            codec=codec,
            function=function,
            resumed=is_resumed(ctx),
        )
    except (Denied, CallFailed) as refusal:
        # There is no result to end the run with, so the model must try something else.
        raise ModelRetry(refusal.message) from refusal
    finally:
        if not is_live and codec.changes is not None and codec.changes.usage is not None:
            ctx.usage.incr(codec.changes.usage)


@dataclass(frozen=True)
class _RecordedFunction:
    """Takes the place of an output function's `FunctionSchema`, of which Pydantic AI only uses `call` here."""

    schema: FunctionSchema
    output: Output

    async def call(self, args: dict[str, Any], ctx: RunContext[Any]) -> Any:
        if ctx.partial_output:
            return await self._preview(args, ctx)

        async def run(edited: Json) -> Any:
            if edited is None:
                return await self.schema.call(args, ctx)
            validated = self.schema.validator.validate_json(to_json(edited), context=ctx.validation_context)
            return await self.schema.call(validated, ctx)

        arguments = describe_arguments(self._sent_arguments(), args, self.schema.json_schema)
        return await _record(self.output, self.schema.function, arguments, run)

    def _sent_arguments(self) -> dict[str, Any]:
        """The arguments as the model wrote them, with no defaults. A `TextOutput` has none."""
        context = self.output.context
        if context.tool_call is not None:
            return context.tool_call.args_as_dict()
        if context.object_def is None:
            return {}
        raw = _latest_raw_output.get()
        try:
            sent = from_json(strip_markdown_fences(raw)) if isinstance(raw, str) else raw
            # Only a union has no function name, and it puts its member's arguments in an envelope.
            return dict(sent if context.function_name is not None else sent["result"]["data"])
        except (ValueError, LookupError, TypeError):
            # The text was invalid, and a hook has supplied the arguments.
            return {}

    async def _preview(self, args: dict[str, Any], ctx: RunContext[Any]) -> Any:
        """Runs a read on part of a streamed output. Any other function waits for the whole output."""
        session = self.output.session
        name = self.output.name_for(self.schema.function)
        if not session.is_replay and name not in session.ask and session.effects.get(name) == "read":
            preview = _PreviewSession(session._protocol, session.name, is_replay=False)
            try:
                with scope.entered(scope.Scope(preview)), processing(None):
                    result = await self.schema.call(args, ctx)
                if not preview.was_used:
                    return result
            except Exception:
                if not preview.was_used:
                    raise
        # The agent skips a partial output for which this is raised.
        raise ModelRetry("this output function runs only on the complete output")


class _PreviewSession(Session):
    """Refuses every agent and step. Partial outputs depend on timing, so a restart could not ask for them again."""

    was_used = False

    def _check_usable(self) -> None:
        self.was_used = True
        raise RuntimeError("an agent or a step cannot run on a partial output")


_execute_function = _output.execute_output_function
_execute_action = _output.execute_choice_action


async def _execute_recorded_function(
    function_schema: FunctionSchema, *, run_context: RunContext[Any], **options: Any
) -> Any:
    output = _current_output.get()
    # An output validator may run another agent, whose output is not the one that was noted.
    if output is not None and output.ctx.run_id == run_context.run_id:
        function_schema = cast(FunctionSchema, _RecordedFunction(function_schema, output))
    return await _execute_function(function_schema, run_context=run_context, **options)


async def _execute_recorded_action(action: Callable[[], Any]) -> Any:
    output = _current_output.get()
    if output is None:
        return await _execute_action(action)

    async def run(edited: Json) -> Any:
        if edited is not None:
            raise ModelRetry("the action did not run, because a choice cannot be edited")
        return await _execute_action(action)

    return await _record(output, action, {"choice": output.value}, run)


_output.execute_output_function = _execute_recorded_function
_output.execute_choice_action = _execute_recorded_action
