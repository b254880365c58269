"""The Model Context Protocol: the daemon's tools, and the agent itself as one more."""

import anyio
from pydantic import Field

from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.errors import InvalidParams, Problem
from treadle.server.connection import Connection
from treadle.server.mcp.agent import AgentTool
from treadle.server.mcp.client import HANDSHAKE, META, SERVER, STATELESS, Client, Request
from treadle.server.native import LINGER

OFFER = {
    "capabilities": {"tools": {"listChanged": True}},
    "instructions": "These tools act on one workspace, under the user's treadle rules. "
    "What those rules would ask about is denied.",
}
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


class Initialize(Request):
    protocol_version: str


class ListTools(Request):
    cursor: None = None
    """There is only one page."""


class CallTool(Request):
    name: str
    arguments: Json | None = None


class Listen(Request):
    notifications: Json = Field(default_factory=dict)


async def serve(connection: Connection) -> None:
    client = Client(connection.wire)
    server = Server(connection, client)
    connection.tools_changed = server.tools_changed
    client.on_end = connection.cancel_tied_runs
    client.on("initialize", server.initialize, Initialize)
    client.on("server/discover", server.discover, Request)
    client.on("ping", lambda request: request.answer({}), Request)
    client.on("tools/list", server.list_tools, ListTools)
    client.on("tools/call", server.call_tool, CallTool)
    client.on("subscriptions/listen", server.listen, Listen)
    await client.serve(LINGER)


class Server:
    def __init__(self, connection: Connection, client: Client) -> None:
        self._connection = connection
        self._client = client
        self._agent = AgentTool(connection, client)
        self._listeners: list[Json] = []
        self._listed: list[ToolSpec] | None = None

    def initialize(self, request: Initialize) -> Json:
        self._client.initialized = True
        wanted = request.protocol_version
        version = wanted if wanted in HANDSHAKE else HANDSHAKE[0]
        return {"protocolVersion": version, "serverInfo": SERVER, **OFFER}

    def discover(self, request: Request) -> Json:
        return request.answer({"supportedVersions": [STATELESS], **OFFER}, **UNCACHED)

    async def list_tools(self, request: ListTools) -> Json:
        self._listed = tools = await self._connection.tools(self._connection.session(None))
        own = self._agent.spec
        listed = [*(tool for tool in tools if tool.name != own.name), own]
        return request.answer({"tools": listed}, **UNCACHED)

    async def call_tool(self, request: CallTool) -> Json:
        connection, arguments = self._connection, request.arguments or {}
        try:
            if request.name == self._agent.spec.name:
                result = await self._agent.call(arguments, request.meta.get("progressToken"))
            else:
                session = connection.session(None)
                result = await connection.call_tool(session, request.name, arguments)
                # Nothing watches for new plugins, so a call is what finds them.
                toolbox = session.latest and session.latest.toolbox
                if toolbox and toolbox.specs() != self._listed:
                    self.tools_changed()
        except InvalidParams:
            raise
        except Problem as problem:  # such as bad config, which the model can tell its user
            result = ToolResult.error(str(problem))
        return request.answer(result.model_dump())

    async def listen(self, request: Listen) -> None:
        tag = {"_meta": {f"{META}subscriptionId": self._client.msg_id}}
        wanted = request.notifications.get("toolsListChanged") is True
        agreed = {"notifications": {"toolsListChanged": True} if wanted else {}}
        self._client.notify("notifications/subscriptions/acknowledged", tag | agreed)
        if wanted:
            self._listeners.append(tag)
        try:
            await anyio.sleep_forever()
        finally:
            if wanted:
                self._listeners.remove(tag)

    def tools_changed(self) -> None:
        """Once is enough, until the client lists them again."""
        if self._listed is not None:
            self._listed = None
            untagged: list[Json] = [{}] if self._client.initialized else []
            for params in (*untagged, *self._listeners):
                self._client.notify("notifications/tools/list_changed", params)
