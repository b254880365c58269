"""The `task` tool: a child session that works on one prompt and reports back."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import anyio

from treadle.agent.stop import Stop
from treadle.permissions.access import Access
from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.outcome import Outcome
from treadle.protocol.requests import StartRun
from treadle.sessions.host import Host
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

Spawn = Callable[[Session], AbstractContextManager[Session]]
"""Opens a child of a session."""


class Task:
    spec = SPEC

    def __init__(self, parent: Host, spawn: Spawn) -> None:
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

    def __init__(self, parent: Host, spawn: Spawn, prompt: str) -> None:
        self._parent = parent
        self._spawn = spawn
        self._prompt = prompt
        self.title = f"task {' '.join(prompt[:200].split())[:80]}"

    async def run(self) -> ToolResult:
        host = self._parent
        with self._spawn(host.session) as child:
            order = StartRun(session_id=child.id, prompt=self._prompt, **dict(host.choices))
            outcome = await self._attend(Runner(child, host.caller, order, parent=host))
        assert host.toolbox
        host.toolbox.denied += outcome.denied
        details = {"sessionId": child.id, "status": outcome.status}
        if outcome.status == "success":
            return ToolResult.of(outcome.reply or "The task ended with no report.", details)
        report = f"The task ended as {outcome.status}: {outcome.message}\n\n{outcome.reply}"
        return ToolResult.of(report.strip(), details).model_copy(update={"is_error": True})

    async def _attend(self, runner: Runner) -> Outcome:
        host = self._parent
        runner.enqueue()
        host.meter.tasks += 1
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(runner.run, lambda _: TOOLS)
                try:
                    await runner.wait()
                finally:
                    runner.halt(
                        Stop("cancelled", "requested", f"Stopped, as {host.why_cut_off()}.")
                    )
        finally:
            host.meter.tasks -= 1
            if host.run_id is None:  # a run's outcome would have counted it
                host.session.spend(host.meter.spent)
            await runner.session.bench.close()
        return await runner.wait()
