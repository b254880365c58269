"""A file that an editor has open, and whether it holds changes that the disk does not.

LSP never says so. A buffer is clean while its text is the one that it last shared with the disk,
or one that the disk has held since, whatever the file holds now. Otherwise it is modified.
"""

import copy
import os
import re
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from treadle.server.lsp.text import Text
from treadle.tools.files import read_bytes
from treadle.tools.text import plain

MAX_RECENT = 32
SETTLED_SECONDS = 2.0
"""Within this of its last change, a file can change again and keep its timestamps."""

_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_FOREIGN = re.compile(rb"[\x80-\xff][\x30-\xff]*")
"""To the end of the word, since some encodings use ASCII's letters and digits as second bytes."""


class Print(NamedTuple):
    """Stands for a text, BOM and line endings aside. Sizes are compared first, as they are free."""

    size: int
    digest: int

    @classmethod
    def of(cls, data: bytes) -> "Print":
        data = plain(data)
        return cls(len(data), hash(data))


class Disk:
    """The texts that a file has been seen to hold. An editor may be loading any one of them."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.now: Print | None = None
        self.shared: Print | None = None
        """The buffer's text when it last caught up."""
        self.recent: deque[Print] = deque(maxlen=MAX_RECENT)
        """Those since then, oldest first."""
        self._stamp: tuple[int, ...] | None = None
        self._read_at = 0.0

    def moved(self) -> bool:
        return self._stamp != self._stamp_now()

    def unsettled(self) -> bool:
        return self._stamp is not None and self._read_at - self._stamp[0] / 1e9 < SETTLED_SECONDS

    def read(self) -> bytes | None:
        """On the loop: a thread could run after the next command, and see the wrong bytes."""
        self._stamp, self._read_at, was = self._stamp_now(), time.time(), self.now
        try:
            data = read_bytes(self.path or "")
        except OSError:
            data = None
        self.now = None if data is None else Print.of(data)
        if self.now and self.now != was:
            self.recent.append(self.now)
        return data

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path or "")
        except OSError:
            return None
        return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


class Buffer:
    def __init__(self, uri: str, disk: Disk, version: int, text: Text) -> None:
        self.uri = uri
        self.disk = disk
        self.path = disk.path
        """Its real path. None if it is no file, such as `untitled:`."""
        self.version = version
        self.text = text
        self.changed_at = time.monotonic()
        self.garbled = False
        """A change could not be read, so `text` is not what the editor shows."""
        self._reported: Text | None = None
        """What the editor's next change applies to, while `text` is ahead of its reports."""
        self._print: Print | None = None
        data = disk.read()
        self._file_then = disk.now
        """What the file held when the editor last reported anything."""
        if self._came_from(data):
            self._share()
        elif not self._holds(disk.shared):
            disk.shared = disk.now
        self._notice_reload()

    @property
    def presumed(self) -> bool:
        return self._reported is not None

    def presume(self, text: str) -> None:
        """Take the editor's word that it shows this, until it next reports a change."""
        self._reported = self._reported or copy.copy(self.text)
        self.text.reset(text)
        self._print = None

    def change(self, change: types.TextDocumentContentChangeEvent) -> None:
        self.text, self._reported = self._reported or self.text, None
        if isinstance(change, types.TextDocumentContentChangePartial):
            self.text.replace(change.range, change.text)
        else:
            self.text.reset(change.text)
            self.garbled = False
        self.changed_at, self._print = time.monotonic(), None
        # Editors report a reload as a change. It must be noticed before the disk moves on again.
        if self.disk.moved():
            self.disk.read()
        self._file_then = self.disk.now
        self._notice_reload()

    def saved(self) -> None:
        """Vim also says this after `:write other`, which leaves the buffer's own file as it was."""
        data = self.disk.read()
        if self.disk.recent and self._came_from(data):
            self._share()

    def modified(self) -> bool:
        if self.disk.moved() or (self.disk.unsettled() and not self._holds(self.disk.shared)):
            self.disk.read()
        self._notice_reload()
        return not self._holds(self.disk.shared) and not self._holds(self.disk.now)

    def outdated(self) -> bool:
        """The file has changed since the editor last reported anything about it."""
        return self.disk.moved() or self.disk.now != self._file_then

    def _share(self) -> None:
        self.disk.shared, self._file_then = self._own_print(), self.disk.now
        self.disk.recent.clear()

    def _notice_reload(self) -> None:
        """What came before the text that it took is history: going back to that is an edit."""
        recent = self.disk.recent
        if taken := next((text for text in recent if self._holds(text)), None):
            self.disk.shared = taken
            while taken in recent:
                recent.popleft()

    def _holds(self, text: Print | None) -> bool:
        return text is not None and text.size == self.text.size and text == self._own_print()

    def _own_print(self) -> Print:
        self._print = self._print or Print.of(bytes(self.text))
        return self._print

    def _came_from(self, data: bytes | None) -> bool:
        """Whether an editor that loaded these bytes could be showing this text."""
        if self._holds(self.disk.now):
            return True
        text, data = plain(bytes(self.text)), plain(data or b"")
        if b"\0" not in data and data.decode(errors="ignore").encode() == data:
            return alike(text, data)
        if _CONTROL.search(data):
            return True  # only the editor knows how it decoded, unpacked or decrypted them
        return alike(_FOREIGN.sub(b"?", text), _FOREIGN.sub(b"?", data))


def alike(one: bytes, other: bytes) -> bool:
    """The same but for what editors add or drop unasked: a BOM, CRs and the final line break."""
    return plain(one).removesuffix(b"\n") == plain(other).removesuffix(b"\n")
