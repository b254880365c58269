"""Which workspaces may configure the agent and run plugins, and with exactly which files."""

import functools
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from treadle.protocol.errors import BadConfig, Problem
from treadle.protocol.requests import Trusted

FOLDER = ".treadle"
COVERED = ("config.toml", "mcp.json", "plugins", "commands", "skills")
MAX_FILES = 20_000


class TrustStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def state(self, workspace: Path) -> str:
        """As `show` gives it, but reading none of a workspace that was never trusted."""
        if str(workspace) in self._read():
            return self.show(workspace).state
        found = any(os.path.lexists(f"{workspace}/{FOLDER}/{name}") for name in COVERED)
        return "untrusted" if found else "empty"

    def show(self, workspace: Path) -> Trusted:
        files = sorted(_covered(workspace / FOLDER))
        granted = self._read().get(str(workspace))
        if granted is None and not files:
            return Trusted(state="empty", files=[], digest="")
        names = [str(path.relative_to(workspace)) for path in files]
        pairs = [(name, _content(path)) for name, path in zip(names, files, strict=True)]
        digest = hashlib.sha256(json.dumps(pairs).encode()).hexdigest()
        shown = [name.encode(errors="replace").decode() for name in names]
        if granted is None:
            return Trusted(state="untrusted", files=shown, digest=digest)
        return Trusted(
            state="trusted" if granted == digest else "changed", files=shown, digest=digest
        )

    def grant(self, workspace: Path, digest: str | None = None) -> None:
        found = self.show(workspace)
        if digest not in (None, found.digest):
            raise Problem("The files changed while you were looking. Run `treadle trust` again.")
        if found.files:
            self._write(self._read() | {str(workspace): found.digest})
        else:
            self.revoke(workspace)

    def revoke(self, workspace: Path) -> None:
        self._write({key: value for key, value in self._read().items() if key != str(workspace)})

    def _read(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError) as error:
            fix = "Delete it, then run `treadle trust` in each workspace that you trust."
            raise BadConfig(f"Can't read {self._path}: {error}. {fix}") from None

    def _write(self, granted: dict[str, str]) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_text(json.dumps(granted, indent=1))
        draft.replace(self._path)


def _covered(folder: Path) -> Iterator[Path]:
    """Links are followed, since what counts is the code that would run."""
    pending = [folder / name for name in COVERED] if os.path.isdir(folder) else []
    seen: set[str] = set()
    for count, path in enumerate(pending):
        if count > MAX_FILES:
            raise BadConfig(f"{folder} holds more than the limit of {MAX_FILES:,} files.")
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path) and (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            pending += listed(path)


def listed(folder: Path) -> list[Path]:
    """In order, and without what Finder leaves in any folder that it shows."""
    try:
        return sorted(path for path in folder.iterdir() if path.name != ".DS_Store")
    except OSError as error:
        raise BadConfig(f"Can't read {folder}: {error.strerror}.") from None


def _content(path: Path) -> str:
    try:
        found = path.stat()
        stamp = (found.st_ino, found.st_size, found.st_ctime_ns)
        return f"{_digest(path, stamp)} {bool(found.st_mode & 0o100)}"
    except OSError as error:
        raise BadConfig(f"Can't read {path}: {error.strerror}.") from None


@functools.lru_cache(maxsize=MAX_FILES)
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
