"""An async connection to the daemon, in plain JSON. The typed client and the chat stand on it."""

import contextlib
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping

import anyio
from anyio.abc import UNIXSocketStream

from treadle_client import launch
from treadle_client.messages import (
    READ_SIZE,
    Disconnected,
    Json,
    Messages,
    is_event,
    result_of,
    withdrawing,
)


class Connection:
    """Any number of tasks may share it. Callbacks run in the order of the wire, and never wait."""

    def __init__(self, on_event: Callable[[Json], None], on_close: Callable[[], None]) -> None:
        self.ended = anyio.Event()
        self._on_event = on_event
        self._on_close = on_close
        self._messages = Messages()
        self._waiting: dict[int, Callable[[Json | None], None]] = {}
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](math.inf)
        self._outbox.send_nowait(self._messages.opening())

    @contextlib.asynccontextmanager
    async def opened(self, env: Mapping[str, str], cwd: str) -> AsyncIterator[None]:
        """Connect for the length of the block, starting the daemon if need be."""
        failure = None
        with self._outbox, self._unsent:
            sock = await anyio.to_thread.run_sync(launch.connect, env, cwd)
            sock.setblocking(False)
            stream = await UNIXSocketStream.from_socket(sock)
            async with stream, anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, stream)
                tasks.start_soon(self._write, stream)
                try:
                    yield
                except Exception as error:
                    failure = error  # raised below, or the task group would wrap it in a group
                tasks.cancel_scope.cancel()
        if failure:
            raise failure

    def post(
        self, method: str, params: Json, on_answer: Callable[[Json | None], None] | None = None
    ) -> int:
        """Send without waiting. `on_answer` gets the answer, or None if the connection ends."""
        number, data = self._messages.request(method, params)
        if not self.ended.is_set():
            self._outbox.send_nowait(data)
            if on_answer:
                self._waiting[number] = on_answer
        elif on_answer:
            on_answer(None)
        return number

    async def request(
        self, method: str, params: Json, on_result: Callable[[Json], None] | None = None
    ) -> Json:
        """A caller that is cancelled withdraws the request.

        `on_result` runs before any later event is passed on, even if the caller has left.
        """
        answers: list[Json] = []
        done = anyio.Event()

        def on_answer(answer: Json | None) -> None:
            if answer:
                answers.append(answer)
                if on_result and "result" in answer:
                    on_result(result_of(answer))
            done.set()

        number = self.post(method, params, on_answer)
        try:
            await done.wait()
        finally:
            if not done.is_set():
                self._outbox.send_nowait(withdrawing(number))
        if not answers:
            raise Disconnected
        return result_of(answers[0])

    async def _read(self, stream: UNIXSocketStream) -> None:
        try:
            with contextlib.suppress(anyio.EndOfStream, anyio.BrokenResourceError):
                while True:
                    for message in self._messages.feed(await stream.receive(READ_SIZE)):
                        if is_event(message):
                            self._on_event(message)
                        elif on_answer := self._waiting.pop(message.get("id", 0), None):
                            on_answer(message)
        finally:
            self.ended.set()
            while self._waiting:
                self._waiting.popitem()[1](None)
            self._on_close()

    async def _write(self, stream: UNIXSocketStream) -> None:
        with contextlib.suppress(anyio.BrokenResourceError):  # the reader reports it
            async for data in self._unsent:
                await stream.send(data)


async def replay(env: Mapping[str, str], cwd: str, attach: Json) -> AsyncGenerator[Json, None]:
    """A session's events, past and then live, on a connection that nobody else hears.

    It starts no task, so a caller may leave the loop at any point.
    """
    messages = Messages()
    with await anyio.to_thread.run_sync(launch.connect, env, cwd) as sock:
        try:
            sock.sendall(messages.opening() + messages.request("session/attach", attach)[1])
            while True:
                await anyio.wait_readable(sock)
                for message in messages.feed(sock.recv(READ_SIZE)):
                    if is_event(message):
                        yield message
                    elif "id" in message:
                        result_of(message)
        except ConnectionError:
            raise Disconnected from None
