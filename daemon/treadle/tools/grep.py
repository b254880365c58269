"""The `grep` tool: lines that match a regular expression, in unsaved buffers too."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from anyio import to_thread
from pydantic import Field

from treadle.protocol.content import ToolResult
from treadle.tools.base import Call, ToolContext, ToolError
from treadle.tools.definition import READS, Arguments, Builtin
from treadle.tools.output import with_note
from treadle.tools.ripgrep import MAX_PATTERN, FileFilter, from_workspace, ripgrep, walk_flags
from treadle.tools.target import Target, shown

MAX_MATCHES = 200
MAX_COLUMNS = 250
MAX_COLUMN_SHOWN = 3000

# Lines come longer than they are shown, so that a key across the cut is still whole to redact.
_LINES = ["--column", "--max-columns=4000", "--max-columns-preview"]
_FLAGS = ["-Hn", "--crlf", "--engine=auto", *_LINES]
_MATCH = re.compile(rb"(\./[^\0]*|<stdin>)\0(\d+):(\d+):(.*?)\r?", re.DOTALL)
_NEWLINE = re.compile(r"\n|(?<![\\^])\\n")


class GrepArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=MAX_PATTERN)
    path: str = Field(default=".", description="File or folder")
    glob: str = Field(default="", max_length=MAX_PATTERN, description="Only such files, as *.py")


class Grep(Call):
    def __init__(self, arguments: GrepArguments, context: ToolContext) -> None:
        if "\0" in arguments.pattern:
            raise ToolError("A pattern can't hold a NUL.")
        self._context = context
        self._target = Target(arguments.path, context)
        self._flags = [*_FLAGS, f"--regexp={arguments.pattern}"]
        self._negated = arguments.glob.startswith("!")
        glob = from_workspace(arguments.glob.removeprefix("!"), context.workspace)
        self._filter = FileFilter(glob) if glob else None
        self._spans_lines = bool(_NEWLINE.search(arguments.pattern))
        self.access = self._target.access("grep", "read")
        self.title = f"Search {self._target.shown} for {arguments.pattern}"
        self._hidden = context.policy.hidden_from(self.access)
        self._matches: list[tuple[str, int, int, bytes]] = []

    async def run(self) -> ToolResult:
        path, editors = self._target.path, self._context.editors
        self._target.confirm()
        if os.path.isdir(path):
            buffers = editors.unsaved_under(path)
            for file, text in buffers.items():
                if self._is_wanted(str(file)):
                    await self._search_buffer(file, text)
            await self._search_folder(path, buffers)
        elif (unsaved := await editors.unsaved(path)) is not None:
            await self._search_buffer(path, unsaved)
        elif os.path.isfile(path):
            await self._search_file(path)
        else:
            raise self._target.missing()
        return ToolResult.of(self._report())

    async def _search_folder(self, folder: Path, skipped: Mapping[Path, str]) -> None:
        flags = self._flags + walk_flags(folder, self._context.workspace)
        if self._filter and not self._negated:
            flags += self._filter.flags
        prefix, unsaved = os.path.join(folder, ""), set(map(str, skipped))
        last, file, wanted = b"", "", False

        def receive(lines: list[bytes]) -> bool:
            nonlocal last, file, wanted
            for match in filter(None, map(_MATCH.fullmatch, lines)):
                if match[1] != last:
                    last, file = match[1], prefix + os.fsdecode(match[1][2:])
                    wanted = file not in unsaved and self._is_wanted(file)
                if wanted:
                    self._matches.append((file, int(match[2]), int(match[3]), match[4]))
            return len(self._matches) <= MAX_MATCHES

        await ripgrep(self._context, [*flags, "./"], folder, b"\n", receive)

    async def _search_buffer(self, file: Path, text: str) -> None:
        with tempfile.TemporaryFile() as copy:
            await to_thread.run_sync(copy.write, text.encode(errors="replace"))
            copy.seek(0)
            await self._search_input(file, copy.fileno())

    async def _search_file(self, file: Path) -> None:
        with self._target.explaining("read"), open(file, "rb") as source:
            await self._search_input(file, source.fileno())

    async def _search_input(self, file: Path, descriptor: int) -> None:
        def receive(lines: list[bytes]) -> bool:
            matches = filter(None, map(_MATCH.fullmatch, lines))
            self._matches += [(str(file), int(m[2]), int(m[3]), m[4]) for m in matches]
            return len(self._matches) <= MAX_MATCHES

        flags = [*self._flags, "--text", "-"]
        await ripgrep(self._context, flags, Path("/"), b"\n", receive, descriptor)

    def _is_wanted(self, file: str) -> bool:
        if self._hidden and self._hidden(file):
            return False
        if not self._filter:
            return True
        # Models write a glob from the workspace as often as from `path`.
        starts = self._target.path, self._context.workspace
        names = (file.removeprefix(os.path.join(start, "")) for start in starts)
        return any(map(self._filter.matches, names)) != self._negated

    def _report(self) -> str:
        if not self._matches:
            return "No matches." + " A pattern can't span lines." * self._spans_lines
        text = "\n".join(
            f"{shown(file, self._context.workspace)}:{number}:{self._excerpt(line, column)}"
            for file, number, column, line in sorted(self._matches)[:MAX_MATCHES]
        )
        if len(self._matches) > MAX_MATCHES:
            return with_note(
                text, f"Stopped at {MAX_MATCHES} matches. Narrow the pattern, path or glob."
            )
        return text

    def _excerpt(self, data: bytes, column: int) -> str:
        """Of a long line, the part around its first match, or its start if that did not come."""
        line = self._context.secrets.redact(data.decode(errors="replace"))
        if len(line) <= MAX_COLUMNS:
            return line
        match = len(data[:column].decode(errors="replace")) if column <= MAX_COLUMN_SHOWN else 0
        start = max(min(match - MAX_COLUMNS // 2, len(line) - MAX_COLUMNS), 0)
        end = start + MAX_COLUMNS
        return "[cut] " * (start > 0) + line[start:end] + " [cut]" * (end < len(line))


GREP = Builtin(
    "grep",
    "Find lines that match a ripgrep regex; start it with (?i) to ignore case. "
    "Gives path:line:text. Skips what .gitignore names.",
    READS,
    GrepArguments,
    Grep,
)
