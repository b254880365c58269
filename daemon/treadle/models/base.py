"""The port between the agent and any model, and the conversation in a provider-neutral form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from treadle.protocol.base import Json, Shape
from treadle.protocol.content import Content, ToolResult, ToolSpec
from treadle.protocol.errors import Problem
from treadle.protocol.events import Kind
from treadle.protocol.outcome import Usage
from treadle.protocol.requests import Effort


class ModelError(Problem):
    """A call failed for good. `reason` is one of the `failed` outcome's."""

    billed: Usage | None = None
    """What the last attempt used, if the provider said."""

    def __init__(self, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry_after = retry_after


class ToolCall(Shape):
    id: str
    """Minted by the daemon: nine letters and digits."""
    name: str
    arguments: Json
    """Empty if `error` is set."""
    error: str | None = None
    """Why the arguments that came can't be used. Such a call gets this as its result."""


@dataclass(frozen=True)
class _Message:
    """Messages never change, so a codec encodes each once and keeps the bytes in `encoded`."""

    encoded: dict[str, bytes] = field(default_factory=dict, init=False, compare=False, repr=False)


@dataclass(frozen=True)
class UserMessage(_Message):
    content: Sequence[Content]


@dataclass(frozen=True)
class AssistantMessage(_Message):
    """One turn. It holds its calls' results, so that nothing can part a call from its result."""

    text: str
    calls: Sequence[tuple[ToolCall, ToolResult]] = ()
    native: Json | None = None
    """`Reply.native`, as long as the model and all that precedes this message are unchanged."""


Message = UserMessage | AssistantMessage


@dataclass(frozen=True)
class Request:
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    session_id: str
    """A key for the provider's prompt cache."""
    max_output: int | None = None
    """A cap from the budget, reasoning included."""
    effort: Effort | None = None


@dataclass(frozen=True)
class Reply:
    """What a call gave besides its text, which went to the sink."""

    calls: list[ToolCall]
    usage: Usage | None
    """Priced where a price is known. None if the provider reported none."""
    stop: Literal["done", "length", "refusal"] = "done"
    native: Json | None = None
    """Reasoning and signatures to send back. Never the reply's text, which a plugin may filter."""


class Sink(Protocol):
    async def tokens(self, kind: Kind, tokens: list[str]) -> None:
        """The non-empty deltas that one network read held, in order."""

    def retry(self, why: str, billed: Usage | None) -> int | None:
        """All tokens so far are void. Gives the next attempt's `max_output`, or raises to stop."""

    def notice(self, message: str) -> None:
        """Progress that a person should see, such as a download's."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """`provider/model`."""

    @property
    def window(self) -> int | None:
        """The context window in tokens, if known."""

    @property
    def small(self) -> bool:
        """Slow to read and easily confused: give it the short prompt and the basic tools."""

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """The most that a call of this size can cost, in dollars. None if no price is known."""

    async def reply(self, request: Request, sink: Sink) -> Reply:
        """One complete reply, retries included, or ModelError. Cancel closes the connection."""
