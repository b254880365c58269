"""One conversation: its events, and the state that follows from them."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from treadle.agent.history import FOLDED, History
from treadle.agent.stop import Stop
from treadle.protocol.errors import InvalidParams, Problem
from treadle.protocol.events import (
    Event,
    MessageReplaced,
    MessageUpdate,
    RunEnded,
    RunStarted,
    SessionChanged,
    SessionRewound,
    State,
    ToolOutput,
)
from treadle.protocol.outcome import Outcome, Usage
from treadle.protocol.requests import Choices, Configure
from treadle.sessions.approvals import Approvals
from treadle.sessions.database import Statement, StorageError
from treadle.sessions.entry import STORED, Entry
from treadle.sessions.feed import MAX_UNSTORED, Feed
from treadle.sessions.journal import SessionRow
from treadle.sessions.services import Services
from treadle.sessions.unfinished import Unfinished

if TYPE_CHECKING:
    from treadle.sessions.host import Host
    from treadle.sessions.runner import Runner


class Session:
    def __init__(self, row: SessionRow, services: Services) -> None:
        self.row = row
        self.services = services
        self.feed = Feed(row, services.journal, services.tasks, self._storage_failed)
        self.unfinished = Unfinished()
        self.approvals = Approvals(self.emit, self.unfinished, self._grant)
        self.bench = services.workshop.bench(row.left)
        self.history: History | None = None
        """Loaded for a run, and dropped again when long idle."""
        self.turn = anyio.Lock(fast_acquire=True)
        """Held by whatever changes the history: a run, a rewind or a compaction, in order."""
        self.runs: dict[str, Runner] = {}
        """The active run and those that are queued."""
        self.active: Runner | None = None
        self.latest: Host | None = None
        """Whose environment a plugin's call borrows between runs."""
        self.work: set[anyio.CancelScope] = set()
        """Calls and the like that are under way outside a run."""
        self.touched = time.monotonic()
        self.closed = False
        """It takes no more work: it was deleted or dropped from memory, or the daemon stops."""
        self._holds = 0
        self._failure: StorageError | None = None
        self._quiet = anyio.Event()

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def workspace(self) -> Path:
        return self.row.cwd

    @property
    def state(self) -> State:
        if self.unfinished.questions or (self.active and self.active.gate_seq is not None):
            return "waiting"
        return "running" if self.runs else "idle"

    @property
    def busy(self) -> bool:
        return self._holds > 0 or self.bench.busy

    def emit(self, event: Event) -> None:
        if isinstance(event, MessageUpdate | ToolOutput):
            if event.delta:
                self.unfinished.apply(event)
                self.feed.publish(event)
            return
        clean = self.services.secrets.clean(event)
        self.unfinished.apply(clean)
        if self.history is not None:
            self.history.apply(clean)
        if isinstance(clean, RunEnded):
            self.row.usage += clean.outcome.usage
        if isinstance(clean, RunEnded | SessionChanged | SessionRewound):
            self.feed.publish(clean, self.services.journal.saving(self.row))
        else:
            self.feed.publish(clean)
        event.seq = clean.seq

    def save(self) -> None:
        self.feed.store(self.services.journal.saving(self.row))

    def hold(self, *along: Statement) -> None:
        """Work begins, if that can be stored. Until it is released, a crash leaves a mark."""
        if self.closed:
            raise Problem("The session was closed.")
        if self.row.busy_after is None:
            self.row.busy_after = self.feed.seq
        if self.row.key is not None and (along or not self._holds):
            self.services.journal.db.write(self.services.journal.saving(self.row), *along)
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        self.touched = time.monotonic()
        if not self._holds:
            self.row.busy_after = None
            self.save()
            self._quiet.set()
            self._quiet = anyio.Event()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Hold the session for work outside a run, which deleting it cancels."""
        self.hold()
        try:
            with anyio.CancelScope() as scope:
                self.work.add(scope)
                yield
        finally:
            self.work.discard(scope)
            self.release()
        if scope.cancelled_caught:
            raise Problem("The session was closed." if self.closed else str(self._failure))

    async def load_history(self) -> History:
        if self.history is None:
            history, rewound = History(), self.services.journal.rewound_runs(self.row)
            async for event in self.feed.stored(0, FOLDED):
                while rewound and event.seq >= (rewound[0].rewound_at or 0):
                    rewound.pop(0)
                undone = rewound and event.seq >= rewound[0].first_seq
                if not undone or isinstance(event, MessageReplaced):  # it may be of an earlier run
                    history.apply(event)
            self.history = history
        return self.history

    def configure(self, change: Configure) -> None:
        chosen = Choices(model=change.model, mode=change.mode, effort=change.effort)
        self.row.choices = self.row.choices.then(chosen)
        self.row.title = self.row.title if change.title is None else change.title
        for host in (self.latest, self.active and self.active.host):
            if host and change.mode:
                host.mode = host.choices.mode = change.mode
        self.emit(SessionChanged(model=change.model, mode=change.mode, title=change.title))

    def spend(self, usage: Usage) -> None:
        """Outside a run."""
        self.row.usage += usage
        self.save()

    def has_turn(self, run_id: str, index: int) -> bool:
        if (run_id, index) == (self.unfinished.run_id, self.unfinished.turn):
            return True
        return self.history is not None and self.history.has_turn(run_id, index)

    def running(self) -> "Runner":
        if runner := self.active or next(iter(self.runs.values()), None):
            return runner
        raise Problem("The session has no active run.")

    def cancel(self, run_id: str | None = None) -> None:
        """A run that has already ended is no error, as a cancel can always come too late."""
        if run_id is None and self.runs:
            run_id = self.running().id
        if runner := self.runs.get(run_id or ""):
            runner.halt(Stop("cancelled", "requested", "The run was cancelled."))
        elif run_id is not None and self.services.journal.run(self.row, run_id) is None:
            raise InvalidParams(f"The session has no run {run_id!r}.")

    async def outcome(self, run_id: str) -> Outcome:
        if runner := self.runs.get(run_id):
            return await runner.wait()
        run = self.services.journal.run(self.row, run_id)
        if run is None or run.last_seq is None:
            raise InvalidParams(f"The session has no run {run_id!r}.")
        ended = Entry(*self.services.journal.events_before(self.row, run.last_seq + 1, 1)[0]).event
        assert isinstance(ended, RunEnded)
        return ended.outcome

    async def recover(self) -> None:
        """End whatever a daemon that died left open. Nothing is run again."""
        async for event in self.feed.stored(self.row.busy_after or 0, list(STORED.values())):
            self.unfinished.apply(event)
        self.feed.seq += MAX_UNSTORED  # past any delta that a client saw and the journal did not
        for event in self.unfinished.close_all():
            self.emit(event)
        for run_id, prompt in self.services.journal.queued_runs(self.row):
            self.emit(RunStarted(run_id=run_id, prompt=prompt))
            for event in self.unfinished.close_all():
                self.emit(event)
        self.row.busy_after = None
        self.save()

    async def close(self, stop: Stop) -> None:
        """End every run, call and job, and wait until they have."""
        self.closed = True
        for runner in self.runs.values():
            runner.halt(stop)
        for scope in self.work:
            scope.cancel()
        if self._holds:
            await self._quiet.wait()
        await self.bench.close()
        self.feed.flush()

    def _grant(self, rule: str) -> None:
        self.row.granted.append(rule)
        self.save()

    def _storage_failed(self, error: StorageError) -> None:
        """Nothing may go on unrecorded."""
        self._failure = error
        if self.active:
            self.active.halt(Stop.failed(error))
        for scope in self.work:
            scope.cancel()
