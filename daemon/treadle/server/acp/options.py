"""What an ACP client's pickers offer: modes, models and reasoning effort."""

import contextlib
import time
from pathlib import Path
from typing import get_args

import anyio

from treadle.protocol.base import Json
from treadle.protocol.errors import Problem
from treadle.protocol.events import Mode
from treadle.protocol.requests import Effort
from treadle.server.connection import Connection
from treadle.sessions.session import Session

MODES: dict[Mode, str] = {
    "standard": "Reads and edits inside the workspace go ahead. The rest asks.",
    "restrictive": "Only reads inside the workspace go ahead.",
    "yolo": "Nothing asks. Deny rules and guards still apply.",
}
CONFIGURED = "default"
"""The effort of a session that has chosen none."""
FRESH_SECONDS = 60.0
PATIENCE_SECONDS = 3.0


class Options:
    """Listing models may ask a provider, so a session opens with those that are already known."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._models: dict[Path, list[str]] = {}
        self._stale_at: dict[Path, float] = {}
        self._lock = anyio.Lock(fast_acquire=True)

    async def prepare(self, session: Session) -> None:
        with anyio.move_on_after(PATIENCE_SECONDS):
            await self.refresh(session)

    async def refresh(self, session: Session) -> bool:
        """Say whether the list has changed. Bad config is the next run's to report."""
        before = self._models.get(session.workspace)
        with contextlib.suppress(Problem):
            async with self._lock:
                if self._stale_at.get(session.workspace, 0) <= time.monotonic():
                    found = (await self._connection.models(session)).models
                    self._models[session.workspace] = [model.id for model in found if model.ready]
                    self._stale_at[session.workspace] = time.monotonic() + FRESH_SECONDS
        return self._models.get(session.workspace) != before

    def _known(self, session: Session) -> list[str]:
        """Until the first listing, those that the config names."""
        if session.workspace not in self._models:
            services, caller = session.services, self._connection.caller
            with contextlib.suppress(Problem):
                settings, _ = services.settle(session.workspace, caller)
                self._models[session.workspace] = list(settings.config.models)
        return self._models.get(session.workspace, [])

    def of(self, session: Session) -> Json:
        """ACP's `configOptions`, and its `modes` for clients that know only those."""
        chosen = session.row.choices
        model, mode = self._connection.model_and_mode(session)
        model, mode, effort = (
            chosen.model or model,
            chosen.mode or mode,
            chosen.effort or CONFIGURED,
        )
        about = {id: {"name": id.capitalize(), "description": text} for id, text in MODES.items()}
        pickers = [_picker("mode", "mode", mode, [{"value": id} | about[id] for id in MODES])]
        if model:
            models = dict.fromkeys([model, *self._known(session)])
            pickers.append(
                _picker("model", "model", model, [{"value": m, "name": m} for m in models])
            )
        efforts = get_args(Effort) if chosen.effort else (CONFIGURED, *get_args(Effort))
        named = [{"value": id, "name": f"Effort: {id}"} for id in efforts]
        pickers.append(_picker("effort", "thought_level", effort, named))
        modes = {"currentModeId": mode, "availableModes": [{"id": id} | about[id] for id in MODES]}
        return {"configOptions": pickers, "modes": modes}


def _picker(id: str, category: str, current: str, options: list[Json]) -> Json:
    return {
        "id": id,
        "name": id.capitalize(),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": options,
    }
