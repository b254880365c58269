"""`treadle` on a pseudo-terminal, with a person's keys."""

import contextlib
import os
import re
import select
import subprocess
import sys
import termios

from support.daemon import TREADLE
from support.model import PATIENCE

LOG_IN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
CONTROL = re.compile(r"\x1b\[[0-9;?]* ?[a-zA-Z]|\r")


class Terminal:
    def __init__(self, daemon, *args):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (40, 120))
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", LOG_IN, TREADLE, *args],
            stdin=slave,
            cwd=daemon.cwd,
            env=daemon.env | {"TERM": "xterm-256color"},
        )
        self._slave = slave  # held, so that the terminal does not hang up before the child has it
        self.raw = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        os.close(self._master)
        os.close(self._slave)
        self.process.wait()

    @property
    def text(self):
        return CONTROL.sub("", self.raw.decode(errors="replace"))

    def type(self, keys):
        os.write(self._master, keys.encode())

    def expect(self, text):
        """Wait for `text`, after what was last expected."""
        while (found := self.text.find(text, self._seen)) < 0:
            assert self._read(PATIENCE), f"{text!r} never came:\n{self.text}"
        self._seen = found + len(text)

    def wait(self):
        """The exit status."""
        while self.process.poll() is None:
            self._read(0.01)
        while self._read(0):
            pass
        assert "Traceback" not in self.text, self.text
        return self.process.returncode

    def _read(self, seconds):
        data = b""
        if select.select([self._master], [], [], seconds)[0]:
            with contextlib.suppress(OSError):
                data = os.read(self._master, 65536)
        self.raw += data
        return data
