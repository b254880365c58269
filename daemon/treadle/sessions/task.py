"""The `task` tool: a child session that works on one prompt and reports back."""

from collections.abc import Callable

import anyio

from treadle.agent.stop import Stop
from treadle.permissions.access import Access
from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.requests import StartRun
from treadle.sessions.runner import Runner
from treadle.sessions.session import Session
from treadle.tools.base import Call, ToolContext, ToolError
from treadle.tools.builtin import TOOLS

SPEC = ToolSpec(
    name="task",
    description=(
        "Hand a self-contained job to a fresh agent with the same tools and get its report. "
        "It sees only your prompt. Tasks in one turn run in parallel."
    ),
    input_schema={
        "type": "object",
        "properties": {"prompt": {"type": "string"}},
        "required": ["prompt"],
    },
)

Spawn = Callable[[Session, str], Session]
"""Opens a child of a session, with a title."""


class Task:
    spec = SPEC

    def __init__(self, parent: Runner, spawn: Spawn) -> None:
        self._parent = parent
        self._spawn = spawn

    def prepare(self, arguments: Json, context: ToolContext) -> Call:
        if context.chain:
            raise ToolError("A plugin can't start a task.")
        match arguments:
            case {"prompt": str(prompt)} if prompt.strip():
                return _TaskCall(self._parent, self._spawn, prompt)
        raise ToolError("task needs `prompt`, a string that describes the whole job.")


class _TaskCall(Call):
    access = Access("task", "free")

    def __init__(self, parent: Runner, spawn: Spawn, prompt: str) -> None:
        self._parent = parent
        self._spawn = spawn
        self._prompt = prompt
        self.title = f"task {' '.join(prompt[:200].split())[:80]}"

    async def run(self) -> ToolResult:
        host = self._parent.host
        assert host and host.toolbox
        child = self._spawn(host.session, self.title)
        order = StartRun(session_id=child.id, prompt=self._prompt, **dict(host.choices))
        runner = Runner(child, host.caller, order, parent=host)
        runner.enqueue()
        host.meter.tasks += 1
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(runner.run, dict(TOOLS))
                try:
                    outcome = await runner.wait()
                finally:
                    runner.halt(self._parent.stop or Stop("cancelled", "requested"))
        finally:
            host.meter.tasks -= 1
            with anyio.CancelScope(shield=True):
                await child.bench.close()
        host.toolbox.denied += outcome.denied
        details = {"sessionId": child.id, "status": outcome.status}
        if outcome.status == "success":
            return ToolResult.of(outcome.reply or "The task ended with no report.", details)
        report = f"The task ended as {outcome.status}: {outcome.message}\n\n{outcome.reply}"
        return ToolResult.of(report.strip(), details).model_copy(update={"is_error": True})
