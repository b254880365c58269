"""Anthropic's Messages API."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from treadle.models import failures
from treadle.models.base import AssistantMessage, Request
from treadle.models.calls import PartialCall, arguments_text
from treadle.models.codec import (
    Codec,
    Counts,
    Draft,
    called,
    count,
    filled,
    joined,
    laid_out,
    only_text,
)
from treadle.protocol.base import Json, encode
from treadle.protocol.content import Content, Text

_CACHE = {"cache_control": {"type": "ephemeral"}}
_STOPS: dict[str, Literal["length", "refusal"]] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
# Models before Claude 4.6 refuse adaptive thinking, and take a number of tokens instead.
_BUDGETED = re.compile(r"claude-(3|[a-z]+-4([-.][015](?!\d)|[-@]20\d{6}|$))")
_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": _LEAST_BUDGET, "low": 4000, "medium": 10_000, "high": 20_000}


class MessagesDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, tuple[Json, list[str]]] = {}
        """Each block as it began, and the pieces of its text, thinking or arguments."""
        self._usage: Json = {}
        self._calls: dict[int, PartialCall] = {}

    def take(self, event: Any) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                if reason := (event.get("delta") or {}).get("stop_reason"):
                    self.stop = _STOPS.get(reason, "done")
            case "message_stop":
                self.done()
            case kind if kind == "error" or event.get("error"):
                raise failures.from_error(event)

    def _start(self, index: int, block: Json) -> None:
        self.begun = True
        pieces: list[str] = []
        self._blocks[index] = block, pieces
        if block["type"] == "tool_use":
            self._calls[index] = call = self.calls.begin(str(block["name"]))
            call.parts = [arguments_text(block["input"])] if block.get("input") else pieces
        elif block["type"] in ("text", "thinking"):
            kind = block["type"]
            self._delta(index, {"type": f"{kind}_delta", kind: block.get(kind) or ""})

    def _delta(self, index: int, delta: Json) -> None:
        block, pieces = self._blocks[index]
        match delta.get("type"):
            case "text_delta":
                self.say("text", delta["text"])
                pieces.append(delta["text"] or "")
            case "thinking_delta":
                self.say("reasoning", delta["thinking"])
                pieces.append(delta["thinking"] or "")
            case "signature_delta":
                block["signature"] = delta["signature"]
            case "input_json_delta" if index in self._calls:
                pieces.append(arguments_text(delta["partial_json"]))
                self._calls[index].parts = pieces

    def _count(self, usage: Json | None) -> None:
        """Each report is cumulative, and leaves out what has not changed."""
        self._usage |= {name: value for name, value in (usage or {}).items() if value}
        if self._usage:
            cached = count(self._usage, "cache_read_input_tokens")
            written = count(self._usage, "cache_creation_input_tokens")
            read = count(self._usage, "input_tokens") + cached + written
            self.counts = Counts(read, count(self._usage, "output_tokens"), cached, written)

    def native(self) -> Json | None:
        signed = any(block.get("signature") for block, _ in self._blocks.values())
        layout: list[Json] = []
        for block, pieces in self._blocks.values():
            match block["type"]:
                case "text":
                    layout.append({"text": sum(map(len, pieces))})
                case "tool_use":  # a signature covers what precedes it, so ids must go back too
                    layout.append({"call": True, "id": block.get("id") if signed else None})
                case "thinking":
                    layout.append({"thought": block | {"thinking": "".join(pieces)}})
                case "redacted_thinking":
                    layout.append({"thought": block})
        return {"layout": layout} if any("thought" in place for place in layout) else None


class Messages(Codec):
    api = "messages"
    path = "/v1/messages"
    listing = "/v1/models"
    needs_limit = True

    @staticmethod
    def headers(key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def draft(self) -> Draft:
        return MessagesDraft()

    def body(self, request: Request) -> bytes:
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
            for tool in request.tools
        ]
        fields: Json = {
            "model": self.model,
            "stream": True,
            "max_tokens": request.max_output,
            "system": [_block(Text(text=request.system)) | _CACHE] if request.system else None,
            "tools": tools or None,
        }
        if request.effort:
            fields |= self._thinking(request.effort, request.max_output or 0)
        history = self.history(request.messages)
        # One breakpoint writes the cache, and the one before finds what the last request wrote.
        # Every message ends by closing its last block, its content and itself.
        history[-2:] = [b"%s,%s]}" % (item[:-3], encode(_CACHE)[1:]) for item in history[-2:]]
        return joined(fields, "messages", history)

    def _thinking(self, effort: str, limit: int) -> Json:
        if effort != "none" and not _BUDGETED.search(self.model):
            return {
                "thinking": {"type": "adaptive", "display": "summarized"},
                "output_config": {"effort": effort.replace("minimal", "low")},
            }
        budget = min(_BUDGETS.get(effort, limit), limit * 3 // 4)  # the reply needs the rest
        if effort == "none" or budget < _LEAST_BUDGET:
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}

    def user(self, content: Sequence[Content]) -> list[Json]:
        return [{"role": "user", "content": list(map(_block, content))}]

    def assistant(self, message: AssistantMessage, native: Json) -> list[Json]:
        blocks, results = [], []
        for place, value in laid_out(message, native.get("layout", [])):
            if "thought" in place:
                blocks.append(place["thought"])
            elif "text" in place:
                blocks.append({"type": "text", "text": value})
            else:
                call, result = value
                id, name = place.get("id") or call.id, called(call, result)
                blocks.append({"type": "tool_use", "id": id, "name": name, "input": call.arguments})
                content = list(map(_block, filled(result.content)))
                answer = {"type": "tool_result", "tool_use_id": id, "content": content}
                if result.is_error and only_text(result.content) is not None:
                    answer["is_error"] = True  # which is refused beside an image
                results.append(answer)
        turn = {"role": "assistant", "content": blocks}
        return [turn, {"role": "user", "content": results}] if results else [turn]


def _block(block: Content) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    source = {"type": "base64", "media_type": block.mime_type, "data": block.data}
    return {"type": "image", "source": source}
