"""What the child process tells the daemon: one JSON object a line."""

import json
import os
import time
from typing import Any

WIDTH = 20
PAUSE_SECONDS = 1.0


class Unusable(Exception):
    """The model can't be served. `reason` is one of the `failed` outcome's."""

    def __init__(self, message: str, reason: str = "bad-config") -> None:
        super().__init__(message)
        self.reason = reason


class Report:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # llama.cpp writes to both
        self._shown = ("", 0.0)

    def send(self, **fields: Any) -> None:
        print(json.dumps(fields), file=self._out, flush=True)

    def progress(self, what: str, done: float, total: float) -> None:
        share = min(done / total, 1) if total else 0
        bar = ("#" * int(share * WIDTH)).ljust(WIDTH, "-")
        message = f"Downloading {what} [{bar}] {int(share * 100)}%"
        last, due = self._shown
        if message != last and (share == 1 or time.monotonic() >= due):
            self._shown = message, time.monotonic() + PAUSE_SECONDS
            self.send(message=message)
