"""Recognises a call that was cut off, and so may have had its effect.

Pydantic AI asks the model to try such a call again. For a write, that could repeat it.
"""

from pydantic_ai import ModelRetry

from .._durable import mcp


class AnswerLost(Exception):
    """Takes the place of such a call's error, so that the call is abandoned instead of being sealed as a failure."""


def is_answer_lost(error: BaseException) -> bool:
    """Whether `error` reports a tool's own `timeout`, or an MCP server that did not answer."""
    if isinstance(error, ModelRetry) and isinstance(error.__context__, TimeoutError):
        # The tool's own code may also turn a timeout into a retry, and then it has judged that to be safe.
        if error.message.startswith("Timed out after "):
            return True
    return _is_mcp_answer_lost(error)


def _is_mcp_answer_lost(error: BaseException | None) -> bool:
    if error is None:
        return False
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_mcp_answer_lost, error.exceptions))
    if mcp.is_mcp_error(error):
        return mcp.reports_no_answer(error)
    return _is_mcp_answer_lost(error.__cause__)
