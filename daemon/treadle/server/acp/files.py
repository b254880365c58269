"""An ACP client's buffers, as one run's `Editors`.

ACP does not say whether a buffer is modified. One that differs from the disk may only be slow to
reload, and an edit made on it would undo what a command had just written.
"""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

import anyio
import anyio.to_thread

from treadle.protocol.errors import Problem
from treadle.server.acp.outlet import Outlet
from treadle.tools.base import Diagnostic, Editors, ToolError
from treadle.tools.files import read_bytes
from treadle.tools.text import is_binary, plain

RELOAD_SECONDS = 0.5
"""How long after a file changes the editor gets to catch up."""
ANSWER_SECONDS = 5.0


class ClientFiles:
    """Editors on LSP come first, since they say exactly what is modified."""

    def __init__(self, outlet: Outlet, others: Editors) -> None:
        self._outlet = outlet
        self._others = others
        self._saved: set[tuple[Path, int]] = set()
        """Texts that were on disk during this run. A buffer that holds one is merely behind."""
        self._answers = True

    async def unsaved(self, path: Path) -> str | None:
        if (text := await self._others.unsaved(path)) is not None:
            return text
        if not self._answers or not path.is_relative_to(self._outlet.session.workspace):
            return None
        if (saved := await anyio.to_thread.run_sync(_on_disk, path)) is None:
            return None
        digest, changed_at = saved
        self._saved.add((path, digest))
        while (text := await self._read(path)) is not None:
            if (path, _digest(text.encode())) in self._saved:
                return None
            if abs(time.time() - changed_at) > RELOAD_SECONDS:
                break
            await anyio.sleep(RELOAD_SECONDS / 10)
        return text

    async def apply(self, path: Path, old: str, new: str) -> None:
        if await self._others.unsaved(path) is not None:
            return await self._others.apply(path, old, new)
        if not self._outlet.client.fs.write_text_file:
            raise ToolError(f"{path.name} has unsaved changes. Ask the user to save it first.")
        if await self._read(path) != old:
            raise ToolError(
                f"{path.name} has changed in the editor, or the editor has left. Read it again."
            )
        try:
            await self._request("fs/write_text_file", path, content=new)
        except Problem as problem:
            raise ToolError(f"The editor did not change {path.name}: {problem}") from None

    async def _read(self, path: Path) -> str | None:
        """None if the editor does not have the file, has left, or has frozen."""
        with anyio.move_on_after(ANSWER_SECONDS) as wait, contextlib.suppress(Problem):
            match await self._request("fs/read_text_file", path):
                case {"content": str(text)}:
                    return text
        self._answers &= not wait.cancelled_caught
        return None

    async def _request(self, method: str, path: Path, **more: str) -> object:
        outlet = self._outlet
        params = {"sessionId": outlet.session.id, "path": outlet.path(path), **more}
        return await outlet.client.request(method, params)

    def unsaved_under(self, folder: Path) -> Mapping[Path, str]:
        return self._others.unsaved_under(folder)

    def diagnostics(self, under: Path) -> list[Diagnostic] | None:
        return self._others.diagnostics(under)

    async def new_errors(self, path: Path, before: list[Diagnostic]) -> list[Diagnostic]:
        return await self._others.new_errors(path, before)


def _on_disk(path: Path) -> tuple[int, float] | None:
    """Digest and time of a UTF-8 file. An editor's text for any other can't be compared with it."""
    with contextlib.suppress(OSError, UnicodeError):
        str(path).encode()
        if (data := read_bytes(path)) is not None and not is_binary(data):
            data.decode()
            return _digest(data), path.stat().st_mtime
    return None


def _digest(data: bytes) -> int:
    """Editors differ on line endings, the last one included."""
    return hash(plain(data).replace(b"\r", b"\n").removesuffix(b"\n"))
