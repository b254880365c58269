"""What has started and not ended, as a fold over events, and the events that would end it.

A cancel and a crash are closed by this same code.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from treadle.agent.records import Replied
from treadle.agent.stop import ACTIONS
from treadle.models.base import ToolCall
from treadle.protocol import events as e
from treadle.protocol.content import ToolResult
from treadle.protocol.outcome import Outcome, Usage
from treadle.sessions.entry import FileKept

OUTPUT_KEPT = 8000
INTERRUPTED = "The daemon stopped during this run."


@dataclass
class _Call:
    started: e.ToolStarted
    output: str = ""


class Unfinished:
    def __init__(self) -> None:
        self.run_id: str | None = None
        self.turn: int | None = None
        self._texts: dict[e.Kind, list[str]] = {}
        self._index = -1
        self._replied = False
        self._planned: dict[str, ToolCall] = {}
        self._calls: dict[str, _Call] = {}
        self.questions: dict[str, e.PermissionRequested] = {}
        self._turn_usage = Usage()
        self._usage = Usage()
        self._files: set[str] = set()

    def text(self, kind: e.Kind = "text") -> str:
        """The latest turn's."""
        parts = self._texts.setdefault(kind, [])
        parts[:] = ["".join(parts)]
        return parts[0]

    def apply(self, event: e.Event) -> None:
        match event:
            case e.MessageUpdate():
                self._texts.setdefault(event.kind, []).append(event.delta)
            case e.ToolOutput() if call := self._calls.get(event.call_id):
                call.output = (call.output + event.delta)[-OUTPUT_KEPT:]
            case e.TurnStarted():
                self.turn = self._index = event.index
                self._texts, self._turn_usage, self._replied = {}, Usage(), False
            case Replied():
                self._replied = True
                self._planned, self._turn_usage = {c.id: c for c in event.calls}, event.usage
            case e.ToolStarted():
                self._planned.pop(event.call_id, None)
                self._calls[event.call_id] = _Call(event)
            case e.ToolEnded():
                self._calls.pop(event.call_id, None)
            case e.TurnEnded():
                self.turn, self._usage = None, self._usage + event.usage
            case e.MessageReplaced() if (event.run_id, event.index) == (self.run_id, self._index):
                self._texts[event.kind] = [event.text]
            case e.PermissionRequested():
                self.questions[event.permission_id] = event
            case e.PermissionResolved():
                self.questions.pop(event.permission_id, None)
            case FileKept():
                self._files.add(event.path)
            case e.RunStarted() | e.RunEnded():
                self.run_id = event.run_id if isinstance(event, e.RunStarted) else None
                self._index, self._texts, self._usage, self._files = -1, {}, Usage(), set()

    def close_call(self, call_id: str, why: str) -> Iterator[e.Event]:
        """Each event must be applied before the next is drawn."""
        asked = [q for q in self.questions.values() if q.call_id == call_id]
        began = not asked
        yield from map(lapse, asked)
        if plan := self._planned.get(call_id):
            began = False
            yield e.ToolStarted(
                run_id=self.run_id,
                call_id=call_id,
                name=plan.name,
                arguments=plan.arguments,
                origin="model",
                title=plan.name,
            )
        if call := self._calls.get(call_id):
            text = f"Not started: {why}."
            if began:
                text = f"Interrupted: {why}. The call may have had part or all of its effect."
                text += f"\nIts last output:\n{call.output}" if call.output else ""
            yield e.ToolEnded(
                run_id=call.started.run_id,
                call_id=call_id,
                name=call.started.name,
                result=ToolResult.error(text),
            )

    def close_all(self) -> Iterator[e.Event]:
        """After a crash."""
        run_id, index = self.run_id, self.turn
        if index is not None and not self._replied:
            for kind in ("reasoning", "text"):  # clients may have seen more than was stored
                yield e.MessageReplaced(run_id=run_id, index=index, kind=kind, text=self.text(kind))
        for call_id in [*self._calls, *self._planned]:
            yield from self.close_call(call_id, "the daemon stopped")
        yield from map(lapse, list(self.questions.values()))
        if index is not None:
            yield e.TurnEnded(
                run_id=run_id,
                index=index,
                message=self.text(),
                model="",
                usage=self._turn_usage,
                context=e.Context(used=0, window=None),
            )
        if run_id is not None:
            outcome = Outcome(
                status="failed",
                reason="interrupted",
                message=INTERRUPTED,
                suggested_action=ACTIONS["interrupted"],
                reply=self.text(),
                changed_files=sorted(path for path in self._files if not path.startswith("/")),
                turns=self._index + 1,
                usage=self._usage,
            )
            yield e.RunEnded(run_id=run_id, outcome=outcome)


def lapse(question: e.PermissionRequested) -> e.PermissionResolved:
    return e.PermissionResolved(
        run_id=question.run_id, permission_id=question.permission_id, decision="deny"
    )
