"""What the codecs of the three model APIs share: their port, and a reply while it is being read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from treadle.models.base import AssistantMessage, Message, Request, ToolCall, UserMessage
from treadle.models.calls import Calls
from treadle.protocol.base import Json, decode, encode
from treadle.protocol.content import Content, Image, Text, ToolResult
from treadle.protocol.events import Kind

BYTES_PER_TOKEN = 4
NO_REPLY = "(no reply)"
"""Stands in for an empty turn: providers refuse empty text, and some need roles to alternate."""


@dataclass(frozen=True)
class Counts:
    """The tokens of one call. `input` includes those read from and written to the cache."""

    input: int
    output: int
    cached: int = 0
    written: int = 0
    usd: float | None = None
    """The bill, from a provider that states it."""


def count(usage: Json | None, name: str) -> int:
    return max(int((usage or {}).get(name) or 0), 0)


class Draft(ABC):
    """One attempt's reply so far. It does no I/O."""

    def __init__(self) -> None:
        self.runs: list[tuple[Kind, list[str]]] = []
        """Tokens that have not been passed on yet."""
        self.calls = Calls()
        self.counts: Counts | None = None
        self.stop: Literal["done", "length", "refusal"] | None = None
        """Set once the reply is complete."""
        self.begun = False
        """The model has produced something."""
        self.ended = False
        """Nothing of use can follow, not even usage."""

    def feed(self, data: bytes) -> None:
        """Take one event. Raises Failure if it reports one, and ValueError if it is malformed."""
        if data.startswith(b"[DONE]"):
            self.done()
        elif (event := decode(data)) is not None:
            try:
                self.take(event)
            except (AttributeError, LookupError, TypeError, OverflowError) as error:
                raise ValueError(f"an event has the wrong shape ({error})") from None

    def say(self, kind: Kind, token: object) -> None:
        if not token:
            return
        if not isinstance(token, str):
            raise TypeError(f"{kind} is not a string")
        if self.runs and self.runs[-1][0] == kind:
            self.runs[-1][1].append(token)
        else:
            self.runs.append((kind, [token]))
            self.begun = True

    def done(self) -> None:
        self.ended = True
        if self.begun and not self.stop:
            self.stop = "done"

    @abstractmethod
    def take(self, event: Any) -> None: ...

    @abstractmethod
    def native(self) -> Json | None:
        """What must go back with this turn, besides its text and calls."""


class Codec(ABC):
    """Speaks one API to one model. It does no I/O."""

    api: ClassVar[str]
    path: ClassVar[str]
    listing: ClassVar[str] = "/models"
    needs_limit: ClassVar[bool] = False

    def __init__(self, model: str, host: str) -> None:
        self.model = model
        self.host = host

    @staticmethod
    def headers(key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def body(self, request: Request) -> bytes: ...

    @abstractmethod
    def draft(self) -> Draft: ...

    @abstractmethod
    def user(self, content: Sequence[Content]) -> list[Json]: ...

    @abstractmethod
    def assistant(self, message: AssistantMessage, native: Json) -> list[Json]: ...

    def history(self, messages: Sequence[Message]) -> list[bytes]:
        """Each message as JSON array items. Only those that are new get encoded."""
        key = f"{self.api} {self.host}"
        return [message.encoded.get(key) or self._encode(message, key) for message in messages]

    def _encode(self, message: Message, key: str) -> bytes:
        if isinstance(message, UserMessage):
            items = self.user(filled(message.content))
        else:
            items = self.assistant(message, (message.native or {}).get(self.api) or {})
        message.encoded[key] = encoded = encode(items)[1:-1]
        return encoded


def joined(fields: Json, name: str, items: list[bytes]) -> bytes:
    """An object of the fields that are set, then the array `name`. The history is copied once."""
    head = encode({key: value for key, value in fields.items() if value is not None})
    parts = [b","] * (2 * len(items) - 1)
    parts[::2] = items
    return b"".join([head[:-1], b',"%s":[' % name.encode(), *parts, b"]}"])


def filled(content: Sequence[Content]) -> list[Content]:
    """`content` without blank text, which providers refuse."""
    kept = [block for block in content if isinstance(block, Image) or block.text.strip()]
    return kept or [Text(text="(empty)")]


def only_text(content: Sequence[Content]) -> str | None:
    texts = [block.text for block in content if isinstance(block, Text)]
    return "\n".join(texts) if len(texts) == len(content) else None


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def called(call: ToolCall, result: ToolResult) -> str:
    """The call's name. One that the model made up may hold characters that its provider refuses."""
    if not result.is_error:
        return call.name
    return re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed"


def laid_out(message: AssistantMessage, layout: list[Json]) -> list[tuple[Json, Any]]:
    """Pairs each place in a turn's layout with what fills it: text, a call and its result, or None.

    A place is `{"text": length}`, `{"call": true}` or `{"thought": ...}`. The layout holds no text,
    so it must still work if a plugin has changed the text.
    """
    text, calls = message.text, list(message.calls)
    if not calls and not text.strip():
        text = NO_REPLY
    if sum("call" in place for place in layout) != len(calls):
        layout = [{"call": True}] * len(calls)
    if sum(place.get("text", 0) for place in layout) != len(text):
        first = next((n for n, place in enumerate(layout) if "thought" not in place), len(layout))
        rest = [place for place in layout[first:] if "text" not in place]
        old = next((place for place in layout if "text" in place), {})
        layout = [*layout[:first], old | {"text": len(text)}, *rest]
    places: list[tuple[Json, Any]] = []
    for place in layout:
        if "text" in place:
            part, text = text[: place["text"]], text[place["text"] :]
            places += [(place, part)] if part.strip() else []
        else:
            places.append((place, calls.pop(0) if "call" in place else None))
    while "thought" in places[-1][0]:  # providers refuse reasoning that nothing follows
        places.pop()
    return places
