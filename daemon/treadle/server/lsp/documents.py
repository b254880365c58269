"""What all the connected editors hold that the disk does not: the tools' `Editors` port."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.tools.base import Diagnostic, ToolError

if TYPE_CHECKING:  # LSP's types are slow to import, and ACP and MCP need none of them
    from treadle.server.lsp.buffer import Buffer
    from treadle.server.lsp.editor import Editor
    from treadle.server.lsp.problems import Problems

REDO = "Read the file again, then redo the change."


class Documents:
    """Where several editors have modified one file, the one that changed it last speaks for it."""

    def __init__(self) -> None:
        self._editors: dict[Editor, Problems] = {}

    def join(self, editor: "Editor", problems: "Problems") -> None:
        self._editors[editor] = problems

    def leave(self, editor: "Editor") -> None:
        self._editors.pop(editor, None)

    async def unsaved(self, path: Path) -> str | None:
        found = self._modified(path)
        return None if found is None else bytes(found[1].text).decode()

    def unsaved_under(self, folder: Path) -> Mapping[Path, str]:
        buffers = [buffer for editor in self._editors for buffer in editor.buffers.values()]
        return {
            buffer.path: bytes(buffer.text).decode()
            for buffer in sorted(buffers, key=lambda buffer: buffer.changed_at)
            if buffer.path and buffer.path.is_relative_to(folder) and buffer.modified()
        }

    async def apply(self, path: Path, old: str, new: str) -> None:
        found = self._modified(path)
        if found is None:
            raise ToolError(f"The user has just saved or closed the file. {REDO}")
        editor, buffer = found
        await editor.apply(buffer, old.encode(), new.encode())

    async def save(self, path: Path, old: bytes | None, new: bytes) -> bytes | None:
        return None

    def diagnostics(self, under: Path) -> list[Diagnostic] | None:
        answers = (problems.under(under) for problems in self._editors.values())
        known = [found for found in answers if found is not None]
        return _merged(known) if known else None

    async def new_errors(self, path: Path, before: list[Diagnostic]) -> list[Diagnostic]:
        found = self._modified(path)
        checking = [self._editors[found[0]]] if found else self._editors.values()
        problems = next((each for each in checking if each.checks(path)), None)
        return await problems.new_errors(path, before) if problems else []

    def _modified(self, path: Path) -> "tuple[Editor, Buffer] | None":
        for editor in self._editors:
            editor.glance(path)
        found = [(editor, buffer) for editor in self._editors for buffer in editor.buffers_of(path)]
        if any(buffer.garbled for _, buffer in found):
            raise ToolError("The editor's text of this file is unknown. Ask the user to reopen it.")
        found.sort(key=lambda each: each[1].changed_at, reverse=True)
        return next((each for each in found if each[1].modified()), None)


def _merged(lists: Iterable[list[Diagnostic]]) -> list[Diagnostic]:
    return list(dict.fromkeys(each for found in lists for each in found))
