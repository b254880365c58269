"""Changes text in a file's bytes, and leaves every byte outside the change as it was.

Models see and write plain text: no BOM, and LF for CRLF.
"""

from codecs import BOM_UTF8
from collections.abc import Sequence

CONTEXT_BYTES = 500


def plain(data: bytes) -> bytes:
    data = data.removeprefix(BOM_UTF8)
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def fingerprint(data: bytes | None) -> int | None:
    """The same for a buffer and for the file that it is saved to."""
    return None if data is None else hash(data.removeprefix(BOM_UTF8).replace(b"\r", b""))


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8192]


def splice(data: bytes, starts: Sequence[int], old: bytes, new: bytes) -> bytes:
    """Put `new` for `old` at each of `starts`, which are rising offsets into `plain(data)`."""
    head, tail = shared_ends(old, new)
    new = new[head : len(new) - tail]
    with_crlf = new.replace(b"\n", b"\r\n")
    place = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
    pieces, done, offset, line_end, last_end = [], 0, 0, -1, data.rfind(b"\n")
    for start in starts:
        first = _advance(data, place, start + head - offset)
        place, offset = _advance(data, first, len(old) - head - tail), start + len(old) - tail
        if line_end < first and (line_end := data.find(b"\n", first)) < 0:
            line_end = len(data)
        ending = min(line_end, last_end)  # a last line with no ending follows the one above
        crlf = ending > 0 and data.startswith(b"\r", ending - 1)
        pieces += [data[done:first], with_crlf if crlf else new]
        done = place
    return b"".join([*pieces, data[done:]])


def _advance(data: bytes, place: int, count: int) -> int:
    """The place in `data` that lies `count` bytes of plain text further on."""
    while count:
        place, count = place + count, data.count(b"\r\n", place, place + count + 1)
    return place


def around_difference(old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """The lines in which the two differ, with some on each side."""
    head, tail = shared_ends(old, new)
    start = old.rfind(b"\n", 0, max(head - CONTEXT_BYTES, 0)) + 1
    end = old.find(b"\n", len(old) - tail + CONTEXT_BYTES) + 1 or len(old)
    return old[start:end], new[start : end + len(new) - len(old)]


def shared_ends(old: bytes, new: bytes) -> tuple[int, int]:
    """How many bytes the two share at their starts, and then at their ends."""
    head = _shared_start(old, new)
    return head, _shared_start(old[head:][::-1], new[head:][::-1])


def _shared_start(one: bytes, other: bytes) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
