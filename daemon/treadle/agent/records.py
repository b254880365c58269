"""Events that only the journal sees: what the model's history needs beyond the public ones."""

from treadle.models.base import ToolCall
from treadle.protocol.base import Json
from treadle.protocol.content import Content
from treadle.protocol.events import Event
from treadle.protocol.outcome import Usage


class Record(Event):
    """An event that is stored and never sent."""


class Prompted(Record):
    """A user message as the model gets it: expanded, and with what plugins added."""

    method = "history/prompted"
    content: list[Content]


class Replied(Record):
    """The model's reply is whole. Its calls are on record before any of them starts."""

    method = "history/replied"
    calls: list[ToolCall]
    native: Json | None
    usage: Usage


class Primed(Record):
    """The model, system prompt or tools differ from here on."""

    method = "history/primed"
    fingerprint: str
    tokens: int
    """A guess at the system prompt and tools."""


class Compacted(Record):
    """`summary` stands in for all but the last `kept` messages."""

    method = "history/compacted"
    summary: str
    kept: int
