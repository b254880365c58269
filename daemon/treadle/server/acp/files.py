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

from treadle.protocol.errors import Code, Problem
from treadle.rpc.peer import Disconnected, RemoteError
from treadle.server.acp.client import NotFound
from treadle.server.acp.outlet import Outlet
from treadle.tools.base import Diagnostic, Editors, ToolError
from treadle.tools.files import printable, read_bytes, replace_bytes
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
        if not self._may_have(path):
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
            raise _refused(path, problem) from None

    async def save(self, path: Path, old: bytes | None, new: bytes) -> bytes | None:
        """An editor lists only the changes that it wrote. The disk then says what came of it."""
        writes = self._outlet.client.fs.write_text_file and self._may_have(path)
        if not (writes and _is_text(old or b"") and _is_text(new)):
            return None
        text = await self._read(path)
        behind = text is not None and _digest(text.encode()) != _digest(old or b"")
        if behind or not self._answers or await anyio.to_thread.run_sync(read_bytes, path) != old:
            return None
        try:
            await self._request("fs/write_text_file", path, content=plain(new).decode())
        except Disconnected:
            pass
        except RemoteError as error:
            if error.code not in (NotFound.code, Code.METHOD_NOT_FOUND):
                raise _refused(path, error) from None
        self._saved.add((path, _digest(new)))
        with anyio.CancelScope(shield=True):
            saved = await anyio.to_thread.run_sync(_settle, path, old, new)
        return saved  # noqa: RET504 (mypy takes any scope to swallow errors)

    def _may_have(self, path: Path) -> bool:
        inside = path.is_relative_to(self._outlet.session.workspace)
        return self._answers and inside and printable(path) == str(path)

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
    with contextlib.suppress(OSError):
        if (data := read_bytes(path)) is not None and _is_text(data):
            return _digest(data), path.stat().st_mtime
    return None


def _settle(path: Path, old: bytes | None, new: bytes) -> bytes | None:
    """An editor may not save, or may change line endings. Any other text is not ours to replace."""
    saved = read_bytes(path)
    if saved is None or saved == old:
        return None
    if saved != new and _digest(saved) == _digest(new):
        replace_bytes(path, new)
        return new
    return saved


def _refused(path: Path, problem: Problem) -> ToolError:
    return ToolError(f"The editor did not change {path.name}: {problem}")


def _is_text(data: bytes) -> bool:
    return not is_binary(data) and data.decode(errors="replace").encode() == data


def _digest(data: bytes) -> int:
    """Editors differ on line endings, the last one included."""
    return hash(plain(data).replace(b"\r", b"\n").removesuffix(b"\n"))
