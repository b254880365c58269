"""Checks what a run from this caller would need, and spends nothing."""

from pathlib import Path

from treadle.config.instructions import load_instructions
from treadle.permissions.policy import check_rules
from treadle.protocol.errors import Problem
from treadle.protocol.requests import Check
from treadle.sessions.services import Caller, Services


async def examine(services: Services, workspace: Path, caller: Caller) -> list[Check]:
    database = services.journal.db
    try:
        await database.check()
        checks = [Check(name="journal", ok=True, detail=str(database.path))]
    except Problem as problem:
        checks = [Check(name="journal", ok=False, detail=str(problem))]
    try:
        settings, env = services.settle(workspace, caller)
        check_rules(settings.config.rules)
        instructions = load_instructions(settings)
    except Problem as problem:
        return [*checks, Check(name="config", ok=False, detail=str(problem))]
    files = [folder / "config.toml" for folder in settings.folders]
    found = ", ".join(str(file) for file in files if file.exists())
    checks.append(Check(name="config", ok=True, detail=found or f"Defaults: no {files[0]}"))
    checks += [Check(name="trust", ok=True, detail=notice) for notice in settings.notices]
    checks += [Check(name="instructions", ok=True, detail=str(f)) for f, _ in instructions.files]
    checks += [Check(name="skill", ok=True, detail=skill.name) for skill in instructions.skills]
    checks += [Check(name="instructions", ok=False, detail=text) for text in instructions.notices]
    checks += await services.models.check(settings)
    for plugin in await services.plugins.describe(settings, env):
        working = plugin.state in ("running", "disabled") or not plugin.last_error
        detail = plugin.state if working else f"{plugin.state}: {plugin.last_error}"
        checks.append(Check(name=f"{plugin.kind} {plugin.name}", ok=working, detail=detail))
    return [services.secrets.clean(check) for check in checks]
