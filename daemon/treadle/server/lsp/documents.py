"""What all the connected editors have open."""

from collections.abc import Mapping
from pathlib import Path

from treadle.tools.base import Diagnostic, ToolError


class Documents:
    async def unsaved(self, path: Path) -> str | None:
        return None

    def unsaved_under(self, folder: Path) -> Mapping[Path, str]:
        return {}

    async def apply(self, path: Path, old: str, new: str) -> None:
        raise ToolError("No editor has this file open.")

    def diagnostics(self, under: Path) -> list[Diagnostic] | None:
        return None

    async def new_errors(self, path: Path, before: list[Diagnostic]) -> list[Diagnostic]:
        return []
