"""Tool calls as an ACP client shows them: kind, place, running output, diff and result."""

import asyncio
import re
from dataclasses import dataclass

from treadle.protocol.base import Json
from treadle.protocol.content import Content, FileChange, Text
from treadle.protocol.events import ToolEnded, ToolOutput, ToolStarted
from treadle.server.acp.outlet import Outlet, text_block
from treadle.sessions.entry import Entry, FileKept

KINDS = {
    "read": "read",
    "diagnostics": "read",
    "write": "edit",
    "edit": "edit",
    "grep": "search",
    "glob": "search",
    "bash": "execute",
    "job": "execute",
    "fetch": "fetch",
    "task": "think",
}
# ACP can only replace a call's content, so running output is a bounded tail, sent now and then.
TAIL_CHARACTERS = 8000
OUTPUT_SECONDS = 0.1


@dataclass
class _Open:
    started: ToolStarted
    tail: str = ""
    timer: asyncio.TimerHandle | None = None


class Calls:
    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._open: dict[str, _Open] = {}

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._open

    def describe(self, tool: str, title: str, arguments: Json) -> Json:
        fields: Json = {
            "title": title or tool,
            "kind": KINDS.get(tool, "other"),
            "rawInput": arguments,
        }
        path, line = arguments.get("path"), arguments.get("offset")
        if tool in KINDS and isinstance(path, str) and not path.startswith("~"):
            place: Json = {"path": self._outlet.path(path)}
            if type(line) is int and 0 < line < 2**32:
                place["line"] = line
            fields["locations"] = [place]
        return fields

    def diff(self, change: FileChange) -> Json:
        return {"type": "diff", **change.model_dump(), "path": self._outlet.path(change.path)}

    def update(self, call_id: str, **fields: object) -> None:
        self._outlet.send("tool_call_update", toolCallId=call_id, **fields)

    def started(self, event: ToolStarted) -> None:
        self._open[event.call_id] = _Open(event)
        fields = self.describe(event.name, event.title, event.arguments)
        self._outlet.send("tool_call", toolCallId=event.call_id, status="in_progress", **fields)

    def output(self, event: ToolOutput) -> None:
        if call := self._open.get(event.call_id):
            call.tail = (call.tail + event.delta)[-TAIL_CHARACTERS:]
            loop = asyncio.get_running_loop()
            call.timer = call.timer or loop.call_later(OUTPUT_SECONDS, self._show_tail, call)

    def _show_tail(self, call: _Open) -> None:
        call.timer = None
        self.update(call.started.call_id, content=[_shown(Text(text=call.tail))])

    def ended(self, event: ToolEnded) -> None:
        if event.call_id not in self._open:  # the client resumed in the middle of it
            self.started(
                ToolStarted(call_id=event.call_id, name=event.name, arguments={}, origin="model")
            )
        call, result = self._open.pop(event.call_id), event.result
        if call.timer:
            call.timer.cancel()
        change = None if result.is_error else self._change(call.started, event.seq)
        content = [*([self.diff(change)] if change else ()), *map(_shown, result.content)]
        raw = {"rawOutput": result.structured_content} if result.structured_content else {}
        status = "failed" if result.is_error else "completed"
        self.update(event.call_id, status=status, content=content, **raw)

    def _change(self, call: ToolStarted, end: int) -> FileChange | None:
        match call.name, call.arguments:
            case "edit", {"path": str(path), "old": str(old), "new": str(new)}:
                return FileChange(path=path, old_text=old, new_text=new)
            case "write", {"content": str(new)}:
                return self._written(call.seq, end, new)
        return None

    def _written(self, start: int, end: int, new: str) -> FileChange | None:
        """What a file held before `write` is known only from the copy that was kept for undo."""
        session, services = self._outlet.session, self._outlet.session.services
        # Asking for ends too keeps the page, and so the search, near this call.
        rows = services.journal.events(session.row, start, (FileKept.method, ToolEnded.method))
        kept = Entry(*rows[0]).event if rows and rows[0].seq < end else None
        if not isinstance(kept, FileKept):
            return None
        old = None
        if kept.before:
            try:
                data = services.snapshots.get(session.id, kept.before)
            except OSError:
                return None
            old = services.secrets.redact(data.decode("utf-8-sig", "replace"))
        return FileChange(path=kept.path, old_text=old, new_text=new)

    def close(self) -> None:
        for call in self._open.values():
            if call.timer:
                call.timer.cancel()


def _shown(part: Content) -> Json:
    return {
        "type": "content",
        "content": text_block(fenced(part.text)) if isinstance(part, Text) else part,
    }


def fenced(text: str) -> str:
    """Editors render content as Markdown, and a tool's output must stay text."""
    fence = "`" + max(re.findall("```+", text), key=len, default="``")
    return f"{fence}\n{text.removesuffix(chr(10))}\n{fence}"
