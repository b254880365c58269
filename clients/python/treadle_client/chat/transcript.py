"""What the chat shows of a session: rows for the scrollback, and a live part below them."""

import itertools
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from treadle_client.chat.markdown import MarkdownStream
from treadle_client.messages import Json
from treadle_client.view import activity
from treadle_client.view.diff import diff
from treadle_client.view.questions import Question, Questions
from treadle_client.view.text import Line, dollars, one_line, paint, quoted

TAIL = 2000
"""Characters kept of reasoning, and of a running tool's output."""
MAX_DIFF = 24
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


@dataclass
class _Call:
    started: Json
    output: str = ""
    asked: bool = False


class Transcript:
    """Follows one session's events. It does no I/O."""

    def __init__(self, width: Callable[[], int], colour: bool) -> None:
        self.verbose = False
        """Show reasoning and whole tool results."""
        self._width = width
        self._colour = colour
        self._rows: list[str] = []
        self._after_blank = True
        self.reset()

    def reset(self) -> None:
        """Forget the session. Rows that are yet to be printed stay."""
        self.questions = Questions()
        self.run_id: str | None = None
        self.model: str | None = None
        self.mode: str | None = None
        self.spent: float | None = None
        """Dollars, in runs that have ended."""
        self._spending: float | None = None
        self._turn: activity.Turn | None = None
        """The last one that showed text."""
        self.steering: list[str] = []
        """Sent, but yet to join the run."""
        self._context: Json | None = None
        self._since = 0.0
        self._reply = MarkdownStream(self._colour)
        self._streaming = False
        self._reasoning: list[str] = []
        self._calls: dict[str, _Call] = {}
        self._progress = ""
        self._shown: Question | None = None

    def say(self, lines: Iterable[Line], spaced: bool = False) -> None:
        self._add(paint(lines, self._colour).split("\n")[:-1], spaced)

    def see(self, method: str, event: Json) -> None:
        self.questions.see(method, event)
        self._progress = ""
        match method:
            case "run/started":
                self.run_id, self._since = event["runId"], time.monotonic()
                self.say(activity.prompt_lines(event["prompt"]), spaced=True)
            case "run/steered":
                if (text := activity.prompt_text(event["prompt"])) in self.steering:
                    self.steering.remove(text)
                self.say(activity.prompt_lines(event["prompt"]), spaced=True)
            case "run/earlyHint" if event["hint"]["continue"]:
                self._hint(event["hint"])
            case "message/update":
                if event["kind"] == "text":
                    self._turn = activity.turn_of(event)
                self._text(event["kind"], event["delta"])
            case "message/replaced":
                self._replaced(event)
            case "tool/started":
                self.end_reply()
                self._calls[event["callId"]] = _Call(event)
            case "tool/output" if call := self._calls.get(event["callId"]):
                call.output = (call.output + event["delta"])[-TAIL:]
            case "tool/ended" if call := self._calls.pop(event["callId"], None):
                self._tool_ended(call, event["result"])
            case "turn/ended":
                self.end_reply()
                self.model, self._context = event["model"], event["context"]
                self._spending = _total(self._spending, event["usage"]["costUsd"])
            case "run/ended":
                self.end_reply()
                # The outcome also counts tasks and compaction, which are in no turn.
                self.spent = _total(self.spent, event["outcome"]["usage"]["costUsd"])
                self.run_id = self._spending = None
                self._calls.clear()
                self.say(activity.outcome_lines(event["outcome"]), spaced=True)
            case "session/notice" if activity.is_progress(event):
                self._progress = event["message"]
            case "session/notice":
                self.say(activity.notice_lines(event))
            case "session/changed":
                self.model = event.get("model", self.model)
                self.mode = event.get("mode", self.mode)
            case "session/rewound":
                self._context = None
                self.say([("yellow", "The conversation was rewound.")], spaced=True)

    def end_reply(self) -> None:
        self._end_reasoning()
        self._settle(final=True)
        self._streaming = False
        self._reply = MarkdownStream(self._colour)

    def take_rows(self) -> list[str]:
        """What is ready for the scrollback. A question goes there in full before it is asked."""
        self._settle()
        if (question := self.questions.first) and question is not self._shown:
            self._shown = question
            self.say(question.lines(), spaced=True)
            if call := self._calls.get(question.event.get("callId", "")):
                call.asked = True
        rows, self._rows = self._rows, []
        return rows

    @property
    def question(self) -> Question | None:
        """The open question, once it has been on the screen."""
        return self._shown if self._shown is self.questions.first else None

    def live_rows(self) -> list[str]:
        if self.question:
            return []
        lines: list[Line] = []
        if self._reasoning:
            thought = "".join(self._reasoning[-TAIL:])[-TAIL:]
            lines.append(("dim", "… " + " ".join(thought.split())[-(self._width() - 3) :]))
        for call in self._calls.values():
            lines.append(("cyan", f"○ {activity.call_title(call.started)}"))
            lines += quoted(call.output)[-5:]
        if self._progress:
            lines.append(("dim", one_line(self._progress)))
        lines += [("dim", f"> {one_line(text)} (joins the next turn)") for text in self.steering]
        preview = self._reply.preview(self._width())
        gap = [""] if preview and not self._reply.drawn and not self._after_blank else []
        return gap + preview + paint(lines, self._colour).split("\n")[:-1]

    def status(self) -> str:
        parts = [self.model, self.mode]
        if context := self._context:
            used, window = context["used"], context["window"]
            parts.append(f"context {used / window:.0%}" if window else f"context {used:,}")
        if (cost := _total(self.spent, self._spending)) is not None:
            parts.append(dollars(cost))
        if self.run_id and not self.questions.first:
            elapsed = time.monotonic() - self._since
            parts.insert(0, f"{SPINNER[int(elapsed * 10) % len(SPINNER)]} {elapsed:.0f}s")
        return " · ".join(filter(None, parts))

    def _add(self, rows: list[str], spaced: bool) -> None:
        if rows:
            self._rows += ["", *rows] if spaced and not self._after_blank else rows
            self._after_blank = not rows[-1]

    def _settle(self, final: bool = False) -> None:
        first = not self._reply.drawn
        self._add(self._reply.settle(self._width(), final), spaced=first)

    def _hint(self, hint: Json) -> None:
        if hint["stage"] == "synthesize" or (hint.get("estimate") or {}).get("costUsd"):
            self.say([("dim", activity.hint_text(hint))])

    def _text(self, kind: str, text: str) -> None:
        if kind == "text":
            self._end_reasoning()
            self._reply.feed(text)
            self._streaming = True
        elif text:
            self._reasoning.append(text)

    def _end_reasoning(self) -> None:
        if self._reasoning and self.verbose:
            self.say(quoted("".join(self._reasoning)), spaced=True)
        self._reasoning.clear()

    def _replaced(self, event: Json) -> None:
        if event["kind"] != "text":
            self._reasoning.clear()
            self._text(event["kind"], event["text"])
            return
        notice: list[Line] = [("yellow", activity.withdrawal(event, self._turn))]
        if self._streaming and activity.turn_of(event) == self._turn:
            self.say(notice if self._reply.drawn else [], spaced=True)
            self._reply = MarkdownStream(self._colour)
            self._text("text", event["text"])
        else:
            self.end_reply()
            self.say(notice, spaced=True)
            self._text("text", event["text"])
            self.end_reply()

    def _tool_ended(self, call: _Call, result: Json) -> None:
        failed, arguments = result["isError"], call.started["arguments"]
        title = activity.call_title(call.started)
        lines: list[Line] = [("red", f"✗ {title}") if failed else ("cyan", f"● {title}")]
        if call.started["name"] in ("edit", "write") and not failed:
            lines += [] if call.asked else self._change(arguments)
        elif self.verbose:
            lines += activity.result_lines(result, 1000)
        elif failed or call.started["name"] not in ("read", "grep", "glob", "fetch"):
            lines += activity.result_lines(result, 5)
        self.say(lines, spaced=True)

    def _change(self, arguments: Json) -> list[Line]:
        """An edit that needed no approval. Its arguments are excerpts, with no line numbers."""
        old: str = arguments.get("old", "")
        new: str = arguments.get("new") or arguments.get("content", "")
        changed = diff(*(text and text.removesuffix("\n") + "\n" for text in (old, new)))
        lines: list[Line] = [
            ("dim", "  …") if style == "cyan" else (style, f"  {text[:300]}")
            for style, text in itertools.islice(changed, 1, None if self.verbose else MAX_DIFF)
        ]
        return [*lines, ("dim", "  …")] if next(changed, None) else lines


def _total(one: float | None, other: float | None) -> float | None:
    return None if one is None and other is None else (one or 0) + (other or 0)
