"""A document's text under LSP's positions. A change costs the same in any size of file. No I/O."""

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from itertools import accumulate, islice

from lsprotocol.types import Position, Range, TextEdit

from treadle.tools.text import shared_ends

CHUNK = 16 * 1024

ENCODINGS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
"""LSP's position encodings: the codec, and the bytes in each unit that a column counts."""

_ANY_BREAK = re.compile(rb"\r\n?|\n")
_LF = re.compile(rb"\n")


class Text:
    """UTF-8, in chunks of whole lines. pygls's own document splits all its text for each change,
    and also at form feeds and U+2028.

    With `lf_only`, a CR is a character like any other, unless the text has no LF at all.
    """

    def __init__(self, text: str, encoding: str, lf_only: bool = False) -> None:
        self._codec, self._unit = ENCODINGS[encoding]
        self._lf_only = lf_only
        self.reset(text)

    def reset(self, text: str) -> None:
        data = text.encode()
        lf_only = self._lf_only and (b"\n" in data or b"\r" not in data)
        self._break = _LF if lf_only else _ANY_BREAK
        self._chunks = _cut(data)
        self._breaks = [self._count(chunk) for chunk in self._chunks]
        self._size = _folded_size(data)

    def __bytes__(self) -> bytes:
        return b"".join(self._chunks)

    @property
    def size(self) -> int:
        """The length of `plain(bytes(self))`, at no cost."""
        return self._size - len(BOM_UTF8) * self._chunks[0].startswith(BOM_UTF8)

    def replace(self, span: Range, text: str) -> None:
        (first, start), (last, end) = sorted((self._locate(span.start), self._locate(span.end)))
        old = self._chunks[first : last + 1]
        data = b"".join((old[0][:start], text.encode(), old[-1][end:]))
        self._chunks[first : last + 1] = chunks = _cut(data)
        self._breaks[first : last + 1] = map(self._count, chunks)
        self._size += _folded_size(data) - sum(map(_folded_size, old))

    def lines(self, first: int, last: int) -> str:
        """Both are included, and count from 0."""
        (one, start), (other, end) = (self._locate(Position(n, 0)) for n in (first, last + 1))
        return b"".join([*self._chunks[one:other], self._chunks[other][:end]])[start:].decode()

    def edit(self, old: bytes, new: bytes) -> TextEdit:
        """The one smallest edit, so that the editor keeps its cursor and marks.

        `old` is a copy of this text, so that a thread can work on it while typing goes on.
        """
        # Editors differ on the place after a final line break, so no edit starts there if it can
        # start before.
        final = next((len(e) for e in (b"\r\n", b"\n") if old.endswith(e) and new.endswith(e)), 0)
        head, tail = shared_ends(old[: len(old) - final], new[: len(new) - final])
        tail += final
        while not (_is_boundary(old, head) and _is_boundary(new, head)):
            head -= 1
        while not (_is_boundary(old, len(old) - tail) and _is_boundary(new, len(new) - tail)):
            tail -= 1
        span = Range(self._position(old, head), self._position(old, len(old) - tail))
        return TextEdit(span, new[head : len(new) - tail].decode())

    def _count(self, data: bytes) -> int:
        if self._break is _LF or b"\r" not in data:
            return data.count(b"\n")
        return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")

    def _locate(self, position: Position) -> tuple[int, int]:
        """A chunk and an offset in it. Past the end of a line or of the text means that end."""
        firsts = list(accumulate(self._breaks[:-1], initial=0))
        index = bisect_right(firsts, position.line) - 1
        chunk, skip = self._chunks[index], position.line - firsts[index]
        if skip > self._breaks[index]:
            return index, len(chunk)
        breaks = self._break.finditer(chunk)
        start = next(islice(breaks, skip - 1, None)).end() if skip else 0
        end = after.start() if (after := next(breaks, None)) else len(chunk)
        before = chunk[start : min(end, start + 4 * position.character)]
        if before.isascii():
            return index, start + min(len(before), position.character)
        units = before.decode(errors="ignore").encode(self._codec)
        before = units[: position.character * self._unit].decode(self._codec, "ignore").encode()
        return index, start + len(before)

    def _position(self, data: bytes, offset: int) -> Position:
        start = data.rfind(b"\n", 0, offset) + 1
        if self._break is not _LF:
            start = max(start, data.rfind(b"\r", start, offset) + 1)
        column = len(data[start:offset].decode().encode(self._codec)) // self._unit
        return Position(self._count(data[:start]), column)


def _cut(data: bytes) -> list[bytes]:
    """Every chunk but the last ends in LF, which no position can reach past within it."""
    chunks, start = [], 0
    while len(data) - start > 2 * CHUNK and (end := data.find(b"\n", start + CHUNK, -1) + 1):
        chunks.append(data[start:end])
        start = end
    return [*chunks, data[start:]]


def _folded_size(data: bytes) -> int:
    return len(data) - (data.count(b"\r\n") if b"\r" in data else 0)


def _is_boundary(data: bytes, offset: int) -> bool:
    """Neither inside a character nor inside a CRLF."""
    if offset in (0, len(data)):
        return True
    return data[offset] & 0xC0 != 0x80 and data[offset - 1 : offset + 1] != b"\r\n"
