"""What a run costs, what is known of it early, and how it ends."""

from typing import Any, Literal

from pydantic import Field

from treadle.protocol.base import Json, Shape, optional

Status = Literal["success", "blocked", "needs-human-check", "cancelled", "failed"]
Stage = Literal["explore", "synthesize", "cascade"]
Confidence = Literal["high", "medium", "low"]

REASONS: dict[Status, dict[str, str]] = {
    "success": {
        "output-limit": "The reply stops at the model's output limit.",
        "refused": "The model declined to answer.",
    },
    "blocked": {
        "over-budget": "The next step does not fit in the budget.",
        "price-unknown": "`budget.usd` is set and the model has no known price.",
        "context-too-large": "The conversation does not fit the model's window, even compacted.",
        "no-viable-candidate": "There are checks to run, but no file changed.",
        "repeating": "The model keeps making the same call and getting the same result.",
        "too-many-turns": "The run reached `max_turns`.",
        "permission-denied": "A rule or guard forbids one of the checks.",
        "command-not-found": "One of the checks names a program that is not installed.",
        "vetoed": "A plugin stopped the run at a hint.",
    },
    "needs-human-check": {
        "verify-failed": "A check still fails after the allowed repairs.",
        "output-invalid": "The reply does not match `outputSchema`, after one more try.",
        "unsupported-required-args": "A slash command lacks a numbered argument.",
    },
    "cancelled": {
        "requested": "A client sent `run/cancel`.",
        "disconnected": "The client that asked for `cancelOnDisconnect` left.",
        "plugin": "A plugin sent `harness/cancel-run`.",
    },
    "failed": {
        "no-model": "No model is set, no key is present and the `local` extra is missing.",
        "bad-config": "A config file, variable or model name is wrong.",
        "auth": "The provider's key is missing or was refused.",
        "rate-limited": "The provider asks for a long wait, given in `retryAfter`.",
        "quota": "The account's quota or credit is spent.",
        "unreachable": "The provider did not answer.",
        "context-overflow": "The provider refused the conversation as too long, even compacted.",
        "provider-error": "The provider refused the request, or its replies kept breaking off.",
        "plugin-failed": "A plugin could not start, or one of its hooks erred or timed out.",
        "untrusted": "The workspace's trusted files have changed.",
        "interrupted": "The daemon stopped during the run.",
        "storage": "The journal could not be written.",
        "internal": "A fault in treadle. The daemon's log has the details.",
    },
}


class Usage(Shape):
    input_tokens: int = Field(default=0, description="Cached tokens included.")
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = Field(default=None, description="Null where no price is known.")

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        """A total has a cost only if every part that used tokens has one."""
        costs = [part.cost_usd for part in (self, other) if part.cost_usd is not None]
        unpriced = any(part.cost_usd is None and part.tokens for part in (self, other))
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost_usd=sum(costs) if costs and not unpriced else None,
        )


class Estimate(Shape):
    input_tokens: int
    cost_usd: float | None = Field(description="The first call's input alone.")


class Candidate(Shape):
    files: list[str]
    additions: int
    deletions: int


class Hint(Shape):
    version: Literal[1] = 1
    stage: Stage
    continue_: bool = Field(validation_alias="continue", serialization_alias="continue")
    reason: str
    confidence: Confidence
    message: str | None = optional()
    estimate: Estimate | None = optional()
    candidate: Candidate | None = optional()


class Denial(Shape):
    tool: str
    arguments: Json
    rule: str = Field(description="The deny rule that hit, or the rule that would allow it.")


class Outcome(Shape):
    status: Status
    reply: str = Field(default="", description="The last turn's text.")
    verified: bool = Field(default=False, description="Every check passed on the final files.")
    changed_files: list[str] = Field(default_factory=list, description="Relative to the workspace.")
    denied: list[Denial] = Field(default_factory=list)
    turns: int = 0
    usage: Usage = Field(default_factory=Usage)
    reason: str | None = optional()
    stage: Stage | None = optional()
    message: str | None = optional()
    retry_after: float | None = optional("Seconds.")
    candidate: Candidate | None = optional()
    suggested_action: str | None = optional()
    output: Any = optional("The reply as JSON, valid against `outputSchema`.")
