"""Bounds what a tool gives the model."""

import codecs
from collections.abc import Callable

from treadle.config.secrets import Secrets

MAX_RESULT = 50_000  # characters, for a file or a page
HEAD, TAIL = 10_000, 20_000  # of a command's output
MAX_STREAMED = 200_000


class Output:
    """A command's output as it comes: its head and its tail, however much lies between.

    Keys are redacted before anything is cut, since half a key would no longer be recognised.
    """

    def __init__(self, secrets: Secrets, stream: Callable[[str], None] | None = None) -> None:
        self.stream = stream
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = self._head = self._tail = ""
        self._size = 0

    def __bool__(self) -> bool:
        return self._size > 0

    def feed(self, data: bytes) -> None:
        text, self._held = self._secrets.split(self._held + self._decoder.decode(data))
        self._add(text)

    def finish(self) -> None:
        text, self._held = self._held + self._decoder.decode(b"", final=True), ""
        self._add(text)

    def take(self) -> str:
        """What has come since the last time."""
        text = self._head + self._tail
        if cut := self._size - len(text):
            advice = "To see it all, redirect the output to a file, then grep or read that."
            text = f"{self._head}\n[{cut:,} characters cut. {advice}]\n{self._tail}"
        self._head, self._tail, self._size = "", "", 0
        return text

    def _add(self, text: str) -> None:
        if self.stream and text:
            self.stream(text[: MAX_STREAMED - self._size])
            if self._size + len(text) >= MAX_STREAMED:
                self.stream("\n[The rest is not streamed.]\n")
                self.stream = None
        self._size += len(text)
        room = HEAD - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-TAIL:]


def with_note(text: str, note: str) -> str:
    """Notes from the tool itself stand last, in brackets, on a line of their own."""
    gap = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{gap}[{note}]"
