"""The sessions' side of what plugins may ask of the daemon."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from treadle.agent.ports import CallFacts
from treadle.agent.stop import Stop
from treadle.config.secrets import Secrets
from treadle.protocol.base import Json, encode, new_id
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.errors import InvalidParams, Problem
from treadle.protocol.events import Level, MessageReplaced, Notice, PermissionRequested
from treadle.sessions.host import Host
from treadle.sessions.journal import Journal
from treadle.sessions.registry import check_prompt
from treadle.sessions.session import Session

MAX_STATE = 8 * 1024 * 1024


class SessionHarness:
    def __init__(self, loaded: dict[str, Session], journal: Journal, secrets: Secrets) -> None:
        self._loaded = loaded
        self._journal = journal
        self._secrets = secrets

    def _session(self, workspace: Path, session_id: str) -> Session:
        session = self._loaded.get(session_id)
        if session is None or session.closed or session.workspace != workspace:
            raise InvalidParams(f"This workspace has no open session {session_id!r}.")
        return session

    @contextlib.contextmanager
    def _host(self, session: Session) -> Iterator[Host]:
        """The active run's. Between runs, a new one on the terms of the latest."""
        runner = session.active
        if runner and not runner.closing:
            if not (runner.host and runner.host.toolbox):
                raise Problem("The session's plugins are still starting.")
            with runner.guest():
                yield runner.host
        elif session.latest:
            with session.working():
                yield session.latest.again()
        else:
            raise Problem("The session has had no run or call yet.")

    def tools(self, workspace: Path, session_id: str) -> Sequence[ToolSpec] | None:
        session = self._session(workspace, session_id)
        host = session.active.host if session.active else session.latest
        if host is None or host.toolbox is None:
            return None
        return [spec for spec in host.toolbox.specs() if spec.name != "task"]

    async def call_tool(
        self, workspace: Path, session_id: str, name: str, arguments: Json, chain: tuple[str, ...]
    ) -> ToolResult:
        with self._host(self._session(workspace, session_id)) as host:
            if host.toolbox:
                return await host.toolbox.call(
                    CallFacts(new_id(), name, "plugin", chain), arguments
                )
            return await host.call(name, arguments, "plugin", chain)

    def replace_message(
        self, workspace: Path, session_id: str, run_id: str, index: int, text: str
    ) -> None:
        session = self._session(workspace, session_id)
        run = self._journal.run(session.row, run_id)
        if run is None or run.rewound_at or not session.has_turn(run_id, index):
            raise InvalidParams(f"Run {run_id!r} has no turn {index} to replace.")
        session.emit(MessageReplaced(run_id=run_id, index=index, kind="text", text=text))

    def notify(self, workspace: Path, session_id: str | None, level: Level, message: str) -> None:
        sessions = (
            [self._session(workspace, session_id)]
            if session_id
            else [
                session
                for session in self._loaded.values()
                if session.workspace == workspace and (session.runs or session.feed.followers)
            ]
        )
        for session in sessions:
            session.emit(Notice(run_id=session.unfinished.run_id, level=level, message=message))

    async def confirm(self, workspace: Path, session_id: str, plugin: str, question: str) -> bool:
        request = PermissionRequested(
            permission_id="",
            call_id=new_id(),
            title=f"{plugin}: {question}",
            tool=plugin,
            arguments={"question": question},
            rule="",
        )
        with self._host(self._session(workspace, session_id)) as host:
            try:
                return await host.ask(request) is None
            finally:
                host.abandon(request.call_id)

    def cancel_run(self, workspace: Path, session_id: str, reason: str) -> None:
        if runner := self._session(workspace, session_id).active:
            runner.halt(Stop("cancelled", "plugin", reason))

    def steer(self, workspace: Path, session_id: str, prompt: str) -> None:
        check_prompt(prompt)
        self._session(workspace, session_id).running().steer(prompt)

    def get_state(self, workspace: Path, plugin: str, key: str) -> Any:
        return self._journal.plugin_state(workspace, plugin, key)

    def set_state(self, workspace: Path, plugin: str, key: str, value: Any) -> None:
        data = self._secrets.redact(encode(value).decode()).encode()
        if len(data) > MAX_STATE:
            raise InvalidParams(f"A value is larger than the limit of {MAX_STATE:,} bytes.")
        self._journal.set_plugin_state(workspace, plugin, key, None if value is None else data)
