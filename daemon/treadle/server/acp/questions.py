"""Puts a session's questions to an ACP client, and takes back those answered elsewhere."""

import contextlib
from dataclasses import dataclass, field

import anyio

from treadle.protocol.base import Json
from treadle.protocol.errors import Problem
from treadle.protocol.events import Decision, PermissionRequested, PermissionResolved
from treadle.rpc.peer import Disconnected, RemoteError
from treadle.server.acp.calls import Calls
from treadle.server.acp.outlet import Outlet

KINDS: dict[Decision, str] = {
    "allow-once": "allow_once",
    "allow-always": "allow_always",
    "deny": "reject_once",
}


@dataclass
class _Asked:
    wait: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    shown_as: str | None = None
    """The tool call that shows it, once it has been put."""


class Questions:
    def __init__(self, outlet: Outlet, calls: Calls) -> None:
        self._outlet = outlet
        self._calls = calls
        self._asked: dict[str, _Asked] = {}

    def ask_pending(self) -> None:
        for question in self._outlet.session.approvals.pending:
            self.ask(question)

    def ask(self, question: PermissionRequested) -> None:
        """A client that is catching up is not asked what has since been answered."""
        if question.permission_id in self._outlet.session.unfinished.questions:
            asked = self._asked[question.permission_id] = _Asked()
            self._outlet.client.tasks.start_soon(self._put, question, asked)

    def resolved(self, event: PermissionResolved) -> None:
        if asked := self._asked.pop(event.permission_id, None):
            asked.wait.cancel()
            denied = event.decision == "deny"
            if asked.shown_as == event.permission_id:
                self._calls.update(asked.shown_as, status="failed" if denied else "completed")
            elif asked.shown_as and not denied:
                self._calls.update(asked.shown_as, status="in_progress")

    async def _put(self, question: PermissionRequested, asked: _Asked) -> None:
        if asked.wait.cancel_called:
            return
        outlet, calls = self._outlet, self._calls
        # A task's call, or a plugin's question, is no call that this client has been shown.
        known = question.call_id in calls
        asked.shown_as = question.call_id if known else question.permission_id
        call = calls.describe(question.tool, question.title, question.arguments)
        call |= {"toolCallId": asked.shown_as, "status": "pending"}
        if question.changes:
            call["content"] = [calls.diff(change) for change in question.changes]
        if not known:
            outlet.send("tool_call", **call)
        params = {"sessionId": outlet.session.id, "toolCall": call, "options": _options(question)}
        with asked.wait, contextlib.suppress(Disconnected):
            try:
                answer = await outlet.client.request("session/request_permission", params)
            except RemoteError:
                answer = None
            with contextlib.suppress(Problem):  # another client was first
                self._settle(question, answer)

    def _settle(self, question: PermissionRequested, answer: object) -> None:
        """A client that only watches a run, and gives no answer, leaves the question to others."""
        session, own = self._outlet.session, question.run_id in self._outlet.prompted
        match answer:
            case {
                "outcome": {
                    "outcome": "selected",
                    "optionId": "allow-once" | "allow-always" | "deny" as decision,
                }
            }:
                session.approvals.answer(question.permission_id, decision)
            case {"outcome": {"outcome": "cancelled"}} if own:
                session.cancel(question.run_id)
            case _ if own:
                session.approvals.answer(question.permission_id, "deny", "the editor can't ask.")

    def close(self) -> None:
        for asked in self._asked.values():
            asked.wait.cancel()


def _options(question: PermissionRequested) -> list[Json]:
    names: dict[Decision, str] = {
        "allow-once": "Allow",
        "allow-always": question.rule and f"Allow {question.rule} for this session",
        "deny": "Deny",
    }
    return [{"optionId": id, "name": name, "kind": KINDS[id]} for id, name in names.items() if name]
