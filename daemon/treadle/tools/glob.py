"""The `glob` tool: the files whose paths match a pattern."""

import os

from pydantic import Field

from treadle.permissions.wildcards import split_base
from treadle.protocol.content import ToolResult
from treadle.tools.base import Call, ToolContext
from treadle.tools.definition import READS, Arguments, Builtin
from treadle.tools.output import with_note
from treadle.tools.ripgrep import MAX_PATTERN, FileFilter, from_workspace, ripgrep, walk_flags
from treadle.tools.target import Target, shown

MAX_FILES = 500


class GlobArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=MAX_PATTERN)


class Glob(Call):
    def __init__(self, arguments: GlobArguments, context: ToolContext) -> None:
        base, rest = split_base(from_workspace(arguments.pattern, context.workspace))
        self._name = ""
        """If the pattern has no wildcard."""
        if not rest:
            folder, slash, self._name = base.rpartition("/")
            base, rest = folder + slash, self._name
        self._context = context
        self._target = Target(base, context)
        self._filter = FileFilter(rest or "**", anchored=bool(base))
        self._depth = None if "**" in rest or not (base and rest) else rest.count("/") + 1
        self.access = self._target.access("glob", "read")
        self.title = f"Find {arguments.pattern}"

    async def run(self) -> ToolResult:
        context, folder = self._context, self._target.path
        self._target.confirm()
        if not os.path.isdir(folder):
            return ToolResult.of(f"No files match: there is no folder {self._target.shown}.")
        prefix, hidden = os.path.join(folder, ""), context.policy.hidden_from(self.access)
        first: list[str] = []
        total = 0

        def receive(records: list[bytes]) -> bool:
            nonlocal first, total
            names = os.fsdecode(b"\0".join(records)).split("\0") if records else []
            names = list(filter(self._filter.matches, names))
            if hidden:
                names = [name for name in names if not hidden(prefix + name)]
            total += len(names)
            if len(first) == MAX_FILES:
                names = list(filter(first[-1].__gt__, names))
            first = sorted(first + names)[:MAX_FILES]
            return True

        flags = ["--files", *walk_flags(folder, context.workspace), *self._filter.flags]
        if self._depth:
            flags.append(f"--max-depth={self._depth}")
        await ripgrep(context, flags, folder, b"\0", receive)
        # Told that an ignored `.env` is not there, a model would write a new one over it.
        named = prefix + self._name
        if (
            self._name
            and self._name not in first
            and os.path.lexists(named)
            and not (hidden and hidden(named))
        ):
            first.insert(0, self._name + "/" * os.path.isdir(named))

        text = "\n".join(shown(prefix + name, context.workspace) for name in first)
        if total > MAX_FILES:
            text = with_note(text, f"The first {MAX_FILES} of {total:,}. Narrow the pattern.")
        return ToolResult.of(text or "No files match.")


GLOB = Builtin(
    "glob",
    "List files by pattern, such as src/**/*.{c,h}. With no slash it matches names at any depth. "
    "Skips what .gitignore names.",
    READS,
    GlobArguments,
    Glob,
)
