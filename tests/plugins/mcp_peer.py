"""An MCP server made with the official SDK: on stdio, or on HTTP if given a listening socket."""

import os
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, ListRoots, MCPServer, Resolve
from mcp_types import ListRootsResult

server = MCPServer("peer")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="env.get")
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "I am new.", name="late")
    await ctx.notify_tools_changed()
    return "Grown."


@server.tool()
def header(name: str, ctx: Context) -> str:
    return ctx.request_context.request.headers[name]


def roots() -> ListRoots:
    return ListRoots()


@server.tool()
def root(listed: Annotated[ListRootsResult, Resolve(roots)]) -> str:
    return str(listed.roots[0].uri)


@server.tool()
def die() -> str:
    os._exit(9)


if len(sys.argv) > 1:
    import socket

    import uvicorn

    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
