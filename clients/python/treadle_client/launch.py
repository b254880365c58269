"""Reaches the daemon's socket, starting the daemon if need be. The relay imports this."""

import json
import os
import socket
import sys
import time
from collections.abc import Mapping, Sequence

from treadle_client.home import Home, build

HELLO = b"\0"
WELCOME = b"+"
LOCK_IS_HELD = 75
"""The exit status of a daemon that found another in its place."""
PATIENCE = 60.0


class DaemonError(Exception):
    """The daemon can't be reached. The message says why."""


class NotRunning(DaemonError):
    pass


def connect(
    env: Mapping[str, str],
    cwd: str,
    *,
    dialect: str = "native",
    stdio: Sequence[int] = (),
    start: bool = True,
) -> socket.socket:
    """A blocking socket on which the daemon has accepted our directory and environment.

    With `stdio`, the daemon talks on those two descriptors, and the socket only ties the two
    processes together. With `start` false, nothing is started, nor is an older daemon replaced.
    """
    home = Home(env)
    hello = {"dialect": dialect, "cwd": cwd, "env": dict(env), "build": build() if start else None}
    deadline = time.monotonic() + PATIENCE
    try:
        if start:
            home.prepare()
        while not (sock := _greet(home, json.dumps(hello).encode() + b"\n", stdio)):
            if not start:
                raise NotRunning("The daemon is not running.")
            if time.monotonic() > deadline:
                raise DaemonError(f"The daemon holds {home.lock} but does not answer.")
            if _start(home, env):
                hello["build"] = None  # it is the one that this client would get again
    except OSError as error:
        raise DaemonError(f"Can't reach the daemon at {home.socket}: {error}") from None
    return sock


def _greet(home: Home, hello: bytes, stdio: Sequence[int]) -> socket.socket | None:
    """None if no daemon is there, or the one that was is making way for ours."""
    sock = socket.socket(socket.AF_UNIX)
    try:
        if os.stat(home.socket).st_uid != os.getuid():
            raise PermissionError("the socket belongs to another user")
        sock.connect(home.socket)
        sock.settimeout(PATIENCE)
        if stdio:
            socket.send_fds(sock, [HELLO], stdio)
        sock.sendall(hello if stdio else HELLO + hello)
        answer = sock.recv(1)
        if answer == WELCOME:
            sock.settimeout(None)
            return socket.socket(fileno=sock.detach())
        if answer:
            raise DaemonError((answer + sock.recv(4096)).decode())
    except (FileNotFoundError, ConnectionError):
        pass
    finally:
        sock.close()
    return None


def _start(home: Home, env: Mapping[str, str]) -> bool:
    """True once the new daemon listens. False if it found another in its place."""
    import subprocess

    # The daemon serves every later client, so it inherits none of this one's keys or settings.
    kept = ("HOME", "PATH", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH")
    own = {name: env[name] for name in kept if name in env}
    if env.get("TREADLE_HOME"):
        own["TREADLE_HOME"] = home.config
    started = subprocess.run(
        [sys.executable, "-P", "-m", "treadle", "--background"],
        cwd="/",
        env=own,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        text=True,
    )
    if started.returncode == LOCK_IS_HELD:
        time.sleep(0.02)
    elif started.returncode:
        raise DaemonError(started.stderr.strip() or f"The daemon did not start: see {home.log}")
    return started.returncode == 0
