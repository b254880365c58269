"""One connected editor: what it can do, the buffers it has open, and edits to them."""

import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
from lsprotocol import types
from pygls.uris import to_fs_path

from treadle.protocol.base import Json
from treadle.protocol.errors import Code
from treadle.rpc.peer import Disconnected, Peer, RemoteError
from treadle.server.lsp.buffer import Buffer, Disk, alike
from treadle.server.lsp.documents import REDO
from treadle.server.lsp.text import ENCODINGS, Text
from treadle.tools.base import ToolError
from treadle.tools.text import plain

MAX_BUFFERS = 10_000
ANSWER_SECONDS = 10.0
ECHO_SECONDS = 3.0
"""For the `didChange` that follows an applied edit, which editors hold back while a user types."""
RELOAD_SECONDS = 5.0
"""Some editors reload a file by closing it and opening it again."""

LF_ONLY = ("neovim", "eglot", "helix", "emacs")
"""Against the spec, these count a stray CR as a character, and not as a line break."""

_TAKES_NO_EDITS = (
    "The file has unsaved changes in an editor that takes no edits, so nothing was changed. "
    "Ask the user to save it."
)
_CHECK = "Read the file again to see whether the change is there."

Spawn = Callable[[Callable[[], Awaitable[None]]], None]
"""Starts a task that ends with the connection."""


def real_path(uri: str) -> Path | None:
    try:
        name = to_fs_path(uri)
        return Path(os.path.realpath(name)) if name and os.path.isabs(name) else None
    except ValueError:
        return None


