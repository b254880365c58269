"""The `write` tool: a whole file."""

from pydantic import Field

from treadle.tools.base import ToolContext, ToolError
from treadle.tools.definition import WRITES, Arguments, Builtin
from treadle.tools.revision import Revision
from treadle.tools.text import is_binary, plain, splice


class WriteArguments(Arguments):
    path: str = Field(min_length=1)
    content: str


class Write(Revision):
    def __init__(self, arguments: WriteArguments, context: ToolContext) -> None:
        if arguments.path.endswith("/"):
            raise ToolError("The path names a folder. Name a file: its folders are made for it.")
        super().__init__("write", arguments.path, context)
        self._content = arguments.content

    def revise(self, old: bytes | None, stale: bool) -> tuple[bytes, str]:
        name, new = self.target.shown, self._content.encode()
        if old is None:
            return new, f"Created {name}."
        if stale:
            raise self.changed("you read it")
        if "\ufffd" in self._content and old.decode(errors="replace").encode() != old:
            raise ToolError(
                f"\ufffd stands for bytes in {name} that are not UTF-8, which this would destroy. "
                "Use edit, and leave those characters out of `old` and `new`."
            )
        if not is_binary(old):
            # A model that spells out CRLF means it. Otherwise the file's own endings hold.
            same_endings = b"\r\n" not in new or b"\r\n" in old
            new = splice(old, [0], plain(old), plain(new)) if same_endings else new
        return new, f"Wrote {name}."


WRITE = Builtin(
    "write",
    "Create a file, with its folders, or replace all of one. For part of a file, use edit.",
    WRITES | {"idempotentHint": True},
    WriteArguments,
    Write,
)
