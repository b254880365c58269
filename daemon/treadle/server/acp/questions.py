"""Puts a session's questions to an ACP client, and takes back those answered elsewhere."""

import contextlib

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


class Questions:
    def __init__(self, outlet: Outlet, calls: Calls) -> None:
        self._outlet = outlet
        self._calls = calls
        self._asked: dict[str, tuple[str, anyio.CancelScope]] = {}
        """For each question, the tool call that shows it and the wait for its answer."""

    def ask_pending(self) -> None:
        for question in self._outlet.session.approvals.pending:
            self.ask(question)

    def ask(self, question: PermissionRequested) -> None:
        outlet, permission_id = self._outlet, question.permission_id
        if permission_id in outlet.session.unfinished.questions.keys() - self._asked.keys():
            # A task's call, or a plugin's question, is no call that this client has been shown.
            shown_as = question.call_id if question.call_id in self._calls else permission_id
            self._asked[permission_id] = shown_as, anyio.CancelScope()
            outlet.client.tasks.start_soon(self._put, question, *self._asked[permission_id])

    def resolved(self, event: PermissionResolved) -> None:
        if event.permission_id in self._asked:
            shown_as, wait = self._asked.pop(event.permission_id)
            wait.cancel()
            if shown_as in self._calls and event.decision != "deny":
                self._calls.update(shown_as, status="in_progress")

    async def _put(
        self, question: PermissionRequested, shown_as: str, wait: anyio.CancelScope
    ) -> None:
        if wait.cancel_called:
            return
        outlet, calls = self._outlet, self._calls
        call = calls.describe(question.tool, question.title, question.arguments)
        call |= {"toolCallId": shown_as, "status": "pending"}
        if question.changes:
            call["content"] = [calls.diff(change) for change in question.changes]
        if alone := shown_as == question.permission_id:
            outlet.send("tool_call", **call)
        params = {"sessionId": outlet.session.id, "toolCall": call, "options": _options(question)}
        with wait, contextlib.suppress(Disconnected):
            try:
                answer = await outlet.client.request("session/request_permission", params)
            except RemoteError:
                answer = None
            with contextlib.suppress(Problem):  # another client was first
                self._settle(question, answer)
        if alone:
            calls.update(shown_as, status="completed")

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
        for _, wait in self._asked.values():
            wait.cancel()


def _options(question: PermissionRequested) -> list[Json]:
    names: dict[Decision, str] = {
        "allow-once": "Allow",
        "allow-always": question.rule and f"Allow {question.rule} for this session",
        "deny": "Deny",
    }
    return [{"optionId": id, "name": name, "kind": KINDS[id]} for id, name in names.items() if name]
