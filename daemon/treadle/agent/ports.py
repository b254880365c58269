"""What the loop needs from plugins and from its session."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from treadle.agent.history import History
from treadle.permissions.access import Access
from treadle.permissions.policy import Policy
from treadle.protocol.base import Json
from treadle.protocol.content import Prompt, ToolResult
from treadle.protocol.errors import Problem
from treadle.protocol.events import Event, Kind, Origin, PermissionRequested, TurnEnded
from treadle.protocol.outcome import Candidate, Hint, Outcome
from treadle.protocol.requests import CommandInfo
from treadle.tools.base import Tool, ToolContext
from treadle.tools.changes import Changes


class PluginFailed(Problem):
    """A plugin can't start, or a hook erred, timed out or lost its process. Names the plugin."""

    reason = "plugin-failed"


@dataclass(frozen=True)
class CallFacts:
    call_id: str
    tool: str
    origin: Origin
    chain: tuple[str, ...] = ()
    """The plugins whose requests led to this call. Their hooks are skipped."""


@dataclass(frozen=True)
class Guarded:
    """The guards' joint word on a call."""

    arguments: Json
    block: str | None = None
    ask: str | None = None


class TextStream(Protocol):
    """One attempt's tokens on their way through filters and observers. A retry abandons it."""

    async def feed(self, kind: Kind, tokens: list[str]) -> None: ...

    async def finish(self) -> None:
        """The reply is whole: release what the filters hold."""


class Hooks(Protocol):
    """The plugins of one run, or of one call outside a run. The set is fixed, but for `tools`.

    Plain methods never wait or raise. Async ones raise PluginFailed, and the caller fails closed.
    """

    @property
    def holds_output(self) -> bool:
        """Some plugin has `on-tool-end`, so `tool/output` must not be streamed."""

    def tools(self) -> Sequence[Tool]:
        """Plugins' and MCP servers' tools as of now, late ones included."""

    def commands(self) -> Sequence[CommandInfo]: ...

    async def command(self, name: str, arguments: str) -> tuple[str | None, str]:
        """Run one of `commands`. Gives a prompt for the model, or None and a reply."""

    async def prompt(self, prompt: Prompt) -> Prompt:
        """`on-prompt`, with any context appended."""

    def turn_started(self, index: int) -> None: ...

    def stream(self, index: int, attempt: int, show: Callable[[Kind, str], None]) -> TextStream:
        """Only text given to `show` is shown or stored. With no filter, that is at once."""

    async def message_end(self, index: int, message: str) -> None: ...

    def turn_ended(self, event: TurnEnded) -> None:
        """Called for every turn that started, cancelled ones too. Drains the batcher first."""

    async def tool_start(self, call: CallFacts, arguments: Json) -> Guarded: ...

    async def tool_end(self, call: CallFacts, result: ToolResult) -> ToolResult: ...

    async def early_hint(self, hint: Hint) -> str | None:
        """Offer a hint. Gives the message of a plugin that vetoes it, if one does."""

    def responded(self, outcome: Outcome) -> None: ...


class CallHost(Protocol):
    """The session, as a tool call sees it."""

    def emit(self, event: Event) -> None:
        """Store an event and send it. Never waits or raises."""

    def policy(self) -> Policy:
        """Under the mode and grants of this moment."""

    def context(
        self,
        output: Callable[[str], None],
        permit: Callable[[Access, str], Awaitable[None]],
        chain: tuple[str, ...],
    ) -> ToolContext: ...

    async def ask(self, question: PermissionRequested) -> str | None:
        """Wait for a person. None means yes; a denial gives their message, which may be empty."""

    async def before_change(self, undoable: bool = False) -> None:
        """A call that may change files is about to run. `write` and `edit` are undoable."""

    def abandon(self, call_id: str) -> None:
        """Give a call that was cut off its one result, unless it has one."""


class RunHost(CallHost, Protocol):
    """The session and workspace, as a run sees them."""

    @property
    def session_id(self) -> str: ...

    @property
    def history(self) -> History:
        """Up to date with every event emitted."""

    @property
    def steering(self) -> list[Prompt]:
        """Prompts that wait to join the run. The loop takes them out."""

    @property
    def text(self) -> str:
        """The latest turn's text as it stands, with any replacement."""

    async def gate(self, seq: int) -> None:
        """Wait for `run/proceed`."""

    async def changes(self) -> Changes: ...

    async def unsaved(self) -> list[str]:
        """The files that the run edited in an editor's buffer, which is not saved yet."""

    async def candidate(self, changes: Changes) -> Candidate: ...

    async def missing_program(self, command: str) -> str | None: ...
