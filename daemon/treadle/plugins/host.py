"""The daemon's plugins and MCP servers: which are up, who is using them, and when they stop."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio

from treadle.agent.ports import Hooks, PluginFailed
from treadle.children import Children
from treadle.config.schema import McpServerConfig, PluginConfig
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings
from treadle.plugins import mcp_config
from treadle.plugins.discovery import discover
from treadle.plugins.hooks import PluginHooks
from treadle.plugins.mcp_server import McpServer, address
from treadle.plugins.plugin import Plugin
from treadle.plugins.ports import Harness
from treadle.plugins.service import Daemon, Lease, Service
from treadle.plugins.spawn import minimal
from treadle.protocol.errors import Problem
from treadle.protocol.events import Level
from treadle.protocol.requests import PluginInfo

IDLE_SECONDS = 600.0
OUTDATED_SECONDS = 1.0  # time to act on its last run's `on-response`
MAX_IDLE = 64

S = TypeVar("S", bound=Service[Any])


@dataclass
class Wanted:
    plugins: list[Plugin] = field(default_factory=list)
    servers: list[McpServer] = field(default_factory=list)
    disabled: list[PluginInfo] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    @property
    def services(self) -> list[Service[Any]]:
        return [*self.plugins, *self.servers]


class Plugins:
    def __init__(self, children: Children, secrets: Secrets, harness: Harness) -> None:
        self._shared = children, secrets, harness
        self._daemon: Daemon
        self._serving = anyio.Event()
        self._wake = anyio.Event()
        # Keyed by its code, config and named variables, so a change to those makes a new one.
        self._services: dict[Path, dict[Hashable, Service[Any]]] = {}
        self._guests: set[Service[Any]] = set()
        """Brought by one session, so another's run says nothing of whether they are wanted."""

    async def serve(self) -> None:
        """Own every child's task, and stop those that nobody has used for a while."""
        async with anyio.create_task_group() as tasks:
            self._daemon = Daemon(*self._shared, tasks)
            self._serving.set()
            while True:
                self._wake = anyio.Event()
                with anyio.CancelScope(deadline=self._sweep()):
                    await self._wake.wait()
                await anyio.sleep(0.1)  # one sweep for a burst of runs

    def _sweep(self) -> float:
        """Stop what is due, and say when the next is."""
        idle = [
            (service, key)
            for services in self._services.values()
            for key, service in services.items()
            if not service.leases
        ]
        idle.sort(key=lambda pair: -pair[0].last_used)
        now, soonest = anyio.current_time(), math.inf
        for rank, (service, key) in enumerate(idle):
            surplus = service.outdated or rank >= MAX_IDLE
            due = service.last_used + (OUTDATED_SECONDS if surplus else IDLE_SECONDS)
            if due > now:
                soonest = min(soonest, due)
                continue
            service.stop()
            self._guests.discard(service)
            del self._services[service.workspace][key]
            if not self._services[service.workspace]:
                del self._services[service.workspace]
        return soonest

    @contextlib.asynccontextmanager
    async def hooks(
        self,
        settings: Settings,
        *,
        session_id: str,
        run_id: str | None,
        env: Mapping[str, str],
        mcp_servers: Mapping[str, McpServerConfig] = {},
        notice: Callable[[Level, str], None],
        tools_changed: Callable[[], None],
    ) -> AsyncIterator[Hooks]:
        """The plugins and servers that `settings` call for, kept up until the block ends.

        `env` holds no provider keys. Raises PluginFailed if a plugin can't start, or BadConfig.
        """
        wanted = await self._wanted(settings, env, mcp_servers)
        lease = Lease(session_id, run_id, notice, tools_changed)
        with self._leased(wanted, lease):
            for plugin in wanted.plugins:
                await _ready(plugin)
            hooks = PluginHooks(wanted.plugins, wanted.servers, lease, settings.config)
            for message in wanted.skipped if run_id else ():
                notice("warning", message)
            await _expected(wanted.servers, lease)
            lease.listening = True
            with contextlib.closing(hooks):
                yield hooks

    async def describe(self, settings: Settings, env: Mapping[str, str]) -> list[PluginInfo]:
        """Starts each, since only a running plugin can say what it offers."""
        try:
            wanted = await self._wanted(settings, env, {})
        except Problem as problem:
            return [PluginInfo(name="config", path="", state="failed", last_error=str(problem))]
        lease = Lease("", None, lambda level, message: None, lambda: None)
        with self._leased(wanted, lease):
            for plugin in wanted.plugins:
                await plugin.settled()
            with contextlib.suppress(PluginFailed):  # a clash of names becomes a last error
                PluginHooks(wanted.plugins, (), lease, settings.config)
            await _expected(wanted.servers, lease)
            return [service.info() for service in wanted.services] + wanted.disabled

    @contextlib.contextmanager
    def _leased(self, wanted: Wanted, lease: Lease) -> Iterator[None]:
        services = wanted.services
        for service in services:
            service.leases.add(lease)
            service.start()
        try:
            yield
        finally:
            for service in services:
                service.leases.discard(lease)
                service.last_used = anyio.current_time()
                self._wake.set()

    async def _wanted(
        self, settings: Settings, env: Mapping[str, str], guests: Mapping[str, McpServerConfig]
    ) -> Wanted:
        if not self._serving.is_set():
            await self._serving.wait()
        found, servers = discover(settings), mcp_config.configured(settings) | dict(guests)
        wanted = Wanted(skipped=found.skipped)
        for source in found.sources:
            config = settings.config.plugins.get(source.name) or PluginConfig()
            if not config.enabled:
                where = str(source.path)
                wanted.disabled.append(PluginInfo(name=source.name, path=where, state="disabled"))
                continue
            named = {name: env[name] for name in config.env if name in env}
            key = source, repr(config.config), repr(named)
            make = partial(Plugin, self._daemon, settings, source, config.config)
            plugin = self._keep(settings, key, make, minimal(env) | named)
            wanted.plugins.append(plugin)
            if source.path in settings.extra_plugins:
                self._guests.add(plugin)
        for name, server in sorted(servers.items()):
            if not server.enabled:
                info = PluginInfo(name=name, path=address(server), kind="mcp", state="disabled")
                wanted.disabled.append(info)
                continue
            filled = name, repr(server), repr(mcp_config.variables(server, env)), settings.folders
            build = partial(McpServer, self._daemon, settings, name, server)
            wanted.servers.append(self._keep(settings, filled, build, env))
            if name in guests:
                self._guests.add(wanted.servers[-1])
        self._outdate(settings.workspace, wanted.services)
        return wanted

    def _keep(
        self, settings: Settings, key: Hashable, make: Callable[[], S], env: Mapping[str, str]
    ) -> S:
        services = self._services.setdefault(settings.workspace, {})
        if key not in services:
            services[key] = make()
        services[key].adopt(env)
        return cast(S, services[key])

    def _outdate(self, workspace: Path, wanted: list[Service[Any]]) -> None:
        """Mark what has been changed, removed or disabled. It stops when its last run ends."""
        titles = {service.title for service in wanted}
        for service in self._services.get(workspace, {}).values():
            if service in wanted:
                service.outdated = False
            elif service.title in titles or service not in self._guests:
                service.outdated = True
                self._wake.set()


async def _ready(plugin: Plugin) -> None:
    if plugin.can_start and plugin.failures > 1:
        return  # it keeps crashing: its guards fail closed, and an observer must delay nobody
    try:
        await plugin.ready()
    except PluginFailed as failure:
        fix = f"Fix {plugin.source.path}, or set `enabled = false` under [plugins.{plugin.name}]."
        raise PluginFailed(f"{failure}\n{fix}") from None


async def _expected(servers: list[McpServer], lease: Lease) -> None:
    """Wait a moment for servers that are starting, side by side, and name those that are not up."""
    if late := [server for server in servers if server.link is None]:
        async with anyio.create_task_group() as tasks:
            for server in late:
                tasks.start_soon(server.expected)
    for server in late:
        if server.link is None and lease.run_id:
            slow = f"{server.title} is still starting. Its tools will be added when it is up."
            lease.notice("warning", server.last_error or slow)
