"""Draws Markdown as it streams. A finished block is drawn once, so a reply takes linear time."""

import functools
import html
from typing import ClassVar, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from treadle_client.view.text import safe

MAX_OPEN = 3000
"""Characters that are redrawn as text arrives. A longer block is drawn in parts."""
MAX_BURST = 30_000
"""Characters that are drawn at one go. More would hold up the keys, and scroll past unread."""

# HTML and link definitions would be hidden, and with them words such as `Vec<T>`.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.disable("reference")
_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["reference", "inline"])
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """With no margin or background, so that it can be copied from the screen."""
        code = self.text.plain.removesuffix("\n")
        yield Syntax(code, _known(self.lexer_name), theme="ansi_dark", word_wrap=True)


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Document(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }


@functools.lru_cache(maxsize=64)
def _known(language: str) -> str:
    """Looking up a language that does not exist scans every installed package."""
    return language if Syntax("", language).lexer else "text"


_CONSOLE = Console(theme=_THEME, markup=False, emoji=False, highlight=False)
_DOCUMENT = _Document("", hyperlinks=False)  # a link shows where it leads


def draw(text: str, width: int, colour: bool) -> list[str]:
    """Rows for the terminal, in which the only escape sequences are our own colours."""
    tokens = _PARSER.parse(text)
    for token in tokens:
        for child in token.children or ():
            if child.type == "softbreak":  # models mean their line breaks
                child.type = "hardbreak"
    options = _CONSOLE.options.update(width=max(width, 20))
    lines = text.split("\n")
    rows: list[str] = []
    for block in _grouped(tokens):
        source = "\n".join(lines[slice(*block[0].map or (0,))])
        drawn = [_row(row, colour) for row in _rendered(block, source, options)]
        if block[0].type != "fence":  # rich pads some kinds of block and not others
            filled = [number for number, row in enumerate(drawn) if row]
            drawn = drawn[filled[0] : filled[-1] + 1] if filled else []
        rows += ["", *drawn] if rows else drawn
    return rows


def _rendered(block: list[Token], source: str, options: ConsoleOptions) -> list[list[Segment]]:
    """Markdown drops a row's extra cells and what is nested too deep. Such a block stays raw."""
    _DOCUMENT.parsed = block
    rows = _CONSOLE.render_lines(_DOCUMENT, options, pad=False)
    shown = [segment.text for row in rows for segment in row] + [token.info for token in block]
    if _letters("".join(shown)) < _letters(html.unescape(source)):
        return _CONSOLE.render_lines(Text(source), options, pad=False)
    return rows


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _grouped(tokens: list[Token]) -> list[list[Token]]:
    blocks: list[list[Token]] = []
    for token in tokens:
        if _starts(token, level=0):
            blocks.append([])
        blocks[-1].append(token)
    return blocks


def _starts(token: Token, level: int) -> bool:
    return token.level == level and token.nesting >= 0


def _row(segments: list[Segment], colour: bool) -> str:
    """Text is made safe here too, since parsing decodes `&#13;` and a link's `%1B`."""
    while segments and not segments[-1].text.strip(" "):
        segments.pop()
    if segments:
        segments[-1] = segments[-1]._replace(text=segments[-1].text.rstrip(" "))
    system = ColorSystem.EIGHT_BIT if colour else None
    return "".join(
        style.render(safe(text), color_system=system) if style else safe(text)
        for text, style, _ in segments
    )


class _Cut(NamedTuple):
    length: int
    inside: bool = False
    """Within a block, so no blank row follows."""
    reopen: str = ""
    """What the rest needs in front, to go on as the same kind of block."""


class MarkdownStream:
    """One message. `settle` gives rows that will not change, and `preview` those that may."""

    def __init__(self, colour: bool) -> None:
        self.drawn = False
        """Whether `settle` has given any rows."""
        self._colour = colour
        self._arrived: list[str] = []
        self._open = ""
        self._reopened = 0
        """How much at the start of `_open` has been shown before."""
        self._gap = False

    def feed(self, delta: str) -> None:
        self._arrived.append(safe(delta.replace("\r", "")))

    def settle(self, width: int, final: bool = False) -> list[str]:
        if not self._arrived and not final:
            return []
        arrived, taken = "".join(self._arrived), 0
        self._arrived.clear()
        rows: list[str] = []
        while True:
            room = MAX_OPEN - len(self._open)
            self._open += arrived[taken : taken + room]
            taken += room
            if cut := _cut(self._open):
                rows += self._take(cut, width, raw=len(arrived) - taken > MAX_BURST)
            if taken >= len(arrived):
                return rows + self._take(_Cut(len(self._open)), width) if final else rows

    def preview(self, width: int) -> list[str]:
        return self._spaced(_preview(self._open, width, self._colour))

    def _take(self, cut: _Cut, width: int, raw: bool = False) -> list[str]:
        text = self._open[: cut.length]
        if raw:
            rows = self._spaced(text[self._reopened :].rstrip("\n").split("\n"))
        else:
            rows = self._spaced(draw(text, width, self._colour))
        self._open, self._reopened = cut.reopen + self._open[cut.length :], len(cut.reopen)
        self.drawn = self.drawn or bool(rows)
        self._gap = self.drawn and not cut.inside
        return rows

    def _spaced(self, rows: list[str]) -> list[str]:
        return ["", *rows] if rows and self._gap else rows


_preview = functools.lru_cache(maxsize=1)(draw)


def _cut(text: str) -> _Cut | None:
    """Where `text` can be parted. Whole lines decide, as half a line could still mean anything."""
    lines = [line + "\n" for line in text.split("\n")[:-1]]
    tokens = _BLOCKS.parse("".join(lines))

    def before_last(level: int) -> int:
        starts = [token.map[0] for token in tokens if token.map and _starts(token, level)]
        return sum(map(len, lines[: starts[-1]])) if len(starts) > 1 else 0

    if length := before_last(level=0):
        return _Cut(length)
    if len(text) < MAX_OPEN:
        return None
    reopen = _reopening(tokens, lines)
    if tokens and tokens[0].tag in ("ul", "ol") and (length := before_last(level=1)):
        return _Cut(length, inside=True)
    # Each cut must make headway, even in a line that never ends.
    whole = sum(map(len, lines))
    length = next(end for end in (whole, text.rfind(" ") + 1, len(text)) if end > len(reopen))
    return _Cut(length, inside=True, reopen=reopen)


def _reopening(tokens: list[Token], lines: list[str]) -> str:
    """The opening of the table or the code fence that `lines` end inside, if any."""
    opening = ""
    last = next((token for token in reversed(tokens) if token.map), None)
    if last and tokens[0].type == "table_open" and tokens[0].map and lines[-1].strip():
        opening = "".join(lines[tokens[0].map[0] :][:2])
    elif last and last.type == "fence" and last.map:
        start = last.map[0]
        if last.content.count("\n") == len(lines) - start - 1:  # no line closes it
            fence = lines[start].lstrip(" ")
            indent = len(lines[start]) - len(fence)
            # A fence that is indented by four needs a list around it.
            margin = "- " * (indent // 2) if indent >= 4 else ""
            opening = margin.ljust(indent) + fence
    return opening if len(opening) < MAX_OPEN // 2 else ""
