"""A shop as an MCP server over stdio. Run it as `python mcp_shop.py PAYMENTS_FILE`."""

import sys
from pathlib import Path

from mcp.server.fastmcp import FastMCP

server = FastMCP("shop", log_level="ERROR")


@server.tool()
def stock() -> str:
    """Count the bread."""
    return "12 loaves"


@server.tool()
def pay(supplier: str, cents: int) -> str:
    """Pay a supplier."""
    if cents <= 0:
        raise ValueError("the amount must be positive")
    with Path(sys.argv[1]).open("a") as payments:
        payments.write(f"{supplier} {cents}\n")
    return f"paid {supplier} {cents}"


if __name__ == "__main__":
    server.run()
