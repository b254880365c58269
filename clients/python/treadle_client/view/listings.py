"""The daemon's lists, as tables."""

from datetime import datetime

from treadle_client.messages import Json
from treadle_client.view.text import Line, dollars, one_line, table


def session_lines(sessions: list[Json], folders: bool = False) -> list[Line]:
    if not sessions:
        return [("dim", "No sessions yet." if folders else "No sessions in this folder.")]
    rows = [["SESSION", "STATE", "UPDATED", "COST", *["FOLDER"] * folders, "TITLE"]]
    for session in sessions:
        updated = datetime.fromisoformat(session["updatedAt"]).astimezone()
        rows.append(
            [
                session["sessionId"],
                session["state"],
                f"{updated:%Y-%m-%d %H:%M}",
                _price(session["usage"]["costUsd"]),
                *[session["cwd"]] * folders,
                one_line(session["title"], 60),
            ]
        )
    return table(rows)


def model_lines(listing: Json) -> list[Line]:
    rows = [["", "MODEL", "READY", "CONTEXT", "IN/MTOK", "OUT/MTOK"]]
    rows += [
        [
            "*" if model["id"] == listing["current"] else "",
            model["id"],
            "yes" if model["ready"] else "no",
            f"{model['contextTokens']:,}" if model["contextTokens"] else "-",
            _price(model["inputUsd"]),
            _price(model["outputUsd"]),
        ]
        for model in listing["models"]
    ]
    return table(rows)


def tool_lines(listing: Json) -> list[Line]:
    rows = [[tool["name"], one_line(tool["description"], 90)] for tool in listing["tools"]]
    return table([["TOOL", "DESCRIPTION"], *rows])


def plugin_lines(listing: Json) -> list[Line]:
    lines: list[Line] = []
    for plugin in listing["plugins"]:
        lines.append(("bold", f"{plugin['name']} ({plugin['kind']}, {plugin['state']})"))
        facts = {
            "path": plugin["path"],
            "hooks": ", ".join(plugin["hooks"]),
            "tools": ", ".join(plugin["tools"]),
            "pid": plugin.get("pid"),
            "log": plugin.get("log"),
        }
        lines += [("plain", f"  {label}: {value}") for label, value in facts.items() if value]
        if error := plugin.get("lastError"):
            lines.append(("red", f"  error: {error}"))
    return lines or [("dim", "No plugins. `treadle plugins new NAME` writes one.")]


def _price(amount: float | None) -> str:
    return "-" if amount is None else dollars(amount)
