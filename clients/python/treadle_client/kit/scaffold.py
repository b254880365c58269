"""Writes a first plugin, for `treadle plugins new`."""

import re
from pathlib import Path

TEMPLATE = '''\
"""The {name} plugin. Save this file, and the next run uses the new code."""

from treadle_client.kit import Harness, Json, Response, ToolStart, tool


def on_tool_start(event: ToolStart, harness: Harness) -> Json | None:
    """A guard. Return {{"block": why}}, {{"ask": why}}, {{"arguments": others}} or None."""
    if any(words[:2] == ["npm", "publish"] for words in event.commands or []):
        return {{"ask": "This would publish a package."}}
    return None


def on_response(event: Response, harness: Harness) -> None:
    """An observer. The run does not wait for it. What it prints goes to the plugin's log."""
    print("a run ended as", event.outcome.status)
    harness.set_state("runs", harness.get_state("runs", 0) + 1)


@tool(read_only=True)
def {identifier}_runs(harness: Harness) -> str:
    """Say how many runs have ended in this workspace."""
    return str(harness.get_state("runs", 0))
'''


def new_plugin(name: str, folder: Path) -> Path:
    """Write `folder/NAME.py`. Raises ValueError for a name that is unfit or taken, or OSError."""
    name = name.removesuffix(".py")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,49}", name):
        raise ValueError("A name is a letter, then up to 49 letters, digits, - and _.")
    folder.mkdir(parents=True, exist_ok=True)
    for other in folder.iterdir():
        if other.stem.casefold() == name.casefold():
            raise ValueError(f"{other} already exists. Choose another name.")
    path = folder / f"{name}.py"
    with path.open("x", encoding="utf-8") as file:
        file.write(TEMPLATE.format(name=name, identifier=name.replace("-", "_")))
    return path
