"""Tells a run that starts from its prompt from one that Pydantic AI resumes from a saved history."""

from typing import Any

from pydantic_ai import ModelResponse, RetryPromptPart, RunContext, ToolReturnPart


def is_resumed(ctx: RunContext[Any]) -> bool:
    """Whether the run was given a history with unanswered calls, as it is with `deferred_tool_results`.

    Such a run starts with those calls, and never asks for the steps before them.
    """
    unanswered: set[str] = set()
    for message in ctx.messages:
        if message.run_id == ctx.run_id:
            break
        if isinstance(message, ModelResponse):
            unanswered = {call.tool_call_id for call in message.tool_calls}
        else:
            answers = [part for part in message.parts if isinstance(part, ToolReturnPart | RetryPromptPart)]
            unanswered -= {answer.tool_call_id for answer in answers}
    return bool(unanswered)
