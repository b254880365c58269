"""`POST /agent/chat`: starts one run, and forwards its events as server-sent events."""

import re
from collections.abc import Callable

import anyio
from aiohttp import web
from pydantic import ValidationError

from treadle.protocol.base import decode, optional
from treadle.protocol.errors import InvalidParams, Problem, explain
from treadle.protocol.events import RunEnded
from treadle.protocol.requests import Choices, StartRun
from treadle.rpc.framing import MAX_MESSAGE
from treadle.server.connection import Connection
from treadle.server.daemon import Daemon
from treadle.server.web.door import refusal
from treadle.server.web.outbox import Outbox
from treadle.sessions.entry import Entry
from treadle.sessions.registry import workspace_at
from treadle.sessions.session import Session

KEEPALIVE_SECONDS = 15.0
HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # or nginx holds events back
}
EVENT = b'id: %d\nevent: %b\ndata: {"jsonrpc":"2.0","method":"%b","params":%b}\n\n'


class Chat(StartRun):
    session_id: str = ""
    cwd: str | None = optional()


class EventWire(Outbox):
    def __init__(self) -> None:
        super().__init__()
        self.response = web.StreamResponse(headers=HEADERS)

    async def write(self, bodies: list[bytes]) -> None:
        await self.response.write(b"".join(bodies))

    async def read(self, receive: Callable[[bytes], None]) -> None:
        """The request was the client's only word."""


async def chat(
    request: web.Request, daemon: Daemon, cwd: str, env: dict[str, str]
) -> web.StreamResponse:
    try:
        order = _parse(await request.read())
    except web.HTTPRequestEntityTooLarge:
        return refusal(413, f"The body is larger than the limit of {MAX_MESSAGE:,} bytes.")
    if not re.fullmatch(r"[0-9]{1,18}", seen := request.headers.get("Last-Event-ID") or "0"):
        raise InvalidParams("Last-Event-ID must be the `seq` of an event.")
    if int(seen) and order.key is None:  # or a client that reconnects would run its prompt twice
        raise InvalidParams("Resuming with Last-Event-ID needs the run's `sessionId` and `key`.")
    wire = EventWire()
    connection = Connection(daemon, wire, cwd, env)
    try:
        session, run_id = await _start(connection, order)
        await wire.response.prepare(request)
        async with anyio.create_task_group() as group:
            group.start_soon(_forward, connection, session, run_id, int(seen))
            if not await wire.pump() and request.transport:
                request.transport.abort()  # a clean end would pass for a whole stream
            group.cancel_scope.cancel()
    finally:
        await connection.close()
    return wire.response


def _parse(body: bytes) -> Chat:
    try:
        order = Chat.model_validate(decode(body.removeprefix(b"\xef\xbb\xbf")))
    except ValidationError as error:
        raise InvalidParams(explain(error)) from None
    except ValueError as error:
        raise InvalidParams(f'The body must be JSON, such as {{"prompt": "hi"}}: {error}') from None
    if order.key is not None and not order.session_id:
        raise InvalidParams("`key` needs a `sessionId`, since a key is known only in its session.")
    order.on_ask = order.on_ask or "deny"  # curl can't answer
    return order


async def _start(connection: Connection, order: Chat) -> tuple[Session, str]:
    registry = connection.registry
    if order.session_id:
        session = registry.get(order.session_id)
        if order.cwd and workspace_at(order.cwd) != session.workspace:
            raise InvalidParams(f"That session belongs to {session.workspace}. Leave `cwd` out.")
        return session, connection.start(order)
    session = registry.create(connection.workspace(order.cwd), Choices(model=order.model))
    order.session_id = session.id
    try:
        return session, connection.start(order)
    except Problem:
        await registry.delete(session)
        raise


async def _forward(connection: Connection, session: Session, run_id: str, seen: int) -> None:
    """A repeated `key` names a run that has begun, or ended, so this may start with a replay."""
    wire = connection.wire

    def deliver(entry: Entry) -> None:
        if entry.event.run_id == run_id:
            method = entry.method.encode()
            wire.send(EVENT % (entry.seq, method, method, entry.params))
            if entry.method == RunEnded.method:
                wire.close()

    run = session.services.journal.run(session.row, run_id)
    start = run.first_seq - 1 if run and run.first_seq else session.feed.seq
    await connection.follow(session, deliver, min(max(start, seen), session.feed.seq))
    while run_id in session.runs:
        await anyio.sleep(KEEPALIVE_SECONDS)
        if not wire.congested:
            wire.send(b": waiting\n\n")
    await connection.caught_up(session)
    wire.close()
