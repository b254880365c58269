"""Notifications on their way to one plugin. Updates that have to wait are merged. No I/O."""

from collections import deque
from dataclasses import dataclass

from treadle.protocol.base import Shape, encode
from treadle.protocol.plugins import OnMessageUpdate

MAX_WAITING = 10_000


@dataclass
class Update:
    """`batches[start:end]` of one attempt's text. All its observers share the growing list."""

    session_id: str
    run_id: str | None
    index: int
    attempt: int
    batches: list[str]
    start: int
    end: int

    def params(self, partial: bool) -> OnMessageUpdate:
        return OnMessageUpdate(
            session_id=self.session_id,
            run_id=self.run_id,
            index=self.index,
            attempt=self.attempt,
            delta="".join(self.batches[self.start : self.end]),
            partial="".join(self.batches[: self.end]) if partial else None,
        )


class Outbox:
    def __init__(self) -> None:
        self._waiting: deque[tuple[str, Shape | Update]] = deque()
        self._open: dict[int, Update] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, method: str, params: Shape | Update, merge: bool) -> None:
        """An attempt's updates never have a turn boundary between them, so merging keeps order."""
        if isinstance(params, Update):
            if merge and (earlier := self._open.get(id(params.batches))):
                earlier.end = params.end
                return
            self._open[id(params.batches)] = params
        self._waiting.append((method, params))

    def take(self, partial: bool) -> tuple[bytes, bytes]:
        """The oldest notification's method and params."""
        method, params = self._waiting.popleft()
        if isinstance(params, Update):
            if self._open.get(id(params.batches)) is params:
                del self._open[id(params.batches)]
            params = params.params(partial)
        return method.encode(), encode(params)

    def clear(self) -> None:
        self._waiting.clear()
        self._open.clear()
