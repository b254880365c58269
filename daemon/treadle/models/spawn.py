"""Runs a module of this package as a child process, to keep its imports out of the daemon."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from treadle.children import Child, Children, import_env


def spawn_module(
    children: Children,
    module: str,
    arguments: Sequence[str],
    env: Mapping[str, str],
    stdout: int,
    stderr: int = subprocess.DEVNULL,
) -> Child:
    """Of the daemon's environment, it gets only what it needs to find the same packages."""
    env = import_env() | dict(env)
    argv = [sys.executable, "-P", "-m", f"treadle.models.{module}", *arguments]
    return children.spawn(argv, cwd=Path("/"), env=env, stdout=stdout, stderr=stderr)
