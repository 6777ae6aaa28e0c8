"""Records output functions. They may have effects like any tool, and they are how one agent hands off to another."""

from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelRetry, RunContext
from pydantic_ai._utils import strip_markdown_fences
from pydantic_ai.capabilities import WrapOutputProcessHandler, WrapOutputValidateHandler
from pydantic_ai.output import OutputContext
from pydantic_core import from_json, to_json

from ..adapter import CallFailed, Denied, Json, Session
from ._arguments import describe_arguments, members_of
from ._codec import CallCodec, RunChanges, usage_added
from ._resuming import is_resumed
from ._tools import choose_name


@dataclass(frozen=True)
class _RawOutput:
    """What the model sent for an output function, and the function that validated it."""

    content: str | dict[str, Any]
    validate: WrapOutputValidateHandler


# Pydantic AI validates an output and then processes it in the same task, but only the first step sees the raw output.
_latest_raw_output: ContextVar[_RawOutput] = ContextVar("reseal_latest_raw_output")


def note_raw_output(content: str | dict[str, Any], validate: WrapOutputValidateHandler) -> None:
    """Keeps the output that is being validated, for `record_output_function`."""
    _latest_raw_output.set(_RawOutput(content, validate))


async def record_output_function(
    session: Session, ctx: RunContext[Any], context: OutputContext, output: Any, handler: WrapOutputProcessHandler
) -> Any:
    """Records the function, with the output validators after it, as one call that has the function's name."""
    tool_names = [] if context.tool_def is None else [context.tool_def.name]
    if ctx.partial_output:
        name = choose_name(session, context.function_name or "output", *tool_names)
        if session.is_replay or name in session.ask or session.effects.get(name) != "read":
            # The agent skips a partial output for which this is raised.
            raise ModelRetry("this output function runs only on the complete output")
        return await handler(output)

    call = _TextCall(context, output) if context.object_def is None else _StructuredCall(context, output)
    codec = CallCodec()
    is_live = False

    async def run(edited: Json) -> Any:
        nonlocal is_live
        is_live = True
        usage_before = copy(ctx.usage)
        try:
            return await handler(output if edited is None else await call.validate(edited))
        finally:
            codec.changes = RunChanges(usage=usage_added(usage_before, ctx.usage))

    try:
        return await session.call_async(
            choose_name(session, call.name, *tool_names),
            call.arguments,
            run,
            provider_id=None if context.tool_call is None else context.tool_call.tool_call_id,
            codec=codec,
            resumed=is_resumed(ctx),
        )
    except (Denied, CallFailed) as refusal:
        # There is no result to end the run with, so the model must try something else.
        raise ModelRetry(refusal.message) from refusal
    finally:
        if not is_live and codec.changes is not None and codec.changes.usage is not None:
            ctx.usage.incr(codec.changes.usage)


class _TextCall:
    """A call of a `TextOutput` function, whose argument is recorded as `text`."""

    def __init__(self, context: OutputContext, output: str) -> None:
        self.name = context.function_name or "output"
        self.arguments = {"text": output}

    async def validate(self, edited: Json) -> str:
        match edited:
            case {"text": str() as text} if len(edited) == 1:
                return text
        raise ModelRetry(f'{self.name!r} did not run, because its edited arguments were not {{"text": "…"}}')


class _StructuredCall:
    """A call of a function whose arguments the model sent as JSON."""

    def __init__(self, context: OutputContext, output: Any) -> None:
        self._raw = _latest_raw_output.get()
        content = self._raw.content
        sent = from_json(strip_markdown_fences(content) or "{}") if isinstance(content, str) else content
        # Of a union in a native or prompted output, only the model's own JSON says which member it chose.
        self._is_union_member = context.output_type is None and context.function_name is None
        if self._is_union_member:
            self.name: str = sent["result"]["kind"]
            sent = sent["result"]["data"]
        else:
            self.name = context.function_name or "output"
        # A hook is given a function's only argument without its name.
        is_bare_value = len(sent) == 1 and sent.keys().isdisjoint(members_of(output))
        validated = dict.fromkeys(sent, output) if is_bare_value else members_of(output)
        schema = {} if context.object_def is None else context.object_def.json_schema
        self.arguments = describe_arguments(sent, validated, schema)

    async def validate(self, edited: Json) -> Any:
        content = {"result": {"kind": self.name, "data": edited}} if self._is_union_member else edited
        return await self._raw.validate(to_json(content).decode())
