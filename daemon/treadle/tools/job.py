"""The `job` tool: news of a background command, or its end."""

import anyio
from pydantic import Field

from treadle.permissions.access import Access
from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult
from treadle.tools.base import Call, ToolContext, ToolError
from treadle.tools.bash import exit_code, outcome
from treadle.tools.definition import Arguments, Builtin
from treadle.tools.output import with_note

WAIT_SECONDS = 10


class JobArguments(Arguments):
    id: str = Field(coerce_numbers_to_str=True)
    kill: bool = False


class CheckJob(Call):
    def __init__(self, arguments: JobArguments, context: ToolContext) -> None:
        jobs = context.bench.jobs
        if arguments.id not in jobs:
            known = "; ".join(f"{name} is `{job.command[:60]}`" for name, job in jobs.items())
            raise ToolError(f"There is no such job. {known or 'This session has none'}.")
        self._arguments = arguments
        self._job = jobs[arguments.id]
        self.access = Access("job", "free")
        self.title = f"{'Kill' if arguments.kill else 'Check'} job {arguments.id}"

    async def run(self) -> ToolResult:
        job = self._job
        if self._arguments.kill:
            await job.kill()
        # Each look costs a model turn, so wait for news, and a moment more for what follows it.
        deadline = anyio.current_time() + WAIT_SECONDS
        while not job.ended.is_set():
            last = job.output or anyio.current_time() > deadline
            with anyio.move_on_after(0.05):
                await job.ended.wait()
            if last:
                break

        facts: Json = {"running": not job.ended.is_set()}
        if facts["running"]:
            state = f"is running, {anyio.current_time() - job.started:.0f} s in"
        elif job.status is None:
            state = "was killed"
        else:
            facts["exitCode"] = exit_code(job.status)
            state = f"ended with exit code {facts['exitCode']}"
        return outcome(with_note(job.output.take(), f"Job {self._arguments.id} {state}."), facts)


JOB = Builtin(
    "job",
    f"Get a background job's new output and state, waiting up to {WAIT_SECONDS} s for news, "
    "or kill it.",
    {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False},
    JobArguments,
    CheckJob,
)
