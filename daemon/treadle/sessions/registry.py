"""All the sessions: opens them, starts their runs, and lets idle ones leave memory."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import anyio
import anyio.to_thread

from treadle.agent.compaction import compact
from treadle.agent.run import Progress
from treadle.agent.stop import Stop
from treadle.permissions.policy import check_rules
from treadle.protocol.base import new_id
from treadle.protocol.content import Prompt, text_of
from treadle.protocol.errors import InvalidParams, Problem
from treadle.protocol.events import SessionChanged
from treadle.protocol.outcome import Usage
from treadle.protocol.requests import Choices, Configure, Rewind, Rewound, StartRun
from treadle.sessions.host import Host
from treadle.sessions.journal import SessionRow
from treadle.sessions.rewind import rewind
from treadle.sessions.run_host import RunHost
from treadle.sessions.runner import Runner
from treadle.sessions.services import Caller, Services
from treadle.sessions.session import Session
from treadle.sessions.setup import assemble
from treadle.sessions.task import Task
from treadle.sessions.unfinished import INTERRUPTED
from treadle.tools.base import Tool
from treadle.tools.builtin import TOOLS

IDLE_SECONDS = 300.0
MAX_IDLE = 64
"""The most idle sessions that stay in memory, however recently they were used."""
MAX_QUEUED = 100
MAX_RUNS = 2000

log = logging.getLogger(__name__)


def workspace_at(cwd: str) -> Path:
    if not os.path.isabs(cwd):
        raise InvalidParams(f"cwd must be an absolute path, not {cwd!r}.")
    if not os.path.isdir(cwd):
        raise InvalidParams(f"cwd is not a folder: {cwd!r}.")
    real = os.path.realpath(cwd)
    if real.encode(errors="replace").decode() != real:
        raise InvalidParams(f"The name of {real!a} is not valid UTF-8.")
    return Path(real)


class Registry:
    def __init__(self, services: Services, loaded: dict[str, Session]) -> None:
        self.services = services
        self.loaded = loaded
        self.draining = False
        """The daemon is stopping, and takes no more runs."""
        self.runs = 0

    @property
    def busy(self) -> bool:
        return any(session.busy for session in self.loaded.values())

    def create(self, cwd: str, choices: Choices) -> Session:
        _check(choices)
        row = SessionRow(new_id(), workspace_at(cwd), Choices().then(choices))
        self.services.journal.create(row)
        return self._admit(row)

    def hidden(self, cwd: str) -> Session:
        """For calls with no session. It is never stored or listed, and nobody can be asked."""
        return self._admit(SessionRow(new_id(), workspace_at(cwd), Choices(on_ask="deny")))

    @contextlib.contextmanager
    def _child(self, parent: Session) -> Iterator[Session]:
        """A hidden session's child is hidden too, and goes with its task."""
        row = SessionRow(new_id(), parent.workspace, parent.row.choices, parent=parent.row.key)
        if row.parent is not None:
            self.services.journal.create(row)
        child = self._admit(row)
        try:
            yield child
        finally:
            if row.parent is None:
                self._unload(child)

    def _admit(self, row: SessionRow) -> Session:
        if len(self.loaded) >= MAX_IDLE * 2 and len(self.loaded) % MAX_IDLE == 0:
            self.evict()
        session = self.loaded[row.id] = Session(row, self.services)
        return session

    def get(self, session_id: str) -> Session:
        session = self.loaded.get(session_id)
        if session is None and (row := self.services.journal.session(session_id)):
            session = self._admit(row)
        if session is None or session.closed or session.row.key is None:
            raise InvalidParams(
                f"There is no session {session_id!r}. `treadle sessions` lists them."
            )
        session.touched = time.monotonic()
        return session

    def listing(self, cwd: str | None, limit: int | None = None) -> bytes:
        """A `SessionList`, as JSON."""
        states = {id: session.state for id, session in self.loaded.items() if session.busy}
        if cwd is not None and "\0" in cwd:
            raise InvalidParams("cwd holds a NUL character.")
        return self.services.journal.listing(Path(cwd).resolve() if cwd else None, limit, states)

    def start(self, session: Session, caller: Caller, order: StartRun) -> str:
        """Queue a run and give its id. Its first event comes later than the caller's answer."""
        journal = self.services.journal
        if order.key is not None and (first := journal.run_with_key(session.row, order.key)):
            return first.id
        check_prompt(order.prompt)
        _check(order)
        if session.row.parent is not None:
            raise Problem("A task's session takes no prompts of its own.")
        if self.draining:
            raise Problem("The daemon is stopping. Try again when it has: `treadle status`.")
        if len(session.runs) > MAX_QUEUED or self.runs >= MAX_RUNS:
            limits = f"{MAX_QUEUED} queued in a session, and {MAX_RUNS:,} in all"
            raise Problem(f"Too many runs are under way. The limits are {limits}.")
        runner = Runner(session, caller, order)
        self.services.learn_keys(session.workspace, caller)
        runner.enqueue()
        self.runs += 1
        self.services.tasks.start_soon(self._run, runner)
        return runner.id

    def tools(self, host: Host) -> dict[str, Tool]:
        return {**TOOLS, "task": Task(host, self._child)}

    async def _run(self, runner: Runner) -> None:
        try:
            await runner.run(self.tools)
        except Exception:
            log.exception("A run's ending failed")
        finally:
            self.runs -= 1

    def configure(self, change: Configure) -> None:
        session = self.get(change.session_id)
        if session.row.parent is not None:
            raise Problem("A task's session follows its parent's settings.")
        if change.title:
            change.title = self.services.secrets.redact(change.title)
        session.configure(change)

    async def fork(self, session: Session, run_id: str | None) -> Session:
        """Grants stay behind: they were given for one session."""
        journal = self.services.journal
        finished = [run for run in journal.last_runs(session.row, 2) if run.last_seq]
        run = journal.run(session.row, run_id) if run_id else finished[-1] if finished else None
        if run_id and not (run and run.last_seq):
            raise InvalidParams(f"The session has no finished run {run_id!r}.")
        session.feed.flush()
        last_seq = journal.last_word_on(session.row, run) if run else 0
        row = replace(session.row, id=new_id(), granted=[], usage=Usage(), parent=None)
        row.busy_after = run.first_seq - 1 if run else None
        try:
            with session.working():
                await anyio.to_thread.run_sync(self.services.snapshots.share, session.id, row.id)
                await journal.fork(session.row, row, last_seq)
        except BaseException:
            await self._erase(row.id)
            raise
        fork = self._admit(row)
        fork.bench.seen.update({chain: dict(files) for chain, files in session.bench.seen.items()})
        with anyio.CancelScope(shield=True):
            await fork.recover()  # a client's call may have been open at that point
        return fork

    async def rewind(self, session: Session, caller: Caller, order: Rewind) -> Rewound:
        for other in self.loaded.values():
            ours, theirs = session.workspace, other.workspace
            if other.runs and (ours.is_relative_to(theirs) or theirs.is_relative_to(ours)):
                raise Problem(f"Session {other.id} has a run active in this workspace.")
        with session.working():
            async with session.turn:
                return await rewind(session, order, caller.editors)

    async def compact(self, session: Session, caller: Caller) -> None:
        if session.runs:
            raise Problem("The session has an active run, which compacts by itself when it must.")
        host = RunHost(Runner(session, caller, StartRun(session_id=session.id, prompt="")))
        host.run_id = None
        with session.working():
            try:
                async with session.turn, host.equipped() as toolbox:
                    if not await compact(await assemble(host, toolbox, Progress()), hard=True):
                        raise Problem("There is nothing to compact yet.")
            except Stop as stop:
                raise Problem(stop.message) from None
            finally:
                host.tracker.close()
                session.spend(host.meter.spent)

    async def delete(self, session: Session) -> None:
        if session.row.parent is not None:
            raise Problem("A task's session is deleted with its parent.")
        self.services.journal.scrap(session.row)
        with anyio.CancelScope(shield=True):
            await session.close(Stop("cancelled", "requested", "The session was deleted."))
        for session_id in self.services.journal.tasks_of(session.row):  # scrap is its own parent
            if gone := self.loaded.get(session_id):
                self._unload(gone)
                gone.emit(SessionChanged(deleted=True))
        await self._erase(session.id)

    async def _erase(self, session_id: str) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.services.snapshots.erase, session_id)
            await self.services.journal.erase(session_id)

    def _unload(self, session: Session) -> None:
        """Whoever still holds the object can no longer write through it."""
        session.closed, session.row.key = True, None
        del self.loaded[session.id]

    async def discard(self, hidden: Session) -> None:
        await hidden.close(Stop("cancelled", "disconnected"))
        self._unload(hidden)

    async def recover(self) -> None:
        for session_id in self.services.journal.scrapped():
            await self._erase(session_id)
        for session_id in self.services.journal.busy_sessions():
            await self.get(session_id).recover()

    def evict(self) -> None:
        """One that a client still follows keeps only what following needs."""
        idle = [s for s in self.loaded.values() if not s.busy and s.row.key is not None]
        idle.sort(key=lambda session: session.touched, reverse=True)
        for rank, session in enumerate(idle):
            if rank >= MAX_IDLE or time.monotonic() - session.touched > IDLE_SECONDS:
                session.history = None
                if not session.feed.followers and not session.closed:
                    self._unload(session)

    async def interrupt(self) -> None:
        self.draining = True
        async with anyio.create_task_group() as group:
            for session in list(self.loaded.values()):
                group.start_soon(session.close, Stop("failed", "interrupted", INTERRUPTED))


def check_prompt(prompt: Prompt) -> None:
    if not text_of(prompt).strip() and (
        isinstance(prompt, str) or all(block.type == "text" for block in prompt)
    ):
        raise InvalidParams("The prompt is empty.")


def _check(choices: Choices) -> None:
    if choices.rules:
        check_rules(choices.rules)
    for path in choices.plugins or ():
        if not os.path.isabs(path) or not os.path.exists(path):
            raise InvalidParams(f"plugins: {path!r} is not the absolute path of a file or folder.")
