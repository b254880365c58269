"""The `diagnostics` tool: the errors and warnings that the user's editors show."""

from pathlib import Path

from treadle.protocol.content import ToolResult
from treadle.tools.base import Call, Diagnostic, ToolContext, ToolError
from treadle.tools.definition import READS, Arguments, Builtin
from treadle.tools.output import with_note
from treadle.tools.target import Target, shown

MAX_DIAGNOSTICS = 100
MAX_MESSAGE = 400

_SEVERITIES = ("error", "warning", "info", "hint")


class DiagnosticsArguments(Arguments):
    path: str = "."


class Diagnostics(Call):
    def __init__(self, arguments: DiagnosticsArguments, context: ToolContext) -> None:
        self._context = context
        self._target = Target(arguments.path, context)
        self.access = self._target.access("diagnostics", "read")
        self.title = f"Diagnostics for {self._target.shown}"

    async def run(self) -> ToolResult:
        found = self._context.editors.diagnostics(self._target.path)
        if found is None:
            raise ToolError("No editor is sending diagnostics. Run the project's checks with bash.")
        if hidden := self._context.policy.hidden_from(self.access):
            found = [each for each in found if not hidden(str(each.path))]
        text = describe(found, self._context.workspace, MAX_DIAGNOSTICS)
        return ToolResult.of(
            text or "The editor reports no problems. It may check only open files."
        )


def describe(found: list[Diagnostic], workspace: Path, limit: int) -> str:
    """One a line, the gravest first."""
    found = sorted(found, key=lambda each: (_SEVERITIES.index(each.severity), each.path, each.line))
    text = "\n".join(
        f"{shown(str(each.path), workspace)}:{each.line}: {each.severity}: "
        + " ".join(each.message.split())[:MAX_MESSAGE]
        for each in found[:limit]
    )
    if len(found) > limit:
        return with_note(text, f"{len(found) - limit} more. Call diagnostics with a narrower path.")
    return text


DIAGNOSTICS = Builtin(
    "diagnostics",
    "List the errors and warnings that the user's editor shows, for a file or folder.",
    READS,
    DiagnosticsArguments,
    Diagnostics,
)
