"""Runs a program that speaks on stdin and stdout, so that it can't hold the daemon up."""

import asyncio
import codecs
import contextlib
import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from treadle.children import Child, Children
from treadle.config.secrets import Secrets
from treadle.protocol.errors import Problem
from treadle.rpc.wire import Stream

MINIMAL = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "SHELL", "TMPDIR", "TZ", "USER")
MAX_LOG = 1024 * 1024
LOG_RATE = 8_000_000  # bytes a second
PAUSE = 0.002
SHARE = 0.05  # of the daemon's time, for one program's flood
STRAY_SECONDS = 0.1  # stray lines share a write, which costs more than reading them
GRACE = 1.0


def minimal(env: Mapping[str, str]) -> dict[str, str]:
    # A relative entry, such as `node_modules/.bin`, would find an untrusted clone's programs.
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env))) or os.defpath
    # Bytecode written beside a workspace's plugin would change the files that the user trusted.
    fixed = {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    return {name: env[name] for name in MINIMAL if name in env} | fixed


class Log:
    """A program's stderr and stray stdout, with keys redacted. One full file is kept as `.1`."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self.last_line = ""
        """Of stderr: most programs say there why they exit."""
        self._secrets = secrets
        self._strays: list[bytes] = []

    def write(self, text: str) -> None:
        text = self._secrets.redact(text)
        with contextlib.suppress(OSError):  # a full disk is no reason to lose a guard
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(text)
                full = file.tell() > MAX_LOG
            if full:
                self.path.replace(f"{self.path}.1")

    def stray(self, line: bytes) -> None:
        if not self._strays:
            asyncio.get_running_loop().call_later(STRAY_SECONDS, self._write_strays)
        self._strays.append(b"stdout: %b\n" % line)

    def _write_strays(self) -> None:
        lines, self._strays = self._strays, []
        self.write(b"".join(lines).decode(errors="replace"))

    async def follow(self, pipe: int) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        held = ""
        while True:
            await anyio.wait_readable(pipe)
            if not (data := os.read(pipe, 65536)):
                return self.write(held)
            text, held = self._secrets.split(held + decoder.decode(data))
            self.last_line = text.rstrip().rpartition("\n")[2][:300] or self.last_line
            self.write(text)
            await anyio.sleep(PAUSE + len(data) / LOG_RATE)  # a flood waits in its own pipe


class Paced(Stream):
    """Takes a few lines at a time, and leaves the rest of a flood waiting in the pipe."""

    def data_received(self, data: bytes, start: int = 0) -> None:
        end, until = start, time.perf_counter() + SHARE * PAUSE
        while end < len(data) and (end == start or time.perf_counter() < until):
            line, end = end, data.find(b"\n", end) + 1 or len(data)
            super().data_received(data[line:end])
        if self._input.is_closing():
            return
        if end < len(data):
            self._input.pause_reading()
            self._loop.call_later(PAUSE, self.data_received, data, end)
        elif start:
            self._input.resume_reading()


@dataclass(frozen=True)
class Spawned:
    wire: Stream
    child: Child
    log: Log

    async def obituary(self) -> str:
        """Why its output has ended."""
        with anyio.move_on_after(GRACE):
            status = await self.child.wait()
            await anyio.sleep(0.02)  # for its last words to reach the log
            how = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
            return f"it {how}" + (f": {self.log.last_line}" if self.log.last_line else ".")
        return "it closed its output, or sent a message past the size limit."


@contextlib.asynccontextmanager
async def spawn(
    children: Children, argv: Sequence[str], cwd: Path, env: Mapping[str, str], log: Log
) -> AsyncIterator[Spawned]:
    """On leaving, its input ends. A moment later, so does whatever is left of its group."""
    log.last_line = ""
    child, to_child, from_child, errors = _start(children, argv, cwd, env)
    try:
        with anyio.CancelScope(shield=True):
            wire = await Paced.on_pipes(from_child, to_child, "lines")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(log.follow, errors)
            tasks.start_soon(_close_after, child, wire)
            try:
                yield Spawned(wire, child, log)
            finally:
                wire.close()
                with anyio.move_on_after(GRACE, shield=True):
                    await child.wait()
                tasks.cancel_scope.cancel()
    finally:
        os.close(errors)
        await child.stop(GRACE)


def _start(
    children: Children, argv: Sequence[str], cwd: Path, env: Mapping[str, str]
) -> tuple[Child, int, int, int]:
    """The child, and our ends of its stdin, stdout and stderr."""
    (stdin, to_child), (from_child, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
    unwanted = [stdin, stdout, stderr]
    try:
        child = children.spawn(argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr)
    except (OSError, ValueError) as error:
        unwanted += [to_child, from_child, errors]
        why = f"can't run {argv[0]}: {getattr(error, 'strerror', error)}."
        if os.path.isfile(cwd / argv[0]) and os.access(cwd / argv[0], os.X_OK):
            why += " Its first line must be #! and an installed program, with no BOM or CRLF."
        raise Problem(why) from None
    finally:
        for descriptor in unwanted:
            os.close(descriptor)
    return child, to_child, from_child, errors


async def _close_after(child: Child, wire: Stream) -> None:
    """A grandchild may hold the pipes open after the program has gone."""
    await child.wait()
    await anyio.sleep(0.1)
    wire.close()
