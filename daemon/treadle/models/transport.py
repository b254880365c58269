"""An httpx transport for direct HTTP/1.1 connections, on the event loop's sockets and httptools.

httpx's own spends several times as much on each streamed token, and its pool is quadratic in the
number of connections. Proxies are left to it.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from typing import cast

import aiohappyeyeballs
import httptools
import httpx

from treadle.tools.network import is_loopback

IDLE_SECONDS = 90.0
MAX_HEAD = 256 * 1024
MAX_BUFFER = 64 * 1024

# After a change of network a connection dies in silence. These make it fail within a minute.
_PROBES = {
    "TCP_KEEPIDLE": 30,
    "TCP_KEEPALIVE": 30,  # macOS's name for the same
    "TCP_KEEPINTVL": 10,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 60_000,
}

_Origin = tuple[str, str, int]


class _Connection(asyncio.Protocol):
    """One socket, with at most one response on its way. The `on_` methods are the parser's."""

    wire: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._waiter: asyncio.Future[None] | None = None
        self._body: list[bytes] = []
        self._unread = 0
        self._error: str | None = None
        self._complete = True
        self.headers: list[tuple[bytes, bytes]] = []
        self.status = 0
        self.heard = False
        self.reusable = False

    def send(self, head: bytes, body: bytes) -> None:
        self.headers, self.status, self._unread = [], 0, 0
        self._complete = self.heard = self.reusable = False
        self.wire.writelines((head, body))

    async def read_head(self) -> None:
        while not self.status:
            await self._wait()

    async def read(self) -> bytes:
        """All of the body that has come since the last call. Empty at its end."""
        while not self._body and not self._complete:
            await self._wait()
        data = b"".join(self._body)
        self._body.clear()
        if self._unread > MAX_BUFFER and not self.wire.is_closing():
            self.wire.resume_reading()
        self._unread = 0
        return data

    def _wait(self) -> asyncio.Future[None]:
        if self._error:
            raise httpx.ReadError(self._error)
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _fail(self, why: str) -> None:
        self._error = self._error or why
        self.reusable = False
        self.wire.abort()
        self._wake()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.wire = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._complete:  # such as a 408 on an idle connection
            return self._fail("the server spoke out of turn")
        self.heard = True
        self._unread += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            return self._fail(f"the answer is not HTTP: {error}")
        if not self._body and self._unread > MAX_HEAD:
            return self._fail("the answer's headers are too long")
        if self._body and self._unread > MAX_BUFFER:
            self.wire.pause_reading()
        return self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        framed = any(
            n.lower() in (b"content-length", b"transfer-encoding") for n, _ in self.headers
        )
        if self.status and not (framed or exc or self._error):
            self._complete = True
        self._fail(str(exc or "the server closed the connection"))

    def on_message_begin(self) -> None:
        if self._complete:
            raise ValueError("a second response")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
        else:
            self.headers.clear()

    def on_body(self, data: bytes) -> None:
        self._body.append(data)

    def on_message_complete(self) -> None:
        if self.status:
            self._complete = True
            self.reusable = self._parser.should_keep_alive()

    @property
    def drained(self) -> bool:
        return self.reusable and not self._body and not self.wire.get_write_buffer_size()


class _Body(httpx.AsyncByteStream):
    def __init__(self, connection: _Connection, release: Callable[[], None]) -> None:
        self._connection = connection
        self._release = release

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self._connection.read():
            yield data

    async def aclose(self) -> None:
        self._release()


class Transport(httpx.AsyncBaseTransport):
    """Honours only the `connect` timeout. Callers set their own deadlines for the rest."""

    def __init__(self, context: Callable[[], ssl.SSLContext]) -> None:
        self._context = context
        self._idle: dict[_Origin, dict[_Connection, asyncio.TimerHandle]] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        origin = (
            url.scheme,
            url.raw_host.decode(),
            url.port or (443 if url.scheme == "https" else 80),
        )
        lines = [b"%s %s HTTP/1.1" % (request.method.encode(), url.raw_path)]
        lines += map(b": ".join, request.headers.raw)
        if any(b"\r" in line or b"\n" in line for line in lines):
            raise httpx.LocalProtocolError("a header holds a line break")
        head = b"\r\n".join(lines) + b"\r\n\r\n"
        if connection := self._take(origin):
            try:
                return await self._exchange(origin, connection, head, request.content)
            except httpx.ReadError:
                if connection.heard:  # otherwise the server had just closed it as idle
                    raise
        connection = await self._connect(
            origin, request.extensions.get("timeout", {}).get("connect")
        )
        return await self._exchange(origin, connection, head, request.content)

    async def aclose(self) -> None:
        for origin in list(self._idle):
            while connection := self._take(origin):
                connection.wire.abort()

    async def _connect(self, origin: _Origin, seconds: float | None) -> _Connection:
        scheme, host, port = origin
        context = self._context() if scheme == "https" else None
        try:
            async with asyncio.timeout(seconds):
                loop = asyncio.get_running_loop()
                addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                sock = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
                if not is_loopback(host):
                    _probe(sock)
                _, connection = await loop.create_connection(
                    _Connection, sock=sock, ssl=context, server_hostname=host if context else None
                )
                return connection
        except TimeoutError:
            raise httpx.ConnectTimeout("connecting timed out") from None
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(str(error)) from None

    async def _exchange(
        self, origin: _Origin, connection: _Connection, head: bytes, body: bytes
    ) -> httpx.Response:
        try:
            connection.send(head, body)
            await connection.read_head()
        except BaseException:
            connection.wire.abort()
            raise
        stream = _Body(connection, lambda: self._release(origin, connection))
        return httpx.Response(connection.status, headers=connection.headers, stream=stream)

    def _take(self, origin: _Origin) -> _Connection | None:
        idle = self._idle.get(origin)
        while idle:
            connection, timer = idle.popitem()
            timer.cancel()
            if connection.reusable and not connection.wire.is_closing():
                return connection
        return None

    def _release(self, origin: _Origin, connection: _Connection) -> None:
        if not connection.drained:
            return connection.wire.abort()
        timer = asyncio.get_running_loop().call_later(
            IDLE_SECONDS, self._expire, origin, connection
        )
        self._idle.setdefault(origin, {})[connection] = timer
        return None

    def _expire(self, origin: _Origin, connection: _Connection) -> None:
        del self._idle[origin][connection]
        connection.wire.abort()


def _probe(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _PROBES.items():
        with contextlib.suppress(AttributeError, OSError):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
