"""Joins the agent's ports to a session and a workspace, for one run or one call outside a run."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from treadle.agent.meter import Meter
from treadle.agent.ports import CallFacts
from treadle.agent.toolbox import Toolbox
from treadle.permissions.access import Access
from treadle.permissions.policy import Policy, check_rules
from treadle.protocol.base import Json, new_id
from treadle.protocol.content import ToolResult
from treadle.protocol.errors import BadConfig, InvalidParams
from treadle.protocol.events import Event, Level, Notice, Origin, PermissionRequested
from treadle.protocol.requests import Choices
from treadle.sessions.services import Caller
from treadle.sessions.session import Session
from treadle.tools.base import Tool, ToolContext
from treadle.tools.builtin import TOOLS


class Host:
    """A CallHost. Building one reads the settings, and may raise a Problem."""

    run_id: str | None = None

    def __init__(self, session: Session, caller: Caller, choices: Choices | None = None) -> None:
        self.session = session
        self.caller = caller
        self.choices = session.row.choices.then(choices or Choices())
        if not session.workspace.is_dir():
            raise BadConfig(f"The workspace {session.workspace} is no longer there.")
        self.settings, self.env = session.services.settle(session.workspace, caller, self.choices)
        try:
            check_rules(self.settings.config.rules)
        except InvalidParams as error:
            raise BadConfig(f"In config.toml: {error}") from None
        self.mode = self.settings.config.mode
        self.meter = Meter(self.settings.config.budget)
        self.readable: list[Path] = []
        """Folders outside the workspace that the model was told to read: its skills'."""
        self.toolbox: Toolbox | None = None
        """None until the plugins are up."""
        self.tools_changed: Callable[[], None] = lambda: None

    def again(self) -> "Host":
        """Another on the same terms, outside any run."""
        return Host(self.session, self.caller, self.choices)

    @contextlib.asynccontextmanager
    async def equipped(self, tools: Mapping[str, Tool] = TOOLS) -> AsyncIterator[Toolbox]:
        services = self.session.services
        async with services.plugins.hooks(
            self.settings,
            session_id=self.session.id,
            run_id=self.run_id,
            env=self.env,
            mcp_servers=self.caller.mcp_servers,
            notice=self.notice,
            tools_changed=self.tools_changed,
        ) as hooks:
            self.toolbox = Toolbox(tools, hooks, self, services.secrets)
            yield self.toolbox

    async def call(
        self,
        name: str,
        arguments: Json,
        origin: Origin,
        chain: tuple[str, ...] = (),
        tools: Mapping[str, Tool] = TOOLS,
    ) -> ToolResult:
        """One call outside a run."""
        with self.session.working():
            async with self.equipped(tools) as toolbox:
                self.session.latest = self
                if origin == "client" and toolbox.find(name) is None:
                    raise InvalidParams(f"Unknown tool: {name}. `tools/list` names the tools.")
                return await toolbox.call(CallFacts(new_id(), name, origin, chain), arguments)

    def emit(self, event: Event) -> None:
        event.run_id = self.run_id
        self.session.emit(event)

    def notice(self, level: Level, message: str) -> None:
        during = self.run_id if self.run_id == self.session.unfinished.run_id else None
        self.session.emit(Notice(run_id=during, level=level, message=message))

    def policy(self) -> Policy:
        settings = self.settings
        return Policy(
            self.mode,
            settings.config.rules,
            settings.workspace,
            home=Path(self.env.get("HOME") or Path.home()),
            guarded=(settings.folders[0], settings.data, *settings.extra_plugins),
            granted=self.session.row.granted,
            readable=self.readable,
        )

    def context(
        self,
        output: Callable[[str], None],
        permit: Callable[[Access, str], Awaitable[None]],
        chain: tuple[str, ...],
    ) -> ToolContext:
        session = self.session
        return ToolContext(
            session_id=session.id,
            workspace=session.workspace,
            env=self.env,
            policy=self.policy(),
            secrets=session.services.secrets,
            editors=self.caller.editors,
            bench=session.bench,
            keep=self.keep,
            output=output,
            permit=permit,
            chain=chain,
        )

    async def ask(self, question: PermissionRequested) -> str | None:
        if self.choices.on_ask == "deny":
            return ""
        question.run_id = self.run_id
        with self.waiting():
            return await self.session.approvals.ask(question)

    def waiting(self) -> AbstractContextManager[None]:
        """Around any wait for a person."""
        return contextlib.nullcontext()

    async def before_change(self, undoable: bool = False) -> None:
        """Outside a run, nobody asks what changed."""

    async def keep(self, path: Path, before: bytes | None, after: bytes) -> None:
        """Outside a run, there is nothing to rewind to."""

    def abandon(self, call_id: str) -> None:
        for event in self.session.unfinished.close_call(call_id, self.why_cut_off()):
            self.session.emit(event)

    def why_cut_off(self) -> str:
        return "the call was cancelled"
