"""One life of a plugin: the requests that it is serving, each under a deadline that can pause."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import anyio

from treadle.plugins.spawn import Spawned
from treadle.protocol.base import Shape
from treadle.rpc.peer import Peer

Chain = tuple[str, ...]


class Abandoned(Exception):
    """The request that a plugin was serving has been cancelled, or has timed out."""


class Pending:
    """A request that the plugin has yet to answer."""

    def __init__(self, session_id: str | None, chain: Chain, seconds: float) -> None:
        self.session_id = session_id
        self.chain = chain
        self.deadline = anyio.CancelScope(deadline=anyio.current_time() + seconds)
        self._left = seconds
        self._waits: set[anyio.CancelScope] = set()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock while the plugin waits on the daemon. Raises Abandoned."""
        if not self._waits:
            self._left = self.deadline.deadline - anyio.current_time()
            self.deadline.deadline = math.inf
        try:
            with anyio.CancelScope() as wait:
                self._waits.add(wait)
                yield
        finally:
            self._waits.discard(wait)
            if not self._waits:
                self.deadline.deadline = anyio.current_time() + self._left
        if wait.cancelled_caught:
            raise Abandoned

    def abandon(self) -> None:
        for wait in self._waits:
            wait.cancel()


class Process:
    def __init__(self, spawned: Spawned) -> None:
        self.spawned = spawned
        self.peer = Peer(spawned.wire)
        self.pending: dict[int, Pending] = {}
        self.initialized = False
        self.retired = False
        self._holds = 0

    async def request(
        self, method: str, params: Shape, seconds: float, session_id: str | None, chain: Chain = ()
    ) -> Any:
        """The result, or TimeoutError, RemoteError or Disconnected."""
        msg_id = self.peer.next_id()
        self.pending[msg_id] = pending = Pending(session_id, chain, seconds)
        self.hold()
        try:
            with pending.deadline:
                return await self.peer.request(method, params, msg_id)
            raise TimeoutError
        except BaseException:
            pending.abandon()
            raise
        finally:
            del self.pending[msg_id]
            self.release()

    def hold(self) -> None:
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        if self.retired and not self._holds:
            self.peer.close()

    def retire(self) -> None:
        """End once nobody is in the middle of something: other sessions may be well served."""
        self.retired = True
        self.hold()
        self.release()
