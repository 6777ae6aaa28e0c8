"""Connects the adapter to the SDK's runner. Every replacement of a function of the SDK is in this file.

Wrapping an agent's own model and tools would not be enough. A `RunConfig` can replace the model, a hand-off can choose
its agent as it runs, and `as_tool` holds its agent in a closure. All of those pass through the functions below.
"""

import functools
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import agents
from agents import Agent, AgentBase, FunctionTool, InputGuardrail, Model, RunConfig, RunResultStreaming, Tool, UserError
from agents.run import AgentRunner
from agents.run_internal import run_loop, tool_execution

from .._errors import ResealError
from ..adapter import current, find_stop
from ._function_tools import call_function_tool, leaves_write_unknown
from ._history import with_recorded_history
from ._local_tools import with_recording
from ._model import RecordedModel
from ._resuming import starting_from

_lock = threading.Lock()
_is_installed = False


def install_hooks() -> None:
    """Installs all the hooks or none of them, once for each process."""
    global _is_installed
    # Each hook takes the SDK's own function as its first argument.
    hooks: list[tuple[Any, str, Callable[..., Any]]] = [
        (run_loop, "get_model", _get_model),
        (tool_execution, "_invoke_function_tool_with_metadata", _invoke_function_tool),
        (agents.tool, "maybe_invoke_function_tool_failure_error_function", _describe_failure),
        (AgentBase, "get_all_tools", _get_all_tools),
        (AgentRunner, "run", _run),
        (AgentRunner, "run_streamed", _run_streamed),
        (RunResultStreaming, "stream_events", _stream_events),
    ]
    with _lock:
        if _is_installed:
            return
        for owner, name, _ in hooks:
            if not hasattr(owner, name):
                problem = f"openai-agents {agents.__version__} has no {owner.__name__}.{name}, so it cannot be recorded"
                raise ResealError("unsupported", f"{problem}; run `pip install -U 'reseal[openai-agents]'`")
        for owner, name, hook in hooks:
            setattr(owner, name, _replacement(getattr(owner, name), hook))
        InputGuardrail.run_in_parallel = _ParallelOutsideBlocks()  # type: ignore[assignment]
        _is_installed = True


def _replacement(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    return replacement


class _ParallelOutsideBlocks:
    """Takes the place of `InputGuardrail.run_in_parallel`, so that in a block the model waits for its guardrails.

    Otherwise the two race. A sealed reply arrives at once, so after a restart it could win, and start a write that the
    guardrail had prevented.
    """

    def __get__(self, guardrail: InputGuardrail[Any] | None, _owner: type) -> bool:
        return guardrail is None or (bool(vars(guardrail).get("run_in_parallel", True)) and current() is None)

    def __set__(self, guardrail: InputGuardrail[Any], value: bool) -> None:
        vars(guardrail)["run_in_parallel"] = value


def _get_model(original: Callable[..., Model], agent: Agent[Any], run_config: RunConfig) -> Model:
    session = current()
    if session is None:
        return original(agent, run_config)
    return RecordedModel(session, agent, run_config, find_model=original)


async def _invoke_function_tool(original: Callable[..., Any], **invocation: Any) -> Any:
    session = current()
    if session is None:
        return await original(**invocation)
    return await call_function_tool(session, original, **invocation)


async def _describe_failure(
    original: Callable[..., Any], *, function_tool: FunctionTool, error: BaseException, **options: Any
) -> Any:
    """Returns a message for the model, or `None` to let the error be raised."""
    session = current()
    if session is not None and leaves_write_unknown(session, function_tool, error):
        return None
    return await original(function_tool=function_tool, error=error, **options)


async def _get_all_tools(original: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Tool]:
    tools: list[Tool] = await original(*args, **kwargs)
    if current() is None:
        return tools
    return [with_recording(tool) for tool in tools]


async def _run(
    original: Callable[..., Any], runner: AgentRunner, starting_agent: Agent[Any], input: object, **options: Any
) -> Any:
    with starting_from(input), _raising_stops():
        return await original(runner, starting_agent, input, **_with_history(options))


def _run_streamed(
    original: Callable[..., Any], runner: AgentRunner, starting_agent: Agent[Any], input: object, **options: Any
) -> Any:
    with starting_from(input):
        return original(runner, starting_agent, input, **_with_history(options))


async def _stream_events(original: Callable[..., Any], *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    with _raising_stops():
        async with aclosing(original(*args, **kwargs)) as events:
            async for event in events:
                yield event


def _with_history(options: dict[str, Any]) -> dict[str, Any]:
    session = current()
    if session is None or options.get("session") is None:
        return options
    return {**options, "session": with_recorded_history(session, options["session"])}


@contextmanager
def _raising_stops() -> Iterator[None]:
    """The SDK wraps an error from a tool in a `UserError`. This lets the caller catch `Waiting` as itself."""
    try:
        yield
    except UserError as error:
        stop = find_stop(error)
        if stop is None:
            raise
        raise stop from stop.__cause__
