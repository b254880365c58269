"""What hooks are given: the protocol's JSON, with each field also an attribute in snake case."""

import functools
from typing import TYPE_CHECKING, Any, Literal

Json = dict[str, Any]

# Fields that the daemon leaves off the wire when they have no value.
OPTIONAL = frozenset(
    ("sessionId", "runId", "commands", "structuredContent", "estimate", "candidate", "message")
) | frozenset(("reason", "stage", "retryAfter", "suggestedAction", "output"))


@functools.lru_cache(maxsize=256)
def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


class Record(Json):
    """`usage.cost_usd` is `usage["costUsd"]`, and `hint.continue_` is `hint["continue"]`."""

    if not TYPE_CHECKING:  # so that a type checker catches a misspelt field

        def __getattr__(self, name):
            key = name if name in self else camel(name)
            if name[0] != "_" and (key in self or key in OPTIONAL):
                return self.get(key)
            raise AttributeError(f"There is no field {name!r}. The fields are {', '.join(self)}.")

        def __setattr__(self, name, value):
            self[name if name in self else camel(name)] = value


class Usage(Record):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost_usd: float | None


class Outcome(Record):
    status: Literal["success", "blocked", "needs-human-check", "cancelled", "failed"]
    reply: str
    verified: bool
    changed_files: list[str]
    turns: int
    usage: Usage
    reason: str | None
    message: str | None


class Hint(Record):
    stage: Literal["explore", "synthesize", "cascade"]
    continue_: bool
    reason: str
    confidence: Literal["high", "medium", "low"]
    estimate: Json | None
    candidate: Json | None


class ToolResult(Record):
    content: list[Json]
    structured_content: Json | None
    is_error: bool


class Initialize(Record):
    cwd: str
    config: Json


class Event(Record):
    session_id: str
    run_id: str | None


class TurnStart(Event):
    index: int


class MessageUpdate(Event):
    index: int
    attempt: int
    delta: str
    deltas: list[str]
    count: int
    """So many of the attempt's `deltas` had come by this event."""

    @property
    def partial(self) -> str:
        """The attempt's text so far. It is put together here, and only when it is asked for."""
        return "".join(self.deltas[: self.count])

    def __missing__(self, key: str) -> str:
        if key == "partial":
            return self.partial
        raise KeyError(key)


class TurnEnd(Event):
    index: int
    message: str
    model: str
    usage: Usage


class Response(Event):
    response: str
    outcome: Outcome


class Prompt(Event):
    prompt: str
    attachments: list[Json]


class MessageFilter(Event):
    index: int
    attempt: int
    kind: Literal["text", "reasoning"]
    delta: str
    final: bool


class MessageEnd(Event):
    index: int
    message: str


class ToolStart(Event):
    call_id: str
    tool: str
    arguments: Json
    origin: Literal["model", "client", "plugin", "verify"]
    commands: list[list[str]] | None


class ToolEnd(Event):
    call_id: str
    tool: str
    result: ToolResult


class EarlyHint(Event):
    hint: Hint


EVENTS: dict[str, type[Record]] = {
    "on-initialize": Initialize,
    "on-turn-start": TurnStart,
    "on-message-update": MessageUpdate,
    "on-turn-end": TurnEnd,
    "on-response": Response,
    "on-prompt": Prompt,
    "on-message-filter": MessageFilter,
    "on-message-end": MessageEnd,
    "on-tool-start": ToolStart,
    "on-tool-end": ToolEnd,
    "on-early-hint": EarlyHint,
}
