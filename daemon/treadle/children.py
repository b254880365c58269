"""Child processes that never outlive the daemon, even after its `kill -9`."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

# Collects "+PGID" and "-PGID" lines. The daemon's death, of any kind, ends its input.
_REAPER = """
live=' '
while read -r line; do
    case $line in
    +*) live="$live${line#+} " ;;
    -*) live="${live%% ${line#-} *} ${live#* ${line#-} }" ;;
    esac
done
for group in $live; do kill -s KILL -- "-$group"; done
"""


class Child:
    """A process that leads a group of its own. Whoever spawned it must `stop` it, once."""

    def __init__(self, process: subprocess.Popen[bytes], children: "Children") -> None:
        self.pid = process.pid
        self._process = process
        self._children = children
        self._exited = anyio.Event()
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._watch, args=(loop,), daemon=True).start()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        self._process.wait()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self._exited.set)

    async def wait(self) -> int:
        """The leader's exit status. Others in its group may live on."""
        await self._exited.wait()
        return self._process.returncode

    def signal(self, number: int) -> bool:
        """Signal the group, and say whether anyone was left in it."""
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    async def stop(self, grace: float = 2.0) -> None:
        """End the whole group: TERM, then KILL. It finishes even in a cancelled scope."""
        if self.signal(signal.SIGTERM):
            with anyio.move_on_after(grace, shield=True):
                await self._exited.wait()
            self.signal(signal.SIGKILL)
        self._children.tell_reaper(b"-%d\n" % self.pid)


class Children:
    """Spawns the daemon's children, and keeps a watchdog that kills them if the daemon dies."""

    def __init__(self) -> None:
        self._reaper: subprocess.Popen[bytes] | None = None

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: int = subprocess.DEVNULL,
        stdout: int = subprocess.DEVNULL,
        stderr: int = subprocess.DEVNULL,
    ) -> Child:
        """Start `argv` with no terminal, on the given descriptors, or raise OSError."""
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        self.tell_reaper(b"+%d\n" % process.pid)
        return Child(process, self)

    def tell_reaper(self, line: bytes) -> None:
        if self._reaper is None:
            self._reaper = subprocess.Popen(
                ["/bin/sh", "-c", _REAPER],
                bufsize=0,
                cwd="/",
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        assert self._reaper.stdin
        self._reaper.stdin.write(line)
