"""Cuts a byte stream into messages: `Content-Length` headers, or one message a line. No I/O."""

import re
from collections.abc import Iterator
from typing import Literal

MAX_MESSAGE = 64 * 1024 * 1024
MAX_HEADERS = 8192

Style = Literal["headers", "lines"]

_LENGTH = re.compile(rb"(?im)^content-length:[ \t]*(\d{1,18})[ \t]*\r?$")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_BOM = b"\xef\xbb\xbf"


class FramingError(Exception):
    """The stream can't be followed past this point."""


class Framing:
    """With no style given, the first message decides."""

    def __init__(self, style: Style | None = None, limit: int = MAX_MESSAGE) -> None:
        self._style = style
        self._limit = limit
        self._buffer = bytearray()
        self._length: int | None = None

    def frame(self, body: bytes) -> bytes:
        if self._style == "headers":
            return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
        return body + b"\n"

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._style is None:
            data = (bytes(self._buffer) + data).removeprefix(_BOM).lstrip()
            self._buffer.clear()
            if _BOM.startswith(data):
                self._buffer += data
                return iter(())
            self._style = "headers" if data[:1] in b"Cc" else "lines"
        return self._lines(data) if self._style == "lines" else self._bodies(data)

    def _lines(self, data: bytes) -> Iterator[bytes]:
        *lines, rest = data.split(b"\n")
        if lines and self._buffer:
            lines[0] = bytes(self._buffer + lines[0])
            self._buffer.clear()
        self._buffer += rest
        for line in lines:
            self._check(len(line))
            if line and not line.isspace():
                yield line
        self._check(len(self._buffer))

    def _bodies(self, data: bytes) -> Iterator[bytes]:
        buffer = self._buffer
        buffer += data
        while True:
            if self._length is None:
                blank = _BLANK_LINE.search(buffer, 0, MAX_HEADERS)
                if blank is None and len(buffer) < MAX_HEADERS:
                    return
                length = blank and _LENGTH.search(buffer, 0, blank.start())
                if not blank or not length:
                    raise FramingError("Expected a Content-Length header and a blank line.")
                self._length = int(length[1])
                self._check(self._length)
                del buffer[: blank.end()]
            if len(buffer) < self._length:
                return
            body = bytes(buffer[: self._length])
            del buffer[: self._length]
            self._length = None
            yield body

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise FramingError(f"A message is larger than the limit of {self._limit:,} bytes.")
