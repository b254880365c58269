"""Runs a module of this package as a child process, to keep its imports out of the daemon."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from treadle.children import Child, Children

_FOR_IMPORTS = ("PYTHON", "HOME", "LD_", "DYLD_")


def spawn_module(
    children: Children,
    module: str,
    arguments: Sequence[str],
    env: Mapping[str, str],
    stdout: int,
    stderr: int = subprocess.DEVNULL,
) -> Child:
    """Of the daemon's environment, it gets only what it needs to find the same packages."""
    own = {name: value for name, value in os.environ.items() if name.startswith(_FOR_IMPORTS)}
    argv = [sys.executable, "-P", "-m", f"treadle.models.{module}", *arguments]
    return children.spawn(argv, cwd=Path("/"), env=own | dict(env), stdout=stdout, stderr=stderr)
