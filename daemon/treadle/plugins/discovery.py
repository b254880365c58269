"""Finds the plugins that settings call for, and how to start each. It runs none of them."""

import os
import shlex
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import Field, ValidationError

from treadle.config.schema import Table
from treadle.config.settings import Settings, read_text
from treadle.protocol.errors import BadConfig, explain

SCRIPTS = frozenset({".js", ".mjs", ".cjs", ".ts", ".sh", ".bash", ".rb", ".pl", ".lua"})
MAX_WATCHED = 500


class PluginToml(Table):
    command: str | list[str] = Field(min_length=1)


@dataclass(frozen=True)
class Source:
    name: str
    path: Path
    argv: tuple[str, ...] = ()
    folder: Path | None = None
    """Where it runs, if not in the workspace."""
    stamp: tuple[tuple[int, ...], ...] = ()
    """Differs once its code has changed."""
    needs_trust: bool = False
    problem: str | None = None
    """Why it can't start."""


@dataclass
class Found:
    sources: list[Source] = field(default_factory=list)
    """In name order, disabled ones too."""
    skipped: list[str] = field(default_factory=list)
    """Notices about what looks like a plugin and will not run."""


def discover(settings: Settings) -> Found:
    found = Found()
    by_name: dict[str, Source] = {}
    for rank, folder in enumerate(settings.folders):
        for path in _entries(folder / "plugins"):
            if source := _examine(path, trusted=rank > 0):
                twin = by_name.get(source.name)
                by_name[source.name] = _one_of(twin, replace(source, needs_trust=rank > 0))
            elif os.path.isdir(path):
                found.skipped.append(f"{path} is skipped, as it has no plugin.toml.")
    given: dict[str, Source] = {}
    for path in settings.extra_plugins:
        why = "it is not a .py file, an executable or a folder with a plugin.toml."
        source = _examine(path) or Source(path.stem, path, problem=why)
        given[source.name] = _one_of(given.get(source.name), source)
        if (twin := by_name.get(source.name)) and not _same_file(twin, source):
            found.skipped.append(f"{twin.path} is skipped in favour of {path}.")
    found.sources = sorted((by_name | given).values(), key=lambda s: (s.name.casefold(), s.name))
    return found


def _one_of(first: Source | None, second: Source) -> Source:
    """Neither of two plugins with one name may quietly hide the other, which could be a guard."""
    if first is None or _same_file(first, second):
        return first or second
    return replace(first, problem=f"{second.path} has the same name. Rename one of them.")


def _same_file(one: Source, other: Source) -> bool:
    return os.path.realpath(one.path) == os.path.realpath(other.path)


def _entries(folder: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise BadConfig(f"Can't read {folder}: {error.strerror}.") from None
    return [folder / name for name in names if name[0] != "_" and not _is_clutter(name)]


def _is_clutter(name: str) -> bool:
    return name[0] in ".#" or name.endswith(("~", ".bak", ".orig")) or name == "node_modules"


def _examine(path: Path, trusted: bool = False) -> Source | None:
    """None for what is plainly no plugin, such as a README. `trusted`: it is the workspace's."""
    name = path.name if os.path.isdir(path) else path.stem
    try:
        stamp = (_stamp(path),)
        if path.is_dir():
            return _folder(path)
        if not path.is_file():
            return None
        if path.suffix.lower() == ".py":
            argv = (sys.executable, "-P", "-m", "treadle_client.kit", str(path))
            imported = map(_stamp, filter(Path.is_file, sorted(path.parent.glob("_*.py"))))
            return Source(name, path, argv, stamp=(*stamp, *imported))
        if os.access(path, os.X_OK):
            # Started in a clone, `python -m`, `npx` or `bun` would run the clone's code.
            return Source(name, path, (str(path),), None if trusted else path.parent, stamp)
        with path.open("rb") as file:
            if file.read(2) != b"#!" and path.suffix.lower() not in SCRIPTS:
                return None
        fix = f"Run `chmod +x {shlex.quote(str(path))}`, or start its name with _ to skip it."
        return Source(name, path, problem=f"it is not executable. {fix}")
    except OSError as error:
        return Source(name, path, problem=f"{error.filename}: {error.strerror}.")
    except BadConfig as error:
        return Source(name, path, problem=str(error))


def _folder(folder: Path) -> Source | None:
    path = folder / "plugin.toml"
    if (text := read_text(path)) is None:
        return None
    try:
        command = PluginToml.model_validate(tomllib.loads(text)).command
        argv = tuple(shlex.split(command) if isinstance(command, str) else command)
    except ValueError as error:
        why = explain(error) if isinstance(error, ValidationError) else error
        raise BadConfig(f"{path}: {why}") from None
    if not argv:
        raise BadConfig(f"{path}: command is empty.")
    if os.path.isfile(program := folder / argv[0]) and os.access(program, os.X_OK):
        argv = (str(program), *argv[1:])
    # Only code counts, so that a plugin that keeps data in its folder is not reloaded for it.
    named = [folder / word for word in argv if os.path.isfile(folder / word)]
    kinds = tuple({file.suffix for file in named if file.suffix}) or (".py", *SCRIPTS)
    stamp = tuple(map(_stamp, [path, *named, *_code(folder, kinds)]))
    return Source(folder.name, folder, argv, folder, stamp)


def _code(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    seen = 0
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_clutter(name))
        paths = (Path(parent, name) for name in sorted(files) if name.endswith(suffixes))
        yield from filter(Path.is_file, paths)
        if (seen := seen + len(files) + 1) > MAX_WATCHED:
            return


def _stamp(path: Path) -> tuple[int, ...]:
    found = path.stat()
    return found.st_ino, found.st_size, found.st_ctime_ns
