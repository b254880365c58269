"""Tells which files a run has changed, by its tools or by its commands, and by how much."""

import hashlib
import os
import stat
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from anyio import to_thread

from treadle.children import Children
from treadle.protocol.outcome import Candidate
from treadle.tools.files import MAX_FILE_BYTES, printable
from treadle.tools.history import committed
from treadle.tools.text import is_binary
from treadle.tools.tree import Before, Tree, Version, look

MAX_HASHED_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Change:
    kind: Literal["added", "modified", "deleted"]
    stamp: str
    """Differs whenever the file's bytes or its executable bit do."""


Changes = dict[str, Change]
"""By path, relative to the workspace, in order."""


class Tracker:
    """One run's changes. Until it is armed, it looks only at the files that were noted."""

    def __init__(self, workspace: Path, trees: Callable[[Path], Tree], children: Children) -> None:
        self._workspace = workspace
        self._prefix = os.path.join(workspace, "")
        self._trees = trees
        self._children = children
        self._tree: Tree | None = None
        self._noted: Before = {}
        self._before: Before = {}

    @property
    def complete(self) -> bool:
        """False in a workspace too large to follow, where only noted files are reported."""
        return not (self._tree and self._tree.too_large)

    async def arm(self) -> None:
        """Count every file from now. Await it before anything that may change one unnoted."""
        if self._tree is None:
            tree = self._trees(self._workspace)
            await to_thread.run_sync(tree.refresh, self, abandon_on_cancel=True)
            tree.followers.setdefault(self, dict(self._noted))
            self._tree = tree

    def note(self, path: Path, before: bytes | None) -> None:
        """`path` is about to be changed. It then counts even if it is ignored."""
        name = str(path).removeprefix(self._prefix)
        if not os.path.isabs(name) and name not in self._noted:
            version = None if before is None else look(str(path), -1)
            self._noted[name] = version and Version(version.stamp, before)

    async def changes(self) -> Changes:
        if self._tree is None and not self._noted:
            return {}
        return await to_thread.run_sync(self._compare, dict(self._noted))

    async def candidate(self, changes: Changes) -> Candidate:
        before = {name: old for name, old in self._before.items() if printable(name) in changes}
        unknown = {name: old.size for name, old in before.items() if old and old.data is None}
        recovered = await committed(self._children, self._workspace, unknown) if unknown else {}

        def count() -> Candidate:
            additions = deletions = 0
            for name, old in before.items():
                new = look(self._prefix + name, MAX_FILE_BYTES)
                lines = _lines(new and new.data)
                lines.subtract(_lines(recovered.get(name, old and old.data)))
                additions += (+lines).total()
                deletions += (-lines).total()
            return Candidate(files=list(changes), additions=additions, deletions=deletions)

        return await to_thread.run_sync(count)

    def close(self) -> None:
        if self._tree:
            self._tree.followers.pop(self, None)
            self._tree.used = time.monotonic()

    def _compare(self, noted: Before) -> Changes:
        before = self._tree.refresh(self) if self._tree else {}
        for name, old in noted.items():
            # The tree knows the earlier state, but may lack its bytes.
            known = before.setdefault(name, old)
            if known and old and known.stamp == old.stamp and known.data is None:
                before[name] = old
        self._before = before
        changes = {}
        for name, old in sorted(before.items()):
            if change := _change(old, look(self._prefix + name, MAX_HASHED_BYTES)):
                changes[printable(name)] = change
        return changes


def _change(old: Version | None, new: Version | None) -> Change | None:
    if new is None:
        return Change("deleted", "") if old else None
    if old is None:
        return Change("added", _digest(new))
    if old.data is None or new.data is None:
        return None if old.stamp == new.stamp else Change("modified", _digest(new))
    same = old.data == new.data and _kind(old) == _kind(new)
    return None if same else Change("modified", _digest(new))


def _kind(version: Version) -> int:
    return stat.S_IFMT(version.mode) | version.mode & stat.S_IXUSR


def _digest(version: Version) -> str:
    data = version.stamp if version.data is None else version.data
    return f"{_kind(version):o}:{hashlib.sha256(data).hexdigest()}"


def _lines(data: bytes | None) -> Counter[bytes]:
    """Lines are counted without regard to order, which takes linear time."""
    return Counter(data.splitlines(keepends=True) if data and not is_binary(data) else ())
