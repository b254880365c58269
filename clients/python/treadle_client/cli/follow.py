"""Follows a run to its outcome, putting its questions to the person at the terminal."""

import os
import select
import sys
import termios
import time

from treadle_client.cli.link import Link
from treadle_client.cli.output import Failure
from treadle_client.cli.printer import Printer
from treadle_client.messages import Json
from treadle_client.view.questions import Question, Questions, Request

EXIT_STATUSES = {"success": 0, "failed": 1, "blocked": 3, "needs-human-check": 4, "cancelled": 130}
LAST_WORDS_SECONDS = 0.05


def keyboard(stdin_is_spent: bool = False) -> int | None:
    """The descriptor on which a person can answer, if there is one. A background job has none."""
    if not sys.stderr.isatty() or not (stdin_is_spent or os.isatty(0)):
        return None
    try:
        terminal = 0 if os.isatty(0) else os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        return None
    try:
        return terminal if os.tcgetpgrp(terminal) == os.getpgrp() else None
    except OSError:  # not our controlling terminal, so job control does not apply
        return terminal


class Follower:
    def __init__(
        self, link: Link, printer: Printer, keys: int | None, ask_above: float | None = None
    ) -> None:
        self.questions = Questions()
        self.outcome: Json | None = None
        """Of the last run that was seen to end."""
        self._link = link
        self._printer = printer
        self._keys = keys
        self._ask_above = ask_above
        self._asked: Question | None = None

    def see(self, message: Json) -> None:
        method, event = message["method"], message["params"]
        self.questions.see(method, event)
        if self._asked and self._asked is not self.questions.first:
            self._asked = None
            self._printer.say([("dim", "(no longer open)")] if self._keys is not None else [])
        self._printer.event(message)
        if method == "run/ended":
            self.outcome = event["outcome"]
        elif event.get("deleted"):
            raise Failure("The session was deleted.")

    def follow(self, run_id: str | None, events: list[Json] | None = None) -> int:
        """Return the exit status of that run; with no id, of the next one to end."""
        self.outcome = None
        while True:
            for message in events or self._link.take_events():
                if run_id is None or message["params"].get("runId", run_id) == run_id:
                    self.see(message)
                    if self.outcome:
                        return self.finish()
            events = None
            self._printer.flush()
            self._ask()
            self._wait()

    def hear_out(self) -> None:
        """No run waits for its observers, so their notices on its end come just after it."""
        deadline = time.monotonic() + LAST_WORDS_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._link.fileno()], [], [], left)[0]:
                self._link.receive()
        for message in self._link.take_events():
            if message["method"] == "session/notice" and "runId" not in message["params"]:
                self._printer.event(message)
        self._printer.flush()

    def finish(self) -> int:
        self._printer.flush()
        return EXIT_STATUSES[self.outcome["status"]] if self.outcome else 0

    def _ask(self) -> None:
        question = self.questions.first
        if question is None or self._asked:
            return
        if question.costs_at_most(self._ask_above):
            self._send(question, question.answer("allow-once"))
        elif self._keys is not None:
            self._asked = question
            self._printer.say(question.lines())
            self._prompt(question, self._keys)
        elif self._ask_above is not None and "estimate" in (question.hint or ()):
            why = "The estimate is not within --ask-above, and there is no terminal to ask on."
            self._printer.say([("yellow", why)])
            self._send(question, question.answer("deny"))
        else:
            self._asked = question
            session_id = question.event["sessionId"]
            how = f"Waiting for `treadle approve {session_id}` or `treadle deny {session_id}`."
            self._printer.say([*question.lines(), ("dim", how)])

    def _prompt(self, question: Question, keys: int) -> None:
        termios.tcflush(keys, termios.TCIFLUSH)  # what was typed before the question is no answer
        self._printer.say([("dim", question.choices())], then="> ")

    def _wait(self) -> None:
        question, keys = self._asked, self._keys
        daemon = self._link.fileno()
        if not question or keys is None or daemon in select.select([daemon, keys], [], [])[0]:
            self._link.receive()
        elif request := question.typed(os.read(keys, 4096).decode(errors="replace") or "n"):
            self._send(question, request)
            self._ask()
        else:
            self._prompt(question, keys)

    def _send(self, question: Question, request: Request) -> None:
        self._link.post(*request)
        self.questions.close(question)
        self._asked = None
