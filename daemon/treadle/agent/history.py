"""The conversation as the model sees it: a pure fold over a session's events."""

import math
from collections.abc import Iterable
from dataclasses import replace

from treadle.agent.records import Compacted, Primed, Prompted, Replied
from treadle.models.base import AssistantMessage, Message, UserMessage
from treadle.protocol.base import encode
from treadle.protocol.content import Content, Text, ToolResult
from treadle.protocol.events import Event, MessageReplaced, SessionRewound, ToolEnded, TurnEnded

BYTES_PER_TOKEN = 3.5  # prose runs near 4 and code near 3
IMAGE_TOKENS = 1600

FOLDED = (
    Prompted,
    Replied,
    Primed,
    Compacted,
    ToolEnded,
    TurnEnded,
    MessageReplaced,
    SessionRewound,
)
"""The only events that matter here."""


def tokens_in(text: str | bytes) -> int:
    return math.ceil(len(text.encode() if isinstance(text, str) else text) / BYTES_PER_TOKEN)


def weight(content: Iterable[Content]) -> int:
    return sum(tokens_in(part.text) if isinstance(part, Text) else IMAGE_TOKENS for part in content)


def size(message: Message) -> int:
    """A guess at a message's tokens."""
    if isinstance(message, UserMessage):
        return weight(message.content)
    calls = sum(tokens_in(encode(call)) + weight(result.content) for call, result in message.calls)
    return tokens_in(message.text) + calls


class History:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.fingerprint = ""
        self.request: UserMessage | None = None
        """What the latest run was asked to do."""
        self._run_id: str | None = None
        self._reply: Replied | None = None
        self._results: dict[str, ToolResult] = {}
        self._turns: dict[tuple[str | None, int], int] = {}
        """Where each ended turn's message is."""
        self._measured: int | None = None
        self._guessed = 0
        self._preamble = 0

    def used(self, preamble: int) -> int:
        """The next request's tokens: the provider's last count, and a guess at what came since."""
        return (preamble if self._measured is None else self._measured) + self._guessed

    def has_turn(self, run_id: str, index: int) -> bool:
        return (run_id, index) in self._turns

    def results_size(self) -> int:
        """A guess at the tokens of the open turn's results, which no provider has counted yet."""
        calls = self._reply.calls if self._reply else ()
        return sum(weight(self._results[call.id].content) for call in calls)

    def apply(self, event: Event) -> None:
        match event:
            case Prompted():
                self._append(message := UserMessage(event.content))
                if event.run_id != self._run_id:
                    self._run_id, self.request = event.run_id, message
            case Replied():
                self._reply, self._results = event, {}
            case ToolEnded() if self._reply:
                self._results[event.call_id] = event.result
            case TurnEnded():
                self._end_turn(event)
            case MessageReplaced(kind="text"):
                self._replace_text(event)
            case Compacted():
                cut = len(self.messages) - event.kept
                self.messages[:cut] = [UserMessage([Text(text=event.summary)])]
                self._turns = {turn: at - cut + 1 for turn, at in self._turns.items() if at >= cut}
                self._measured, self._guessed = None, sum(map(size, self.messages))
                self._drop_signatures()
            case Primed():
                if self._measured is not None:  # that count was of the old preamble
                    self._measured += max(event.tokens - self._preamble, 0)
                self.fingerprint, self._preamble = event.fingerprint, event.tokens
                self._drop_signatures()
            case SessionRewound():
                self._drop_signatures()

    def _append(self, message: Message) -> None:
        self.messages.append(message)
        self._guessed += size(message)

    def _end_turn(self, event: TurnEnded) -> None:
        reply, self._reply = self._reply, None
        calls = [(call, self._results[call.id]) for call in reply.calls] if reply else []
        self._results = {}
        if event.message or calls:
            self._turns[event.run_id, event.index] = len(self.messages)
            self._append(AssistantMessage(event.message, calls, reply.native if reply else None))
        if event.usage.tokens and event.context.used:
            self._measured, self._guessed = event.context.used, 0

    def _replace_text(self, event: MessageReplaced) -> None:
        at = self._turns.get((event.run_id, event.index))
        if at is not None and isinstance(message := self.messages[at], AssistantMessage):
            self.messages[at] = replace(message, text=event.text)
            self._drop_signatures(at + 1)

    def _drop_signatures(self, start: int = 0) -> None:
        """A signature covers all that precedes it, so a provider refuses it after any change."""
        for at in range(start, len(self.messages)):
            if isinstance(message := self.messages[at], AssistantMessage) and message.native:
                self.messages[at] = replace(message, native=None)
