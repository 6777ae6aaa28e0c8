"""Reads the errors of the MCP SDK, which is optional and so is never imported."""

# JSON-RPC's codes for a closed connection and a timeout, and the HTTP status that the MCP SDK 1.x uses for a timeout.
_CODES_WITHOUT_ANSWER = (-32000, -32001, 408)


def is_mcp_error(error: BaseException) -> bool:
    """Releases of the MCP SDK spell this class in two ways."""
    return type(error).__name__ in ("McpError", "MCPError")


def reports_no_answer(mcp_error: BaseException) -> bool:
    """Whether the server did not answer, so that the call may have had its effect."""
    return getattr(getattr(mcp_error, "error", mcp_error), "code", None) in _CODES_WITHOUT_ANSWER
