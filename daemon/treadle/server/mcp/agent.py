"""The MCP tool that runs the agent.

Its caller is a model, so it has no argument that widens what the user's settings allow: no mode,
rules, folder, budget or checks.
"""

import time
from dataclasses import dataclass

from pydantic import ValidationError

from treadle.protocol.base import Json, Params
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.errors import Problem, explain
from treadle.protocol.events import ToolStarted
from treadle.protocol.outcome import Outcome
from treadle.protocol.requests import Choices, Filled, StartRun
from treadle.rpc.peer import Peer
from treadle.server.connection import Connection
from treadle.sessions.entry import Entry
from treadle.sessions.session import Session

PROGRESS_SECONDS = 1.0


class Arguments(Params):
    prompt: Filled
    session_id: str | None = None


@dataclass
class _Progress:
    token: object
    sent: int = 0
    due: float = 0


class AgentTool:
    spec = ToolSpec(
        name="run_agent",
        description="Have treadle's coding agent do a whole task in the workspace. "
        "Gives its reply, the files that changed, and a sessionId for a follow-up.",
        input_schema={
            "type": "object",
            "properties": {
                "prompt": {"type": "string", "description": "The task, with all it needs to know"},
                "sessionId": {"type": "string", "description": "Continue this conversation"},
            },
            "required": ["prompt"],
        },
        annotations={"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
    )

    def __init__(self, connection: Connection, client: Peer) -> None:
        self._connection = connection
        self._client = client
        self._progress: dict[str | None, _Progress] = {}

    async def call(self, arguments: Json, progress_token: object) -> ToolResult:
        try:
            session, run_id = self._start(Arguments.model_validate(arguments))
        except ValidationError as error:
            return ToolResult.error(explain(error))
        except Problem as problem:
            return ToolResult.error(str(problem))
        if type(progress_token) in (str, int):
            self._progress[run_id] = _Progress(progress_token)
            self._connection.join(session, self._report)
        try:
            outcome = await session.outcome(run_id)
        finally:
            self._progress.pop(run_id, None)
            if self._progress.keys().isdisjoint(session.runs):
                self._connection.unfollow(session.id)
            if run_id in session.runs:  # the call was cancelled
                session.cancel(run_id)
        result = ToolResult.of(_told(outcome, session.id))
        result.structured_content = {"sessionId": session.id, **outcome.model_dump()}
        result.is_error = outcome.status != "success"
        return result

    def _start(self, arguments: Arguments) -> tuple[Session, str]:
        connection, here = self._connection, self._connection.session(None)
        if arguments.session_id:
            session = connection.registry.get(arguments.session_id)
        else:
            session = connection.registry.create(str(here.workspace), Choices())
        if session.workspace != here.workspace:
            raise Problem("That session belongs to another workspace.")
        _, mode = connection.model_and_mode(here)
        order = StartRun(
            session_id=session.id,
            prompt=arguments.prompt,
            mode=mode,
            on_ask="deny",
            cancel_on_disconnect=True,
        )
        return session, connection.start(order)

    def _report(self, entry: Entry) -> None:
        """Each tool call, and otherwise a sign of life, by which clients put off their timeout."""
        event, now = entry.event, time.monotonic()
        progress = self._progress.get(event.run_id)
        title = event.title if isinstance(event, ToolStarted) else None
        if progress and (title or now >= progress.due):
            progress.sent, progress.due = progress.sent + 1, now + PROGRESS_SECONDS
            params = {"progressToken": progress.token, "progress": progress.sent}
            self._client.notify("notifications/progress", params | {"message": title or "Working"})


def _told(outcome: Outcome, session_id: str) -> str:
    """For clients that show a model only the text."""
    facts = {
        outcome.status.capitalize(): outcome.message,
        "Suggested": outcome.suggested_action,
        "Changed files": ", ".join(outcome.changed_files),
        "Denied": ", ".join(denial.rule or denial.tool for denial in outcome.denied),
        "sessionId": session_id,
    }
    lines = "\n".join(f"{name}: {value}" for name, value in facts.items() if value)
    return f"{outcome.reply}\n\n{lines}".lstrip()
