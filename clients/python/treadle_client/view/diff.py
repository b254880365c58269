"""A change to a file, as the coloured lines of a unified diff."""

import difflib
import re
from collections.abc import Iterator

from treadle_client.view.text import Line, Style

CONTEXT = 3
MAX_MATCHED = 2000
"""Lines. difflib can take quadratic time, so a longer stretch is shown as replaced whole."""

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def diff(old_text: str, new_text: str) -> Iterator[Line]:
    old, new = _LINE.findall(old_text), _LINE.findall(new_text)
    same_start = _alike(old, new)
    same_end = _alike(old[same_start:][::-1], new[same_start:][::-1])
    start, end = max(same_start - CONTEXT, 0), max(same_end - CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) > MAX_MATCHED:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        matcher = difflib.SequenceMatcher(None, old, new)
        hunks = [list(hunk) for hunk in matcher.get_grouped_opcodes(CONTEXT)]
    # Line endings are shown only when they are what changes.
    ending = "\n" if old_text and ("\r\n" in old_text) != ("\r\n" in new_text) else "\r\n"

    def marked(style: Style, mark: str, rows: list[str]) -> Iterator[Line]:
        for row in rows:
            yield style, mark + row.removesuffix(ending).removesuffix("\n")
            if mark != " " and not row.endswith("\n"):
                yield "dim", "\\ No newline at the end"

    for hunk in hunks:
        yield "cyan", f"@@ line {start + hunk[0][3] + 1} @@"
        for kind, old_from, old_to, new_from, new_to in hunk:
            if kind == "equal":
                yield from marked("plain", " ", old[old_from:old_to])
            else:
                yield from marked("red", "-", old[old_from:old_to])
                yield from marked("green", "+", new[new_from:new_to])


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines the two begin with in common."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(old), len(new)))
