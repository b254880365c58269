"""Prints a run as it goes: the reply on stdout, and activity on stderr."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable

from treadle_client.cli.output import write
from treadle_client.messages import Json
from treadle_client.view import activity
from treadle_client.view.text import Line, has_colour, one_line, paint, quoted, safe

MAX_HELD = 8192
"""Characters of a tool's output that are held back while its line is unfinished."""


class Printer:
    """Text is gathered until `flush`, so that a burst of events costs one write."""

    def __init__(self, args: Namespace, prompts: bool = False, output_only: bool = False) -> None:
        self._json: bool = args.json
        self._quiet: bool = args.quiet
        self._verbose: bool = args.verbose
        self._prompts = prompts
        self._output_only = output_only
        self._exact = not sys.stdout.isatty()
        self._colour = has_colour(sys.stderr)
        self._redraws = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._one_screen = os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        self._unsent: list[str] = []
        self._turn: activity.Turn | None = None
        """The last one whose text was printed."""
        self._mid_reply = False
        self._mid_screen = False
        self._progress_shown = False
        self._asked = False
        self._streamed: dict[str, str | None] = {}
        """The unfinished line of each call whose output is shown; None before its first."""

    def event(self, message: Json) -> None:
        if self._json:
            self._unsent.append(json.dumps(message, separators=(",", ":")) + "\n")
            return
        event = message["params"]
        match message["method"]:
            case "message/update" if event["kind"] == "text":
                self._turn = activity.turn_of(event)
                self._reply(event["delta"])
            case "message/replaced" if event["kind"] == "text" and not self._output_only:
                self._end_reply()
                # On stdout, or whoever reads only that would take the old text for the reply.
                self._reply(f"[{activity.withdrawal(event, self._turn)}]\n{event['text']}")
            case "run/started" | "run/steered" as method:
                if self._prompts or method == "run/steered":
                    self._note(activity.prompt_lines(event["prompt"]))
            case "run/earlyHint" if event["hint"]["continue"]:
                self._note([("dim", activity.hint_text(event["hint"]))])
            case "tool/started":
                self._end_reply()
                self._note([("cyan", f"● {activity.call_title(event)}")])
                if self._verbose or event["origin"] == "verify":
                    self._streamed[event["callId"]] = None
            case "tool/output" if event["callId"] in self._streamed:
                self._tool_output(event["callId"], event["delta"])
            case "tool/ended":
                self._tool_ended(event["callId"], event["result"])
            case "permission/requested":
                self._asked = True
            case "turn/ended":
                self._end_reply()
            case "session/notice":
                self._notice(event)
            case "session/rewound":
                self._note([("yellow", "Runs above were undone.")])
            case "run/ended":
                self._ended(event["outcome"])

    def say(self, lines: Iterable[Line], then: str = "") -> None:
        """Print on stderr, on a line of its own."""
        self.flush()
        start = "\n" if self._mid_screen else "\r\x1b[K" if self._progress_shown else ""
        self._mid_screen = self._progress_shown = False
        write(sys.stderr, start + paint(lines, self._colour) + then)

    def flush(self) -> None:
        if self._unsent:
            text, self._unsent = "".join(self._unsent), []
            write(sys.stdout, text)

    def _note(self, lines: list[Line]) -> None:
        if lines and not self._quiet:
            self.say(lines)

    def _reply(self, text: str) -> None:
        if text and not self._output_only:
            if self._progress_shown:
                self.say([])
            self._unsent.append(text if self._exact else safe(text.replace("\r", "")))
            self._mid_reply = not text.endswith("\n")
            self._mid_screen = self._mid_reply and self._one_screen

    def _end_reply(self) -> None:
        if self._mid_reply:
            self._reply("\n")

    def _tool_output(self, call_id: str, delta: str) -> None:
        text = (self._streamed[call_id] or "") + delta
        end = len(text) if len(text) - text.rfind("\n") > MAX_HELD else text.rfind("\n") + 1
        self._streamed[call_id] = text[end:]
        self._note(quoted(text[:end]))

    def _tool_ended(self, call_id: str, result: Json) -> None:
        shown = call_id in self._streamed
        rest = self._streamed.pop(call_id, None)
        if rest is not None:
            self._note(quoted(rest) + ([("red", "  failed")] if result["isError"] else []))
        elif shown or result["isError"]:
            self._note(activity.result_lines(result, 40 if shown else 4))

    def _notice(self, notice: Json) -> None:
        if self._quiet and notice["level"] == "info":
            return
        if activity.is_progress(notice) and self._redraws:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            self.say([], then=one_line(safe(notice["message"]), width - 1))
            self._progress_shown = True
        else:
            self.say(activity.notice_lines(notice))

    def _ended(self, outcome: Json) -> None:
        self._end_reply()
        if self._output_only and outcome["status"] == "success":
            self._unsent.append(json.dumps(outcome.get("output")) + "\n")
        denials = (denial["rule"] or denial["tool"] for denial in outcome["denied"])
        lines: list[Line] = [("yellow", f"Denied: {rule}") for rule in dict.fromkeys(denials)]
        if lines and not self._asked:
            lines.append(
                ("dim", "`--allow RULE` spares a question. Deny rules and guards still win.")
            )
        if not self._quiet or outcome["status"] != "success":
            lines += activity.outcome_lines(outcome)
        self.say(lines)
