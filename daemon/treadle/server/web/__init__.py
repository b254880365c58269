"""`treadle serve --listen`: the native protocol on WebSocket, and one run's events as SSE."""

import contextlib
import errno
import logging
import os
import re
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
from aiohttp import web
from aiohttp.typedefs import Handler
from anyio.abc import TaskGroup, TaskStatus

from treadle.protocol.errors import InvalidParams, Problem
from treadle.rpc.framing import MAX_MESSAGE
from treadle.server.daemon import Daemon
from treadle.server.web.chat import chat
from treadle.server.web.door import Door, refusal
from treadle.server.web.websocket import websocket
from treadle.tools.network import is_loopback

Route = Callable[[web.Request, Daemon, str, dict[str, str]], Awaitable[web.StreamResponse]]
"""Serves a client, given the folder and environment of the `treadle serve` process."""

_ADDRESS = re.compile(r"(?:(?:\[([^\[\]]+)\]|([^:/\[\]\s]*)):)?([0-9]{1,5})")

log = logging.getLogger(__name__)


async def serve_web(daemon: Daemon, address: str, *, task_status: TaskStatus[None]) -> None:
    host, port = _parse(address)
    door = Door(os.environ, Path(daemon.home.data) / "token", daemon.registry.services.secrets)
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # a traceback for each stray byte
    app = web.Application(middlewares=[door.admit], client_max_size=MAX_MESSAGE)
    app.on_response_prepare.append(door.allow_origin)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    try:
        async with anyio.create_task_group() as tasks:
            app.router.add_get("/", _owned(tasks, daemon, websocket), allow_head=False)
            app.router.add_post("/agent/chat", _owned(tasks, daemon, chat))
            await runner.setup()
            daemon.listen = await _bind(runner, host, port)
            _announce(f"Listening on http://{daemon.listen}. The token is in {door.source}.")
            if not is_loopback(host):
                _announce(
                    "Other machines can reach this, unencrypted. Put TLS or a tunnel in front."
                )
            task_status.started()
            await anyio.sleep_forever()
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()


def _parse(address: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address.strip())
    if parts is None or int(parts[3]) > 65535:
        raise Problem(f"--listen takes PORT or HOST:PORT, such as 127.0.0.1:7433, not {address!r}.")
    return parts[1] or parts[2] or "127.0.0.1", int(parts[3])


async def _bind(runner: web.AppRunner, host: str, port: int) -> str:
    """The address that it got, since port 0 asks for any."""
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, UnicodeError) as error:
        busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        why = "Another program has that port. Choose another." if busy else error
        raise Problem(f"Can't listen on {host}:{port}: {why}") from None
    host, port, *_ = runner.addresses[0]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _announce(message: str) -> None:
    print(f"treadle: {message}", file=sys.stderr, flush=True)


def _owned(tasks: TaskGroup, daemon: Daemon, route: Route) -> Handler:
    """Runs `route` in our task group. aiohttp cancels its own tasks straight through shields."""
    env, cwd = dict(os.environ), "/"
    with contextlib.suppress(FileNotFoundError):
        cwd = os.getcwd()

    async def handle(request: web.Request) -> web.StreamResponse:
        scope, done = anyio.CancelScope(), anyio.Event()
        response: web.StreamResponse = refusal(503, "The daemon is stopping.")

        async def attend() -> None:
            nonlocal response
            try:
                with scope, contextlib.suppress(ConnectionError), daemon.connected():
                    response = await route(request, daemon, cwd, env)
            except Problem as problem:
                response = refusal(400 if isinstance(problem, InvalidParams) else 503, str(problem))
            except Exception:
                log.exception("A web client failed")
                response = refusal(500, "A fault in treadle: see its log.")
            finally:
                done.set()

        tasks.start_soon(attend)
        try:
            await done.wait()
        finally:
            scope.cancel()
        return response

    return handle
