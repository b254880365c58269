"""The daemon's own life: who is connected, and when it should leave."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator

import anyio

from treadle.protocol.errors import Problem
from treadle.protocol.requests import DaemonStatus
from treadle.server.lsp.documents import Documents
from treadle.sessions.registry import Registry
from treadle_client.home import Home, __version__, build

MAX_CONNECTIONS = 1000
DRAIN_SECONDS = 30.0
"""How long runs may go on after SIGTERM."""
SWEEP_SECONDS = 30.0


class Daemon:
    def __init__(self, home: Home, registry: Registry, idle_seconds: float | None) -> None:
        self.home = home
        self.registry = registry
        self.editors = Documents()
        self.connections = 0
        self.listen: str | None = None
        self._idle_seconds = idle_seconds
        self._build = build()
        self._outdated = False
        self._socket = os.stat(home.socket)
        self._started = self._used = time.monotonic()
        self._deadline = float("inf")
        self._changed = anyio.Event()

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        if self.connections >= MAX_CONNECTIONS:
            raise Problem(f"The daemon already has its limit of {MAX_CONNECTIONS:,} connections.")
        self.connections += 1
        try:
            yield
        finally:
            self.connections -= 1
            self._used = time.monotonic()
            if self._outdated:
                self._changed.set()

    def makes_way_for(self, client_build: str | None) -> bool:
        """Note an upgrade, and say whether this daemon leaves for it at once.

        One that a person or systemd started in the foreground is theirs to restart.
        """
        if client_build not in (None, self._build) and self._idle_seconds is not None:
            self._outdated = True
            self._changed.set()
        if self._outdated and self._unused:
            self.stop(0)
        return self.registry.draining and not self.registry.runs

    @property
    def _unused(self) -> bool:
        return not self.connections and not self.registry.busy

    def stop(self, patience: float) -> None:
        """Take no more runs. Interrupt those that are left after `patience` seconds."""
        self.registry.draining = True
        self._deadline = min(self._deadline, time.monotonic() + patience)
        self._changed.set()

    async def serve(self) -> None:
        """Return when it is time to exit, with every run ended."""
        while not self._done():
            leaving = self.registry.draining or (self._outdated and not self.connections)
            pause = 0.05 if leaving else min(SWEEP_SECONDS, self._idle_seconds or SWEEP_SECONDS)
            with anyio.move_on_after(pause):
                await self._changed.wait()
            self._changed = anyio.Event()
            self.registry.evict()
        await self.registry.interrupt()

    def _reachable(self) -> bool:
        try:
            return os.path.samestat(os.stat(self.home.socket), self._socket)
        except OSError:
            return False

    def _done(self) -> bool:
        now = time.monotonic()
        self._outdated |= not self._reachable()
        if self.registry.draining:
            return not self.registry.runs or now >= self._deadline
        if not self._unused:
            self._used = now
            return False
        return self._outdated or now - self._used >= (self._idle_seconds or float("inf"))

    def status(self) -> DaemonStatus:
        return DaemonStatus(
            pid=os.getpid(),
            socket=self.home.socket,
            version=__version__,
            uptime_seconds=round(time.monotonic() - self._started, 3),
            connections=self.connections,
            sessions=len(self.registry.loaded),
            runs=self.registry.runs,
            tasks=len(asyncio.all_tasks()),
            leaving=self.registry.draining or self._outdated,
            listen=self.listen,
        )
