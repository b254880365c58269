"""One MCP server in one workspace. Its tools come and go with it, and it never fails a run."""

import functools
import importlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from treadle.agent.ports import PluginFailed
from treadle.config.schema import McpServerConfig
from treadle.config.settings import Settings
from treadle.plugins.mcp_config import expanded
from treadle.plugins.service import Daemon, Service
from treadle.plugins.spawn import minimal, spawn
from treadle.plugins.tools import CALL_SECONDS, ForeignTool, mcp_name
from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.errors import Problem
from treadle.protocol.requests import PluginInfo
from treadle.tools.base import ToolContext

if TYPE_CHECKING:
    from treadle.plugins.mcp_link import McpLink

MAX_FIRST_WAIT = 5.0

_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=\S)\?[^\s'\"]+")


class McpServer(Service["McpLink"]):
    kind = "mcp"
    noun = "MCP server"

    def __init__(
        self, daemon: Daemon, settings: Settings, name: str, config: McpServerConfig
    ) -> None:
        super().__init__(daemon, settings, name, address(config))
        self._config = config
        self._aside = settings.data / "mcp-servers"
        self._needs_trust = len(settings.folders) > 1
        self._first_wait = min(settings.config.hook_timeout, MAX_FIRST_WAIT)
        self._wait_until: float | None = None
        self._specs: Sequence[ToolSpec] = ()
        self._pid: int | None = None

    async def expected(self) -> None:
        """Give its first start a moment, so that the first run has its tools. No more than that."""
        if self._wait_until is None:
            await _load_sdk()
            self._wait_until = anyio.current_time() + self._first_wait
        if not self.failures:
            with anyio.CancelScope(deadline=self._wait_until):
                await self.settled()

    async def live(self, up: Callable[["McpLink"], None]) -> None:
        await _load_sdk()
        from treadle.plugins import mcp_link

        link = mcp_link.McpLink(self.workspace, self._offer)
        try:
            config = expanded(self._config, {**self.env, "workspaceFolder": str(self.workspace)})
            if config.url:
                transport = mcp_link.over_http(config.url, config.headers, self.env)
                await link.serve(transport, lambda: up(link))
            else:
                await self._serve_program(link, config, lambda: up(link))
        finally:
            if not link.connected:
                self._offer([])

    async def _serve_program(
        self, link: "McpLink", config: McpServerConfig, up: Callable[[], None]
    ) -> None:
        from treadle.plugins.mcp_link import over_stdio

        if self._needs_trust:
            await self.check_trust()
        argv, env = [config.command or "", *config.args], minimal(self.env) | config.env
        async with spawn(
            self.daemon.children, argv, self._folder(config), env, self.log
        ) as spawned:
            self._pid = spawned.child.pid
            try:
                await link.serve(over_stdio(spawned), up)
            finally:
                self.drop(link)

    def _folder(self, config: McpServerConfig) -> Path:
        """Not the workspace unless asked: `python -m` and `npx` would run a clone's code first."""
        if config.cwd is None:
            self._aside.mkdir(0o700, exist_ok=True)
            return self._aside
        if not (folder := self.workspace / Path(config.cwd).expanduser()).is_dir():
            raise Problem(f"its cwd, {folder}, is not a folder.")
        return folder

    def _offer(self, specs: Sequence[ToolSpec]) -> None:
        if specs == self._specs:
            return
        tools = {}
        for spec in specs:
            named = spec.model_copy(update={"name": mcp_name(self.name, spec.name)})
            try:
                run = functools.partial(self._call, spec.name)
                tools[named.name] = ForeignTool(named, None, run)
            except Problem as problem:
                self.warn(self.blame(f"has a tool that is left out: {problem}"))
        self._specs, self.tools = specs, list(tools.values())
        for lease in self.listeners():
            lease.tools_changed()

    async def _call(self, name: str, arguments: Json, context: ToolContext) -> ToolResult:
        link = await self.ready()
        try:
            with anyio.fail_after(CALL_SECONDS):
                result = await link.call(name, arguments)
        except TimeoutError:
            raise PluginFailed(self.blame(f"gave no result in {CALL_SECONDS:g} s.")) from None
        except Exception as error:
            if link.lost:
                self.drop(link)
            raise PluginFailed(self.blame(f"failed in {name}: {self.reason(error)}")) from None
        self.failures = 0
        return result

    def reason(self, error: BaseException) -> str:
        return _URL_SECRETS.sub("", super().reason(error))

    def info(self) -> PluginInfo:
        return super().info().model_copy(update={"pid": self._pid if self.link else None})


def address(config: McpServerConfig) -> str:
    """Fit to show: arguments and queries often hold tokens."""
    return config.command or _URL_SECRETS.sub("", config.url or "")


async def _load_sdk() -> None:
    await anyio.to_thread.run_sync(importlib.import_module, "treadle.plugins.mcp_link")
