"""Questions that wait for a person. They belong to the session, so any client can answer."""

import asyncio
from collections.abc import Callable

from treadle.protocol.base import new_id
from treadle.protocol.errors import Problem
from treadle.protocol.events import Decision, Event, PermissionRequested, PermissionResolved
from treadle.sessions.unfinished import Unfinished


class Approvals:
    def __init__(
        self, emit: Callable[[Event], None], unfinished: Unfinished, grant: Callable[[str], None]
    ) -> None:
        self._emit = emit
        self._questions = unfinished.questions
        self._grant = grant
        self._waiting: dict[str, asyncio.Future[str | None]] = {}

    @property
    def pending(self) -> list[PermissionRequested]:
        return list(self._questions.values())

    async def ask(self, question: PermissionRequested) -> str | None:
        """None means yes. If the wait is cancelled, the question lapses when its call is closed."""
        question.permission_id = new_id()
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._waiting[question.permission_id] = answer
        try:
            self._emit(question)
            return await answer
        finally:
            self._waiting.pop(question.permission_id, None)

    def answer(self, permission_id: str, decision: Decision, message: str | None = None) -> None:
        if not self._waits(permission_id):
            raise Problem(f"{permission_id} is not waiting: it was answered, or its call ended.")
        question, waiting = self._questions[permission_id], self._waiting[permission_id]
        granted = question.rule if decision == "allow-always" else ""
        if granted:
            self._grant(granted)
        waiting.set_result((message or "") if decision == "deny" else None)
        self._emit(
            PermissionResolved(
                run_id=question.run_id, permission_id=permission_id, decision=decision
            )
        )
        for other in self.pending if granted else ():
            if other.rule == granted and self._waits(other.permission_id):
                self.answer(other.permission_id, "allow-once")

    def _waits(self, permission_id: str) -> bool:
        return permission_id in self._waiting and not self._waiting[permission_id].done()
