"""What a session waits for a person to decide: permissions, and hints at a gate."""

import json
from collections.abc import Iterator

from treadle_client.messages import Json
from treadle_client.view.activity import hint_text
from treadle_client.view.text import Line, name

Request = tuple[str, Json]

DECISIONS = {
    "y": "allow-once",
    "yes": "allow-once",
    "a": "allow-always",
    "always": "allow-always",
    "n": "deny",
    "no": "deny",
}
# No event announces that a gate has opened. Each of these shows that the run has moved on.
_PAST_THE_GATE = ("turn/started", "tool/started", "run/earlyHint", "run/ended")


class Question:
    """A `permission/requested` event, or a gated `run/earlyHint`."""

    def __init__(self, event: Json) -> None:
        self.event = event
        self.hint: Json | None = event.get("hint")

    def lines(self) -> Iterator[Line]:
        """All that would be approved, uncut."""
        event = self.event
        if self.hint:
            yield "yellow", f"? Go on? {hint_text(self.hint)}"
            return
        yield "yellow", f"? {name(event['title'])}"
        if changes := event.get("changes"):
            from treadle_client.view.diff import diff

            for change in changes:
                yield "bold", name(change["path"]) + (" (new)" if change["oldText"] is None else "")
                yield from diff(change["oldText"] or "", change["newText"])
            return
        for key, value in event["arguments"].items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if "\n" in text or not event["title"].endswith(f" {text}"):
                yield "plain", f"  {name(key)}: " + text.replace("\n", "\n  │ ")

    def choices(self) -> str:
        if self.hint:
            return "y: go on · n: cancel the run"
        always = f" · a: always allow {name(rule)}" if (rule := self.event["rule"]) else ""
        return f"y: allow{always} · n: deny · or say what to do instead"

    def answer(self, decision: str, message: str | None = None) -> Request:
        event = self.event
        session = {"sessionId": event["sessionId"]}
        if not self.hint:
            answer = {"permissionId": event["permissionId"], "decision": decision}
            return "permission/answer", session | answer | {"message": message}
        if decision == "deny":
            return "run/cancel", session | {"runId": event["runId"]}
        return "run/proceed", session | {"seq": event["seq"]}

    def typed(self, text: str) -> Request | None:
        """What a typed line means, if anything. Only a plain yes allows."""
        text = text.strip()
        if decision := DECISIONS.get(text.lower()):
            return self.answer(decision)
        return self.answer("deny", text) if text and not self.hint else None

    def costs_at_most(self, usd: float | None) -> bool:
        """Whether this is an estimate that is known to be within `usd`."""
        cost = ((self.hint or {}).get("estimate") or {}).get("costUsd")
        return usd is not None and cost is not None and cost <= usd


class Questions:
    """The open questions, oldest first, kept up from a session's events."""

    def __init__(self) -> None:
        self._open: dict[str | None, Question] = {}
        """By permission id. A gate has none."""

    @property
    def first(self) -> Question | None:
        return next(iter(self._open.values()), None)

    def named(self, permission_id: str) -> Question | None:
        return self._open.get(permission_id)

    def see(self, method: str, event: Json) -> None:
        if method in _PAST_THE_GATE and event.get("origin") not in ("client", "plugin"):
            gate = self._open.get(None)
            if gate and gate.event["runId"] == event.get("runId"):
                del self._open[None]
        if method == "permission/requested" or event.get("gated"):
            self._open[event.get("permissionId")] = Question(event)
        elif method == "permission/resolved":
            self._open.pop(event["permissionId"], None)

    def restore(self, attached: Json) -> None:
        """Take the word of `session/attach`, whose replay may not have reached back far enough."""
        gate = self._open.get(None)
        pending = attached["pendingPermissions"]
        self._open = {event["permissionId"]: Question(event) for event in pending}
        if gate and gate.event["seq"] == attached.get("gateSeq"):
            self._open[None] = gate

    def close(self, question: Question) -> None:
        self._open.pop(question.event.get("permissionId"), None)
