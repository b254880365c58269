"""Carries whole messages to and from another process, without ever blocking the daemon."""

import asyncio
import os
import socket
from collections.abc import Callable
from typing import Protocol, Self

import anyio

from treadle.rpc.framing import MAX_MESSAGE, Framing, FramingError, Style

HIGH_WATER = 1024 * 1024
MAX_BACKLOG = 4 * MAX_MESSAGE


class Wire(Protocol):
    """`send` never waits. Whoever has much to send watches `congested` and awaits `drained`."""

    @property
    def congested(self) -> bool: ...

    def send(self, body: bytes) -> None: ...

    async def drained(self) -> None:
        """Return when there is room again, or the wire has closed."""

    async def read(self, receive: Callable[[bytes], None]) -> None:
        """Pass on each message until the input ends. May raise FramingError."""

    def close(self) -> None:
        """Close, after what was already sent."""


class Stream(asyncio.Protocol):
    """A Wire on a socket or two pipes. Messages sent in one tick of the loop share one write."""

    def __init__(self, style: Style | None) -> None:
        self._framing = Framing(style)
        self._loop = asyncio.get_running_loop()
        self._input: asyncio.ReadTransport
        self._output: asyncio.WriteTransport
        self._receive: Callable[[bytes], None] | None = None
        self._early: list[bytes] = []
        self._error: FramingError | None = None
        self._ended = anyio.Event()
        self._pending: list[bytes] = []
        self._pending_size = 0
        self._room: anyio.Event | None = None

    @classmethod
    async def on_socket(cls, sock: socket.socket, style: Style | None = None) -> Self:
        stream = cls(style)
        transport, _ = await stream._loop.connect_accepted_socket(lambda: stream, sock)
        stream._input = stream._output = transport
        stream._output.set_write_buffer_limits(HIGH_WATER)
        return stream

    @classmethod
    async def on_pipes(cls, read: int, write: int, style: Style | None = None) -> Self:
        """Takes over both descriptors."""
        stream = cls(style)
        loop = stream._loop
        source, sink = os.fdopen(read, "rb", 0), os.fdopen(write, "wb", 0)
        try:
            stream._output, _ = await loop.connect_write_pipe(lambda: stream, sink)
            stream._output.set_write_buffer_limits(HIGH_WATER)
            stream._input, _ = await loop.connect_read_pipe(lambda: stream, source)
        except BaseException:
            source.close()
            if output := getattr(stream, "_output", None):
                output.close()
            raise
        return stream

    async def read(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive
        while self._early:
            self.data_received(self._early.pop(0))
        await self._ended.wait()
        if self._error:
            raise self._error

    def data_received(self, data: bytes) -> None:
        if self._receive is None:
            self._early.append(data)
        elif self._error is None:
            try:
                for body in self._framing.feed(data):
                    self._receive(body)
            except FramingError as error:
                self._error = error
                self._ended.set()

    def eof_received(self) -> bool:
        self._ended.set()
        return True  # answers may still be owed

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended.set()
        self.resume_writing()

    @property
    def congested(self) -> bool:
        return self._room is not None

    def pause_writing(self) -> None:
        self._room = self._room or anyio.Event()

    def resume_writing(self) -> None:
        if self._room:
            self._room.set()
            self._room = None

    async def drained(self) -> None:
        while self._room:
            await self._room.wait()

    def send(self, body: bytes) -> None:
        if not self._pending:
            self._loop.call_soon(self._flush)
        self._pending.append(self._framing.frame(body))
        self._pending_size += len(body)
        if self._pending_size > HIGH_WATER:
            self._flush()

    def _flush(self) -> None:
        data = b"".join(self._pending)
        self._pending.clear()
        self._pending_size = 0
        if data and not self._output.is_closing():
            self._output.write(data)
            if self._room and self._output.get_write_buffer_size() > MAX_BACKLOG:
                self._output.abort()

    async def flushed(self) -> None:
        """After `close`: wait until the other side has taken what was sent, or never will."""
        while self._output.get_write_buffer_size():
            await anyio.sleep(0.01)

    def close(self) -> None:
        self._flush()
        self._input.close()
        self._output.close()
        self._ended.set()
        if self._output.get_write_buffer_size():
            self._loop.call_later(30, self._output.abort)  # the other side may never read it
