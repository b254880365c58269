"""Asks git for a file's earlier bytes, when no copy of them was kept."""

import io
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from treadle.children import Children
from treadle.tools.files import MAX_FILE_BYTES
from treadle.tools.process import Process
from treadle.tools.walk import in_repository

# The workspace may not be trusted, so its git config must start no program and fetch nothing.
_GIT = ["git", "-c", "core.fsmonitor=false", "cat-file", "--batch"]
_ENV = {"PATH": f"{os.defpath}:/usr/local/bin", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


async def committed(children: Children, root: Path, sizes: Mapping[str, int]) -> dict[str, bytes]:
    """For each name, the version in HEAD or else in the index that has the given size, if any."""
    if not in_repository(root):
        return {}
    asked = [(place, name) for name in sizes if "\n" not in name for place in ("HEAD", "")]
    reply = io.BytesIO()

    def receive(data: bytes) -> None:
        if reply.tell() < MAX_FILE_BYTES:
            reply.write(data)

    with tempfile.TemporaryFile() as request:
        request.writelines(os.fsencode(f"{place}:./{name}\n") for place, name in asked)
        request.seek(0)
        try:
            git = Process(children, _GIT, root, _ENV, receive, request.fileno())
        except OSError:
            return {}
    await git.finish(10)

    reply.seek(0)
    found: dict[str, bytes] = {}
    for _, name in asked:
        if (size := reply.readline().rpartition(b" ")[2].strip()).isdigit():
            data = reply.read(int(size) + 1)[:-1]
            if len(data) == sizes[name]:
                found.setdefault(name, data)
    return found
