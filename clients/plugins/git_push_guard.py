"""Blocks a forced `git push`, and has a person approve any other, in `yolo` too."""

import os
import re

from treadle_client.kit import Harness, Json, ToolStart

FORCED = re.compile(r"--force.*|--mirror|-[a-z]*f[a-z]*|\+.+")
TAKES_A_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}


def on_tool_start(event: ToolStart, harness: Harness) -> Json | None:
    pushes = [found for words in event.commands or [] if (found := push_of(words))]
    if any(FORCED.fullmatch(word) for push in pushes for word in push):
        return {"block": "A forced push can destroy other people's commits."}
    return {"ask": "git push publishes commits."} if pushes else None


def push_of(words: list[str]) -> list[str] | None:
    """`push` and its arguments, past wrappers such as `sudo` and git's own options."""
    programs = [os.path.basename(word) for word in words]
    rest = words[programs.index("git") + 1 :] if "git" in programs else []
    while rest and rest[0].startswith("-"):
        rest = rest[2 if rest[0] in TAKES_A_VALUE else 1 :]
    return rest if rest[:1] == ["push"] else None
