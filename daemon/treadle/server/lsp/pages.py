"""Text that is too long for a message, opened in the editor as a document."""

import contextlib
import itertools
import re
import tempfile
from pathlib import Path

import anyio
from lsprotocol import types

from treadle.rpc.peer import RemoteError
from treadle.server.lsp.editor import ANSWER_SECONDS, Editor

_SETTINGS = re.compile(r"(?i)-\*(?=-)|local variables(?=:)|\b(?:vim?[<=>]?\d*|ex)(?=:)")
"""Emacs and Vim obey these marks in a file, so each gets a zero-width space."""


class Pages:
    """The files lie in a private folder, which goes when the editor does."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = itertools.count(1)

    async def show(self, text: str, suffix: str) -> bool:
        if not self._editor.capability("window.showDocument.support"):
            return False
        answer = None
        with contextlib.suppress(OSError, RemoteError), anyio.move_on_after(ANSWER_SECONDS):
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="treadle-")
            path = Path(self._folder.name, f"treadle-{next(self._numbers)}.{suffix}")
            path.write_text(_SETTINGS.sub("\\g<0>\u200b", text) + "\n", "utf-8")
            params = types.ShowDocumentParams(path.as_uri(), take_focus=True)
            answer = await self._editor.peer.request(types.WINDOW_SHOW_DOCUMENT, params)
        return isinstance(answer, dict) and answer.get("success") is True

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()
