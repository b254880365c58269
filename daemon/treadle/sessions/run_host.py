"""A Host for a run: it adds the history, gates, change tracking and the budget's clock."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import anyio.lowlevel
import anyio.to_thread

from treadle.agent.history import History
from treadle.permissions.policy import Policy
from treadle.protocol.content import Prompt
from treadle.protocol.events import PermissionRequested
from treadle.protocol.outcome import Candidate
from treadle.sessions.entry import FileKept
from treadle.sessions.host import Host
from treadle.sessions.snapshots import digest
from treadle.tools.base import ToolError
from treadle.tools.bash import missing_program
from treadle.tools.changes import Changes
from treadle.tools.files import read_bytes

if TYPE_CHECKING:
    from treadle.sessions.runner import Runner


class RunHost(Host):
    def __init__(self, runner: "Runner") -> None:
        super().__init__(runner.session, runner.caller, runner.order)
        self._runner = runner
        self.run_id = runner.id
        if runner.order.budget:
            self.meter.budget = self.meter.budget.model_copy(
                update=runner.order.budget.model_dump()
            )
        self.tracker = self.session.services.workshop.tracker(self.session.workspace)
        self.clock = anyio.CancelScope()
        """Cancels the run when its seconds are spent."""
        if self.meter.budget.seconds:
            self.clock.deadline = anyio.current_time() + self.meter.budget.seconds
        self._waits = 0
        self._left = math.inf
        self._kept: dict[str, bool] = {}
        """What `write` and `edit` changed, and whether that was in an editor's buffer."""
        self._changed: Changes | None = {}
        """As of the last command. None if one has run since."""

    @property
    def session_id(self) -> str:
        return self.session.id

    @property
    def history(self) -> History:
        assert self.session.history is not None
        return self.session.history

    @property
    def steering(self) -> list[Prompt]:
        return self._runner.steering

    @property
    def text(self) -> str:
        return self.session.unfinished.text()

    async def gate(self, seq: int) -> None:
        with self.waiting():
            await self._runner.gate(seq)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        if not self._waits:
            self._left, self.clock.deadline = self.clock.deadline - anyio.current_time(), math.inf
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self.clock.deadline = anyio.current_time() + self._left

    async def before_change(self, undoable: bool = False) -> None:
        if not undoable or self.session.bench.busy:  # `write` and `edit` alone need no scan
            await self.tracker.arm()
        if not undoable:
            self._changed = None

    async def _changed_by_commands(self) -> Changes:
        if self._changed is not None:
            return self._changed
        settled = not (self.meter.tasks or self.session.bench.busy)
        changes = await self.changes()
        self._changed = changes if settled else None
        return changes

    async def keep(self, path: Path, before: bytes | None, after: bytes) -> None:
        def store() -> tuple[str | None, str, bool]:
            snapshots = self.session.services.snapshots
            old = None if before is None else snapshots.put(self.session.id, before)
            return old, digest(after), read_bytes(path) != before

        try:
            old, new, buffered = await anyio.to_thread.run_sync(store)
        except OSError as error:
            raise ToolError(
                f"Nothing was changed: no copy could be kept for undo. {error}"
            ) from None
        inside = path.is_relative_to(self.session.workspace)
        name = str(path.relative_to(self.session.workspace) if inside else path)
        mixed = name not in self._kept and name in await self._changed_by_commands()
        self._kept[name] = buffered
        self.tracker.note(path, before)
        self.emit(FileKept(path=name, before=old, after=new, mixed=mixed))
        await anyio.lowlevel.checkpoint_if_cancelled()  # as it is, if that could not be stored

    async def changes(self) -> Changes:
        return await self.tracker.changes()

    async def unsaved(self) -> list[str]:
        unsaved, workspace = self.caller.editors.unsaved, self.session.workspace
        buffered = [name for name in self._kept if self._kept[name]]
        return [name for name in buffered if await unsaved(workspace / name) is not None]

    async def candidate(self, changes: Changes) -> Candidate:
        return await self.tracker.candidate(changes)

    async def missing_program(self, command: str) -> str | None:
        return await missing_program(command, self.session.workspace, self.env)

    def why_cut_off(self) -> str:
        stop = self._runner.stop
        if self.clock.cancel_called:
            return "the run's time was spent"
        return "the run was cancelled" if stop and stop.status == "cancelled" else "the run stopped"


class TaskHost(RunHost):
    """A task's run lives on its parent's terms: settings, grants, budget, questions and undo."""

    def __init__(self, runner: "Runner", parent: Host) -> None:
        super().__init__(runner)
        self._parent = parent
        self.settings, self.meter = parent.settings, parent.meter
        if parent.run_id:
            self.clock = anyio.CancelScope()  # that run's own cancels this one

    def policy(self) -> Policy:
        return self._parent.policy()

    async def ask(self, question: PermissionRequested) -> str | None:
        question.title = f"task: {question.title}"
        try:
            with self.waiting():
                return await self._parent.ask(question)
        finally:
            self._parent.abandon(question.call_id)  # lapses the question, if it is still open

    async def before_change(self, undoable: bool = False) -> None:
        await self._parent.before_change(undoable)
        await super().before_change(undoable)

    async def keep(self, path: Path, before: bytes | None, after: bytes) -> None:
        self.tracker.note(path, before)
        await self._parent.keep(path, before, after)
