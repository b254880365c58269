"""The sending half of a Wire, for a library whose writes must be awaited."""

import asyncio
import contextlib
from abc import ABC, abstractmethod

import anyio

from treadle.rpc.wire import HIGH_WATER, MAX_BACKLOG

LAST_CHANCE_SECONDS = 30.0


class Outbox(ABC):
    def __init__(self) -> None:
        self._pending: list[bytes] = []
        self._size = 0
        self._closed = False
        self._wake = asyncio.Event()
        self._room = asyncio.Event()
        self._pumping = anyio.CancelScope()

    @abstractmethod
    async def write(self, bodies: list[bytes]) -> None:
        """Waits while the client is not reading."""

    @property
    def congested(self) -> bool:
        return self._size > HIGH_WATER and not self._closed

    def send(self, body: bytes) -> None:
        if not self._closed:
            self._pending.append(body)
            self._size += len(body)
            self._wake.set()
            if self._size > MAX_BACKLOG:
                self._pumping.cancel()

    async def drained(self) -> None:
        while self.congested:
            self._room.clear()
            await self._room.wait()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._room.set()
        self._pumping.deadline = anyio.current_time() + LAST_CHANCE_SECONDS

    async def pump(self) -> bool:
        """Write until closed, and say whether the client took it all."""
        try:
            with self._pumping, contextlib.suppress(ConnectionError):
                while self._pending or not self._closed:
                    await self._wake.wait()
                    if not self._closed:
                        self._wake.clear()
                    bodies, size, self._pending = self._pending, self._size, []
                    await self.write(bodies)
                    self._size -= size
                    self._room.set()
                return True
            return False
        finally:
            self.close()
