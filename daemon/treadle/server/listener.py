"""Accepts clients on the Unix socket, and hands each to its dialect."""

import asyncio
import contextlib
import importlib
import json
import logging
import os
import socket
from dataclasses import dataclass, field, fields

import anyio

from treadle.protocol.errors import Problem
from treadle.rpc.wire import Stream, Wire
from treadle.server.connection import Connection
from treadle.server.daemon import Daemon
from treadle_client.launch import HELLO, WELCOME

DIALECTS = {name: f"treadle.server.{name}" for name in ("native", "acp", "mcp")}
"""Each module has `async serve(connection)`, and is imported when a client first speaks it."""
MAX_HELLO = 8 * 1024 * 1024

log = logging.getLogger(__name__)


@dataclass
class Hello:
    """What our own clients say first. Any other starts straight with the native protocol."""

    dialect: str = "native"
    cwd: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    build: str | None = None


async def converse(
    daemon: Daemon, wire: Wire, dialect: str, cwd: str | None, env: dict[str, str]
) -> int:
    """Serve one client to its end, and give its relay's exit status."""
    connection = Connection(daemon, wire, cwd, env)
    try:
        await importlib.import_module(DIALECTS[dialect]).serve(connection)
    finally:
        wire.close()
        await connection.close()
    return connection.exit_status


async def listen(daemon: Daemon, listener: socket.socket) -> None:
    listener.setblocking(False)
    async with anyio.create_task_group() as clients:
        while True:
            await anyio.wait_readable(listener)
            try:
                sock, _ = listener.accept()
            except OSError as error:  # such as too many open files
                log.warning("Can't accept a connection: %s", error)
                await anyio.sleep(0.1)
            else:
                clients.start_soon(_attend, daemon, sock)


async def _attend(daemon: Daemon, sock: socket.socket) -> None:
    stdio: list[int] = []
    try:
        sock.setblocking(False)
        await anyio.wait_readable(sock)
        hello = await _hear(sock, stdio) if sock.recv(1, socket.MSG_PEEK) == HELLO else None
        if hello and daemon.makes_way_for(hello.build):
            return
        with daemon.connected():
            if hello:
                sock.send(WELCOME)
            hello = hello or Hello()
            if stdio:
                await _relayed(
                    daemon, sock, hello, await Stream.on_pipes(stdio.pop(0), stdio.pop())
                )
            else:
                wire = await Stream.on_socket(socket.socket(fileno=sock.detach()))
                await converse(daemon, wire, hello.dialect, hello.cwd, hello.env)
    except Problem as problem:
        with contextlib.suppress(OSError):
            sock.send(str(problem).encode())
    except ConnectionError:
        pass
    except Exception:
        log.exception("A connection failed")
    finally:
        sock.close()
        for descriptor in stdio:
            os.close(descriptor)


async def _hear(sock: socket.socket, stdio: list[int]) -> Hello:
    _, descriptors, _, _ = socket.recv_fds(sock, len(HELLO), 2)
    stdio += descriptors
    line = bytearray()
    while not line.endswith(b"\n"):
        data = await asyncio.get_running_loop().sock_recv(sock, 65536)
        if not data or len(line) > MAX_HELLO:
            raise ConnectionAbortedError
        line += data
    try:
        said = json.loads(line)  # `json` keeps an environment's undecodable bytes
        # A newer client may say more, and must still get this daemon to make way.
        hello = Hello(**{f.name: said[f.name] for f in fields(Hello) if f.name in said})
    except (ValueError, TypeError):
        hello = Hello("")
    if hello.dialect not in DIALECTS or len(stdio) == 1:
        raise Problem("The daemon does not understand this client. Run `treadle stop` and retry.")
    return hello


async def _relayed(daemon: Daemon, relay: socket.socket, hello: Hello, wire: Stream) -> None:
    """Talk on a relay's stdin and stdout for as long as the relay lives."""

    async def watch() -> None:
        await anyio.wait_readable(relay)
        group.cancel_scope.cancel()

    status = None
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(watch)
            status = await converse(daemon, wire, hello.dialect, hello.cwd, hello.env)
            await wire.flushed()
            group.cancel_scope.cancel()
    finally:
        # A stop that was asked for is a clean exit, so that editors don't start the daemon again.
        if status is not None or daemon.registry.draining:
            with contextlib.suppress(OSError):
                relay.send(bytes([status or 0]))
