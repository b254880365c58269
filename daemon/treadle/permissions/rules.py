"""The syntax of a rule, `tool` or `tool(pattern)`, and what each kind of pattern matches."""

import os
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from treadle.permissions.shell import Command
from treadle.permissions.wildcards import path_pattern, split_base, text_pattern
from treadle.protocol.errors import InvalidParams

READERS = ("read", "grep", "glob", "diagnostics")
WRITERS = ("edit", "write")

_RULE = re.compile(r"([\w.*/:-]+)\s*(?:\((.*)\))?", re.DOTALL)
_HOST = re.compile(r"([\w.*-]+|\[[0-9a-f:.]+\])(:(\d+|\*))?", re.IGNORECASE)
_UNKNOWN = "\0"  # stands for a word that expands, so that only a `*` matches it
_SPACE = "\1"  # stands for a space within a word


@dataclass(frozen=True)
class Rule:
    text: str
    tool: str
    pattern: str | None

    def names(self, *tools: str) -> bool:
        return any(text_pattern(self.tool).fullmatch(tool.lower()) for tool in tools)

    def matches_command(self, command: Command, *, broadly: bool) -> bool:
        assert self.pattern is not None
        words = command.assignments + command.words
        if broadly:
            line = " ".join(word.text for word in words)
        else:
            line = " ".join(w.text.replace(" ", _SPACE) if w.literal else _UNKNOWN for w in words)
        return any(each.fullmatch(line) for each in _command_patterns(self.pattern, broadly))

    def matches_line(self, line: str) -> bool:
        """For rules that forbid, which may span commands: `bash(curl * | sh)`."""
        assert self.pattern is not None
        return bool(text_pattern(self.pattern).fullmatch(" ".join(line.split())))

    def matches_host(self, host: str, port: int) -> bool:
        assert self.pattern is not None
        pattern = text_pattern(self.pattern.lower())
        return bool(pattern.fullmatch(host) or pattern.fullmatch(f"{host}:{port}"))


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule:
    """Or raise InvalidParams."""
    try:
        return _parse(text)
    except ValueError as error:
        raise InvalidParams(f"The rule `{text}` is malformed: {error}.") from None


def _parse(text: str) -> Rule:
    if not (match := _RULE.fullmatch(text.strip())):
        raise ValueError("write `tool` or `tool(pattern)`, such as `bash(pytest *)`")
    tool, pattern = match[1].lower(), match[2]
    if pattern is None:
        return Rule(text, tool, None)
    if not (pattern := pattern.strip()):
        raise ValueError(f"its pattern is empty; `{tool}` alone covers every call")
    if tool in READERS + WRITERS:
        path_pattern(pattern)
    elif pattern == "*":
        return Rule(text, tool, None)
    elif tool == "fetch":
        if not _HOST.fullmatch(pattern) or not pattern.isascii():
            raise ValueError("name a host in ASCII, such as `fetch(*.python.org)`")
    elif tool != "bash":
        raise ValueError(f"only file tools, bash and fetch take a pattern; write `{tool}` alone")
    return Rule(text, tool, pattern)


@lru_cache(maxsize=1024)
def _command_patterns(pattern: str, broadly: bool) -> list[re.Pattern[str]]:
    """Quotes in a pattern group words. A final ` *` also stands for no arguments."""
    space = " " if broadly else _SPACE
    pattern = re.sub(
        r"""(['"])(.*?)\1|\s+""", lambda m: m[2].replace(" ", space) if m[1] else " ", pattern
    )
    return [text_pattern(pattern), text_pattern(pattern.removesuffix(" *"))]


class PathPattern:
    """A rule's pattern, placed in a workspace. A folder stands for all that is in it.

    A rule that forbids is read `broadly`: in any letter case, through links, and, if it is a bare
    name, at any depth.
    """

    def __init__(self, pattern: str, workspace: Path, home: Path, *, broadly: bool) -> None:
        self._fold = broadly
        pattern = pattern.rstrip("/") or "/"
        if pattern == "~" or pattern.startswith("~/"):
            start, pattern = str(home), pattern[2:]
        else:
            start = "/" if pattern.startswith("/") else str(workspace)
        bare = start == str(workspace) and "/" not in pattern and pattern not in ("", ".", "..")
        base, rest = split_base(pattern)
        base = os.path.normpath(os.path.join(start, base))
        places = {(base, rest)}
        # A link in the workspace must not widen a rule that allows.
        if broadly or start != str(workspace):
            places.add((os.path.realpath(base), rest))
        if bare and (broadly or pattern.startswith("*")):
            places.add((str(workspace), f"**/{pattern}"))
        self._places = [
            (self._plain(base).rstrip("/") + "/", self._compile(rest)) for base, rest in places
        ]
        self._inside = self._plain(str(workspace)).rstrip("/") + "/"
        anywhere = broadly and (bare or pattern.startswith("**/"))
        self._outside = self._compile(f"**/{pattern}") if anywhere else None

    def matches(self, path: str) -> bool:
        path = self._plain(path)
        folder = path + "/"
        if self._outside and not folder.startswith(self._inside) and self._outside.fullmatch(path):
            return True
        return any(
            folder.startswith(base) and rest.fullmatch(path[len(base) :])
            for base, rest in self._places
        )

    def _compile(self, pattern: str) -> re.Pattern[str]:
        return path_pattern(self._plain(pattern) or "**", below=True)

    def _plain(self, text: str) -> str:
        return fold(text) if self._fold else text


def fold(path: str) -> str:
    """The same for all spellings that macOS takes for one name."""
    return unicodedata.normalize("NFC", path).casefold()
