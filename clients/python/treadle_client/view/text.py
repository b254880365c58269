"""Styled lines for a terminal, in which nobody else's text can act."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Literal, TextIO

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]
Line = tuple[Style, str]

_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_CONTROLS = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f"
# A carriage return overwrites a line, and a direction override shows it in another order.
_DISGUISES = re.compile(f"[{_CONTROLS}\r\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,40}[mK]")


def safe(text: str) -> str:
    """The text with a visible stand-in for whatever a terminal would obey, bar tab and newline."""
    return _DISGUISES.sub(_stand_in, text)


def _stand_in(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else f"<U+{code:04X}>"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(lines: Iterable[Line], colour: bool) -> str:
    """The one way from lines to a terminal. Each line ends with a newline."""
    return "".join(
        f"\x1b[{_CODES[style]}m{safe(text)}\x1b[0m\n"
        if colour and style != "plain"
        else f"{safe(text)}\n"
        for style, text in lines
    )


def one_line(text: str, width: int = 200) -> str:
    words = " ".join(text[: width * 4].split())
    return words if len(words) <= width else words[: width - 1] + "…"


def name(text: str) -> str:
    """A file's or tool's name, in which a line break must not pass for the next entry."""
    return text.replace("\n", "␊")


def quoted(output: str, style: Style = "dim") -> list[Line]:
    """A program's output behind a bar, where it can't pass for one of our own lines."""
    rows = _COLOURS.sub("", output).removesuffix("\n").split("\n") if output else []
    return [(style, "  │ " + row.rstrip("\r").rpartition("\r")[2]) for row in rows]


def table(rows: Sequence[Sequence[str]]) -> list[Line]:
    """Aligned columns under the first row, which holds their headings."""
    cells = [[safe(name(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        ("plain" if number else "bold", "  ".join(map(str.ljust, row, widths)).rstrip())
        for number, row in enumerate(cells)
    ]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
