"""Numbers a session's events, stores them, and brings each follower those it has not seen."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from treadle.agent.records import Record
from treadle.protocol.events import (
    Delta,
    Event,
    MessageUpdate,
    RunEnded,
    RunStarted,
    SessionRewound,
    ToolOutput,
)
from treadle.rpc.wire import Wire
from treadle.sessions.database import Statement, StorageError
from treadle.sessions.entry import Entry
from treadle.sessions.journal import Journal, SessionRow

FLUSH_SECONDS = 0.2
ROW_CHARACTERS = 4096
"""A stored delta grows until it is this long."""
MAX_UNSTORED = 64 * 1024
"""The most characters that clients may have seen and the journal has not."""

log = logging.getLogger(__name__)


class Follower:
    """One client's place in a feed. It has no queue: what it falls behind on, the journal holds."""

    def __init__(self, wire: Wire, deliver: Callable[[Entry], None], seen: int) -> None:
        self.wire = wire
        self._deliver = deliver
        self.seen = seen
        self.behind: anyio.Event | None = None

    def take(self, entry: Entry) -> None:
        self.seen = entry.seq
        try:
            self._deliver(entry)
        except Exception:  # a fault in one client's dialect is no reason to end the run
            log.exception("An event could not be delivered")
            self.wire.close()

    async def caught_up(self) -> None:
        """Await this before an answer that must not overtake the events so far."""
        if self.behind:
            await self.behind.wait()


class Feed:
    def __init__(
        self,
        row: SessionRow,
        journal: Journal,
        tasks: TaskGroup,
        on_failure: Callable[[StorageError], None],
    ) -> None:
        self._row = row
        self._journal = journal
        self._tasks = tasks
        self._on_failure = on_failure
        self.seq = journal.last_seq(row)
        self.last_public = journal.last_public_seq(row)
        self.followers: dict[Follower, None] = {}
        self._delta: Delta | None = None
        """The latest of the deltas that are being merged into one row."""
        self._parts: list[str] = []
        self._stored_as: int | None = None
        self._unstored = 0
        self._timer: asyncio.TimerHandle | None = None

    def publish(self, event: Event, *along: Statement) -> None:
        """Store `event`, and `along` in the same transaction, and then send it."""
        event.session_id = self._row.id
        if isinstance(event, MessageUpdate | ToolOutput):
            event.seq = self.seq = self.seq + len(event.delta)
            entry = Entry.of(event)
            self._merge(event)
        else:
            event.seq = self.seq = self.seq + 1
            entry = Entry.of(event)
            closing = self._close_delta()
            self.store(
                *closing, self._journal.appending(self._row, entry.row), *self._marks(event), *along
            )
            if isinstance(event, Record):
                return
        self.last_public = event.seq
        for follower in list(self.followers):
            if follower.behind:
                continue
            if follower.wire.congested:
                follower.behind = anyio.Event()
                self._tasks.start_soon(self._recover, follower)
            else:
                follower.take(entry)

    def store(self, *statements: Statement) -> None:
        try:
            if statements and self._row.key is not None:
                self._journal.db.insist(*statements)
        except StorageError as error:
            self._on_failure(error)

    def _marks(self, event: Event) -> Sequence[Statement]:
        match event:
            case RunStarted():
                return [self._journal.starting(self._row, event.run_id, event.seq)]
            case RunEnded():
                return [self._journal.ending(self._row, event.run_id, event.seq)]
            case SessionRewound():
                return [self._journal.rewinding(self._row, event.run_id, event.seq)]
        return ()

    def _merge(self, delta: Delta) -> None:
        if self._delta is not None and _thread(self._delta) != _thread(delta):
            self.store(*self._close_delta())
        self._delta = delta
        self._parts.append(delta.delta)
        self._unstored += len(delta.delta)
        if self._unstored > MAX_UNSTORED:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)

    def flush(self) -> None:
        if self._unstored:
            statements = self._store_delta()
            self.store(
                *statements, *self._close_delta() if len(self._parts[0]) > ROW_CHARACTERS else ()
            )

    def _store_delta(self) -> Sequence[Statement]:
        if self._delta is None or not self._unstored:
            return ()
        if self._timer:
            self._timer.cancel()
        self._parts = ["".join(self._parts)]
        merged = Entry.of(self._delta.model_copy(update={"delta": self._parts[0]}))
        statement = self._journal.appending(self._row, merged.row, self._stored_as)
        self._stored_as, self._unstored, self._timer = merged.seq, 0, None
        return [statement]

    def _close_delta(self) -> Sequence[Statement]:
        statements = self._store_delta()
        self._delta, self._parts, self._stored_as = None, [], None
        return statements

    async def follow(self, follower: Follower) -> None:
        """Replay what `follower` has not seen. It is live from the instant that this returns."""
        follower.behind = follower.behind or anyio.Event()
        self.followers[follower] = None
        try:
            while follower in self.followers and follower.seen < self.last_public:
                self.flush()
                page = [Entry(*row) for row in self._journal.events(self._row, follower.seen)]
                if not page:
                    break
                page[0] = page[0].after(follower.seen)
                for entry in page:
                    follower.take(entry)
                if follower.seen < self.last_public:
                    await anyio.lowlevel.checkpoint()
                    await follower.wire.drained()
        except BaseException:
            self.unfollow(follower)
            raise
        finally:
            follower.behind.set()
            follower.behind = None

    async def _recover(self, follower: Follower) -> None:
        try:
            await follower.wire.drained()
            if follower in self.followers:
                await self.follow(follower)
        except StorageError:
            follower.wire.close()  # rather than leave a gap: it can attach again from its last seq

    def unfollow(self, follower: Follower) -> None:
        self.followers.pop(follower, None)
        if follower.behind:
            follower.behind.set()

    async def stored(self, after: int, kinds: Sequence[type[Event]]) -> AsyncIterator[Event]:
        """The stored events of these kinds, a page at a time so that other sessions go on."""
        self.flush()
        methods = [kind.method for kind in kinds]
        while after < self.seq and (page := self._journal.events(self._row, after, methods)):
            for row in page:
                yield Entry(*row).event
            after = page[-1].seq
            await anyio.lowlevel.checkpoint()


def _thread(delta: Delta) -> str:
    return delta.kind if isinstance(delta, MessageUpdate) else delta.call_id
