"""Everything that happens in a session. The journal, wire and docs all derive from these."""

from typing import ClassVar, Literal

from pydantic import Field

from treadle.protocol.base import Json, Shape, optional
from treadle.protocol.content import FileChange, Prompt, ToolResult
from treadle.protocol.outcome import Hint, Outcome, Usage

Mode = Literal["standard", "restrictive", "yolo"]
State = Literal["idle", "running", "waiting"]
Kind = Literal["text", "reasoning"]
Origin = Literal["model", "client", "plugin", "verify"]
Decision = Literal["allow-once", "allow-always", "deny"]
Level = Literal["info", "warning", "error"]


class Event(Shape):
    """The session fills in these three fields as it emits an event."""

    method: ClassVar[str]

    session_id: str = ""
    seq: int = 0
    run_id: str | None = optional()


class RunStarted(Event):
    """A run began."""

    method = "run/started"
    prompt: Prompt


class RunSteered(Event):
    """A steering prompt joined the run."""

    method = "run/steered"
    prompt: Prompt


class EarlyHint(Event):
    """Whether the next stage is worth its cost."""

    method = "run/earlyHint"
    hint: Hint
    gated: bool | None = optional("The run waits for `run/proceed` or `run/cancel`.")


class TurnStarted(Event):
    """A model call began."""

    method = "turn/started"
    index: int


class MessageUpdate(Event):
    """More of the model's text."""

    method = "message/update"
    index: int
    kind: Kind
    delta: str


class MessageReplaced(Event):
    """The turn's text so far is now this: a retry dropped it, or a plugin replaced it."""

    method = "message/replaced"
    index: int
    kind: Kind
    text: str


class ToolStarted(Event):
    """A tool was called. Denied and invalid calls start and end too."""

    method = "tool/started"
    call_id: str
    name: str
    arguments: Json
    origin: Origin
    title: str = Field(default="", description="One line for people, such as `read a.txt`.")


class ToolOutput(Event):
    """More of a running tool's output."""

    method = "tool/output"
    call_id: str
    delta: str


class ToolEnded(Event):
    """A call's one result."""

    method = "tool/ended"
    call_id: str
    name: str
    result: ToolResult


class PermissionRequested(Event):
    """A call waits for `permission/answer`, from any client."""

    method = "permission/requested"
    permission_id: str
    call_id: str
    title: str
    tool: str
    arguments: Json
    rule: str = Field(description="What `allow-always` grants. Empty: it grants only this call.")
    changes: list[FileChange] | None = optional()


class PermissionResolved(Event):
    """A question was answered, or lapsed as `deny` because its call ended."""

    method = "permission/resolved"
    permission_id: str
    decision: Decision


class Context(Shape):
    used: int
    window: int | None = Field(description="Null where it is not known.")


class TurnEnded(Event):
    """A model call and the tool calls it asked for are over."""

    method = "turn/ended"
    index: int
    message: str
    model: str
    usage: Usage
    context: Context


class RunEnded(Event):
    """A run's one outcome."""

    method = "run/ended"
    outcome: Outcome


class SessionChanged(Event):
    """The fields that are present changed."""

    method = "session/changed"
    model: str | None = optional()
    mode: Mode | None = optional()
    title: str | None = optional()
    deleted: bool | None = optional("The session is erased. This is its last event.")


class SessionRewound(Event):
    """`runId` and all later runs are no longer part of the conversation."""

    method = "session/rewound"
    restored: list[str] = Field(default_factory=list)


class Notice(Event):
    """Something a person may want to know: a retry, a compaction, a troubled plugin."""

    method = "session/notice"
    level: Level = "info"
    message: str


Delta = MessageUpdate | ToolOutput

EVENTS: dict[str, type[Event]] = {event.method: event for event in Event.__subclasses__()}
