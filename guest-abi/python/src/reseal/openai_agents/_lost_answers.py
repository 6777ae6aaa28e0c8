"""Recognises a call that was cut off, and so may have had its effect.

The SDK reports such a call to the model as an error, and the model may ask for it again. That could repeat a write.
"""

import re

from agents import AgentsException, FunctionTool, ToolTimeoutError, UserError
from agents.exceptions import MCPToolCancellationError

from .._durable import mcp

# The SDK replaces an HTTP error with a `UserError`, and often drops its cause, so only the message says what happened.
_HTTP_FAILURE = re.compile(r"': (Connection lost|Connection timeout|Request failed|HTTP error (408|5\d\d))")


def is_answer_lost(tool: FunctionTool, error: BaseException) -> bool:
    """Whether `error` reports the tool's own `timeout`, or an MCP server that did not answer."""
    if isinstance(error, ToolTimeoutError):
        return error.tool_name == tool.name
    if tool._mcp_server_ref is None:
        return False
    if isinstance(error, UserError):
        return _HTTP_FAILURE.search(error.message) is not None
    if mcp.is_mcp_error(error):
        return mcp.reports_no_answer(error)
    # The SDK wraps any other failure of the transport in a plain `AgentsException`.
    return type(error) in (AgentsException, MCPToolCancellationError)


def is_sent_again(tool: FunctionTool) -> bool:
    """Whether the SDK itself would repeat the call if its answer were lost."""
    server = None if tool._mcp_server_ref is None else tool._mcp_server_ref()
    return getattr(server, "max_retry_attempts", 0) != 0
