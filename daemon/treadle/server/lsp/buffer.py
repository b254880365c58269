"""A file that an editor has open, and whether it holds changes that the disk does not.

LSP never says so. A buffer is clean while its text is the one that it last shared with the disk,
whatever has become of the file since, or the one that the disk holds now. Otherwise it is modified.
"""

import os
import time
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from treadle.server.lsp.text import Text
from treadle.tools.files import read_bytes
from treadle.tools.text import is_binary, plain

SETTLED_SECONDS = 2.0
"""Within this of its last change, a file can change again and keep its timestamps."""


class Print(NamedTuple):
    """Stands for a text, BOM and line endings aside. Sizes are compared first, as they are free."""

    size: int
    digest: int

    @classmethod
    def of(cls, data: bytes) -> "Print":
        data = plain(data)
        return cls(len(data), hash(data))


class Buffer:
    def __init__(self, uri: str, path: Path | None, version: int, text: Text) -> None:
        self.uri = uri
        self.path = path
        """Its real path. None if it is no file, such as `untitled:`."""
        self.version = version
        self.text = text
        self.changed_at = time.monotonic()
        self.garbled = False
        """A change could not be read, so `text` is not what the editor shows."""
        self._print: Print | None = None
        self._stamp: tuple[int, ...] | None = None
        self._disk: Print | None = None
        self._read_at = 0.0
        disk = self._read()
        self._shared = self._own_print() if self._came_from(disk) else self._disk

    def change(self, change: types.TextDocumentContentChangeEvent) -> None:
        if isinstance(change, types.TextDocumentContentChangePartial):
            self.text.replace(change.range, change.text)
        else:
            self.text.reset(change.text)
            self.garbled = False
        self.changed_at, self._print = time.monotonic(), None
        # Editors report a reload as a change. It must be noticed before the disk moves on again.
        if self._stamp != self._stamp_now():
            self._read()
        if self._disk != self._shared and self.holds(self._disk):
            self._shared = self._disk

    def saved(self) -> None:
        """Vim also says this after `:write other`, which leaves the buffer's own file as it was."""
        disk = self._read()
        if disk is not None and (self._disk != self._shared or self._came_from(disk)):
            self._shared = self._own_print()

    def modified(self) -> bool:
        if self.holds(self._shared):
            return False
        stamp = self._stamp_now()
        if stamp != self._stamp or (stamp and self._read_at - stamp[0] / 1e9 < SETTLED_SECONDS):
            self._read()
        if self.holds(self._disk):
            self._shared = self._disk
            return False
        return True

    def outdated(self) -> bool:
        """The file has changed since the editor last reported anything about it."""
        return self._stamp != self._stamp_now()

    def holds(self, text: Print | None) -> bool:
        return text is not None and text.size == self.text.size and text == self._own_print()

    def _own_print(self) -> Print:
        self._print = self._print or Print.of(bytes(self.text))
        return self._print

    def _came_from(self, disk: bytes | None) -> bool:
        """Whether an editor that loaded these bytes could be showing this text."""
        if self.holds(self._disk):
            return True
        if disk and (is_binary(disk) or disk.decode(errors="ignore").encode() != disk):
            return True  # only the editor knows how it decoded, unpacked or decrypted them
        return alike(bytes(self.text), disk or b"")

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path or "")
        except OSError:
            return None
        return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino

    def _read(self) -> bytes | None:
        """On the loop: a thread could run after the next command, and see the wrong bytes."""
        self._stamp, self._read_at = self._stamp_now(), time.time()
        try:
            data = read_bytes(self.path or "")
        except OSError:
            data = None
        self._disk = None if data is None else Print.of(data)
        return data


def alike(one: bytes, other: bytes) -> bool:
    """The same but for what editors add or drop unasked: a BOM, CRs and the final line break."""
    return plain(one).removesuffix(b"\n") == plain(other).removesuffix(b"\n")
