"""Turns a session's events into ACP's updates, in replay and live alike."""

from collections.abc import Callable

from treadle.protocol import events as e
from treadle.protocol.base import encode
from treadle.protocol.content import Text
from treadle.protocol.outcome import Outcome
from treadle.server.acp.calls import Calls
from treadle.server.acp.outlet import Outlet, quoted
from treadle.server.acp.questions import Questions
from treadle.sessions.entry import Entry

HINT = b"_treadle/earlyHint"


class View:
    def __init__(self, outlet: Outlet, on_change: Callable[[], None]) -> None:
        """`on_change` hears that the session's mode or model is now another."""
        self._outlet = outlet
        self._on_change = on_change
        self._send = outlet.client.wire.send
        self._session = session = outlet.session
        self._calls = Calls(outlet)
        self._questions = Questions(outlet, self._calls)
        self._turn: tuple[str | None, int] | None = None
        self._messages: dict[e.Kind, tuple[bytes, list[str]]] = {}
        """For each kind in this turn: its chunks' template, and the text that was sent."""
        self._title = ""
        self._spent = session.row.usage
        self._context: e.Context | None = None
        self._undone: set[str] = set()

    def begin_replay(self) -> None:
        journal = self._session.services.journal
        self._undone = {run.id for run in journal.rewound_runs(self._session.row)}

    def go_live(self) -> None:
        self._outlet.live, self._undone = True, set()
        self._questions.ask_pending()

    def report(self) -> None:
        """The state that a replay leaves out."""
        self.report_title()
        self._report_usage()

    def close(self) -> None:
        self._calls.close()
        self._questions.close()

    def deliver(self, entry: Entry) -> None:
        event, outlet = entry.event, self._outlet
        if event.run_id in self._undone:
            return
        if type(event) is e.MessageUpdate:
            template, sent = self._messages.get(event.kind) or self._begin(event)
            sent.append(event.delta)
            self._send(template % encode(event.delta))
            return
        match event:
            case e.ToolStarted():
                self._calls.started(event)
            case e.ToolOutput():
                self._calls.output(event)
            case e.ToolEnded():
                self._calls.ended(event)
            case e.TurnStarted():
                self._turn, self._messages = (event.run_id, event.index), {}
            case e.TurnEnded():
                self._spent, self._context = self._spent + event.usage, event.context
                self._report_usage()
            case e.RunStarted():
                self._run_started(event)
            case e.RunSteered():
                self._echo(event)
            case e.RunEnded():
                self._run_ended(event)
            case e.MessageReplaced():
                self._replaced(event)
            case _ if not outlet.live:
                pass
            case e.EarlyHint():
                outlet.client.notify_encoded(HINT, entry.params)
            case e.PermissionRequested():
                self._questions.ask(event)
            case e.PermissionResolved():
                self._questions.resolved(event)
            case e.Notice():
                outlet.notice(event.level, event.message)
            case e.SessionChanged():
                self._changed(event)
            case e.SessionRewound():
                files = f" Restored: {', '.join(event.restored)}." if event.restored else ""
                outlet.say(quoted(f"Undone, and no longer shown to the model.{files}"))

    def _begin(self, event: e.MessageUpdate | e.MessageReplaced) -> tuple[bytes, list[str]]:
        self._turn = event.run_id, event.index
        message_id = f"{event.run_id}-{event.index}-{event.kind}"
        self._messages[event.kind] = self._outlet.template(event.kind, message_id), []
        return self._messages[event.kind]

    def _replaced(self, event: e.MessageReplaced) -> None:
        """ACP can't take text back."""
        text, withdrawn = event.text, quoted("The text above was withdrawn.")
        if self._turn != (event.run_id, event.index):
            self._outlet.say(f"{quoted('An earlier reply was replaced.')}\n\n{text}", event.kind)
            return
        template, sent = self._messages.get(event.kind) or self._begin(event)
        shown = "".join(sent)
        rest = text[len(shown) :] if text.startswith(shown) else f"\n\n{withdrawn}\n\n{text}"
        sent[:] = [text]
        if rest:
            self._send(template % encode(rest))

    def _run_started(self, event: e.RunStarted) -> None:
        self._turn, self._messages = None, {}
        if not self._awaited(event):
            self._echo(event)
        self.report_title()

    def _run_ended(self, event: e.RunEnded) -> None:
        counted, self._spent = self._spent.cost_usd, self._session.row.usage
        if counted != self._spent.cost_usd:  # tasks and compaction are in no turn
            self._report_usage()
        outcome = event.outcome
        answered = self._awaited(event) and (
            outcome.status == "failed" or outcome.reason == "requested"
        )
        self._outlet.prompted.discard(event.run_id or "")
        if outcome.status != "success" and not answered:
            self._outlet.say(quoted(explained(outcome)))

    def _awaited(self, event: e.Event) -> bool:
        return self._outlet.live and event.run_id in self._outlet.prompted

    def _echo(self, event: e.RunStarted | e.RunSteered) -> None:
        prompt = event.prompt
        for block in [Text(text=prompt)] if isinstance(prompt, str) else prompt:
            self._outlet.send("user_message_chunk", messageId=f"prompt-{event.seq}", content=block)

    def _changed(self, event: e.SessionChanged) -> None:
        if event.deleted:
            self._outlet.say(quoted("This session was deleted."))
        else:
            self.report_title()
            if event.mode:
                self._outlet.send("current_mode_update", currentModeId=event.mode)
            self._on_change()

    def report_title(self) -> None:
        if self._outlet.live and self._title != self._session.row.title:
            self._title = self._session.row.title
            self._outlet.send("session_info_update", title=self._title or None)

    def _report_usage(self) -> None:
        """ACP has no way to say that the window is unknown."""
        if self._outlet.live and (context := self._context) and context.window:
            usd = self._spent.cost_usd
            cost = None if usd is None else {"amount": usd, "currency": "USD"}
            self._outlet.send("usage_update", used=context.used, size=context.window, cost=cost)


def explained(outcome: Outcome) -> str:
    said = outcome.message or f"The run ended as {outcome.status}."
    return f"{said}\n\n{outcome.suggested_action}" if outcome.suggested_action else said
