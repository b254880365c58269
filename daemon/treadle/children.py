"""Child processes that never outlive the daemon, even after its `kill -9`."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import anyio

# A new child sends "+PGID", and the daemon "=PGID PGID…" for all that are left. The input ends once
# the daemon has died, in whatever way, and each child that was just starting has sent its line.
_REAPER = """
while read -r line; do
    case $line in
    +*) live="$live ${line#+}" ;;
    =*) live=${line#=} ;;
    esac
done
for group in $live; do kill -s KILL -- "-$group"; done
"""
_ANNOUNCER = ["/bin/sh", "-c", 'echo +$$ >&2; exec "$@" 2>&1', "sh"]

_STRAGGLER_SECONDS = 0.25
_FOR_IMPORTS = ("PYTHON", "HOME", "LD_", "DYLD_")


def import_env() -> dict[str, str]:
    """What a Python child needs of the daemon's environment, to find the same packages."""
    return {name: value for name, value in os.environ.items() if name.startswith(_FOR_IMPORTS)}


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
                # The leader's children may still be cleaning up, as git does with its locks.
                with anyio.move_on_after(_STRAGGLER_SECONDS):
                    while self.signal(0):
                        await anyio.sleep(0.005)
            self.signal(signal.SIGKILL)
        self._children.release(self.pid)


class Children:
    """Spawns the daemon's children, and keeps a watchdog that kills them if the daemon dies."""

    def __init__(self) -> None:
        self._reaper: subprocess.Popen[bytes] | None = None
        self._groups: set[int] = set()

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
        """Start `argv` with no terminal, on the given descriptors, or raise OSError.

        With `stderr=STDOUT` it starts sooner, but a missing program may show only as status 127.
        """
        if self._reaper is None or self._reaper.poll() is not None:
            self._start_reaper()
        assert self._reaper and self._reaper.stdin
        reaper = self._reaper.stdin.fileno()
        # The child announces itself, since the daemon may die before it has learnt the pid. To do
        # that from Python takes a whole fork, which on Linux costs five times what a shell does.
        by_shell = stderr == subprocess.STDOUT and sys.platform == "linux" and _survives_sh(env)
        try:
            process = subprocess.Popen(
                [*_ANNOUNCER, *argv] if by_shell else argv,
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=reaper if by_shell else stderr,
                start_new_session=True,
                preexec_fn=None if by_shell else partial(_announce, reaper),
            )
        except OSError:
            self._tell_reaper()  # it may have announced itself before it failed
            raise
        self._groups.add(process.pid)
        return Child(process, self)

    def release(self, group: int) -> None:
        """The group has ended, and its number may soon be someone else's."""
        self._groups.discard(group)
        self._tell_reaper()

    def _start_reaper(self) -> None:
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
        self._tell_reaper()

    def _tell_reaper(self) -> None:
        assert self._reaper and self._reaper.stdin
        with contextlib.suppress(BrokenPipeError):  # it was killed: the next spawn replaces it
            self._reaper.stdin.write(f"={' '.join(map(str, self._groups))}\n".encode())


def _announce(reaper: int) -> None:
    """Runs between fork and exec, where it must take no lock."""
    os.write(reaper, b"+%d\n" % os.getpid())


def _survives_sh(env: Mapping[str, str]) -> bool:
    """dash drops variables with other names, such as bash's exported functions."""
    return all(name.isascii() and name.isidentifier() for name in env)
