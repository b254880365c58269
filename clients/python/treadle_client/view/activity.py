"""Words for what happens in a session. `treadle run` and the chat say the same things."""

from treadle_client.messages import Json
from treadle_client.view.text import Line, Style, count, dollars, name, one_line, quoted

Turn = tuple[str, int]

MAX_FILES = 10

_LEVELS: dict[str, Style] = {"info": "dim", "warning": "yellow", "error": "red"}
_STATUSES: dict[str, Style] = {"success": "dim", "failed": "red"}


def prompt_text(prompt: str | list[Json]) -> str:
    if isinstance(prompt, str):
        return prompt
    return "\n".join(
        block["text"] if block["type"] == "text" else f"[{block.get('name', block['type'])}]"
        for block in prompt
    )


def prompt_lines(prompt: str | list[Json]) -> list[Line]:
    return [("bold", f"> {row}") for row in prompt_text(prompt).splitlines()]


def call_title(started: Json) -> str:
    title = one_line(started.get("title") or started["name"])
    return f"{title} (check)" if started["origin"] == "verify" else title


def result_lines(result: Json, limit: int) -> list[Line]:
    """The end of a tool's result, which is where a command says how it went."""
    text = "\n".join(block.get("text", "[image]") for block in result["content"]).rstrip()
    rows = text.rsplit("\n", limit)
    hidden = rows.pop(0).count("\n") + 1 if len(rows) > limit else 0
    lines = quoted("\n".join(row[:300] for row in rows), "red" if result["isError"] else "dim")
    return [("dim", f"  │ … {count(hidden, 'earlier line')}"), *lines] if hidden else lines


def withdrawal(replaced: Json, turn: Turn | None) -> str:
    """The notice for a `message/replaced`, where `turn` is the last one that showed text."""
    latest = turn_of(replaced) == turn
    return "The text above was withdrawn." if latest else "An earlier reply was replaced."


def turn_of(event: Json) -> Turn:
    return event["runId"], event["index"]


def is_progress(notice: Json) -> bool:
    """Whether the next notice like this one should take its place."""
    return bool(notice["message"].startswith("Downloading "))


def notice_lines(notice: Json) -> list[Line]:
    return [(_LEVELS.get(notice["level"], "dim"), notice["message"])]


def hint_text(hint: Json) -> str:
    if estimate := hint.get("estimate"):
        cost = estimate["costUsd"]
        price = "price unknown" if cost is None else dollars(cost)
        return f"Estimate for the first call: {count(estimate['inputTokens'], 'token')} in, {price}"
    if candidate := hint.get("candidate"):
        size = f"+{candidate['additions']} -{candidate['deletions']}"
        step = "Ready to check" if hint["stage"] == "cascade" else "Candidate"
        return f"{step}: {count(len(candidate['files']), 'file')}, {size}"
    return f"{hint['stage']}: {hint.get('message') or hint['reason']}"


def usage_text(usage: Json) -> str:
    cached = f" ({usage['cachedTokens']:,} cached)" if usage["cachedTokens"] else ""
    text = f"{usage['inputTokens']:,} in{cached}, {usage['outputTokens']:,} out"
    return text if usage["costUsd"] is None else f"{text} · {dollars(usage['costUsd'])}"


def outcome_lines(outcome: Json) -> list[Line]:
    status = outcome["status"]
    style = _STATUSES.get(status, "yellow")
    lines: list[Line] = []
    if files := outcome["changedFiles"]:
        more = f" and {len(files) - MAX_FILES:,} more" if len(files) > MAX_FILES else ""
        lines.append(("dim", f"Changed: {', '.join(map(name, files[:MAX_FILES]))}{more}"))
    lines += [(style, outcome[key]) for key in ("message", "suggestedAction") if outcome.get(key)]
    parts = [f"{status} ({outcome['reason']})" if outcome.get("reason") else status]
    if outcome["verified"]:
        parts.append("verified")
    if outcome["turns"]:
        parts += [count(outcome["turns"], "turn"), usage_text(outcome["usage"])]
    return [*lines, ("green" if outcome["verified"] else style, " · ".join(parts))]


def rewound_lines(rewound: Json, dry_run: bool, force: str) -> list[Line]:
    """`force` is how the reader would override conflicts."""
    verb = "Restored" if rewound["done"] else "Would restore"
    lines: list[Line] = [("plain", f"{verb} {name(path)}") for path in rewound["restored"]]
    lines += [("yellow", f"Conflict: {name(path)}") for path in rewound["conflicts"]]
    if rewound.get("kept"):
        lines.append(("dim", f"What was overwritten is kept in {rewound['kept']}"))
    if rewound["done"]:
        return [*lines, ("green", "Undone.")]
    if dry_run:
        return [*lines, ("dim", "Nothing was changed.")]
    why = "a command changed those files, or they were touched since"
    return [*lines, ("yellow", f"Nothing was changed: {why}. `{force}` undoes the run anyway.")]
