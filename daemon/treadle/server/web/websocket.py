"""The native protocol on a WebSocket: one JSON-RPC message in each of its messages."""

from collections.abc import Callable

import anyio
from aiohttp import WSCloseCode, WSMsgType, web

from treadle.protocol.errors import InvalidParams
from treadle.rpc.framing import MAX_MESSAGE
from treadle.server.daemon import Daemon
from treadle.server.listener import converse
from treadle.server.web.outbox import Outbox

PING_SECONDS = 60.0
GOODBYE_SECONDS = 0.5


class SocketWire(Outbox):
    def __init__(self) -> None:
        super().__init__()
        self.socket = web.WebSocketResponse(
            protocols=["treadle"],
            heartbeat=PING_SECONDS,
            compress=False,
            max_msg_size=MAX_MESSAGE,
            decode_text=False,
        )

    async def write(self, bodies: list[bytes]) -> None:
        for body in bodies:
            await self.socket.send_frame(body, WSMsgType.TEXT)

    async def read(self, receive: Callable[[bytes], None]) -> None:
        async for message in self.socket:
            if message.type is WSMsgType.TEXT or message.type is WSMsgType.BINARY:
                receive(message.data)


async def websocket(
    request: web.Request, daemon: Daemon, cwd: str, env: dict[str, str]
) -> web.StreamResponse:
    wire = SocketWire()
    if not wire.socket.can_prepare(request):
        raise InvalidParams("This address is for WebSocket. For plain HTTP, POST to /agent/chat.")
    await wire.socket.prepare(request)
    code = WSCloseCode.GOING_AWAY
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(converse, daemon, wire, "native", cwd, env)
            code = WSCloseCode.OK if await wire.pump() else WSCloseCode.TRY_AGAIN_LATER
            group.cancel_scope.cancel()
    finally:
        with anyio.move_on_after(GOODBYE_SECONDS, shield=True) as goodbye:
            await wire.socket.close(code=code)
        if goodbye.cancelled_caught and request.transport:
            request.transport.abort()
    return wire.socket
