"""An event together with its JSON, so that neither is worked out twice."""

from typing import Self

from pydantic import ValidationError

from treadle.agent.records import Record
from treadle.protocol.base import encode
from treadle.protocol.events import EVENTS, Delta, Event, MessageUpdate, ToolOutput
from treadle.sessions.journal import EventRow, damaged_event


class FileKept(Record):
    """`write` or `edit` is about to change a file. The digests name snapshots."""

    method = "files/kept"
    path: str
    before: str | None
    after: str
    mixed: bool = False
    """A command changed it earlier in the run, so no snapshot is of how the run found it."""


STORED = EVENTS | {record.method: record for record in Record.__subclasses__()}
DELTAS = (MessageUpdate.method, ToolOutput.method)


class Entry:
    __slots__ = ("_event", "method", "params", "seq")

    def __init__(self, seq: int, method: str, params: bytes, event: Event | None = None) -> None:
        self.seq = seq
        self.method = method
        self.params = params
        self._event = event

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls(event.seq, event.method, encode(event), event)

    @property
    def event(self) -> Event:
        if self._event is None:
            try:
                self._event = STORED[self.method].model_validate_json(self.params)
            except ValidationError:
                raise damaged_event(self.seq) from None
        return self._event

    @property
    def row(self) -> EventRow:
        return EventRow(self.seq, self.method, self.params)

    def after(self, seq: int) -> "Entry":
        """Without the text that was seen by `seq`: a delta takes one `seq` for each character."""
        if self.method in DELTAS:
            delta = self.event
            assert isinstance(delta, Delta)
            if self.seq - len(delta.delta) < seq:
                return Entry.of(delta.model_copy(update={"delta": delta.delta[seq - self.seq :]}))
        return self
