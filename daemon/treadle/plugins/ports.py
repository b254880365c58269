"""What plugins need from the daemon's sessions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.events import Level


class Harness(Protocol):
    """Backs the `harness/*` requests. Each raises a Problem that can be sent back as it is.

    `workspace` is the plugin's own: a session of any other is refused as unknown.
    """

    def tools(self, workspace: Path, session_id: str) -> Sequence[ToolSpec] | None:
        """What can be called now. None while the session has no run or call with its plugins up."""

    async def call_tool(
        self, workspace: Path, session_id: str, name: str, arguments: Json, chain: tuple[str, ...]
    ) -> ToolResult:
        """The ordinary path, with origin `plugin`. `task` and unknown tools give error results."""

    def replace_message(
        self, workspace: Path, session_id: str, run_id: str, index: int, text: str
    ) -> None: ...

    def notify(self, workspace: Path, session_id: str | None, level: Level, message: str) -> None:
        """With no session, it tells each of the workspace's sessions that has a client or a run."""

    async def confirm(
        self, workspace: Path, session_id: str, plugin: str, question: str
    ) -> bool: ...

    def cancel_run(self, workspace: Path, session_id: str, reason: str) -> None: ...

    def steer(self, workspace: Path, session_id: str, prompt: str) -> None: ...

    def get_state(self, workspace: Path, plugin: str, key: str) -> Any: ...

    def set_state(self, workspace: Path, plugin: str, key: str, value: Any) -> None:
        """None removes the key."""
