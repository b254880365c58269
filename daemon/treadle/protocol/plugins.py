"""What the daemon and a plugin say to each other."""

from typing import Annotated, Any

from pydantic import Field, RootModel, StringConstraints

from treadle.protocol.base import Json, Params, Shape, optional
from treadle.protocol.content import Block, Prompt, ToolResult, ToolSpec
from treadle.protocol.events import Kind, Level, Origin
from treadle.protocol.methods import Method
from treadle.protocol.outcome import Hint, Outcome, Usage
from treadle.protocol.requests import CommandInfo, Filled

Key = Annotated[str, StringConstraints(max_length=1000)]
Remark = Annotated[str, StringConstraints(max_length=100_000)]


# From the daemon. Answers are Params, so that a misspelt `block` is an error and never a pass.


class Initialize(Shape):
    cwd: str = Field(description="The workspace.")
    config: Json = Field(description="The table `plugins.NAME.config`.")


class Manifest(Shape):
    hooks: list[str]
    tools: list[ToolSpec] = Field(default_factory=list)
    commands: list[CommandInfo] = Field(default_factory=list)
    partial: bool = Field(default=True, description="False: updates carry only `delta`.")


class HookParams(Shape):
    session_id: str
    run_id: str | None = optional()


class OnTurnStart(HookParams):
    index: int


class OnMessageUpdate(HookParams):
    index: int
    attempt: int
    delta: str
    partial: str | None = optional("This attempt's text so far.")


class OnTurnEnd(HookParams):
    index: int
    message: str
    model: str
    usage: Usage


class OnResponse(HookParams):
    response: str
    outcome: Outcome


class OnPrompt(HookParams):
    prompt: str = Field(description="The prompt's text.")
    attachments: list[Block] = Field(description="Its images, files and links.")


class PromptChange(Params):
    prompt: Prompt | None = optional("Text replaces the text; blocks, the attachments too.")
    context: str | None = optional("Appended to the prompt.")


class OnMessageFilter(HookParams):
    index: int
    attempt: int
    kind: Kind
    delta: str
    final: bool


class Filtered(Params):
    text: str


class OnMessageEnd(HookParams):
    index: int
    message: str


class OnToolStart(HookParams):
    call_id: str
    tool: str
    arguments: Json
    origin: Origin
    commands: list[list[str]] | None = optional(
        "For `bash`, if it can be parsed: each simple command, as words."
    )


class Ruling(Params):
    block: str | bool | None = optional("Why the call must not run.")
    ask: str | bool | None = optional("Why a person must approve it.")
    arguments: Json | None = optional("Use these instead.")


class OnToolEnd(HookParams):
    call_id: str
    tool: str
    result: ToolResult


class ResultChange(Params):
    result: ToolResult | None = optional()


class OnEarlyHint(HookParams):
    hint: Hint


class HintAnswer(Params):
    continue_: bool | None = optional(validation_alias="continue", serialization_alias="continue")
    message: str | None = optional()


class CallPluginTool(HookParams):
    name: str
    arguments: Json


class RunCommand(HookParams):
    name: str
    arguments: str = Field(description="What was typed after the command's name.")


class CommandAnswer(Params):
    prompt: str | None = optional("Goes to the model.")
    reply: str = Field(default="", description="With no `prompt`, ends the run with this reply.")


# From a plugin.


class FromPlugin(Params):
    session_id: str | None = optional("By default that of `parent`.")
    run_id: str | None = optional("Keeps a late cancel or steer out of the next run.")
    parent: int | None = optional("The id of the daemon's request being served; null for none.")


class BridgedCall(FromPlugin):
    name: str
    arguments: Json = Field(default_factory=dict)


class BridgedResult(Shape):
    ok: bool
    output: str


class BridgedTool(Shape):
    name: str
    description: str
    parameters: Json


class BridgedTools(RootModel[list[BridgedTool]], defer_build=True):
    pass


class YesOrNo(RootModel[bool], defer_build=True):
    pass


class StoredValue(RootModel[Any], defer_build=True):
    pass


class ReplaceMessage(FromPlugin):
    run_id: str
    index: int
    text: str


class Notify(FromPlugin):
    message: Remark
    level: Level = "info"


class Confirm(FromPlugin):
    question: Remark


class CancelRun(FromPlugin):
    reason: Remark = ""


class SteerRun(FromPlugin):
    prompt: Filled


class GetState(FromPlugin):
    key: Key


class SetState(GetState):
    value: Any = Field(description="Null removes the key.")


HOOKS: dict[str, Method] = {
    "initialize": Method(Initialize, Manifest, "The first request: say what the plugin offers."),
    "on-turn-start": Method(OnTurnStart, None, "Notification: a model call began."),
    "on-message-update": Method(OnMessageUpdate, None, "Notification: one more batch of text."),
    "on-turn-end": Method(OnTurnEnd, None, "Notification: a turn and its tool calls are over."),
    "on-response": Method(OnResponse, None, "Notification: the run has its outcome."),
    "on-prompt": Method(OnPrompt, PromptChange, "Change a prompt, or add context to it."),
    "on-message-filter": Method(
        OnMessageFilter, Filtered, "Change or hold back a batch before anyone sees it."
    ),
    "on-message-end": Method(
        OnMessageEnd, None, "The message is whole, but not final, and its tools have not run."
    ),
    "on-tool-start": Method(OnToolStart, Ruling, "Block, question or rewrite a tool call."),
    "on-tool-end": Method(OnToolEnd, ResultChange, "Change a tool's result before anyone sees it."),
    "on-early-hint": Method(OnEarlyHint, HintAnswer, "See a hint, and veto one that continues."),
    "tools/call": Method(CallPluginTool, ToolResult, "Run one of the plugin's tools."),
    "commands/run": Method(RunCommand, CommandAnswer, "Run one of the plugin's slash commands."),
}

HARNESS: dict[str, Method] = {
    "harness/tools?": Method(FromPlugin, YesOrNo, "Whether tools can be called now."),
    "harness/list-tools": Method(FromPlugin, BridgedTools, "List the tools, late ones included."),
    "harness/call-tool": Method(
        BridgedCall, BridgedResult, "Call a tool, under the same rules and guards as the model."
    ),
    "harness/replace-message": Method(ReplaceMessage, None, "Replace a turn's stored text."),
    "harness/notify": Method(Notify, None, "Show a notice."),
    "harness/confirm": Method(Confirm, YesOrNo, "Ask a person. `yolo` never answers for them."),
    "harness/cancel-run": Method(CancelRun, None, "Stop the session's run."),
    "harness/steer": Method(SteerRun, None, "Add a prompt before the run's next model call."),
    "harness/get-state": Method(GetState, StoredValue, "Read a stored value, or null."),
    "harness/set-state": Method(SetState, None, "Store a value for this plugin and workspace."),
}
