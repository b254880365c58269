"""How any stage ends a run short of success."""

from dataclasses import dataclass
from typing import Self

from treadle.protocol.errors import Problem
from treadle.protocol.outcome import Confidence, Hint, Stage, Status

ACTIONS = {
    "over-budget": "Raise the budget, or ask for less.",
    "price-unknown": "Set the model's input_usd and output_usd in config, or cap tokens instead.",
    "context-too-large": "Shorten the prompt, or choose a model with a larger window.",
    "no-viable-candidate": "Read the reply and `denied`, then say more exactly what to change.",
    "repeating": "Tell the model what to try instead.",
    "too-many-turns": "Send another prompt to go on, or raise max_turns.",
    "permission-denied": "Change the check, or the rule or guard that forbids it.",
    "command-not-found": "Install the program, or correct the check.",
    "verify-failed": "Look at the failing check's output, or allow more repairs.",
    "output-invalid": "Simplify the schema, or choose a more capable model.",
    "unsupported-required-args": "Give the command all of its arguments.",
    "interrupted": "Send another prompt to go on. No call is run again.",
}


@dataclass(eq=False)
class Stop(Exception):
    status: Status
    reason: str | None = None
    message: str | None = None
    stage: Stage | None = None
    confidence: Confidence = "high"
    retry_after: float | None = None

    @classmethod
    def blocked(
        cls, stage: Stage, reason: str, message: str, confidence: Confidence = "high"
    ) -> Self:
        return cls("blocked", reason, message, stage, confidence)

    @classmethod
    def failed(cls, problem: Problem) -> Self:
        return cls("failed", problem.reason, str(problem), retry_after=problem.retry_after)

    def hint(self) -> Hint | None:
        """The hint that directly precedes a blocked outcome."""
        if self.status != "blocked" or not (self.stage and self.reason):
            return None
        return Hint(
            stage=self.stage,
            continue_=False,
            reason=self.reason,
            confidence=self.confidence,
            message=self.message,
        )


def sole(error: BaseException) -> BaseException:
    """The first real error inside whatever task groups wrapped it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
