"""The port between the agent and any tool, whether built in, a plugin's or an MCP server's."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from treadle.config.secrets import Secrets
from treadle.permissions.access import Access
from treadle.permissions.policy import Policy
from treadle.protocol.base import Json
from treadle.protocol.content import FileChange, ToolResult, ToolSpec
from treadle.tools.bench import Bench


class ToolError(Exception):
    """Becomes the call's error result. The model reads it, so it says what to do next."""


@dataclass(frozen=True)
class Diagnostic:
    path: Path
    line: int
    """From 1."""
    severity: Literal["error", "warning", "info", "hint"]
    message: str


class Editors(Protocol):
    """What the user's editors hold that the disk does not. All paths are real paths."""

    async def unsaved(self, path: Path) -> str | None:
        """A modified buffer's text. None: the disk is the truth. May raise ToolError."""

    def unsaved_under(self, folder: Path) -> Mapping[Path, str]:
        """Every modified buffer at or below `folder` that is known without asking."""

    async def apply(self, path: Path, old: str, new: str) -> None:
        """Turn the modified buffer from `old` into `new`, or raise ToolError if it has moved on."""

    async def save(self, path: Path, old: bytes | None, new: bytes) -> bytes | None:
        """Let an editor that tracks changes write an unmodified file. May raise ToolError.

        Gives what is then on disk, which it may have formatted. None: the caller must write it.
        """

    def diagnostics(self, under: Path) -> list[Diagnostic] | None:
        """None if no editor forwards any."""

    async def new_errors(self, path: Path, before: list[Diagnostic]) -> list[Diagnostic]:
        """Errors that an edit just made brought. It waits briefly, and only if any may come."""


@dataclass(frozen=True)
class ToolContext:
    """One call's surroundings."""

    session_id: str
    workspace: Path
    env: Mapping[str, str]
    """For children: the caller's environment, less the keys."""
    policy: Policy
    """For leaving out of a search or a preview what may not be read. Tools never ask."""
    secrets: Secrets
    editors: Editors
    bench: Bench
    """What the session's tools keep between calls."""
    keep: Callable[[Path, bytes | None, bytes], Awaitable[None]]
    """Await this with a file's old bytes (None if new) and new bytes before changing it."""
    output: Callable[[str], None]
    """Streams `tool/output`."""
    permit: Callable[[Access, str], Awaitable[None]]
    """For a need found midway, such as a redirect: the usual path, with a title. May raise."""
    chain: tuple[str, ...] = ()
    """The plugins whose requests led to this call."""


class Call(ABC):
    """A call whose arguments are valid and which has had no effect yet."""

    access: Access
    title: str

    async def preview(self) -> list[FileChange] | None:
        """What to show a person who is asked. `run` then does exactly that, or fails."""
        return None

    @abstractmethod
    async def run(self) -> ToolResult:
        """May raise ToolError. On cancel it cleans up, and the caller writes the result."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def prepare(self, arguments: Json, context: ToolContext) -> Call:
        """Validate and resolve, quickly and with no effect, or raise ToolError."""