class Editor:
    def __init__(
        self, peer: Peer, spawn: Spawn, name: str, capabilities: Json, folders: list[Path]
    ) -> None:
        self.peer = peer
        self.spawn = spawn
        self.folders = folders
        self.connected = True
        self.buffers: dict[str, Buffer] = {}
        """By URI."""
        self._by_name: dict[str, list[Buffer]] = {}
        self._closed: Disk | None = None
        self._closed_at = 0.0
        self._capabilities = capabilities
        self._name = name.lower()
        self._watchers: list[Callable[[], None]] = []
        offered = self.capability("general.positionEncodings")
        known = [e for e in offered if str(e) in ENCODINGS] if isinstance(offered, list) else []
        self.encoding: str = known[0] if known else "utf-16"

    @property
    def sync(self) -> types.TextDocumentSyncKind:
        """Neovim's incremental changes drift from a buffer that has been emptied."""
        kinds = types.TextDocumentSyncKind
        return kinds.Full if self._name == "neovim" else kinds.Incremental

    def capability(self, dotted: str) -> Any:
        value: Any = self._capabilities
        for key in dotted.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def say(self, level: types.MessageType, message: str) -> None:
        params = types.ShowMessageParams(level, f"treadle: {message}")
        self.peer.notify(types.WINDOW_SHOW_MESSAGE, params)

    def buffers_of(self, path: Path) -> list[Buffer]:
        """On macOS, one file goes by its name in any letter case."""
        namesakes = self._by_name.get(_folded(path), ())
        return [each for each in namesakes if each.path == path or _same_file(each.path, path)]

    # What the editor reports

    def did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        self._drop(item.uri)
        if len(self.buffers) >= MAX_BUFFERS:
            why = f"It sees at most {MAX_BUFFERS:,} open documents, and not this one. Close some."
            self.say(types.MessageType.Warning, why)
            return
        text = Text(self._whole(item.text), self.encoding, self._name.startswith(LF_ONLY))
        path = real_path(item.uri)
        disk = self._reloading(path) or Disk(path)
        buffer = self.buffers[item.uri] = Buffer(item.uri, disk, item.version, text)
        self._closed = None
        self._by_name.setdefault(_folded(buffer.path), []).append(buffer)

    def did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        if buffer := self.buffers.get(params.text_document.uri):
            buffer.version = params.text_document.version
            for change in params.content_changes:
                if isinstance(change, types.TextDocumentContentChangeWholeDocument):
                    change.text = self._whole(change.text)
                buffer.change(change)
                self.stir()

    def did_save(self, params: types.DidSaveTextDocumentParams) -> None:
        if buffer := self.buffers.get(params.text_document.uri):
            buffer.saved()

    def did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        self._drop(params.text_document.uri)

    def did_change_folders(self, params: types.DidChangeWorkspaceFoldersParams) -> None:
        removed = [real_path(folder.uri) for folder in params.event.removed]
        added = [path for folder in params.event.added if (path := real_path(folder.uri))]
        self.folders = [folder for folder in self.folders if folder not in removed] + added

    def close(self) -> None:
        self.connected = False
        self.buffers.clear()
        self._by_name.clear()
        self.stir()

    def _whole(self, text: str) -> str:
        """Neovim places changes as if the last line had a line break, even where it sent none."""
        if self._name != "neovim" or text.endswith(("\n", "\r")):
            return text
        return text + ("\r\n" if "\r\n" in text else "\n")

    def _reloading(self, path: Path | None) -> Disk | None:
        recent = time.monotonic() - self._closed_at < RELOAD_SECONDS
        return self._closed if self._closed and recent and self._closed.path == path else None

    def glance(self, path: Path | None) -> None:
        """Note what a file holds while its buffer is closed for a reload."""
        if (disk := self._reloading(path)) and disk.moved():
            disk.read()

    def _drop(self, uri: str) -> None:
        if buffer := self.buffers.pop(uri, None):
            self._closed, self._closed_at = buffer.disk, time.monotonic()
            self.glance(buffer.path)
            self._by_name[name := _folded(buffer.path)].remove(buffer)
            if not self._by_name[name]:
                del self._by_name[name]
            self.stir()

    # Waiting for it

    def stir(self) -> None:
        for watcher in self._watchers:
            watcher()

    @contextlib.contextmanager
    def watching(self, condition: Callable[[], bool]) -> Iterator[anyio.Event]:
        """An event that is set once `condition` has held after any one thing the editor reports."""
        met = anyio.Event()

        def watcher() -> None:
            if not met.is_set() and condition():
                met.set()

        self._watchers.append(watcher)
        try:
            yield met
        finally:
            self._watchers.remove(watcher)

    # Editing

    async def apply(self, buffer: Buffer, old: bytes, new: bytes) -> None:
        """`applied` is believed unless the editor's reports say otherwise: Neovim, for one, gives
        that answer for an edit that it has dropped because the user has typed."""
        # A native client need declare nothing, so only one that lists what it can do is held to it.
        if self.capability("workspace") and not self.capability("workspace.applyEdit"):
            raise ToolError(_TAKES_NO_EDITS)
        if buffer.presumed:  # its version comes with the report of the previous edit
            with (
                self.watching(lambda: not buffer.presumed) as report,
                anyio.move_on_after(ECHO_SECONDS),
            ):
                await report.wait()
        edit = await anyio.to_thread.run_sync(buffer.text.edit, old, new)
        if self.buffers.get(buffer.uri) is not buffer or bytes(buffer.text) != old:
            raise ToolError(f"The user has just changed or closed the file. {REDO}")
        landed, since, size = False, buffer.changed_at, len(plain(new))

        def settled() -> bool:
            nonlocal landed
            landed = abs(buffer.text.size - size) <= 1 and alike(bytes(buffer.text), new)
            return landed or self.buffers.get(buffer.uri) is not buffer

        with self.watching(settled) as echo:
            await self._request_edit(buffer, edit)
            with anyio.move_on_after(0 if buffer.presumed else ECHO_SECONDS):
                await echo.wait()
        if landed:
            return
        if echo.is_set() or buffer.changed_at != since or buffer.garbled:
            raise ToolError(f"The editor took the edit, but has other changes or closed. {_CHECK}")
        buffer.presume(new.decode())

    async def _request_edit(self, buffer: Buffer, edit: types.TextEdit) -> None:
        document = types.OptionalVersionedTextDocumentIdentifier(buffer.uri, buffer.version)
        change = types.TextDocumentEdit(document, [edit])
        params = types.ApplyWorkspaceEditParams(
            types.WorkspaceEdit(document_changes=[change]), label="treadle"
        )
        try:
            with anyio.fail_after(ANSWER_SECONDS):
                answer = await self.peer.request(types.WORKSPACE_APPLY_EDIT, params)
        except Disconnected:
            raise ToolError(f"The editor left before it confirmed the edit. {_CHECK}") from None
        except TimeoutError:
            raise ToolError(f"The editor has not answered, and still may. {_CHECK}") from None
        except RemoteError as error:
            if error.code == Code.METHOD_NOT_FOUND:
                raise ToolError(_TAKES_NO_EDITS) from None
            answer = {"failureReason": str(error)}
        match answer:
            case {"applied": True}:
                return
            case {"failureReason": str(reason)}:
                raise ToolError(f"The editor refused the edit ({reason[:200]}). {REDO}")
        raise ToolError(f"The editor refused the edit, as it does if the user has typed. {REDO}")


def _folded(path: Path | None) -> str:
    return str(path).casefold()


def _same_file(one: Path | None, other: Path) -> bool:
    try:
        return one is not None and one.samefile(other)
    except OSError:
        return False
