"""What one run is made of, and what it has come to so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from treadle.agent.meter import Meter
from treadle.agent.ports import Hooks, RunHost
from treadle.agent.toolbox import Toolbox
from treadle.config.schema import Config
from treadle.models.base import Model
from treadle.protocol.content import ToolSpec
from treadle.protocol.events import Level, Notice
from treadle.protocol.outcome import Candidate, Usage
from treadle.tools.changes import Changes


@dataclass
class Progress:
    """The parts of the outcome that hold however the run ends."""

    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    verified: Changes | None = None
    """The files on which every check has passed."""
    byproducts: Changes = field(default_factory=dict)
    """What the checks themselves made, such as logs, as they left it."""
    candidate: Candidate | None = None
    output: Any = None
    reason: str | None = None
    """Why a reply that counts as a success may still disappoint."""


@dataclass
class Run:
    """The model, system prompt and tools are fixed for a run, so that providers' caches hold."""

    host: RunHost
    model: Model
    system: str
    tools: Sequence[ToolSpec]
    preamble: int
    """A guess at the tokens of `system` and `tools`."""
    toolbox: Toolbox
    hooks: Hooks
    config: Config
    meter: Meter
    progress: Progress
    seen: set[int] = field(default_factory=set)
    repeats: Counter[int] = field(default_factory=Counter)
    compacts: bool = True
    """False once a summary has failed, so that it is not paid for again on each turn."""

    @property
    def used(self) -> int:
        return self.host.history.used(self.preamble)

    def notice(self, message: str, level: Level = "info") -> None:
        self.host.emit(Notice(level=level, message=message))
