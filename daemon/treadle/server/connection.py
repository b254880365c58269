"""One attached client, whatever its dialect: what it brought, follows and must take with it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import anyio

from treadle.agent.stop import Stop
from treadle.config.instructions import load_commands
from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.errors import InvalidParams, Problem
from treadle.protocol.events import Mode
from treadle.protocol.outcome import Outcome
from treadle.protocol.requests import CommandInfo, ModelList, StartRun
from treadle.rpc.wire import Wire
from treadle.server.daemon import Daemon
from treadle.sessions.entry import Entry
from treadle.sessions.feed import Follower
from treadle.sessions.host import Host
from treadle.sessions.runner import Runner
from treadle.sessions.services import Caller
from treadle.sessions.session import Session


class Connection:
    def __init__(self, daemon: Daemon, wire: Wire, cwd: str | None, env: Mapping[str, str]) -> None:
        self.daemon = daemon
        self.registry = daemon.registry
        self.wire = wire
        self.cwd = cwd
        self.caller = Caller(env, daemon.editors)
        self.exit_status = 0
        """For its relay."""
        self.tools_changed: Callable[[], None] = lambda: None
        self._following: dict[str, tuple[Session, Follower]] = {}
        self._hidden: dict[str, Session] = {}
        self._tied: list[Runner] = []

    def add_env(self, env: Mapping[str, str]) -> None:
        """An address that comes here never gets a key that came from elsewhere."""
        earlier = dict(self.caller.env)
        for name, value in env.items():
            if name.endswith("_BASE_URL") and value != earlier.get(name):
                earlier.pop(name.replace("_BASE_URL", "_API_KEY"), None)
        self.caller = replace(self.caller, env=earlier | dict(env))

    def workspace(self, cwd: str | None = None) -> str:
        if folder := cwd or self.cwd:
            return folder
        raise InvalidParams("No workspace is known: send `rootUri` or a `cwd` with `initialize`.")

    def session(self, session_id: str | None, cwd: str | None = None) -> Session:
        """With no id, this connection's hidden session in that workspace."""
        if session_id is not None:
            return self.registry.get(session_id)
        if (folder := self.workspace(cwd)) not in self._hidden:
            self._hidden[folder] = self.registry.hidden(folder)
        return self._hidden[folder]

    def join(self, session: Session, deliver: Callable[[Entry], None]) -> Follower:
        """Follow from now on, with no replay."""
        follower = self._follower(session, deliver, session.feed.seq)
        session.feed.followers[follower] = None
        return follower

    async def follow(self, session: Session, deliver: Callable[[Entry], None], after: int) -> None:
        """Replay, then go on live. An answer returned with no further await comes between."""
        await session.feed.follow(self._follower(session, deliver, after))

    def _follower(self, session: Session, deliver: Callable[[Entry], None], seen: int) -> Follower:
        self.unfollow(session.id)
        follower = Follower(self.wire, deliver, seen)
        self._following[session.id] = session, follower
        return follower

    def unfollow(self, session_id: str) -> None:
        if following := self._following.pop(session_id, None):
            following[0].feed.unfollow(following[1])

    async def caught_up(self, session: Session) -> None:
        if following := self._following.get(session.id):
            await following[1].caught_up()

    def start(self, order: StartRun, caller: Caller | None = None) -> str:
        session = self.registry.get(order.session_id)
        run_id = self.registry.start(session, caller or self.caller, order)
        if order.cancel_on_disconnect and (runner := session.runs.get(run_id)):
            self._tied = [tied for tied in self._tied if not tied.closing] + [runner]
        return run_id

    async def wait(self, session: Session, run_id: str) -> Outcome:
        """The outcome, once this client has been sent the run's events."""
        outcome = await session.outcome(run_id)
        await self.caught_up(session)
        return outcome

    def _host(self, session: Session, caller: Caller | None = None) -> Host:
        host = Host(session, caller or self.caller)
        host.tools_changed = self.tools_changed
        return host

    async def tools(self, session: Session) -> list[ToolSpec]:
        host = self._host(session)
        async with host.equipped(self.registry.tools(host)) as toolbox:
            return toolbox.specs()

    async def call_tool(self, session: Session, name: str, arguments: Json) -> ToolResult:
        host = self._host(session)
        result = await host.call(name, arguments, "client", tools=self.registry.tools(host))
        await self.caught_up(session)
        return result

    async def commands(self, session: Session, caller: Caller | None = None) -> list[CommandInfo]:
        host = self._host(session, caller)
        files = {name: file.describe() for name, file in load_commands(host.settings).items()}
        async with host.equipped() as toolbox:
            return [*files.values(), *(c for c in toolbox.hooks.commands() if c.name not in files)]

    async def models(self, session: Session) -> ModelList:
        return await self.registry.services.models.available(self._host(session).settings)

    def model_and_mode(self, session: Session) -> tuple[str | None, Mode]:
        """The active run's, or else what a run from this connection would get."""
        try:
            host = (session.active and session.active.host) or self._host(session)
        except Problem:  # bad config is the next run's to report
            return session.row.choices.model, session.row.choices.mode or "standard"
        return self.registry.services.models.name(host.settings), host.mode

    def cancel_tied_runs(self) -> None:
        for runner in self._tied:
            runner.halt(Stop("cancelled", "disconnected", "The client that started it left."))

    async def close(self) -> None:
        self.cancel_tied_runs()
        for session_id in list(self._following):
            self.unfollow(session_id)
        with anyio.CancelScope(shield=True):
            for session in self._hidden.values():
                await self.registry.discard(session)
