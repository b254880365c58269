"""Finds the lines of a file that a failed edit most likely meant, in time linear in the file."""

import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher

MAX_CLUES = 24
MAX_HITS = 200  # for each clue
MAX_COMPARED = 500  # bytes; comparing is quadratic
FINALISTS = 12
CLOSE_ENOUGH = 0.5

_WORD = re.compile(rb"[\w\x80-\xff]{2,}")


def nearest(text: bytes, wanted: bytes) -> tuple[int, bytes] | None:
    """A line number, from 1, and as many lines from there as `wanted` has."""
    lines = wanted.strip(b"\n").split(b"\n")
    votes: defaultdict[int, float] = defaultdict(float)
    anchors: dict[int, tuple[int, int]] = {}
    hits = sorted(
        (offset, row, 1 / len(offsets))
        for clue, row in _clues(lines)
        for offsets in [_occurrences(text, clue)]
        for offset in offsets
    )
    # Each occurrence of a clue votes for the line where the match would then start. Rare ones
    # count for more.
    line = counted = 0
    for offset, row, weight in hits:
        line, counted = line + text.count(b"\n", counted, offset), offset
        first = max(line - row, 0)
        votes[first] += weight
        anchors[first] = offset, line - first

    best, score = None, CLOSE_ENOUGH
    for first, _ in Counter(votes).most_common(FINALISTS):
        found = _lines_around(text, *anchors[first], len(lines))
        if (ratio := _likeness(found, wanted)) > score:
            best, score = (first + 1, found), ratio
    return best


def _clues(lines: list[bytes]) -> list[tuple[bytes, int]]:
    """The longest lines and words, each with its row."""
    rows = list(enumerate(lines[:200]))
    whole = {line.strip(): row for row, line in rows if line.strip()}
    words = {word: row for row, line in rows for word in _WORD.findall(line[:2000])}
    return [
        clue
        for clues in (whole, words)
        for clue in sorted(clues.items(), key=lambda clue: -len(clue[0]))[: MAX_CLUES // 2]
    ]


def _occurrences(text: bytes, clue: bytes) -> list[int]:
    offsets, offset = list[int](), -len(clue)
    while len(offsets) < MAX_HITS and (offset := text.find(clue, offset + len(clue))) >= 0:
        offsets.append(offset)
    return offsets


def _lines_around(text: bytes, offset: int, above: int, count: int) -> bytes:
    start = text.rfind(b"\n", 0, offset) + 1
    for _ in range(above):
        start = text.rfind(b"\n", 0, start - 1) + 1
    return b"\n".join(text[start : start + 100_000].split(b"\n", count)[:count])


def _likeness(one: bytes, other: bytes) -> float:
    one, other = (
        b" ".join(text[: 8 * MAX_COMPARED].split())[:MAX_COMPARED] for text in (one, other)
    )
    return SequenceMatcher(None, one, other, autojunk=False).ratio()
