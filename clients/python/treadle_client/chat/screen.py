"""The bottom of the terminal: the live part of a run, the input and the status line.

Everything else goes to the terminal's own scrollback, where it can be searched and copied.
"""

import os
import sys
from collections.abc import Callable

from prompt_toolkit import ANSI, Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import (
    AnyContainer,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar, TextArea

from treadle_client.chat.transcript import Transcript
from treadle_client.view.questions import DECISIONS
from treadle_client.view.text import has_colour, safe

FRAME = 1 / 30
MAX_INPUT_ROWS = 10
# A terminal that knows these shows a frame at once, with no flicker. Others ignore them.
BEGIN_FRAME, END_FRAME = "\x1b[?2026h", "\x1b[?2026l"

STYLE = Style.from_dict(
    {
        "quiet": "ansibrightblack",
        "asking": "ansiyellow",
        "prompt": "ansicyan bold",
        "completion-menu": "bg:default default",
        "completion-menu.completion.current": "bg:default default reverse",
        "completion-menu.meta.completion": "bg:default ansibrightblack",
        "completion-menu.meta.completion.current": "bg:default default",
    }
)


class Screen:
    def __init__(self, history: History, keys: KeyBindingsBase, advice: Callable[[], str]) -> None:
        # The layout never needs the cursor's position, and asking for it can stall for seconds.
        self._output = Vt100_Output.from_pty(sys.stdout, os.environ.get("TERM"))
        self._output.enable_cpr = False
        self.transcript = Transcript(self._width, has_colour(sys.stdout))
        self._live: list[str] = []
        search = SearchToolbar()
        self.input = TextArea(
            prompt=[("class:prompt", "> ")],
            history=history,
            search_field=search,
            height=Dimension(min=1, max=MAX_INPUT_ROWS),
            dont_extend_height=True,
        )
        rows = FormattedTextControl(lambda: ANSI("\n".join(self._live).expandtabs(4)))
        live = Window(rows, dont_extend_height=True)
        parts: list[AnyContainer] = [
            ConditionalContainer(live, Condition(lambda: bool(self._live))),
            Window(height=1),  # a rule would leave debris when a narrowed terminal rewraps it
            ConditionalContainer(
                _text("class:asking", self._choices, wrap=True),
                Condition(lambda: self.transcript.question is not None),
            ),
            self.input,
            search,
            CompletionsMenu(max_height=8),
            _text("class:quiet", lambda: f"{self.transcript.status()}  {advice()}".strip()),
        ]
        self.app: Application[None] = Application(
            Layout(HSplit(parts, align=VerticalAlign.TOP), focused_element=self.input),
            style=STYLE,
            key_bindings=keys,
            output=self._output,
            erase_when_done=True,
            min_redraw_interval=FRAME,
            before_render=self._before_render,
            after_render=lambda _: self._write(END_FRAME),
        )

    def _width(self) -> int:
        return self._output.get_size().columns - 1

    def _choices(self) -> str:
        question = self.transcript.question
        return question.choices() if question else ""

    def _before_render(self, app: Application[None]) -> None:
        self._output.write_raw(BEGIN_FRAME)
        asked = self.transcript.question
        rows = self.transcript.take_rows()
        question = self.transcript.question
        if question and question is not asked and self.input.text.strip().lower() in DECISIONS:
            self.input.buffer.reset()  # what was typed before the question is no answer
        if rows:
            app.renderer.erase()
            self._write("\n".join([*rows, ""]))
        room = self._output.get_size().rows - min(self.input.document.line_count, MAX_INPUT_ROWS)
        self._live = self.transcript.live_rows()[-max(room - 4, 1) :]

    def _write(self, text: str) -> None:
        self._output.write_raw(text)
        self._output.flush()


def _text(style: str, text: Callable[[], str], wrap: bool = False) -> Window:
    control = FormattedTextControl(lambda: [(style, safe(text()))])
    return Window(control, dont_extend_height=True, wrap_lines=wrap)
