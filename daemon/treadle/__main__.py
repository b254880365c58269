"""Becomes a home's one daemon. The lock comes before the slow imports, so a loser exits early."""

import argparse
import contextlib
import fcntl
import gc
import os
import resource
import socket
import sys

from treadle_client.home import Home
from treadle_client.launch import LOCK_IS_HELD

IDLE_SECONDS = 1800.0
OPEN_FILES = 10240  # the most that macOS grants


def main() -> int:
    parser = argparse.ArgumentParser(prog="treadle serve")
    parser.add_argument("--listen", metavar="HOST:PORT")
    parser.add_argument("--background", action="store_true", help="return once it is ready")
    parser.add_argument("--idle", type=float, default=IDLE_SECONDS, metavar="SECONDS")
    options = parser.parse_args()
    home = Home(os.environ)
    try:
        home.prepare()
        lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)  # held until the process ends
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        listener = _bind(home.socket)
    except BlockingIOError:
        print("treadle: A daemon is already running. `treadle stop` ends it.", file=sys.stderr)
        return LOCK_IS_HELD
    except OSError as error:
        print(f"treadle: Can't start the daemon in {home.data}: {error}", file=sys.stderr)
        return 1
    report = _detach() if options.background else None
    try:
        return _serve(home, listener, options, report)
    finally:
        with contextlib.suppress(OSError):
            # If the home was deleted meanwhile, the socket there now is another daemon's.
            if os.path.samestat(os.fstat(lock), os.stat(home.lock)):
                os.unlink(home.socket)


def _bind(path: str) -> socket.socket:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)  # stale, since we hold the lock
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(1024)
    return listener


def _detach() -> int:
    """Fork. The parent exits 0 if the child writes to the returned descriptor, else 1."""
    wait, report = os.pipe()
    if os.fork():
        os.close(report)
        os._exit(0 if os.read(wait, 1) else 1)
    os.close(wait)
    return report


def _serve(
    home: Home, listener: socket.socket, options: argparse.Namespace, report: int | None
) -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        most = OPEN_FILES if hard < 0 else min(hard, OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    gc.disable()  # imports make no garbage worth looking for
    import anyio

    from treadle.agent.stop import sole
    from treadle.app import serve
    from treadle.protocol.errors import Problem

    def ready() -> None:
        gc.freeze()
        gc.set_threshold(5000, 5, 5)
        gc.enable()
        if report is None:
            print(f"treadle: Listening on {home.socket}", file=sys.stderr, flush=True)
            return
        with open(home.log, "ab") as log:
            os.dup2(log.fileno(), 2)
        with contextlib.suppress(OSError), open(report, "wb") as parent:
            parent.write(b"+")

    async def run() -> None:
        idle = options.idle if options.background else None
        await serve(home, listener, address=options.listen, idle_seconds=idle, ready=ready)

    try:
        anyio.run(run, backend_options={"use_uvloop": True})
    except Exception as error:
        if not isinstance(problem := sole(error), Problem):
            raise
        print(problem if options.background else f"treadle: {problem}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
