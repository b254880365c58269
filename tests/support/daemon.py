"""A real daemon in a home of its own, and ways to reach it."""

import contextlib
import fcntl
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from support.client import Client
from support.model import PATIENCE
from treadle_client import launch
from treadle_client.home import Home

TREADLE = str(Path(sys.executable).with_name("treadle"))
# How an executable Python script starts. A `#!` line can't name a path that has a space in it.
SHEBANG = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} -I \"$0\" \"$@\"\n'''"


def eventually(condition):
    """For what sends no event, such as a process's end."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return value


def alive(pid):
    """A zombie is not: in a container, nothing may reap it."""
    try:
        os.kill(int(pid), 0)
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


class Daemon:
    """It starts on demand, as it does for users. `env` and `cwd` are what its clients bring."""

    def __init__(self, folder):
        self.home = folder / "treadle"
        self.user = folder / "user"
        self.user.mkdir(parents=True)
        self.home.mkdir()
        self.base_env = {
            "TREADLE_HOME": str(self.home),
            "HOME": str(self.user),
            "PATH": f"{Path(TREADLE).parent}:{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "TREADLE_RETRY_DELAY": "0",
        }
        self.env = dict(self.base_env)
        self.cwd = self.user
        self.paths = Home(self.env)
        self._clients = []

    def connect(self, dialect="native", initialize=True, **env):
        """A client, with `env` added. A value of None removes a variable."""
        client = Client(launch.connect(self._env(env), str(self.cwd), dialect=dialect))
        self._clients.append(client)
        if initialize and dialect == "native":
            client.request("initialize", capabilities={})
        return client

    def cli(self, *args, input="", cwd=None, **env):
        """Run `treadle` to its end, with no terminal."""
        return subprocess.run(
            [TREADLE, *map(str, args)],
            input=input,
            capture_output=True,
            text=isinstance(input, str),
            cwd=cwd or self.cwd,
            env=self._env(env),
            timeout=PATIENCE,
        )

    def spawn(self, *args, **env):
        """Start `treadle` with a pipe on each standard stream."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [TREADLE, *map(str, args)], cwd=self.cwd, env=self._env(env), **pipes
        )

    def _env(self, more):
        return {name: str(v) for name, v in (self.env | more).items() if v is not None}

    def write(self, name, text):
        """A file in the user's treadle folder, such as `config.toml` or `plugins/a.py`."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def status(self):
        """None if it is not running."""
        try:
            client = Client(launch.connect(self.env, "/", start=False))
            with contextlib.closing(client):
                client.request("initialize", capabilities={})
                return client.request("daemon/status")
        except (launch.NotRunning, ConnectionError):
            return None

    @property
    def log(self):
        return Path(self.paths.log).read_text() if os.path.exists(self.paths.log) else ""

    def stored(self):
        """Every byte under the daemon's data folder."""
        files = (path for path in Path(self.paths.data).rglob("*") if path.is_file())
        return b"".join(path.read_bytes() for path in files)

    def kill(self, number=signal.SIGKILL):
        if status := self.status():
            os.kill(status["pid"], number)
        self.gone()

    def stop(self):
        self.kill(signal.SIGINT)

    def gone(self):
        """Wait until no daemon holds the lock."""
        with contextlib.suppress(FileNotFoundError), open(self.paths.lock) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)

    def reset(self):
        """Leave nothing of one test for the next, but stored sessions."""
        for client in self._clients:
            with contextlib.suppress(OSError):
                client.sock.shutdown(socket.SHUT_RDWR)
            client.close()
        self._clients.clear()
        self.env = dict(self.base_env)
        for path in (*self.home.iterdir(), *self.user.iterdir()):
            if path != self.home / "data":
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
