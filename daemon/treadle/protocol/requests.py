"""The params and results of the native protocol's requests."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from treadle.protocol.base import Json, Params, Shape, optional
from treadle.protocol.content import Prompt, ToolSpec
from treadle.protocol.events import Decision, Mode, PermissionRequested, State
from treadle.protocol.outcome import Stage, Usage

Filled = Annotated[str, StringConstraints(pattern=r"\S")]
OnAsk = Literal["wait", "deny"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Rules(Params):
    """Lists of `tool` or `tool(pattern)`."""

    allow: list[str] = Field(default_factory=list)
    ask: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)

    def __add__(self, other: "Rules") -> "Rules":
        return Rules(
            allow=self.allow + other.allow, ask=self.ask + other.ask, deny=self.deny + other.deny
        )


class Budget(Params):
    usd: float | None = optional(gt=0, strict=True)
    tokens: int | None = optional("Input and output, over all calls.", gt=0, strict=True)
    turns: int | None = optional(gt=0, strict=True)
    seconds: float | None = optional("Waiting for a person does not count.", gt=0, strict=True)


class Verify(Params):
    commands: list[Filled] = Field(min_length=1, description="Shell commands, cheapest first.")
    repairs: int = Field(default=1, ge=0, strict=True)


class Choices(Params):
    """What a caller may choose for a session, or for one run. These win over all other settings."""

    model: Filled | None = optional("`provider/model`.")
    mode: Mode | None = optional()
    effort: Effort | None = optional("Reasoning effort.")
    rules: Rules | None = optional("Added to the rules from config.")
    on_ask: OnAsk | None = optional("`wait` (the default) or `deny`.")
    plugins: list[str] | None = optional("Absolute paths of more plugins.")

    def then(self, later: "Choices") -> "Choices":
        """Later choices win, but rules and plugins add up."""
        return Choices(
            model=later.model or self.model,
            mode=later.mode or self.mode,
            effort=later.effort or self.effort,
            rules=(self.rules or Rules()) + (later.rules or Rules()),
            on_ask=later.on_ask or self.on_ask,
            plugins=list(dict.fromkeys((self.plugins or []) + (later.plugins or []))),
        )


class InitializationOptions(Shape):
    """Laid over what a relay has passed on: its own directory and environment."""

    cwd: str | None = optional()
    env: dict[str, str] = Field(default_factory=dict)
    own_ui: bool = Field(
        default=False, description="The client shows events itself: no LSP progress or questions."
    )


class Nothing(Params):
    pass


class InWorkspace(Params):
    cwd: str | None = optional("By default the connection's workspace.")


class InSession(Params):
    session_id: str


class MaybeInSession(Params):
    session_id: str | None = optional()


class MaybeInRun(InSession):
    run_id: str | None = optional()


class NewSession(Choices):
    cwd: str = Field(description="The workspace, as an absolute path.")


class SessionRef(Shape):
    session_id: str


class Attach(InSession):
    after_seq: int = Field(default=0, ge=0, lt=2**63)
    last_runs: int | None = optional("Start at the last so many runs; 0 replays nothing.", ge=0)


class Attached(Shape):
    last_seq: int
    state: State
    model: str | None
    mode: Mode
    active_run_id: str | None
    pending_permissions: list[PermissionRequested]
    gate_seq: int | None = optional("The hint that the run waits at.")
    cwd: str
    title: str
    usage: Usage


class ListSessions(Params):
    cwd: str | None = optional("Only this workspace's sessions.")
    limit: int | None = optional(gt=0, lt=2**63)


class SessionInfo(Shape):
    session_id: str
    cwd: str
    title: str
    state: State
    updated_at: str = Field(description="ISO 8601, UTC.")
    usage: Usage


class SessionList(Shape):
    sessions: list[SessionInfo] = Field(description="Latest first.")


class Rewind(MaybeInRun):
    dry_run: bool = False
    force: bool = False


class Rewound(Shape):
    restored: list[str] = Field(description="Files that were, or would be, put back.")
    conflicts: list[str]
    done: bool = Field(description="False after `dryRun`, or conflicts without `force`.")
    kept: str | None = optional("A folder with a copy of each file that was overwritten.")


class Configure(InSession):
    model: Filled | None = optional()
    mode: Mode | None = optional()
    effort: Effort | None = optional()
    title: str | None = optional(max_length=1000)


class ReadHistory(InSession):
    before_seq: int | None = optional("By default the end.", ge=0, lt=2**63)
    limit: int = Field(default=200, gt=0, le=10_000)


class Notification(Shape):
    method: str
    params: Json


class HistoryPage(Shape):
    events: list[Notification] = Field(description="Oldest first.")
    more: bool = Field(description="Earlier events exist.")


class StartRun(Choices):
    session_id: str
    prompt: Prompt
    budget: Budget | None = optional()
    verify: Verify | None = optional()
    gate: list[Stage] = Field(default_factory=list, description="Pause at these stages' hints.")
    output_schema: Json | None = optional("A JSON Schema for the outcome's `output`.")
    key: str | None = optional("A repeated key returns the first run.", max_length=1000)
    cancel_on_disconnect: bool = False


class RunRef(Shape):
    run_id: str


class WaitRun(InSession):
    run_id: str


class Steer(InSession):
    prompt: Prompt


class Proceed(InSession):
    seq: int | None = optional("The gated hint, so that a late answer opens no later gate.")


class Answer(InSession):
    permission_id: str
    decision: Decision
    message: str | None = optional("Passed to the model with a denial.")


class ToolList(Shape):
    tools: list[ToolSpec]


class CallTool(MaybeInSession):
    name: str
    arguments: Json = Field(default_factory=dict)
    meta: Json | None = optional("MCP's, ignored.", validation_alias="_meta")


class ModelInfo(Shape):
    id: str = Field(description="`provider/model`.")
    ready: bool = Field(description="It has its key, or needs none.")
    context_tokens: int | None = None
    input_usd: float | None = Field(default=None, description="For a million tokens.")
    output_usd: float | None = None


class ModelList(Shape):
    current: str | None
    models: list[ModelInfo]


class CommandInfo(Shape):
    name: str
    description: str = ""
    argument_hint: str | None = optional()


class CommandList(Shape):
    commands: list[CommandInfo]


class PluginInfo(Shape):
    name: str
    path: str = Field(description="Its file, or an MCP server's command or address.")
    kind: Literal["plugin", "mcp"] = "plugin"
    state: str
    hooks: list[str] = Field(default_factory=list)
    tools: list[str] = Field(default_factory=list)
    pid: int | None = optional()
    last_error: str | None = optional()
    log: str | None = optional()


class PluginList(Shape):
    plugins: list[PluginInfo]


class Trust(InWorkspace):
    action: Literal["show", "grant", "revoke"] = "show"
    digest: str | None = optional("Grant only if the files are still the ones that `show` gave.")


class Trusted(Shape):
    state: Literal["empty", "untrusted", "trusted", "changed"]
    files: list[str] = Field(description="What trust covers, relative to the workspace.")
    digest: str


class Check(Shape):
    name: str
    ok: bool
    detail: str


class Checks(Shape):
    checks: list[Check]


class DaemonStatus(Shape):
    pid: int
    socket: str
    version: str
    uptime_seconds: float
    connections: int
    sessions: int = Field(description="In memory.")
    runs: int
    tasks: int
    leaving: bool = Field(description="It will exit once idle, as after an upgrade.")
    listen: str | None = optional()


class Stop(Params):
    force: bool = Field(default=False, description="Interrupt runs instead of waiting for them.")
