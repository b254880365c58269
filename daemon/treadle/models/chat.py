"""The Chat Completions API, as OpenAI and the many servers that imitate it speak it."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from treadle.models import failures
from treadle.models.base import AssistantMessage, Message, Request, UserMessage
from treadle.models.calls import arguments_text
from treadle.models.codec import (
    NO_REPLY,
    Codec,
    Counts,
    Draft,
    called,
    count,
    data_url,
    filled,
    joined,
    only_text,
)
from treadle.protocol.base import Json, encode
from treadle.protocol.content import Content, Image, Text, text_of

OPENAI = ("api.openai.com", ".azure.com")
DEEPSEEK = "api.deepseek.com"
GEMINI = "generativelanguage.googleapis.com"
MISTRAL = "api.mistral.ai"
OPENROUTER = "openrouter.ai"

# Gemini refuses a call with no signature, unless it carries this documented stand-in.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_STOPS: dict[str, Literal["length", "refusal"]] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_BROKEN = re.compile(r"(?i)^(network_)?error$|insufficient_system_resource|malformed")
_NAME = re.compile(r'"name":\s*"([^"]+)"')


class ChatDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._reasoning: list[str] = []
        self._thinking: list[str] = []
        """Reasoning that came as part of the content, as Mistral's does."""
        self._details: list[tuple[Json, list[str]]] = []
        self._extra: Json | None = None
        self._refused = False

    def take(self, event: Any) -> None:
        if usage := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self._count(usage)
        if event.get("error") or event.get("object") == "error":
            self._error(event)
        if not (choices := event.get("choices")):
            return
        if delta := choices[0].get("delta"):
            content = delta.get("content")
            if len(delta) == 1 and isinstance(content, str):
                self.say("text", content)
            else:
                self._delta(delta)
        if finish := choices[0].get("finish_reason"):
            if _BROKEN.search(finish):
                raise failures.from_error(choices[0].get("error") or f"finish reason {finish}")
            finish = finish.partition(":")[0]  # Gemini adds a detail
            self.stop = "refusal" if self._refused else _STOPS.get(finish, "done")

    def _error(self, event: Json) -> None:
        """Groq reports a call's invalid arguments as an error. The model can mend those."""
        failure, error = failures.from_error(event), event.get("error")
        if not isinstance(error, dict) or error.get("code") != "tool_use_failed":
            raise failure
        if not (name := _NAME.search(error.get("failed_generation") or "")):
            raise failures.broken(failure.words)
        self.calls.begin(name[1]).error = f"Nothing was run. {failure.words}"
        self.stop, self.ended = "done", True

    def _delta(self, delta: Json) -> None:
        # Servers that send `reasoning_content` want it back. Those that send `reasoning` refuse it.
        self.say("reasoning", delta.get("reasoning_content") or delta.get("reasoning"))
        if thought := delta.get("reasoning_content"):
            self._reasoning.append(thought)
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        self._content("text", delta.get("content"))
        if refusal := delta.get("refusal"):
            self._refused = True
            self.say("text", refusal)
        self._extra = delta.get("extra_content") or self._extra
        for fragment in delta.get("tool_calls") or ():
            function = fragment.get("function") or {}
            name, text = str(function.get("name") or ""), arguments_text(function.get("arguments"))
            if name or text or self.calls.partial:
                call = self.calls.add(fragment.get("index"), fragment.get("id"), name, text)
                call.extra = fragment.get("extra_content") or call.extra
                self.begun = True

    def _content(self, kind: Literal["text", "reasoning"], content: Any) -> None:
        if not isinstance(content, list):
            return self.say(kind, content)
        for part in content:
            if part.get("type") == "thinking":
                self._content("reasoning", part.get("thinking"))
            elif part.get("type") == "text":
                self.say(kind, text := part.get("text"))
                if text and kind == "reasoning":
                    self._thinking.append(text)
        return None

    def _detail(self, detail: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
        last = self._details[-1][0] if self._details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not (last and same) or "data" in detail or last.get("signature"):
            self._details.append(({}, []))
        fields, pieces = self._details[-1]
        fields |= {name: value for name, value in detail.items() if value or name not in fields}
        pieces.append(str(detail.get("text") or detail.get("summary") or ""))

    def _count(self, usage: Json) -> None:
        details, read = usage.get("prompt_tokens_details"), count(usage, "prompt_tokens")
        # Gemini bills reasoning as output, but counts it only in the total.
        wrote = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - read)
        cached = count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
        if read or wrote:
            written = count(details, "cache_write_tokens")
            self.counts = Counts(read, wrote, cached, written, _bill(usage))

    def native(self) -> Json | None:
        fields = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": [
                fields | {name: "".join(pieces) for name in ("text", "summary") if name in fields}
                for fields, pieces in self._details
            ],
            "extra_content": self._extra,
            "thinking": "".join(self._thinking),
        }
        extras = [call.extra for call in self.calls.partial]
        native = {name: value for name, value in fields.items() if value}
        return native | {"calls": extras} if any(extras) else native


