"""An MCP server on the official SDK, for the host's tests: `server.py stdio` or `server.py http`.

It runs on both releases that install.sh installs. Over HTTP, its URL is the first line of stdout.
"""

import argparse
import os
import socket
from typing import Any

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

NAME = "reseal-test"
TOOLS_PER_PAGE = 2


def tool(name: str, description: str, /, **arguments: str) -> dict[str, Any]:
    properties = {argument: {"type": kind} for argument, kind in arguments.items()}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return {"name": name, "description": description, "inputSchema": schema}


def offered_tools() -> list[dict[str, Any]]:
    tools = [
        {**tool("echo", "Return the text.", text="string"), "annotations": {"readOnlyHint": True}},
        tool("add", "Add two numbers.", a="number", b="number"),
        tool("fail", "Fail."),
        tool("files.read", "Read a file.", name="string"),
        tool("append", "Append a line to a file.", path="string", text="string"),
        tool("crash", "Append a line to a file, then exit with no reply.", path="string"),
        tool("env", "Return an environment variable.", name="string"),
    ]
    if os.path.exists(os.environ.get("EXTRA_TOOL_FILE", "")):
        tools.append(tool("extra", "Come and go."))
    return tools


def list_tools(params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    tools = offered_tools()
    start = int(params.cursor) if params and params.cursor else 0
    end = start + TOOLS_PER_PAGE
    # The releases name their fields differently, but both read the wire's names.
    page = {"tools": tools[start:end], "nextCursor": str(end) if end < len(tools) else None}
    return types.ListToolsResult.model_validate(page)


def append_line(path: str, line: str) -> None:
    with open(path, "a", encoding="utf-8") as file:
        file.write(line + "\n")


def text_result(text: str, *, error: bool = False) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": error}


def run_tool(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    match name, arguments:
        case "echo", {"text": text}:
            return text_result(text)
        case "add", {"a": a, "b": b}:
            return {"content": [], "structuredContent": {"sum": a + b}}
        case "fail", _:
            return text_result("this tool always fails", error=True)
        case "files.read", {"name": file}:
            return text_result(f"contents of {file}")
        case "append", {"path": path, "text": text}:
            append_line(path, text)
            return text_result("appended")
        case "crash", {"path": path}:
            append_line(path, "crashed")
            # An exception would be caught by the SDK and sent as a reply.
            os._exit(1)
        case "env", {"name": variable}:
            return text_result(os.environ.get(variable, "unset"))
        case "extra", _:
            return text_result("extra")
    return text_result(f"no tool {name} takes the arguments {sorted(arguments)}", error=True)


def call_tool(params: types.CallToolRequestParams) -> types.CallToolResult:
    return types.CallToolResult.model_validate(run_tool(params.name, params.arguments or {}))


def current_server() -> Server:
    async def on_list_tools(_context: object, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return list_tools(params)

    async def on_call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        return call_tool(params)

    return Server(NAME, on_list_tools=on_list_tools, on_call_tool=on_call_tool)


def legacy_server() -> Server:
    async def on_list_tools(request: types.ListToolsRequest) -> types.ServerResult:
        return types.ServerResult(list_tools(request.params))

    async def on_call_tool(request: types.CallToolRequest) -> types.ServerResult:
        return types.ServerResult(call_tool(request.params))

    server = Server(NAME)
    server.request_handlers.update({types.ListToolsRequest: on_list_tools, types.CallToolRequest: on_call_tool})
    return server


async def serve_stdio(server: Server) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def serve_http(server: Server) -> None:
    manager = StreamableHTTPSessionManager(server)
    config = uvicorn.Config(
        manager.handle_request, interface="asgi3", lifespan="off", log_level="warning", timeout_graceful_shutdown=1
    )
    # The socket already listens, so a client may connect as soon as it has read the URL.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
        async with manager.run():
            await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    transports = {"stdio": serve_stdio, "http": serve_http}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transport", choices=transports)
    # Only the legacy SDK registers handlers through decorators such as this one.
    make_server = legacy_server if hasattr(Server, "call_tool") else current_server
    anyio.run(transports[parser.parse_args().transport], make_server())
