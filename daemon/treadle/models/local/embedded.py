"""Starts a model's server when a run needs it, and stops it when idle."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

import anyio

from treadle.children import Child, Children
from treadle.config.settings import Settings
from treadle.models.base import ModelError
from treadle.models.spawn import spawn_module
from treadle.protocol.base import Json, decode

IDLE_SECONDS = 600.0
CHECK_SECONDS = 30.0

PASSED_ON = re.compile(
    r"(HF|HUGGINGFACE|SSL_CERT|GGML|CUDA|OMP)_\w+|HOME|PATH|TMPDIR|XDG_CACHE_HOME|(?i:\w+_proxy)"
)

Notice = Callable[[str], None]


@dataclass
class Server:
    """One model's server, running or not."""

    child: Child | None = None
    ready: Json = field(default_factory=dict)
    """What the child reported: `address`, `key`, `window` and `small`."""
    users: list[Notice] = field(default_factory=list)
    used_at: float = 0.0
    lock: anyio.Lock = field(default_factory=anyio.Lock)

    async def stop(self) -> None:
        child, self.child, self.ready = self.child, None, {}
        if child:
            await child.stop()


class Embedded:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._servers: dict[tuple[str, int], Server] = {}

    async def serve(self) -> None:
        try:
            while True:
                await anyio.sleep(CHECK_SECONDS)
                await self._stop_unused(IDLE_SECONDS)
        finally:
            for server in list(self._servers.values()):
                await server.stop()

    @contextlib.asynccontextmanager
    async def running(self, name: str, settings: Settings, notice: Notice) -> AsyncIterator[Json]:
        """The server's report. Cancelling the start stops it, download and all."""
        config = settings.config.models.get(name)
        window = settings.config.context_tokens or (config and config.context_tokens) or 0
        source = locate(name, settings)
        server = self._servers.setdefault((source, window), Server())
        server.users.append(notice)
        try:
            async with server.lock:
                if not (server.child and server.child.signal(0)):
                    await server.stop()
                    await self._stop_unused(0)  # two models may not fit in memory
                    await self._start(server, [source, str(window)], settings)
            yield server.ready
        finally:
            server.users.remove(notice)
            server.used_at = anyio.current_time()

    async def _stop_unused(self, seconds: float) -> None:
        for server in list(self._servers.values()):
            if not server.users and anyio.current_time() - server.used_at >= seconds:
                await server.stop()

    async def _start(self, server: Server, arguments: list[str], settings: Settings) -> None:
        env = {name: value for name, value in settings.env.items() if PASSED_ON.fullmatch(name)}
        # Threads that spin while they wait make it ten times slower when the machine is busy.
        env.setdefault("OMP_WAIT_POLICY", "passive")
        log = settings.data / "logs" / "local-model.log"
        log.parent.mkdir(exist_ok=True)
        reading, writing = os.pipe()
        lines = asyncio.StreamReader()
        with open(writing, "wb") as out, log.open("wb") as err:
            pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
                lambda: asyncio.StreamReaderProtocol(lines), os.fdopen(reading, "rb")
            )
            server.child = spawn_module(
                self._children, "local.serve", arguments, env, out.fileno(), err.fileno()
            )
        try:
            async for line in lines:
                report = decode(line)
                if "address" in report:
                    server.ready = report
                    return
                if "reason" in report:
                    raise ModelError(report["reason"], report["message"])
                for notice in server.users:
                    notice(report["message"])
            why = (
                f"The model's server stopped as it started, perhaps for want of memory. See {log}."
            )
            raise ModelError("provider-error", why)
        finally:
            pipe.close()
            if not server.ready:
                await server.stop()


def locate(name: str, settings: Settings) -> str:
    """An absolute path, or else a name on the hub.

    A folder must be written as a path, so that a workspace can't stand in for a hub repository.
    """
    source = name.removeprefix("local/")
    if source.startswith("~/"):
        source = settings.env.get("HOME", "~") + source[1:]
    if source.startswith(("/", "./", "../")):
        return str(settings.workspace / source)
    if source.lower().endswith(".gguf"):
        for path in (settings.workspace / source, settings.workspace / f"/{source}"):
            if os.path.isfile(path):
                return str(path)
        if source.count("/") < 2:
            return str(settings.workspace / source)
    return source
