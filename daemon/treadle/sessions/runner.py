"""One run's life in its session: queued, started, steered or halted, and ended exactly once."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping

import anyio
import anyio.lowlevel

from treadle.agent.output import OutputSchema
from treadle.agent.ports import PluginFailed
from treadle.agent.run import Progress
from treadle.agent.stages import perform
from treadle.agent.stop import ACTIONS, Stop, sole
from treadle.agent.toolbox import Toolbox
from treadle.agent.verification import confirm
from treadle.protocol.base import encode, new_id
from treadle.protocol.content import Prompt, text_of
from treadle.protocol.errors import InvalidParams, Problem
from treadle.protocol.events import (
    EarlyHint,
    MessageUpdate,
    Notice,
    RunEnded,
    RunStarted,
)
from treadle.protocol.outcome import Outcome, Stage
from treadle.protocol.requests import StartRun
from treadle.sessions.host import Host
from treadle.sessions.run_host import RunHost, TaskHost
from treadle.sessions.services import Caller
from treadle.sessions.session import Session
from treadle.sessions.setup import assemble, expand_command
from treadle.tools.base import Tool

MAX_STEERING = 100
MAX_PROMPT_BYTES = 128 * 2**20
"""Over all of a session's unfinished runs, with their steering."""

Tools = Callable[[Host], Mapping[str, Tool]]

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, session: Session, caller: Caller, order: StartRun, parent: Host | None = None
    ) -> None:
        """Refuses a bad order, before anything is stored or spent."""
        self.id = new_id()
        self.session = session
        self.caller = caller
        self.order = order
        self._parent = parent
        schema = order.output_schema
        self._schema = None if schema is None else OutputSchema(schema)
        self.host: RunHost | None = None
        self.steering: list[Prompt] = []
        self.stop: Stop | None = None
        self.closing = False
        """Too late to steer it or join it."""
        self.gate_seq: int | None = None
        self._proceed = anyio.Event()
        self._scope = anyio.CancelScope()
        self._guests: dict[anyio.CancelScope, anyio.Event] = {}
        self._progress = Progress()
        self._reply: str | None = None
        self._outcome: Outcome | None = None
        self._ended = anyio.Event()
        self._prompt_bytes = 0

    def enqueue(self) -> None:
        """From here on the run is owed an outcome, so `run` must follow."""
        session, journal = self.session, self.session.services.journal
        self._weigh(self.order.prompt)
        prompt = session.services.secrets.clean(self.order).prompt
        session.row.title = session.row.title or " ".join(text_of(prompt)[:500].split())[:80]
        session.hold(journal.queueing(session.row, self.id, self.order.key, prompt))
        session.runs[self.id] = self

    async def wait(self) -> Outcome:
        await self._ended.wait()
        assert self._outcome
        return self._outcome

    def halt(self, stop: Stop) -> None:
        """The first word stands. A queued run's events follow in their turn, but it ends now."""
        if self.stop is None and not self.closing:
            self.stop = stop
        self._scope.cancel()
        for scope in self._guests:
            scope.cancel()
        if self.session.active not in (self, None) and self._outcome is None:
            self._outcome = self._describe([])
            self._ended.set()

    def steer(self, prompt: Prompt) -> None:
        if self.closing or self.stop:
            raise Problem("The run has just ended. Send the prompt with `run/start`.")
        if len(self.steering) >= MAX_STEERING:
            raise Problem(f"{MAX_STEERING} steering prompts are already waiting.")
        self._weigh(prompt)
        self.steering.append(prompt)

    def _weigh(self, prompt: Prompt) -> None:
        size = len(encode(prompt))
        if size + sum(run._prompt_bytes for run in self.session.runs.values()) > MAX_PROMPT_BYTES:
            limit = f"the limit of {MAX_PROMPT_BYTES >> 20} MiB"
            raise Problem(f"The session's prompts would pass {limit}. Wait for a run to end.")
        self._prompt_bytes += size

    async def gate(self, seq: int) -> None:
        self.gate_seq, self._proceed = seq, anyio.Event()
        try:
            await self._proceed.wait()
        finally:
            self.gate_seq = None

    def proceed(self, seq: int | None) -> None:
        if self.gate_seq is None or seq not in (None, self.gate_seq):
            raise Problem("The run is not waiting at that gate.")
        self.gate_seq = None
        self._proceed.set()

    @contextlib.contextmanager
    def guest(self) -> Iterator[None]:
        """Around a plugin's work inside this run, which the run's end waits for or cancels."""
        with anyio.CancelScope() as scope:
            self._guests[scope] = left = anyio.Event()
            try:
                yield
            finally:
                del self._guests[scope]
                left.set()
        if scope.cancelled_caught:
            raise Problem("The run was stopped.")

    async def run(self, tools: Tools) -> None:
        """Only `halt` ends this early, so nothing can come between a run and its outcome."""
        session = self.session
        with anyio.CancelScope(shield=True):
            async with session.turn:
                session.active = self
                try:
                    async with contextlib.AsyncExitStack() as stack:
                        toolbox = await self._attempt(tools, stack)
                        await self._finish(toolbox)
                finally:
                    session.active = None
                    del session.runs[self.id]
                    session.release()
                    self._ended.set()

    async def _attempt(self, tools: Tools, stack: contextlib.AsyncExitStack) -> Toolbox | None:
        session, toolbox = self.session, None
        session.emit(RunStarted(run_id=self.id, prompt=self.order.prompt))
        try:
            host = self.host = TaskHost(self, self._parent) if self._parent else RunHost(self)
            stack.callback(host.tracker.close)
            with self._scope, host.clock:
                await anyio.lowlevel.checkpoint_if_cancelled()
                for notice in host.settings.notices:
                    host.notice("warning", notice)
                toolbox = await stack.enter_async_context(host.equipped(tools(host)))
                session.latest = host
                prompt, self._reply = await expand_command(host, toolbox.hooks, self.order.prompt)
                if prompt is None:
                    reply = session.services.secrets.redact(self._reply or "")
                    host.emit(MessageUpdate(index=0, kind="text", delta=reply))
                else:
                    run = await assemble(host, toolbox, self._progress)
                    await perform(run, prompt, self.order, self._schema)
            if host.clock.cancelled_caught:
                message = f"The budget of {host.meter.budget.seconds:g} seconds is spent."
                stage: Stage = "synthesize" if self._progress.turns else "explore"
                raise Stop.blocked(stage, "over-budget", message)
        except Exception as error:
            self.halt(_as_stop(sole(error)))
        self.closing = True
        return toolbox

    async def _finish(self, toolbox: Toolbox | None) -> None:
        session, stop = self.session, self.stop
        for left in list(self._guests.values()):
            await left.wait()
        hint = stop.hint() if stop else None
        if hint and toolbox:
            with contextlib.suppress(PluginFailed):  # the run stops whatever they say
                await toolbox.hooks.early_hint(hint)
        changed: list[str] = []
        try:
            changes = await self.host.changes() if self.host else {}
            changed = sorted(changes)
            confirm(self._progress, changes)
        except Exception as error:
            self.stop = self.stop or _as_stop(error)
        if self.host and not self.host.tracker.complete:
            vast = "The workspace is too large to watch: changedFiles lacks what commands changed."
            self.host.notice("warning", vast)
        if self.steering:
            unread = f"The run ended before {len(self.steering)} steering prompt(s) were read."
            session.emit(Notice(run_id=self.id, level="warning", message=unread))
        self._outcome = self._outcome or session.services.secrets.clean(self._describe(changed))
        if hint:
            session.emit(EarlyHint(run_id=self.id, hint=hint))
        session.emit(RunEnded(run_id=self.id, outcome=self._outcome))
        if toolbox:
            toolbox.hooks.responded(self._outcome)

    def _describe(self, changed: list[str]) -> Outcome:
        progress, host = self._progress, self.host
        stop = self.stop or Stop("success", progress.reason)
        return Outcome(
            status=stop.status,
            reason=stop.reason,
            stage=stop.stage,
            message=stop.message,
            retry_after=stop.retry_after,
            suggested_action=ACTIONS.get(stop.reason or ""),
            reply=self._reply or (host.text if host else ""),
            verified=progress.verified is not None and not self.stop,
            changed_files=changed,
            denied=host.toolbox.denied if host and host.toolbox else [],
            turns=progress.turns,
            usage=host.meter.spent if host and not self._parent else progress.usage,
            candidate=progress.candidate,
            output=None if self.stop else progress.output,
        )


def _as_stop(error: BaseException) -> Stop:
    if isinstance(error, Stop):
        return error
    if isinstance(error, InvalidParams):
        return Stop("failed", "bad-config", str(error))
    if isinstance(error, Problem):
        return Stop.failed(error)
    log.error("A run failed", exc_info=error)
    return Stop("failed", "internal", f"A fault in treadle ({type(error).__name__}): see its log.")
