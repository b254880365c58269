"""A session that an ACP client has open: its prompts, pickers and commands."""

import contextlib
from collections.abc import Awaitable, Sequence
from dataclasses import replace

import anyio

from treadle.protocol.base import Json
from treadle.protocol.content import Block, text_of
from treadle.protocol.errors import Problem
from treadle.protocol.outcome import Outcome
from treadle.protocol.requests import CommandInfo, Rewind, StartRun
from treadle.server.acp.client import Client
from treadle.server.acp.files import ClientFiles
from treadle.server.acp.options import Options
from treadle.server.acp.outlet import Outlet, quoted
from treadle.server.acp.params import NewSession
from treadle.server.acp.view import View, explained
from treadle.server.connection import Connection
from treadle.sessions.services import Caller
from treadle.sessions.session import Session

STOP_REASONS = {
    "output-limit": "max_tokens",
    "over-budget": "max_tokens",
    "context-too-large": "max_tokens",
    "too-many-turns": "max_turn_requests",
    "repeating": "max_turn_requests",
    "refused": "refusal",
}
BUILT_IN = [
    CommandInfo(name="compact", description="Summarise the conversation to free up context"),
    CommandInfo(
        name="undo", description="Undo the last prompt and its edits", argument_hint="force"
    ),
]
"""ACP has no methods for these."""
SETTLE_SECONDS = 0.05
"""Menus are filled this long after a session opens, so a prompt that was waiting goes first."""


class Thread:
    def __init__(
        self,
        connection: Connection,
        client: Client,
        session: Session,
        params: NewSession,
        options: Options,
    ) -> None:
        self.session = session
        self._connection = connection
        self._client = client
        self._options = options
        self._servers = {server.name: server.config() for server in params.mcp_servers or ()}
        self._outlet = Outlet(client, session, params.cwd)
        self._view = View(self._outlet, self._report_options)
        self._cancels = 0
        self._menus = anyio.CancelScope()
        self._chores: set[anyio.CancelScope] = set()

    def join(self) -> Json:
        self._connection.join(self.session, self._view.deliver)
        return self._opened()

    async def load(self) -> Json:
        self._view.begin_replay()
        await self._connection.follow(self.session, self._view.deliver, 0)
        opened = self._opened()
        self._view.report()
        return opened

    def _opened(self) -> Json:
        self._view.go_live()
        self._client.tasks.start_soon(self._fill_menus)
        return self.options()

    def succeed(self, earlier: "Thread") -> None:
        """The client has opened the session again, perhaps with a prompt unanswered."""
        self._outlet.prompted = earlier._outlet.prompted
        earlier.leave()

    def leave(self) -> None:
        self._connection.unfollow(self.session.id)
        self._menus.cancel()
        self._view.close()

    def options(self) -> Json:
        return self._options.of(self.session)

    def _report_options(self) -> None:
        self._outlet.send("config_option_update", configOptions=self.options()["configOptions"])

    async def _fill_menus(self) -> None:
        """These may start plugins and ask providers. What goes wrong is a run's to report."""
        session, connection = self.session, self._connection
        with self._menus:
            await anyio.sleep(SETTLE_SECONDS)
            self._view.report_title()
            commands = {command.name: command for command in BUILT_IN}
            with contextlib.suppress(Problem):
                own = await connection.commands(session, self._caller())
                commands = {command.name: command for command in own} | commands
            listed = [_command(command) for command in commands.values()]
            self._outlet.send("available_commands_update", availableCommands=listed)
            if await self._options.refresh(session):
                self._report_options()

    def _caller(self) -> Caller:
        caller = replace(self._connection.caller, mcp_servers=self._servers)
        if self._client.fs.read_text_file:
            return replace(caller, editors=ClientFiles(self._outlet, caller.editors))
        return caller

    def prompt(self, prompt: list[Block]) -> Awaitable[Json]:
        """It starts at once, so that a cancel right behind it finds it."""
        words = text_of(prompt).split(maxsplit=2)
        if words in (["/compact"], ["/undo"], ["/undo", "force"]):
            self._chores.add(scope := anyio.CancelScope())
            return self._chore(words, scope)
        order = StartRun(session_id=self.session.id, prompt=prompt)
        run_id = self._connection.start(order, self._caller())
        self._outlet.prompted.add(run_id)
        return self._answer(run_id, self._cancels)

    async def _answer(self, run_id: str, cancels: int) -> Json:
        session = self.session
        try:
            outcome = await self._connection.wait(session, run_id)
        except anyio.get_cancelled_exc_class():
            if self._client.withdrawn:
                session.cancel(run_id)
            raise
        reason = "cancelled" if self._cancels != cancels else _stop_reason(outcome)
        return {"stopReason": reason, "_meta": {"treadle": {"outcome": outcome}}}

    async def _chore(self, words: Sequence[str], scope: anyio.CancelScope) -> Json:
        with scope:
            try:
                if words[0] == "/compact":
                    await self._connection.registry.compact(self.session, self._caller())
                else:
                    await self._undo(force="force" in words)
            finally:
                self._chores.discard(scope)
        await self._connection.caught_up(self.session)
        return {"stopReason": "cancelled" if scope.cancel_called else "end_turn"}

    async def _undo(self, force: bool) -> None:
        order = Rewind(session_id=self.session.id, force=force)
        rewound = await self._connection.registry.rewind(self.session, self._caller(), order)
        if not rewound.done:
            names = ", ".join(rewound.conflicts)
            why = f"Nothing was undone, as these changed in other ways: {names}."
            self._outlet.say(quoted(f"{why} `/undo force` goes ahead, and keeps copies."))
        elif rewound.conflicts and rewound.kept:
            self._outlet.say(quoted(f"What was overwritten is in {rewound.kept}."))

    def cancel(self) -> list[str]:
        """This client's own prompts or, if it has none, the run that it is watching."""
        session = self.session
        self._cancels += 1
        for scope in self._chores:
            scope.cancel()
        runs = [run for run in session.runs if run in self._outlet.prompted] or [*session.runs][:1]
        for run_id in runs:
            session.cancel(run_id)
        return runs


def _stop_reason(outcome: Outcome) -> str:
    if outcome.status == "failed":
        raise Problem(explained(outcome))
    if outcome.status == "cancelled":
        return "cancelled"
    return STOP_REASONS.get(outcome.reason or "", "end_turn")


def _command(command: CommandInfo) -> Json:
    hint = {"hint": command.argument_hint} if command.argument_hint else None
    return {"name": command.name, "description": command.description, "input": hint}
