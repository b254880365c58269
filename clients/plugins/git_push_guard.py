"""Blocks a forced `git push`, and has a person approve any other, in `yolo` too."""

import os
import re

from treadle_client.kit import Harness, Json, ToolStart

FORCED = re.compile(r"--force.*|--mirror|-[a-z]*f[a-z]*|\+.+")
SHELLS = {"sh", "bash", "zsh", "dash", "eval"}
TAKES_A_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}


def on_tool_start(event: ToolStart, harness: Harness) -> Json | None:
    if event.tool != "bash":
        return None
    if event.commands is None:
        return {"ask": "This command can't be parsed, and might push."}
    pushes = [found for words in event.commands if (found := push_of(words))]
    if any(FORCED.fullmatch(word) for push in pushes for word in push):
        return {"block": "A forced push can destroy other people's commits."}
    return {"ask": "git push publishes commits."} if pushes else None


def push_of(words: list[str]) -> list[str] | None:
    """`push` and its arguments, past wrappers such as `sudo` and git's own options."""
    if words and os.path.basename(words[0]) in SHELLS:
        words = re.findall(r"""[^\s;&|()'"]+""", " ".join(words))
    programs = [os.path.basename(word) for word in words]
    for rest in (words[at + 1 :] for at, name in enumerate(programs) if name == "git"):
        while rest and rest[0].startswith("-"):
            rest = rest[2 if rest[0] in TAKES_A_VALUE else 1 :]
        if rest[:1] == ["push"]:
            return rest
    return None
