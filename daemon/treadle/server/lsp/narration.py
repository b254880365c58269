"""One run, told with what every LSP editor has: progress, messages and questions."""

import contextlib
import functools
from collections.abc import Iterable

import anyio
import anyio.to_thread
from lsprotocol import types

from treadle.protocol.errors import Problem
from treadle.protocol.events import (
    Decision,
    Notice,
    PermissionRequested,
    PermissionResolved,
    ToolStarted,
    TurnStarted,
)
from treadle.protocol.outcome import Outcome
from treadle.rpc.peer import RemoteError
from treadle.server.lsp.editor import ANSWER_SECONDS, Editor
from treadle.server.lsp.pages import Pages
from treadle.sessions.entry import DELTAS, Entry
from treadle.sessions.feed import Follower
from treadle.sessions.session import Session
from treadle_client.view.activity import outcome_lines
from treadle_client.view.questions import Question
from treadle_client.view.text import Line, one_line, safe

MAX_MESSAGE = 300
"""A longer reply, or one of several lines, opens as a document where the editor can."""
MAX_QUESTION = 2000
MAX_CHECKED = 1000

_INFO, _WARNING = types.MessageType.Info, types.MessageType.Warning
_LEVELS = {"success": _INFO, "cancelled": _INFO, "failed": types.MessageType.Error}


def choices(question: PermissionRequested) -> dict[str, Decision]:
    always: dict[str, Decision] = {f"Always allow {safe(question.rule)}": "allow-always"}
    return {"Allow": "allow-once", **(always if question.rule else {}), "Deny": "deny"}


def words(lines: Iterable[Line]) -> str:
    return safe("\n".join(text for _, text in lines))


class Narration:
    """A `native` client has the run's events and can answer them, so it gets only the progress and
    dialogs that it has declared."""

    def __init__(
        self, editor: Editor, pages: Pages, session: Session, run_id: str, native: bool
    ) -> None:
        self._native = native
        self._dialogs = not native or editor.capability("window.showMessage") is not None
        self._editor = editor
        self._peer = editor.peer
        self._session = session
        self._run_id = run_id
        self._pages = pages
        self.token = f"treadle/{run_id}"
        self._doing = "Starting"
        self._begun = False
        self._asking: dict[str, anyio.CancelScope] = {}
        self._follower = Follower(self._peer.wire, self._see, session.feed.seq)

    async def tell(self) -> None:
        try:
            await self._session.feed.follow(self._follower)
            await self._begin()
            outcome = await self._session.outcome(self._run_id)
            await self._follower.caught_up()
        except Problem:  # the session was deleted, or the editor has left
            self._progress(types.WorkDoneProgressEnd())
            return
        finally:
            self._session.feed.unfollow(self._follower)
        self._progress(types.WorkDoneProgressEnd(message=outcome.status))
        if not self._native:
            await self._conclude(outcome)

    def cancel(self) -> None:
        self._session.cancel(self._run_id)

    async def _begin(self) -> None:
        if self._editor.capability("window.workDoneProgress"):
            params = types.WorkDoneProgressCreateParams(self.token)
            with contextlib.suppress(RemoteError), anyio.move_on_after(ANSWER_SECONDS):
                await self._peer.request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, params)
                self._begun = True
        self._progress(
            types.WorkDoneProgressBegin(title="treadle", cancellable=True, message=self._doing)
        )

    def _progress(self, value: object) -> None:
        if self._begun:
            self._peer.notify(types.PROGRESS, {"token": self.token, "value": value})

    def _report(self, doing: str) -> None:
        self._doing = safe(one_line(doing, 100))
        self._progress(types.WorkDoneProgressReport(cancellable=True, message=self._doing))

    def _see(self, entry: Entry) -> None:
        if entry.method in DELTAS or entry.event.run_id != self._run_id:
            return
        match event := entry.event:
            case TurnStarted():
                self._report("Thinking")
            case ToolStarted():
                self._report(event.title or event.name)
            case Notice(level="info"):
                self._report(event.message)
            case Notice() if not self._native:
                self._editor.say(_WARNING, safe(event.message))
            case PermissionRequested():
                self._report(f"Waiting for approval: {event.title}")
                scope = self._asking[event.permission_id] = anyio.CancelScope()
                if self._dialogs:
                    self._editor.spawn(functools.partial(self._ask, event, scope))
            case PermissionResolved() if event.permission_id in self._asking:
                self._asking.pop(event.permission_id).cancel()
                self._report("Working")

    async def _ask(self, question: PermissionRequested, scope: anyio.CancelScope) -> None:
        """Dismissing it denies, unless `native`. It is withdrawn once it is answered elsewhere."""
        with scope:
            whole = await anyio.to_thread.run_sync(_in_full, question)
            title, offered = safe(one_line(question.title)), choices(question)
            message = whole
            if len(whole) > MAX_QUESTION:
                shown = await self._pages.show(whole, "diff")
                rest = "The document that has opened" if shown else "`treadle attach`"
                message = f"{title}\nIt is too long for a message. {rest} shows all of it."
            actions = [types.MessageActionItem(label) for label in offered]
            params = types.ShowMessageRequestParams(_WARNING, f"treadle: {message}", actions)
            try:
                answer = await self._peer.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params)
            except RemoteError:  # Helix has no such dialog, and one line for messages
                if self._native:
                    return
                if message is whole and whole != title:
                    await self._pages.show(whole, "diff")
                self._editor.say(_WARNING, f"Answer in the code actions: {title}")
                return
            chosen = answer.get("title") if isinstance(answer, dict) else None
            if decision := offered.get(str(chosen), None if self._native else "deny"):
                self._session.approvals.answer(question.permission_id, decision)

    async def _conclude(self, outcome: Outcome) -> None:
        reply = safe(outcome.reply.replace("\r\n", "\n").strip())
        long = len(reply) > MAX_MESSAGE or "\n" in reply
        # After a change, the code is what the user wants to see.
        if long and not outcome.changed_files and await self._pages.show(reply, "md"):
            reply = ""
        parts = [reply, *(safe(text) for _, text in outcome_lines(outcome.model_dump()))]
        if any(self._is_behind(name) for name in outcome.changed_files[:MAX_CHECKED]):
            parts.insert(1, "Reload to see it")
        self._editor.say(_LEVELS.get(outcome.status, _WARNING), " · ".join(filter(None, parts)))

    def _is_behind(self, name: str) -> bool:
        """Not every editor watches its files."""
        buffers = self._editor.buffers_of(self._session.workspace / name)
        return any(buffer.outdated() and not buffer.modified() for buffer in buffers)


def _in_full(question: PermissionRequested) -> str:
    return words(Question(question.model_dump()).lines()).removeprefix("? ")
