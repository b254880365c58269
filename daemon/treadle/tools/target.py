"""The file or folder that a call names: where it really is, and what it holds now."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from anyio import to_thread

from treadle.permissions.access import Access
from treadle.tools.base import ToolContext, ToolError
from treadle.tools.files import printable, read_bytes

MAX_PATH = 4096


@dataclass(frozen=True)
class Contents:
    data: bytes | None
    """None if there is no such file."""
    unsaved: bool
    """It comes from an editor's modified buffer."""


class Target:
    def __init__(self, name: str, context: ToolContext) -> None:
        if "\0" in name or len(name) > MAX_PATH:
            raise ToolError(f"A path can't hold a NUL or be over {MAX_PATH} characters long.")
        if name == "~" or name.startswith("~/"):
            name = f"{context.policy.home}{name[1:]}"
        named = os.path.join(context.workspace, name)
        self._context = context
        self._alias = os.path.normpath(named)
        self.path = Path(os.path.realpath(named))
        self.shown = shown(str(self.path), context.workspace)

    def access(self, tool: str, kind: Literal["read", "write"]) -> Access:
        return Access(tool, kind, str(self.path), self._alias)

    def confirm(self) -> None:
        """The path that was judged must still be the real one, however long the wait was."""
        if os.path.realpath(self.path) != str(self.path):
            raise ToolError(f"{self.shown} now leads elsewhere through a link. Try again.")

    async def contents(self) -> Contents:
        """A modified buffer wins, otherwise the disk."""
        self.confirm()
        if (text := await self._context.editors.unsaved(self.path)) is not None:
            return Contents(text.encode(errors="replace"), unsaved=True)
        with self.explaining("read"):
            return Contents(await to_thread.run_sync(read_bytes, self.path), unsaved=False)

    def missing(self) -> ToolError:
        return ToolError(f"{self.shown} does not exist. Use glob to find the right path.")

    @contextlib.contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ToolError(f"Can't {verb} {self.shown}: {error.strerror}.") from None


def shown(path: str, workspace: Path) -> str:
    """Relative inside the workspace, and absolute outside it."""
    if path == str(workspace):
        return "."
    return printable(path.removeprefix(f"{workspace}/"))
