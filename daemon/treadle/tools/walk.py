"""Lists the paths in a workspace that count: all but `.git` and what ignore files name."""

import os
from collections.abc import Iterator
from pathlib import Path

from treadle.tools.files import printable

IGNORE_FILES = (".gitignore", ".ignore")


def in_repository(folder: Path) -> bool:
    """If so, git's rules say which ignore files count. If not, only those in `folder` do."""
    return any(os.path.exists(each / ".git") for each in (folder, *folder.parents))


def folders_above(name: str) -> Iterator[str]:
    """The folders that hold a relative name, each with its slash."""
    end = 0
    while end := name.find("/", end) + 1:
        yield name[:end]


def walk(root: Path, only: set[str] | None = None) -> Iterator[str]:
    """Each file, link and folder. With `only`, just those on the way to or below these names."""
    import rignore

    start = len(os.path.join(root, ""))
    above = {"", *(folder[:-1] for name in only or () for folder in folders_above(name))}
    wanted = above.union(only or ())

    def is_elsewhere(path: Path) -> bool:
        name = str(path)[start:]
        return name not in wanted and name.rpartition("/")[0] in above

    repository = in_repository(root)
    skipped = any(name != printable(name) for name in only or ())

    def paths() -> Iterator[str]:
        nonlocal skipped
        walker = rignore.walk(
            root,
            ignore_hidden=False,
            require_git=repository,
            read_parents_ignores=repository,
            overrides=["!.git"],
            should_exclude_entry=is_elsewhere if only else None,
        )
        while True:
            try:
                yield from map(str, walker)
                return
            except ValueError:  # it can't give a name that is not UTF-8
                skipped = True
            except OSError:  # a folder is unreadable, or has just gone
                pass

    yield from paths()
    for path in paths() if skipped else ():
        yield from _undecodable(path)


def _undecodable(folder: str) -> Iterator[str]:
    """The paths in a folder that start with a name that is not UTF-8."""
    for parent, folders, files in () if os.path.islink(folder) else os.walk(folder):
        paths = (os.path.join(parent, name) for name in folders + files)
        yield from (path for path in paths if path != printable(path))
        if parent == folder:
            folders[:] = [name for name in folders if name != printable(name)]
