"""Asks the kernel which names in a tree were touched, where it can tell at once and for certain.

That is inotify: an event is queued before the call that caused it returns, and a loss is
reported. Elsewhere, and after any trouble, the answer is "unknown", and the caller scans.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inotify_simple import INotify  # type: ignore[import-untyped]


class Watch:
    """Folders are named relative to the root and end in a slash. It closes when dropped."""

    def __init__(self) -> None:
        self._inotify: INotify | None = None
        self._root = ""
        self._identity: tuple[int, int] | None = None
        self._folders: dict[int, str] = {}

    def __del__(self) -> None:
        self._close()

    def start(self, root: str) -> None:
        if sys.platform == "linux":
            from inotify_simple import INotify

            with contextlib.suppress(OSError):
                self._inotify = INotify(nonblocking=True)
            self._root = root
            self._identity = _identity(root)
            self.add("")

    def add(self, folder: str) -> None:
        if not self._inotify:
            return
        from inotify_simple import flags as on

        content = on.MODIFY | on.ATTRIB | on.CLOSE_WRITE
        names = on.CREATE | on.DELETE | on.MOVED_FROM | on.MOVED_TO
        try:
            handle = self._inotify.add_watch(self._root + folder, content | names | on.ONLYDIR)
            self._folders[handle] = folder
        except OSError as error:
            if not folder or error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
                self._close()

    def watched(self, names: set[str]) -> tuple[str, ...]:
        """Those of `names` that are watched folders."""
        any_folder = any(name.endswith("/") for name in names)
        return tuple(names.intersection(self._folders.values())) if any_folder else ()

    def forget(self, folders: tuple[str, ...]) -> None:
        """Stop watching at and below `folders`."""
        for handle, folder in list(self._folders.items()):
            if folder.startswith(folders) and self._inotify:
                del self._folders[handle]
                with contextlib.suppress(OSError):  # a deleted folder has lost its watch already
                    self._inotify.rm_watch(handle)

    def touched(self) -> set[str] | None:
        """The names touched since the last time, or None if unknown."""
        if not self._inotify or _identity(self._root) != self._identity:
            return None
        from inotify_simple import flags as on

        names = set()
        for handle, mask, _, name in self._inotify.read(timeout=0):
            folder = self._folders.get(handle)
            if mask & (on.Q_OVERFLOW | on.UNMOUNT) or (mask & on.IGNORED and folder == ""):
                return None
            if folder is not None and name:
                names.add(folder + name + "/" * bool(mask & on.ISDIR))
        return names

    def _close(self) -> None:
        if self._inotify:
            self._inotify.close()
            self._inotify = None


def _identity(folder: str) -> tuple[int, int] | None:
    try:
        status = os.stat(folder)
    except OSError:
        return None
    return status.st_dev, status.st_ino
