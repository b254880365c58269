"""Runs the caller's checks on what the model made."""

from collections.abc import Collection, Sequence

from treadle.agent.hints import offer
from treadle.agent.ports import CallFacts
from treadle.agent.run import Progress, Run
from treadle.agent.stop import Stop
from treadle.agent.toolbox import Passage
from treadle.protocol.base import new_id
from treadle.protocol.outcome import Hint, Stage
from treadle.tools.changes import Changes

CHECK_TIMEOUT = 3600
PASSES = 3


async def verify(run: Run, commands: Sequence[str], gates: Sequence[Stage]) -> str | None:
    """None if every check passed on the final files, or else what went wrong."""
    progress, files = run.progress, await run.host.changes()
    progress.byproducts = dict(progress.byproducts.items() & files.items())
    if not (work := {path: files[path] for path in files if path not in progress.byproducts}):
        raise Stop.blocked("synthesize", "no-viable-candidate", "No file changed.")
    progress.candidate = await run.host.candidate(work)
    await offer(run, _ready(run, "synthesize"), gates)
    checks = await _admit(run, commands)
    await offer(run, _ready(run, "cascade"), gates)
    if unsaved := await run.host.unsaved():
        raise unverified(f"Checks can't see what is unsaved in an editor: {_listed(unsaved)}.")

    files, rewrites = await run.host.changes(), 0
    while True:
        outdated, rewritten = 0, set()
        for position, check in enumerate(checks):
            result = await check.complete()
            if check.denied:
                raise _forbidden(commands[position], result.text)
            before, files = files, await run.host.changes()
            made = {path for path in files.keys() - before if files[path].kind == "added"}
            if made - progress.byproducts.keys():
                outdated = position  # the earlier checks have not seen these
            own = made | progress.byproducts.keys()
            progress.byproducts = {path: files[path] for path in own if path in files}
            rewritten |= _differing(before, files) - own
            if result.is_error or not check.succeeded:
                return f"The check `{commands[position]}` failed:\n\n{result.text}"
        if rewritten:
            outdated, rewrites = len(commands), rewrites + 1
        if not outdated:
            progress.verified = files
            return None
        if rewrites == PASSES:
            changing = f"The checks pass, but keep changing {_listed(rewritten)}."
            raise unverified(f"{changing} List their output files in .gitignore.")
        run.notice("Files changed while the checks ran, so those that missed it run again.")
        checks = await _admit(run, commands[:outdated])


def confirm(progress: Progress, final: Changes) -> None:
    """Stop if anything, such as a plugin or a job, changed a file after the last check."""
    if progress.verified is not None and (
        late := _differing(progress.verified, final) - progress.byproducts.keys()
    ):
        raise unverified(f"The checks passed, but then {_listed(late)} changed.")


def unverified(message: str) -> Stop:
    return Stop("needs-human-check", "verify-failed", message, "cascade")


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


def _differing(before: Changes, after: Changes) -> set[str]:
    return {path for path, _ in before.items() ^ after.items()}


def _listed(paths: Collection[str]) -> str:
    return ", ".join(sorted(paths)[:5]) + (" and more" if len(paths) > 5 else "")
