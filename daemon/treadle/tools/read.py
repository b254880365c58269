"""The `read` tool: a window of a text file, an image, or a folder's names."""

import base64
import os
import re

from anyio import to_thread
from pydantic import Field

from treadle.protocol.content import Image, Text, ToolResult
from treadle.tools.base import Call, ToolContext, ToolError
from treadle.tools.definition import READS, Arguments, Builtin
from treadle.tools.files import printable
from treadle.tools.output import MAX_RESULT, with_note
from treadle.tools.target import Target
from treadle.tools.text import fingerprint, is_binary, plain

MAX_LINES = 2000
MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the least that a provider takes

_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a.{0,7}\0)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


class ReadArguments(Arguments):
    path: str = Field(min_length=1)
    offset: int = Field(default=1, ge=0, description="First line, from 1")
    limit: int = Field(default=MAX_LINES, ge=1, description="Number of lines")


class Read(Call):
    def __init__(self, arguments: ReadArguments, context: ToolContext) -> None:
        self._first = max(arguments.offset, 1)
        self._limit = arguments.limit
        self._context = context
        self._seen = context.bench.seen[context.chain]
        self._target = Target(arguments.path, context)
        self.access = self._target.access("read", "read")
        self.title = f"Read {self._target.shown}"

    async def run(self) -> ToolResult:
        target = self._target
        if os.path.isdir(target.path):
            target.confirm()
            with target.explaining("list"):
                return ToolResult.of(self._window(await to_thread.run_sync(self._names)))
        data = (await target.contents()).data
        if data is None:
            self._seen.pop(target.path, None)
            raise target.missing()
        small = len(data) < MAX_RESULT
        return self._show(data) if small else await to_thread.run_sync(self._show, data)

    def _show(self, data: bytes) -> ToolResult:
        name = self._target.shown
        self._seen[self._target.path] = fingerprint(data)
        if image := _IMAGE.match(data):
            if len(data) > MAX_IMAGE_BYTES:
                raise ToolError(f"{name} is over {MAX_IMAGE_BYTES:,} bytes. Read a smaller copy.")
            encoded = base64.b64encode(data).decode()
            picture = Image(data=encoded, mime_type=f"image/{image.lastgroup}")
            return ToolResult(content=[Text(text=f"Image {name}"), picture])
        if is_binary(data):
            raise not_text(name)
        return ToolResult.of(self._window(plain(data)))

    def _names(self) -> bytes:
        hidden = self._context.policy.hidden_from(self.access)
        with os.scandir(self._target.path) as entries:
            names = [
                printable(entry.name) + "/" * entry.is_dir()
                for entry in entries
                if not (hidden and hidden(entry.path))
            ]
        return "\n".join(sorted(names)).encode()

    def _window(self, data: bytes) -> str:
        if not data:
            return "[Empty]"
        total = data.count(b"\n") + (not data.endswith(b"\n"))
        if self._first > total:
            raise ToolError(f"offset {self._first} is past the end: the last line is {total}.")
        start = _line_start(data, self._first)
        # Twice what is shown, so that a key across the cut is still whole when it is redacted.
        lines = data[start : start + 2 * MAX_RESULT].split(b"\n", min(self._limit, total))
        room, count = MAX_RESULT, 0
        while count < min(self._limit, len(lines)) and (room := room - len(lines[count]) - 1) >= 0:
            count += 1
        if count == 0:
            text = self._context.secrets.redact(lines[0].decode(errors="replace"))[:MAX_RESULT]
            more = f" Continue with offset={self._first + 1}." * (self._first < total)
            return with_note(text, f"Line {self._first} is cut; use bash for the rest of it.{more}")
        text = (b"\n".join(lines[:count]) + b"\n" * (count < len(lines))).decode(errors="replace")
        if (last := self._first + count - 1) >= total:
            return text
        return with_note(
            text, f"Lines {self._first}-{last} of {total}. Continue with offset={last + 1}."
        )


def _line_start(data: bytes, number: int) -> int:
    start, skip = 0, number - 1
    while skip > (count := data.count(b"\n", start, start + 2**16)):
        start, skip = start + 2**16, skip - count
    for _ in range(skip):
        start = data.index(b"\n", start) + 1
    return start


def not_text(name: str) -> ToolError:
    return ToolError(
        f"{name} is binary or UTF-16, not UTF-8 text. Use bash to inspect or convert it."
    )


READ = Builtin(
    "read",
    "Read a text file or image, or list a folder. Shows unsaved editor text. "
    "Long files are cut, with a note on how to go on.",
    READS,
    ReadArguments,
    Read,
)