class Chat(Codec):
    api = "chat"
    path = "/chat/completions"

    def draft(self) -> Draft:
        return ChatDraft()

    def body(self, request: Request) -> bytes:
        openai = self.host.endswith(OPENAI)
        claude = self.host == OPENROUTER and "anthropic/" in self.model
        unthinking = self.host == DEEPSEEK and request.effort == "none"
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            for tool in request.tools
        ]
        fields = {
            "model": self.model,
            "stream": True,
            "stream_options": None if self.host == MISTRAL else {"include_usage": True},
            "max_completion_tokens" if openai else "max_tokens": request.max_output,
            "reasoning_effort": None if unthinking else request.effort,
            "thinking": {"type": "disabled"} if unthinking else None,
            "prompt_cache_key": request.session_id if openai or self.host == MISTRAL else None,
            "cache_control": {"type": "ephemeral"} if claude else None,
            "tools": [{"type": "function", "function": function} for function in functions] or None,
        }
        system = [encode({"role": "system", "content": request.system})] if request.system else []
        messages = _bridged(request.messages) if self.host == MISTRAL else request.messages
        return joined(fields, "messages", system + self.history(messages))

    def user(self, content: Sequence[Content]) -> list[Json]:
        return [{"role": "user", "content": only_text(content) or list(map(_part, content))}]

    def assistant(self, message: AssistantMessage, native: Json) -> list[Json]:
        turn: Json = {"role": "assistant", "content": message.text}
        if self.host == DEEPSEEK:  # it wants some on every turn, even another model's
            turn["reasoning_content"] = " "
        turn |= {name: value for name, value in native.items() if name not in ("calls", "thinking")}
        if not message.text.strip():
            turn["content"] = None if message.calls else NO_REPLY
        if self.host == MISTRAL and "thinking" in native:
            thought = {"type": "thinking", "thinking": [_part(Text(text=native["thinking"]))]}
            said = [_part(Text(text=turn["content"]))] if turn["content"] else []
            turn["content"] = [thought, *said]
        extras = dict(enumerate(native.get("calls") or [_UNSIGNED] * (self.host == GEMINI)))
        items, images = [turn], []
        for number, (call, result) in enumerate(message.calls):
            function = {"name": called(call, result), "arguments": arguments_text(call.arguments)}
            extra = {"extra_content": extras[number]} if extras.get(number) else {}
            sent = {"id": call.id, "type": "function", "function": function} | extra
            turn.setdefault("tool_calls", []).append(sent)
            content = filled(result.content)
            images += [block for block in content if isinstance(block, Image)]
            text = text_of(content) or "(image below)"
            items.append({"role": "tool", "tool_call_id": call.id, "content": text})
        if images:  # a tool message can hold only text
            items += [{"role": "assistant", "content": NO_REPLY}] * (self.host == MISTRAL)
            items += self.user([Text(text="The images from the tool results above:"), *images])
        return items


def _bill(usage: Json) -> float | None:
    """OpenRouter's price depends on where it routed the call, so only it knows the cost."""
    if "is_byok" not in usage or usage.get("cost") is None:
        return None
    upstream = usage["is_byok"] and (usage.get("cost_details") or {}).get("upstream_inference_cost")
    return max(float(usage["cost"]) + float(upstream or 0), 0)


def _part(block: Content) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    return {"type": "image_url", "image_url": {"url": data_url(block)}}


def _bridged(messages: Sequence[Message]) -> list[Message]:
    """Mistral refuses a user's message straight after a tool's."""
    bridged: list[Message] = []
    for message in messages:
        last = bridged[-1] if bridged else None
        if isinstance(message, UserMessage) and isinstance(last, AssistantMessage) and last.calls:
            bridged.append(AssistantMessage(""))
        bridged.append(message)
    return bridged
