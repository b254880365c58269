"""One connection to an MCP server. Only this module imports the official SDK, which is slow."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path

import anyio
import httpx
import httpx2
import mcp_types as types
from anyio.abc import TaskStatus
from mcp import Client
from mcp.client import Transport
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import FileUrl

from treadle.plugins.spawn import Spawned
from treadle.protocol.base import Json, decode
from treadle.protocol.content import Content, Image, Text, ToolResult, ToolSpec
from treadle.protocol.errors import Problem
from treadle.rpc.framing import MAX_MESSAGE, FramingError
from treadle.tools.network import authorities, proxy_for, tls_context
from treadle_client.home import __version__

START_SECONDS = 120.0  # a first `npx` or `uvx` downloads the server
MAX_TOOLS = 2000
MAX_UNREAD = 10_000


class McpLink:
    def __init__(self, workspace: Path, offer: Callable[[Sequence[ToolSpec]], None]) -> None:
        self.connected = False
        """It has been up, whether or not it still is."""
        self.lost: str | None = None
        """Why a call found it beyond use."""
        self._workspace = workspace
        self._offer = offer
        self._client: Client
        self._changed = anyio.Event()

    async def serve(self, transport: Transport, up: Callable[[], None]) -> None:
        """Connect, call `up`, and keep the tools current until the connection fails."""
        self._client = Client(
            transport,
            client_info=types.Implementation(name="treadle", version=__version__),
            message_handler=self._heard,
            list_roots_callback=self._roots,
            cache=None,
            validate_tool_results=False,
        )
        with anyio.move_on_after(START_SECONDS) as start:
            async with self._client, anyio.create_task_group() as tasks:
                if offered := self._client.server_capabilities.tools:
                    if offered.list_changed:
                        await tasks.start(self._listen)
                    self._offer(await self._list())
                start.deadline = math.inf
                self.connected = True
                up()
                while True:
                    await self._changed.wait()
                    if self.lost:
                        raise Problem(self.lost)
                    self._changed = anyio.Event()
                    self._offer(await self._list())
                    await anyio.sleep(0.1)  # changes come in bursts
        raise Problem(f"no answer in {START_SECONDS:g} s.")

    async def _roots(self, context: object) -> types.ListRootsResult:
        root = types.Root(uri=FileUrl(self._workspace.as_uri()), name=self._workspace.name)
        return types.ListRootsResult(roots=[root])

    async def _heard(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _listen(self, *, task_status: TaskStatus[None]) -> None:
        """Since 2026-07-28, a server tells of changes only to those who subscribe."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                listening = self._client.listen(tools_list_changed=True)
                changes = await stack.enter_async_context(listening)
            except (ListenNotSupportedError, MCPError):
                task_status.started()
                return
            task_status.started()
            async for _ in changes:
                self._changed.set()

    async def _list(self) -> list[ToolSpec]:
        specs: list[ToolSpec] = []
        cursor = None
        for _ in range(MAX_TOOLS):
            page = await self._client.list_tools(cursor=cursor)
            specs += map(_spec, page.tools)
            if len(specs) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return specs
        raise Problem(f"it lists more than the limit of {MAX_TOOLS:,} tools.")

    async def call(self, name: str, arguments: Json) -> ToolResult:
        try:
            result = await self._client.call_tool(name, arguments)
        except MCPError as error:
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                self.lost = str(error)
            # Servers refuse a forgotten session in many ways. Listing again finds out.
            self._changed.set()
            raise
        structured = result.structured_content
        return ToolResult(
            content=[_content(block) for block in result.content],
            structured_content=structured if isinstance(structured, dict) else None,
            is_error=bool(result.is_error),
        )


def _spec(tool: types.Tool) -> ToolSpec:
    hints = tool.annotations
    return ToolSpec(
        name=tool.name,
        description=tool.description or "",
        input_schema=tool.input_schema,
        annotations=hints.model_dump(by_alias=True, exclude_none=True) if hints else {},
    )


def _content(block: types.ContentBlock) -> Content:
    match block:
        case types.TextContent():
            return Text(text=block.text)
        case types.ImageContent():
            return Image(data=block.data, mime_type=block.mime_type)
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return Text(text=f"{resource.uri}:\n{resource.text}")
        case types.EmbeddedResource():
            return Text(text=f"[Binary data is left out: {block.resource.uri}]")
        case types.ResourceLink():
            return Text(text=f"[{block.name}]({block.uri})")
    return Text(text=f"[Content of type {block.type} is left out.]")


@contextlib.asynccontextmanager
async def over_http(
    url: str, headers: Mapping[str, str], env: Mapping[str, str]
) -> AsyncIterator[TransportStreams]:
    """By way of the proxy and certificate authorities of `env`, not those of the daemon."""
    async with (
        httpx2.AsyncClient(
            headers=dict(headers),
            timeout=httpx2.Timeout(30, read=None),  # calls have a deadline of their own
            verify=await anyio.to_thread.run_sync(tls_context, *authorities(env)),
            proxy=proxy_for(httpx.URL(url), env),
            trust_env=False,
        ) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE) as streams,
    ):
        yield streams


@contextlib.asynccontextmanager
async def over_stdio(spawned: Spawned) -> AsyncIterator[TransportStreams]:
    """The SDK's own stdio transport would leave the server running after the daemon's `kill -9`."""
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](MAX_UNREAD)
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    def receive(line: bytes) -> None:
        try:
            message = types.jsonrpc_message_adapter.validate_python(decode(line), by_name=False)
            heard.send_nowait(SessionMessage(message))
        except (ValueError, anyio.WouldBlock):
            spawned.log.stray(line)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            pass  # the client is leaving

    async def read() -> None:
        with contextlib.suppress(FramingError):
            await spawned.wire.read(receive)
        raise Problem(await spawned.obituary())

    async def write() -> None:
        async for each in to_send:
            await spawned.wire.drained()
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            spawned.wire.send(text.encode())

    with heard, incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
