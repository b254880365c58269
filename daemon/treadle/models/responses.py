"""OpenAI's Responses API, with nothing stored on the provider's side."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from treadle.models import failures
from treadle.models.base import AssistantMessage, Request
from treadle.models.calls import arguments_text
from treadle.models.codec import (
    Codec,
    Counts,
    Draft,
    called,
    count,
    data_url,
    filled,
    joined,
    laid_out,
    only_text,
)
from treadle.protocol.base import Json
from treadle.protocol.content import Content, Text

LEAST_OUTPUT = 16  # the API refuses a lower limit

_NO_REASONING = re.compile(r"(ft:)?(gpt-[34]|chatgpt)")  # these refuse to be asked for it


class ResponsesDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._layout: list[Json] = []
        self._open: dict[object, Json] = {}
        """Calls that have begun and not finished."""
        self._said: Counter[str] = Counter()
        """The characters of each kind since the last item of that kind was finished."""
        self._refused = False

    def take(self, event: Any) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._text(event["delta"])
            case "response.refusal.delta":
                self._refused = True
                self._text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.say("reasoning", event["delta"])
                self._said["reasoning"] += 1
            case "response.reasoning_summary_part.added" if self._said["reasoning"]:
                self.say("reasoning", "\n\n")
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self.begun = True
                self._open[event["item"].get("call_id")] = event["item"]
            case "response.output_item.done":
                self._item(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["response"], failed=event["type"] == "response.failed")
            case kind if kind == "error" or event.get("error"):
                raise failures.from_error(event)

    def _text(self, token: str) -> None:
        self.say("text", token)
        self._said["text"] += len(token)

    def _item(self, item: Json) -> None:
        """Only here is an item whole: its encrypted reasoning is not, when it is added."""
        self.begun = True
        kept = {name: item[name] for name in ("id", "phase") if item.get(name)}
        match item["type"]:
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                thought = {name: value for name, value in item.items() if name != "status"}
                self._layout.append({"thought": thought})
            case "message":
                if not self._said["text"]:
                    self._text("".join(part.get("text", "") for part in item.get("content") or ()))
                self._layout.append(kept | {"text": self._said.pop("text", 0)})
            case "function_call":
                self._open.pop(item.get("call_id"), None)
                call = self.calls.begin(str(item["name"]))
                call.parts.append(arguments_text(item.get("arguments")))
                self._layout.append(kept | {"call": True})

    def _end(self, response: Json, failed: bool) -> None:
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details")
            cache = count(details, "cached_tokens"), count(details, "cache_write_tokens")
            self.counts = Counts(
                count(usage, "input_tokens"), count(usage, "output_tokens"), *cache
            )
        if failed or response.get("error"):
            raise failures.from_error(response.get("error") or "the response failed")
        unheard = not self._layout  # some servers finish their items only here
        for item in response.get("output") or ():
            if unheard or (item["type"] == "function_call" and item.get("call_id") in self._open):
                self._item(item)
        for item in list(self._open.values()):  # it was cut, and must not pass for a bare call
            self._item(item | {"arguments": "{"})
        reason = (response.get("incomplete_details") or {}).get("reason")
        if self._refused or reason == "content_filter":
            self.stop = "refusal"
        else:
            self.stop = "length" if reason else "done"
        self.ended = True

    def done(self) -> None:
        self.ended = True  # `[DONE]` is no part of this API, so it vouches for nothing

    def native(self) -> Json | None:
        needed = any("thought" in place or "phase" in place for place in self._layout)
        return {"layout": self._layout} if needed else None


class Responses(Codec):
    api = "responses"
    path = "/responses"

    def draft(self) -> Draft:
        return ResponsesDraft()

    def body(self, request: Request) -> bytes:
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.input_schema,
                "strict": False,
            }
            for tool in request.tools
        ]
        fields = {
            "model": self.model,
            "stream": True,
            "store": False,
            "include": None if _NO_REASONING.match(self.model) else ["reasoning.encrypted_content"],
            "prompt_cache_key": request.session_id,
            "max_output_tokens": request.max_output and max(request.max_output, LEAST_OUTPUT),
            "reasoning": request.effort and {"effort": request.effort, "summary": "auto"},
            "instructions": request.system or None,
            "tools": tools or None,
        }
        return joined(fields, "input", self.history(request.messages))

    def user(self, content: Sequence[Content]) -> list[Json]:
        return [{"type": "message", "role": "user", "content": list(map(_part, content))}]

    def assistant(self, message: AssistantMessage, native: Json) -> list[Json]:
        items, results = [], []
        for place, value in laid_out(message, native.get("layout", [])):
            kept = {name: place[name] for name in ("id", "phase") if name in place}
            if "thought" in place:
                items.append(place["thought"])
            elif "text" in place:
                said = {"type": "message", "role": "assistant", "content": value} | kept
                if "id" in kept:  # with an id it is an output item, which has a fuller form
                    part = {"type": "output_text", "text": value, "annotations": []}
                    said |= {"status": "completed", "content": [part]}
                items.append(said)
            else:
                call, result = value
                function = {
                    "name": called(call, result),
                    "arguments": arguments_text(call.arguments),
                }
                items.append({"type": "function_call", "call_id": call.id} | function | kept)
                blocks = filled(result.content)
                output = only_text(blocks) or list(map(_part, blocks))
                results.append(
                    {"type": "function_call_output", "call_id": call.id, "output": output}
                )
        return items + results


def _part(block: Content) -> Json:
    if isinstance(block, Text):
        return {"type": "input_text", "text": block.text}
    return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
