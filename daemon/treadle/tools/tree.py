"""A workspace's files as they were last seen, kept up to date at the cost of what changed."""

import contextlib
import heapq
import os
import stat
import struct
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from treadle.tools.files import read_bytes
from treadle.tools.walk import IGNORE_FILES, folders_above, walk
from treadle.tools.watch import Watch

MAX_ENTRIES = 500_000
MAX_MOVED_FOLDERS = 100  # past this, a whole scan is the quicker way
MAX_COPIES = 2000
MAX_COPY_BYTES = 2**20
MAX_COPIED_BYTES = 8 * 2**20

_STAMP = struct.Struct(">QQQL")  # big-endian, so that stamps sort by time


class Version(NamedTuple):
    """A file at one moment."""

    stamp: bytes
    data: bytes | None
    """Kept for the files that changed most recently, which is all of a small workspace."""

    @property
    def size(self) -> int:
        return int(_STAMP.unpack(self.stamp)[1])

    @property
    def mode(self) -> int:
        return int(_STAMP.unpack(self.stamp)[3])


Before = dict[str, Version | None]
"""What each touched file was when a follower began. None if it was not there."""


def stamp_of(status: os.stat_result) -> bytes:
    modified = status.st_mtime_ns % 2**64
    return _STAMP.pack(modified, status.st_size, status.st_ino, status.st_mode)


def look(path: str, max_bytes: int) -> Version | None:
    """A file or link as it is now. A link's data is its target."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if not _is_file(status):
        return None
    data = None
    with contextlib.suppress(OSError):
        if stat.S_ISLNK(status.st_mode):
            data = os.fsencode(os.readlink(path))
        elif status.st_size <= max_bytes:
            data = read_bytes(path)
    return Version(stamp_of(status), data)


class Tree:
    """Names are relative to `root`. Ignored files and `.git` are left out."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.prefix = os.path.join(root, "")
        self.followers: dict[object, Before] = {}
        self.used = time.monotonic()
        self.too_large = root == root.parent  # `/` also holds devices and /proc
        self._lock = threading.Lock()
        self._watch = Watch()
        self._stamps: dict[str, bytes] = {}
        self._copies: dict[str, bytes] = {}
        self._copied = 0

    def refresh(self, follower: object) -> Before:
        """Catch up with the disk, and give what `follower` has seen touched. It blocks."""
        with self._lock:
            if not self.too_large:
                touched = self._watch.touched()
                if touched is None or not self._update(touched):
                    self._scan()
            self.used = time.monotonic()
            return dict(self.followers.get(follower, {}))

    def close(self) -> None:
        """Stop watching. It blocks, since the kernel takes many milliseconds over that."""
        with self._lock:
            self._watch = Watch()

    def _scan(self) -> None:
        self._watch = Watch()
        self._watch.start(self.prefix)
        stamps = dict(self._walk(None))
        if self.too_large:
            self._watch, self._stamps, self._copies = Watch(), {}, {}
        elif not self._stamps and not self.followers:
            self._stamps = stamps
            self._copy_newest(stamps)
        else:
            for name in [name for name in self._stamps if name not in stamps]:
                self._record(name, None)
            self._record_all({n: s for n, s in stamps.items() if self._stamps.get(n) != s})

    def _update(self, touched: set[str]) -> bool:
        """Look again at only these names, or say that all must be looked at.

        A folder's name ends in a slash, and stands for all that is in it.
        """
        if any(os.path.basename(name) in IGNORE_FILES for name in touched):
            return False
        touched = {name for name in touched if touched.isdisjoint(folders_above(name[:-1]))}
        gone = self._watch.watched(touched)
        if len(gone) > MAX_MOVED_FOLDERS:
            return False
        known = {name for name in touched if name in self._stamps}
        if gone:
            self._watch.forget(gone)
            known.update(name for name in self._stamps if name.startswith(gone))
        stamps = {}
        for name in known:
            if version := look(self.prefix + name, -1):
                stamps[name] = version.stamp
            else:
                self._record(name, None)
        # Only a walk can tell whether a new name is ignored.
        if new := {n.rstrip("/") for n in touched - known if os.path.lexists(self.prefix + n)}:
            stamps.update(self._walk(new))
        self._record_all(stamps)
        return True

    def _walk(self, only: set[str] | None) -> Iterator[tuple[str, bytes]]:
        """Stamp each file and watch each folder, at or below the names in `only` if given."""
        start = len(self.prefix)
        for count, path in enumerate(walk(self.root, only)):
            if count > MAX_ENTRIES:
                self.too_large = True
                return
            try:
                status = os.lstat(path)
            except OSError:
                continue
            if _is_file(status):
                yield path[start:], stamp_of(status)
            elif stat.S_ISDIR(status.st_mode) and path[start:]:
                self._watch.add(path[start:] + "/")

    def _record_all(self, stamps: dict[str, bytes]) -> None:
        for name, stamp in stamps.items():
            self._record(name, stamp)
        self._copy_newest(stamps)

    def _copy_newest(self, stamps: dict[str, bytes]) -> None:
        room, newest = MAX_COPIED_BYTES, []
        for name in heapq.nlargest(MAX_COPIES, stamps, key=stamps.__getitem__):
            version = look(self.prefix + name, min(room, MAX_COPY_BYTES))
            if version and version.data is not None:
                newest.append((name, version.data))
                room -= len(version.data)
        self._copies.update(reversed(newest))
        self._copied += MAX_COPIED_BYTES - room
        while self._copied > MAX_COPIED_BYTES or len(self._copies) > MAX_COPIES:
            self._copied -= len(self._copies.pop(next(iter(self._copies))))

    def _record(self, name: str, stamp: bytes | None) -> None:
        old, data = self._stamps.get(name), self._copies.pop(name, None)
        self._copied -= len(data or b"")
        for before in list(self.followers.values()):
            before.setdefault(name, Version(old, data) if old else None)
        if stamp:
            self._stamps[name] = stamp
        else:
            del self._stamps[name]


def _is_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
