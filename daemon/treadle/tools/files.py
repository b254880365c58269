"""Reads and replaces whole files, safely."""

import contextlib
import errno
import os
import stat
from pathlib import Path

MAX_FILE_BYTES = 64 * 2**20


def read_bytes(path: Path | str) -> bytes | None:
    """A regular file's bytes, None if nothing is there, or OSError. A pipe never blocks it."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except FileNotFoundError:
        return None
    try:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, "It is a folder")
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "It is not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            limit = MAX_FILE_BYTES >> 20
            raise OSError(errno.EFBIG, f"It is over the limit of {limit} MiB; use grep or bash")
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            return file.readall()
    finally:
        os.close(descriptor)


def replace_bytes(path: Path, data: bytes) -> None:
    """Write beside the real target and rename, so that a reader sees all of `data` or none.

    It keeps the file's mode and, where it may, its owner, and makes missing folders.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    draft = path.with_name(f".treadle-{os.urandom(6).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                with contextlib.suppress(OSError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def printable(name: Path | str) -> str:
    """A file's name as valid Unicode, which JSON needs and file systems don't promise."""
    return os.fsencode(name).decode(errors="replace")
