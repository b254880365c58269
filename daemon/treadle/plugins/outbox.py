"""Notifications on their way to one plugin. Updates that have to wait are merged. No I/O."""

from collections import deque
from dataclasses import dataclass, field, replace

from treadle.protocol.base import Shape, encode
from treadle.protocol.plugins import OnMessageUpdate

MAX_WAITING = 10_000


@dataclass(frozen=True)
class Update:
    """`batches[start:end]` of one attempt's text. Its observers share it, and the growing list."""

    session_id: str
    run_id: str | None
    index: int
    attempt: int
    batches: list[str]
    start: int
    end: int
    _encoded: dict[bool, bytes] = field(default_factory=dict, init=False)

    def encoded(self, partial: bool) -> bytes:
        if partial not in self._encoded:
            params = OnMessageUpdate(
                session_id=self.session_id,
                run_id=self.run_id,
                index=self.index,
                attempt=self.attempt,
                delta="".join(self.batches[self.start : self.end]),
                partial="".join(self.batches[: self.end]) if partial else None,
            )
            self._encoded[partial] = encode(params)
        return self._encoded[partial]


class Outbox:
    def __init__(self) -> None:
        self._waiting: deque[tuple[str, Shape | Update]] = deque()
        self._open: dict[int, Update] = {}
        """For each attempt with an update waiting: that update, with later ones merged in."""

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, method: str, params: Shape | Update) -> None:
        """An attempt's updates never have a turn boundary between them, so merging keeps order."""
        if isinstance(params, Update):
            if earlier := self._open.get(id(params.batches)):
                self._open[id(params.batches)] = replace(earlier, end=params.end)
                return
            self._open[id(params.batches)] = params
        self._waiting.append((method, params))

    def take(self, partial: bool) -> tuple[bytes, bytes]:
        """The oldest notification's method and params."""
        method, params = self._waiting.popleft()
        if isinstance(params, Update):
            return method.encode(), self._open.pop(id(params.batches)).encoded(partial)
        return method.encode(), encode(params)

    def clear(self) -> None:
        self._waiting.clear()
        self._open.clear()
