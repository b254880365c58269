"""The `edit` tool: exact text replaced in a file."""

from pydantic import Field

from treadle.config.secrets import MARK
from treadle.tools.base import ToolContext, ToolError
from treadle.tools.definition import WRITES, Arguments, Builtin
from treadle.tools.files import MAX_FILE_BYTES
from treadle.tools.nearest import nearest
from treadle.tools.read import not_text
from treadle.tools.revision import TOO_LARGE, Revision
from treadle.tools.text import is_binary, plain, splice

MAX_SHOWN = 4000  # characters of a near match
MAX_REPLACEMENTS = 1_000_000


class EditArguments(Arguments):
    path: str = Field(min_length=1)
    old: str
    new: str
    all: bool = Field(default=False, description="Replace every match")


class Edit(Revision):
    def __init__(self, arguments: EditArguments, context: ToolContext) -> None:
        super().__init__("edit", arguments.path, context)
        self._old, self._new = plain(arguments.old.encode()), plain(arguments.new.encode())
        self._all = arguments.all
        if not self._old:
            raise ToolError(
                "`old` is empty. Give the text to replace, or use write for a new file."
            )
        if self._old == self._new:
            raise ToolError("`old` and `new` are the same, so there is nothing to change.")

    def revise(self, old: bytes | None, stale: bool) -> tuple[bytes, str]:
        name = self.target.shown
        if old is None:
            raise self.target.missing()
        if is_binary(old):
            raise not_text(name)
        text = plain(old)
        starts = self._find(text)
        # Lines that are quoted whole hold nothing unseen, whereas `x = 2` also matches `x = 20`.
        if stale and (self._all or not _is_whole_lines(text, starts[0], self._old)):
            raise self.changed("you read it")
        where = f"in {len(starts)} places" if starts[1:] else f"at line {_line(text, starts[0])}"
        warning = " Other parts of it have changed since you read it." * stale
        return splice(old, starts, self._old, self._new), f"Edited {name} {where}.{warning}"

    def _find(self, text: bytes) -> list[int]:
        if (first := text.find(self._old)) < 0:
            raise ToolError(f"`old` is not in {self.target.shown}. {self._advice(text)}")
        if not self._all:
            if (second := text.find(self._old, first + 1)) < 0:
                return [first]
            raise ToolError(
                f"`old` matches {max(text.count(self._old), 2)} places in {self.target.shown}, "
                f"first at lines {_line(text, first)} and {_line(text, second)}. "
                "Include more of the text around it, or set `all`."
            )
        count = text.count(self._old)
        if count > MAX_REPLACEMENTS:
            raise ToolError(f"`old` matches over {MAX_REPLACEMENTS:,} places. Use bash for this.")
        if len(text) + count * (len(self._new) - len(self._old)) > MAX_FILE_BYTES:
            raise ToolError(TOO_LARGE)
        starts = [first]
        for _ in range(count - 1):
            starts.append(text.index(self._old, starts[-1] + len(self._old)))
        return starts

    def _advice(self, text: bytes) -> str:
        if MARK.encode() in self._old:
            return f"{MARK} stands for a secret: leave it out of `old` and `new`."
        if "\ufffd".encode() in self._old:
            return "\ufffd stands for bytes that are not UTF-8: leave it out of `old` and `new`."
        if not (match := nearest(text, self._old)):
            return "Nothing in it is close. Read the file, and copy the text exactly."
        line, found = match
        excerpt = self.context.secrets.redact(found.decode(errors="replace"))[:MAX_SHOWN]
        spacing = " differs only in white space and" * (found.split() == self._old.split())
        return f"The nearest match{spacing} starts at line {line}:\n{excerpt}"


def _is_whole_lines(text: bytes, start: int, part: bytes) -> bool:
    def is_edge(at: int) -> bool:
        return at in (0, len(text)) or b"\n" in text[at - 1 : at + 1]

    return is_edge(start) and is_edge(start + len(part))


def _line(text: bytes, offset: int) -> int:
    return text.count(b"\n", 0, offset) + 1


EDIT = Builtin(
    "edit",
    "Replace text in a file. `old` must match exactly, white space included, and only once: "
    "include just enough around it.",
    WRITES,
    EditArguments,
    Edit,
)
