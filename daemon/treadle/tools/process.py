"""A child whose output is read as it comes, and which is done when it exits."""

import asyncio
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio

from treadle.children import Children

CHUNK = 2**16
MAX_PIPE_BYTES = 2**20


class Process:
    """Whoever starts one must `stop` it. Its stdout and stderr both go to `receive`."""

    def __init__(
        self,
        children: Children,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        receive: Callable[[bytes], None],
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        self._receive = receive
        self._loop = asyncio.get_running_loop()
        pipe, end = os.pipe()
        try:
            self.child = children.spawn(
                argv, cwd=cwd, env=env, stdin=stdin, stdout=end, stderr=subprocess.STDOUT
            )
        except BaseException:
            os.close(pipe)
            raise
        finally:
            os.close(end)
        os.set_blocking(pipe, False)
        self._pipe: int | None = pipe
        self._loop.add_reader(pipe, self._read)

    async def wait(self) -> int:
        """The exit status, once all that was written before the exit has been received.

        It does not wait for the output to end, as something left running may hold the pipe.
        """
        status = await self.child.wait()
        self._drain()
        return status

    async def finish(self, seconds: float) -> int | None:
        """`wait` for at most so long, and then `stop`. None if the time ran out."""
        try:
            with anyio.move_on_after(seconds):
                return await self.wait()
            return None
        finally:
            await self.stop()

    async def stop(self) -> None:
        try:
            await self.child.stop()
            self._drain()
        finally:
            self._close()

    def _drain(self) -> None:
        for _ in range(MAX_PIPE_BYTES // CHUNK):
            if not self._read():
                break

    def _read(self) -> bool:
        if self._pipe is None:
            return False
        try:
            data = os.read(self._pipe, CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._receive(data)
        else:
            self._close()
        return bool(data)

    def _close(self) -> None:
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None
