"""The daemon-wide parts that every session uses, and what a client brings to one."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from anyio.abc import TaskGroup

from treadle.config.schema import McpServerConfig
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings, SettingsSource
from treadle.models.catalog import Models, key_variables
from treadle.plugins.host import Plugins
from treadle.protocol.errors import Problem
from treadle.protocol.requests import Choices
from treadle.sessions.journal import Journal
from treadle.sessions.snapshots import Snapshots
from treadle.tools.base import Editors
from treadle.tools.bench import Workshop


@dataclass(frozen=True)
class Caller:
    """A connection's side of a run or a call. It is held only in memory."""

    env: Mapping[str, str]
    editors: Editors
    mcp_servers: Mapping[str, McpServerConfig] = field(default_factory=dict)


@dataclass(frozen=True)
class Services:
    tasks: TaskGroup
    """Owns runs, which outlive the connections that start them."""
    journal: Journal
    snapshots: Snapshots
    source: SettingsSource
    secrets: Secrets
    models: Models
    plugins: Plugins
    workshop: Workshop

    def settle(
        self, workspace: Path, caller: Caller, choices: Choices | None = None
    ) -> tuple[Settings, dict[str, str]]:
        """The settings, and the environment for children. From here on its keys are redacted."""
        settings = self.source.load(workspace, caller.env, choices or Choices())
        return settings, self.secrets.scrub(caller.env, key_variables(settings))

    def learn_keys(self, workspace: Path, caller: Caller) -> None:
        """Before a prompt is stored, in case it holds one. Bad config is the run's to report."""
        with contextlib.suppress(Problem):
            self.settle(workspace, caller)
