"""Cuts a byte stream into server-sent events. It does no I/O."""

import codecs

MAX_EVENT = 32 * 1024 * 1024
MAX_STRAY = 16 * 1024


class EventTooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(f"an event is larger than the limit of {MAX_EVENT:,} bytes")


class EventReader:
    """Gives each event's data. Its name is not needed, as every model API repeats it there."""

    def __init__(self) -> None:
        self.stray = bytearray()
        """Lines that belong to no event, which is how some servers report an error."""
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        # Unlike text, bytes split only at CR, LF and CRLF, just as the standard says.
        lines = chunk.splitlines()
        if self._after_cr and chunk.startswith(b"\n"):
            del lines[0]
        self._after_cr = chunk.endswith(b"\r")
        unfinished = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
        if self._line and lines:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += unfinished
        events = self._events(lines)
        if self._size + len(self._line) > MAX_EVENT:
            raise EventTooLarge
        return events

    def finish(self) -> list[bytes]:
        """The last event, from a server that left out the blank line after it."""
        return self.feed(b"\n\n\n")

    def _events(self, lines: list[bytes]) -> list[bytes]:
        events, data = [], self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
                self._size += len(line)
            elif not line:
                if event := b"\n".join(data):
                    events.append(event)
                data.clear()
                self._size = 0
            elif line.startswith(codecs.BOM_UTF8 + b"data:"):
                self._events([line.removeprefix(codecs.BOM_UTF8)])
            elif not line.startswith((b"event:", b":", b"id:", b"retry:")):
                self.stray += (line + b"\n")[: MAX_STRAY - len(self.stray)]
        return events
