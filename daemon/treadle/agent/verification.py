"""Runs the caller's checks on what the model made."""

from collections.abc import Sequence

from treadle.agent.hints import offer
from treadle.agent.ports import CallFacts
from treadle.agent.run import Run
from treadle.agent.stop import Stop
from treadle.agent.toolbox import Passage
from treadle.protocol.base import new_id
from treadle.protocol.outcome import Hint, Stage
from treadle.tools.changes import Changes

CHECK_TIMEOUT = 3600
PASSES = 3


async def verify(run: Run, commands: Sequence[str], gates: Sequence[Stage]) -> str | None:
    """None if every check passed on the final files, or else what went wrong."""
    changes = await run.host.changes()
    if not changes:
        raise Stop.blocked("synthesize", "no-viable-candidate", "No file changed.")
    run.progress.candidate = await run.host.candidate(changes)
    await offer(run, _ready(run, "synthesize"), gates)
    checks = await _admit(run, commands)
    await offer(run, _ready(run, "cascade"), gates)
    for _ in range(PASSES):
        files, stale = await run.host.changes(), False
        for position, check in enumerate(checks):
            result = await check.complete()
            if check.denied:
                raise _forbidden(commands[position], result.text)
            if result.is_error:
                return f"The check `{commands[position]}` failed:\n\n{result.text}"
            before, files = files, await run.host.changes()
            stale |= _rewritten(before, files, changes)
        if not stale:
            run.progress.verified = True
            return None
        run.notice("Files changed while the checks ran, so they run again.")
        checks = await _admit(run, commands)
    message = "The checks pass, but keep changing the files that they check."
    raise Stop("needs-human-check", "verify-failed", message, "cascade")


def _ready(run: Run, stage: Stage) -> Hint:
    return Hint(
        stage=stage,
        continue_=True,
        reason="candidate-ready-for-verify",
        confidence="high",
        candidate=run.progress.candidate,
    )


async def _admit(run: Run, commands: Sequence[str]) -> list[Passage]:
    """All the checks, ready to run, or a Stop before any time is spent on the first."""
    checks: list[Passage] = []
    for command in commands:
        facts = CallFacts(new_id(), "bash", "verify")
        check = Passage(run.toolbox, facts, {"command": command, "timeout": CHECK_TIMEOUT})
        await check.admit()
        if check.denied:
            raise _forbidden(command, (await check.complete()).text)
        program = await run.host.missing_program(check.arguments["command"])
        if program and not (checks and "/" in program):  # an earlier check may build it
            message = f"The check `{command}` needs {program}, which was not found."
            raise Stop.blocked("cascade", "command-not-found", message)
        checks.append(check)
    return checks


def _forbidden(command: str, why: str) -> Stop:
    return Stop.blocked("cascade", "permission-denied", f"The check `{command}` may not run. {why}")


def _rewritten(before: Changes, after: Changes, candidate: Changes) -> bool:
    """Whether a file that predates the checks changed. Their own new files, such as logs, may."""
    for path in before.keys() | after.keys():
        change = after.get(path) or before[path]
        if before.get(path) != after.get(path) and (path in candidate or change.kind != "added"):
            return True
    return False
