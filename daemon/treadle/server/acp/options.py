"""What an ACP client's pickers offer: modes, models and reasoning effort."""

from collections.abc import Iterable, Mapping
from typing import get_args

from treadle.protocol.base import Json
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


def options(connection: Connection, session: Session, models: Iterable[str]) -> Json:
    """ACP's `configOptions`, and its `modes` for clients that know only those."""
    chosen = session.row.choices
    model, mode = connection.model_and_mode(session)
    model, mode = chosen.model or model, chosen.mode or mode
    pickers = [_picker("mode", "mode", mode, {m: m.capitalize() for m in MODES})]
    for option in pickers[0]["options"]:
        option["description"] = MODES[option["value"]]
    if model:
        pickers.append(_picker("model", "model", model, {name: name for name in (model, *models)}))
    effort = chosen.effort or CONFIGURED
    efforts = {name: name.capitalize() for name in get_args(Effort)}
    if effort == CONFIGURED:
        efforts = {CONFIGURED: "Default effort", **efforts}
    pickers.append(_picker("effort", "thought_level", effort, efforts))
    modes = [{"id": id, "name": id.capitalize(), "description": MODES[id]} for id in MODES]
    return {"configOptions": pickers, "modes": {"currentModeId": mode, "availableModes": modes}}


def _picker(id: str, category: str, current: str, names: Mapping[str, str]) -> Json:
    return {
        "id": id,
        "name": id.capitalize(),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": [{"value": value, "name": name} for value, name in names.items()],
    }
