"""Hides tokens and keys in replies and in tool output, even when batches split one.

`config.patterns` adds regular expressions. Each must match only characters of `WORD`.
"""

import re
import string
from typing import Any

from treadle_client.kit import Harness, Json, MessageFilter, Response, ToolEnd

PATTERNS = [
    r"\bsk-[\w-]{16,}",
    r"\bgh[opsu]_\w{20,}",
    r"AKIA[0-9A-Z]{16}",
    r"\bxox[a-z]-[\w-]{10,}",
]
WORD = string.ascii_letters + string.digits + "_-+/=."

held: dict[tuple[str | None, str], tuple[object, str]] = {}


def on_message_filter(event: MessageFilter, harness: Harness) -> Json:
    stream, attempt = (event.run_id, event.kind), (event.index, event.attempt)
    held_for, text = held.pop(stream, (attempt, ""))
    text = (text if held_for == attempt else "") + event.delta
    # The last word may be the first half of a secret, so it waits for the next batch.
    safe = text if event.final else text.rstrip(WORD)
    held[stream] = attempt, text[len(safe) :]
    return {"text": redact(safe, harness)}


def on_tool_end(event: ToolEnd, harness: Harness) -> Json:
    return {"result": redact(event.result, harness)}


def on_response(event: Response, harness: Harness) -> None:
    for kind in ("text", "reasoning"):
        held.pop((event.run_id, kind), None)


def redact(value: Any, harness: Harness) -> Any:
    match value:
        case str():
            pattern = "|".join([*PATTERNS, *harness.config.get("patterns", [])])
            return re.sub(pattern, "[redacted]", value, flags=re.ASCII)
        case list():
            return [redact(item, harness) for item in value]
        case dict() if value.get("type") != "image":
            return {redact(key, harness): redact(item, harness) for key, item in value.items()}
    return value
