"""Copies of files as they were before `write` or `edit` changed them, for rewind."""

import hashlib
import os
import shutil
from pathlib import Path

from treadle.protocol.base import new_id


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Snapshots:
    """A folder for each session, so that deleting one erases its copies. These methods block."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, session_id: str, data: bytes) -> str:
        path = self._root / session_id / digest(data)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{new_id()}")
            draft.write_bytes(data)
            draft.replace(path)
        return path.name

    def get(self, session_id: str, name: str) -> bytes:
        data = (self._root / session_id / name).read_bytes()
        if digest(data) != name:
            raise OSError(f"its snapshot {name} is damaged")
        return data

    def attic(self, session_id: str) -> Path:
        """A new folder's name, for what a rewind overwrites."""
        return self._root / session_id / "overwritten" / new_id()

    def share(self, session_id: str, fork_id: str) -> None:
        if (source := self._root / session_id).exists():
            skip = shutil.ignore_patterns("overwritten", "*.*")
            shutil.copytree(source, self._root / fork_id, ignore=skip, copy_function=os.link)

    def erase(self, session_id: str) -> None:
        if (folder := self._root / session_id).exists():
            shutil.rmtree(folder)
