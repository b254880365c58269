"""Write a plugin as plain functions: `def on_turn_start(event, harness)`. Standard library only."""

from treadle_client.kit.events import (
    EarlyHint,
    Event,
    Initialize,
    Json,
    MessageEnd,
    MessageFilter,
    MessageUpdate,
    Prompt,
    Response,
    ToolEnd,
    ToolStart,
    TurnEnd,
    TurnStart,
)
from treadle_client.kit.harness import Harness, HarnessError
from treadle_client.kit.offers import ToolError, command, tool

__all__ = [
    "EarlyHint",
    "Event",
    "Harness",
    "HarnessError",
    "Initialize",
    "Json",
    "MessageEnd",
    "MessageFilter",
    "MessageUpdate",
    "Prompt",
    "Response",
    "ToolEnd",
    "ToolError",
    "ToolStart",
    "TurnEnd",
    "TurnStart",
    "command",
    "tool",
]
