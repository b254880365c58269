"""The one place where the daemon's concrete parts are wired together."""

import contextlib
import logging
import logging.handlers
import signal
import socket
from collections.abc import Callable
from pathlib import Path

import anyio
import anyio.abc

from treadle.children import Children
from treadle.config.secrets import Secrets
from treadle.config.settings import SettingsSource
from treadle.models.catalog import Models
from treadle.plugins.host import Plugins
from treadle.server.daemon import DRAIN_SECONDS, Daemon
from treadle.server.listener import listen
from treadle.sessions.database import Database
from treadle.sessions.harness import SessionHarness
from treadle.sessions.journal import Journal
from treadle.sessions.registry import Registry
from treadle.sessions.services import Services
from treadle.sessions.session import Session
from treadle.sessions.snapshots import Snapshots
from treadle.tools.bench import Workshop
from treadle_client.home import Home


async def serve(
    home: Home,
    listener: socket.socket,
    *,
    address: str | None,
    idle_seconds: float | None,
    ready: Callable[[], None],
) -> None:
    data, secrets, children = Path(home.data), Secrets(), Children()
    _start_log(home, secrets)
    with contextlib.closing(Database(data / "journal.db")) as database:
        async with anyio.create_task_group() as tasks:
            journal = Journal(database)
            loaded: dict[str, Session] = {}
            services = Services(
                tasks=tasks,
                journal=journal,
                snapshots=Snapshots(data / "snapshots"),
                source=SettingsSource(Path(home.config), data),
                secrets=secrets,
                models=Models(children, secrets),
                plugins=Plugins(children, secrets, SessionHarness(loaded, journal, secrets)),
                workshop=Workshop(children),
            )
            daemon = Daemon(home, Registry(services, loaded), idle_seconds)
            await daemon.registry.recover()
            for part in (services.models, services.plugins, services.workshop):
                tasks.start_soon(part.serve)
            tasks.start_soon(database.checkpoints)
            await tasks.start(_obey_signals, daemon)
            tasks.start_soon(listen, daemon, listener)
            if address:
                from treadle.server.web import serve_web

                await tasks.start(serve_web, daemon, address)
            ready()
            await daemon.serve()
            await anyio.sleep(0.01)  # for the last outcomes to reach their clients
            tasks.cancel_scope.cancel()


async def _obey_signals(daemon: Daemon, *, task_status: anyio.abc.TaskStatus[None]) -> None:
    """The first SIGTERM lets runs finish. A second one, or Ctrl-C, does not."""
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        task_status.started()
        async for number in signals:
            gentle = number != signal.SIGINT and not daemon.registry.draining
            daemon.stop(DRAIN_SECONDS if gentle else 0)


def _start_log(home: Home, secrets: Secrets) -> None:
    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return secrets.redact(super().format(record))

    handler = logging.handlers.RotatingFileHandler(
        home.log, maxBytes=4_000_000, backupCount=1, encoding="utf-8", errors="replace"
    )
    handler.setFormatter(Redacting("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.raiseExceptions = False  # a full disk is the journal's to report
    logging.getLogger("pygls").setLevel(logging.CRITICAL + 1)  # it logs messages' bodies
