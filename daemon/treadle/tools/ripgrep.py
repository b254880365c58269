"""Runs ripgrep for `grep` and `glob`, so that both see the same files."""

import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import anyio

from treadle.permissions.wildcards import path_pattern
from treadle.tools.base import ToolContext, ToolError
from treadle.tools.process import Process
from treadle.tools.walk import in_repository

TIMEOUT = 60
MAX_PATTERN = 10_000


class FileFilter:
    """A glob over paths below a folder. One without a slash matches a name at any depth."""

    def __init__(self, glob: str, *, anchored: bool = False) -> None:
        anchored = anchored or "/" in glob
        glob = glob.removeprefix("./") + "**" * glob.endswith("/")
        try:
            self.matches = path_pattern(glob if anchored else f"**/{glob}").fullmatch
        except ValueError as error:
            raise ToolError(f"The glob is malformed: {error}.") from None
        # ripgrep's own --glob would bring ignored files back, so it only narrows by file type.
        name = glob.rpartition("/")[2]
        simple = re.fullmatch(r"(?:[\w.-]|\*(?!\*)|\{[\w.-]+(?:,[\w.-]+)+\})+", name)
        self.flags = ["--type-add", f"wanted:{name}", "--type", "wanted"] if simple else []


def from_workspace(glob: str, workspace: Path) -> str:
    """The workspace's own name, at the start of an absolute glob, is not a pattern."""
    inside = f"{workspace}/"
    return "./" + glob.removeprefix(inside) if glob.startswith(inside) else glob


def walk_flags(folder: Path, workspace: Path) -> list[str]:
    """Hidden files count. `.git` and what ignore files name do not, with or without git."""
    flags = ["--hidden", "--glob=!.git"]
    if not in_repository(folder):
        flags += ["--no-require-git"] + ["--no-ignore-parent"] * (folder == workspace)
    return flags


async def ripgrep(
    context: ToolContext,
    arguments: Sequence[str],
    folder: Path,
    separator: bytes,
    receive: Callable[[list[bytes]], bool],
    stdin: int = subprocess.DEVNULL,
) -> None:
    """Give `receive` the records of the output, some at a time, for as long as it returns true."""
    rest = start = b""
    scope = anyio.CancelScope()
    wanted = True

    def split(data: bytes) -> None:
        nonlocal rest, start, wanted
        start += data[: max(2000 - len(start), 0)]
        *records, rest = (rest + data).split(separator)
        if wanted and not (wanted := receive(records)):
            scope.cancel()

    argv = [_program(), "--no-config", "--no-messages", "--null", *arguments]
    try:
        process = Process(context.bench.workshop.children, argv, folder, context.env, split, stdin)
    except OSError as error:
        raise ToolError(f"Can't search there: {error.strerror}.") from None
    with scope:
        status = await process.finish(TIMEOUT)
        if status is None:
            raise ToolError(f"The search took over {TIMEOUT} s. Search a smaller folder.")
        if status == 2 and start.startswith(b"rg: "):
            raise ToolError(start[4:].decode(errors="replace").strip())


@cache
def _program() -> str:
    """The copy that was installed with treadle, whose folder need not be on anyone's PATH."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    if program := shutil.which("rg", path=os.pathsep.join([*folders, *os.get_exec_path()])):
        return program
    raise ToolError("ripgrep is missing from treadle's installation. Search with bash instead.")
