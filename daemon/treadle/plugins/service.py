"""Keeps one plugin or MCP server up while it is wanted: start, restart with backoff, stop."""

import logging
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, TypeVar

import anyio
from anyio.abc import TaskGroup

from treadle.agent.ports import PluginFailed
from treadle.agent.stop import sole
from treadle.children import Children
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings, SettingsSource
from treadle.plugins.ports import Harness
from treadle.plugins.spawn import Log
from treadle.protocol.errors import Problem
from treadle.protocol.events import Level
from treadle.protocol.requests import PluginInfo
from treadle.tools.base import Tool

FIRST_BACKOFF = 0.05
MAX_BACKOFF = 30.0
PATIENCE = 1.0  # a caller waits out a shorter backoff, and fails at once on a longer one
STEADY = 30.0  # a life this long forgives the failures before it

logger = logging.getLogger(__name__)
Link = TypeVar("Link")


@dataclass(frozen=True)
class Daemon:
    """What every service shares."""

    children: Children
    secrets: Secrets
    harness: Harness
    tasks: TaskGroup


@dataclass(eq=False)
class Lease:
    """A run's or a call's hold on its services. None is stopped or replaced while it lasts."""

    session_id: str
    run_id: str | None
    notice: Callable[[Level, str], None]
    tools_changed: Callable[[], None]
    listening: bool = False
    """False while its services start, since it learns how that went by waiting."""
    message: tuple[int, str] = (-1, "")
    """The index and text of the message that `on-message-end` is being asked about."""


class Service(ABC, Generic[Link]):
    """Starts on demand, and again on the next demand after a failure. `Link` is one life of it."""

    kind: ClassVar[Literal["plugin", "mcp"]]
    noun: ClassVar[str]

    def __init__(self, daemon: Daemon, settings: Settings, name: str, where: str) -> None:
        self.daemon = daemon
        self.workspace = settings.workspace
        self.name = name
        self.title = f"{self.noun} {name}"
        self.env: Mapping[str, str] = {}
        """Its latest user's environment, for its next start."""
        self.tools: Sequence[Tool] = ()
        self.link: Link | None = None
        self.leases: set[Lease] = set()
        self.last_used = anyio.current_time()
        self.last_error: str | None = None
        self.failures = 0
        self.can_start = False
        """Its latest start succeeded, whatever came after."""
        self.outdated = False
        """A later run in the workspace had no use for it."""
        tag = f"{self.kind}-{re.sub(r'[^-_.0-9A-Za-z]', '_', name)[:64]}"
        path = settings.data / "logs" / f"{tag}-{zlib.crc32(bytes(self.workspace)):08x}.log"
        self.log = Log(path, daemon.secrets)
        self._where = where
        self._trust = SettingsSource(settings.folders[0], settings.data).trust
        self._starting: anyio.Event | None = None
        self._retry_at = 0.0
        self._lives: set[anyio.CancelScope] = set()
        self._stopped = False

    @abstractmethod
    async def live(self, up: Callable[[Link], None]) -> None:
        """Start, call `up`, and serve. Raises a Problem that says why, if it ends unasked."""

    async def ready(self) -> Link:
        """The running link, or PluginFailed."""
        if self.link is None:
            self.start()
            await self.settled()
        if self.link is None:
            raise PluginFailed(self.last_error or f"{self.title} has been stopped.")
        return self.link

    def adopt(self, env: Mapping[str, str]) -> None:
        """One client's PATH may lack the program, which must not fail another's runs."""
        if not self.can_start and env.get("PATH") != self.env.get("PATH"):
            self.failures, self._retry_at = 0, 0.0
        self.env = env

    def start(self) -> None:
        if self.link or self._starting or self._stopped:
            return
        if self._retry_at - anyio.current_time() < PATIENCE:
            self._starting = anyio.Event()
            self._lives.add(life := anyio.CancelScope())
            self.daemon.tasks.start_soon(self._supervise, life, self._starting)

    async def settled(self) -> None:
        """Wait for a start that is under way to succeed or fail."""
        if self._starting:
            await self._starting.wait()

    def stop(self) -> None:
        self._stopped = True
        for life in self._lives:
            life.cancel()

    async def _supervise(self, life: anyio.CancelScope, starting: anyio.Event) -> None:
        mine: Link | None = None
        born = anyio.current_time()

        def up(link: Link) -> None:
            nonlocal mine
            self.link = mine = link
            self.can_start = True
            self._starting = None
            starting.set()

        try:
            with life:
                await anyio.sleep_until(self._retry_at)
                await self.live(up)
        except Exception as error:
            if anyio.current_time() - born > STEADY:
                self.failures = 0
            self.failed(f"{'stopped' if mine else 'could not start'}: {self.reason(error)}")
        finally:
            self._lives.discard(life)
            if mine is None:
                self.can_start = False
                self._starting = None
                starting.set()
            else:
                self.drop(mine)

    def drop(self, link: Link) -> None:
        """Send nothing more to a life that is ending. Its successor may be up already."""
        if self.link is link:
            self.link = None

    def failed(self, what: str) -> None:
        """Record a failure, and put off the next start."""
        delay = FIRST_BACKOFF * (2 ** min(self.failures, 20) - 1)
        self._retry_at = anyio.current_time() + min(delay, MAX_BACKOFF)
        self.failures += 1
        self.warn(self.blame(what))

    def blame(self, what: str) -> str:
        """Record a fault, and give the sentence that names this service as its cause."""
        self.last_error = self.daemon.secrets.redact(f"{self.title} {what}"[:2000])
        self.log.write(f"treadle: {self.last_error}\n")
        return self.last_error

    def warn(self, message: str) -> None:
        for lease in self.listeners():
            lease.notice("warning", message)

    def listeners(self) -> list[Lease]:
        return [lease for lease in self.leases if lease.listening]

    def reason(self, error: BaseException) -> str:
        error = sole(error)
        if not isinstance(error, Problem):
            logger.info("%s failed", self.title, exc_info=error)
        return str(error) or type(error).__name__

    async def check_trust(self) -> None:
        """A start may come long after the run's own check, when the agent has had its turn."""
        found = await anyio.to_thread.run_sync(self._trust.show, self.workspace)
        if found.state != "trusted":
            raise Problem("the workspace's files have changed. Check them; run `treadle trust`.")

    def info(self) -> PluginInfo:
        down = "starting" if self._starting else "failed" if self.failures else "stopped"
        return PluginInfo(
            name=self.name,
            path=self._where,
            kind=self.kind,
            state="running" if self.link else down,
            tools=[tool.spec.name for tool in self.tools],
            last_error=self.last_error,
            log=str(self.log.path),
        )
