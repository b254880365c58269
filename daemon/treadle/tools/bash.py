"""The `bash` tool: a shell command, waited for or left running as a job."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import anyio
from pydantic import Field

from treadle.permissions.access import Access
from treadle.permissions.shell import parse
from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult
from treadle.tools.base import Call, ToolContext, ToolError
from treadle.tools.bench import MAX_JOBS, Job
from treadle.tools.definition import Arguments, Builtin
from treadle.tools.output import Output, with_note
from treadle.tools.process import Process

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 86_400
MAX_COMMAND_BYTES = 120_000  # Linux passes no argument over 128 KiB

UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "EDITOR": "false",
    "VISUAL": "false",
    "TERM": "dumb",
    "PYTHONUNBUFFERED": "1",
}

_BUILTINS = re.compile(
    r"[.:\[]|alias|bg|bind|break|builtin|caller|cd|command|comp(gen|lete|opt)|continue|coproc"
    r"|declare|dirs|disown|echo|enable|eval|exec|exit|export|false|fc|fg|getopts|hash|help|history"
    r"|jobs|kill|let|local|logout|mapfile|popd|printf|pushd|pwd|read(array|only)?|return|set|shift"
    r"|shopt|source|suspend|test|times?|trap|true|type(set)?|ulimit|umask|unalias|unset|wait"
)


class BashArguments(Arguments):
    command: str = Field(min_length=1)
    timeout: float = Field(
        default=DEFAULT_TIMEOUT, gt=0, description=f"Seconds, default {DEFAULT_TIMEOUT}"
    )
    background: bool = Field(default=False, description="Return a job id at once, as for a server")


class Bash(Call):
    def __init__(self, arguments: BashArguments, context: ToolContext) -> None:
        if "\0" in arguments.command or len(arguments.command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(
                f"A command can't hold a NUL or be over {MAX_COMMAND_BYTES:,} bytes long. "
                "Put long text in a file with write."
            )
        self._arguments = arguments
        self._context = context
        self.access = Access("bash", "command", arguments.command)
        self.title = f"Run {arguments.command}"

    async def run(self) -> ToolResult:
        if self._arguments.background:
            return self._start_job()
        context, timeout = self._context, min(self._arguments.timeout, MAX_TIMEOUT)
        output = Output(context.secrets, context.output)
        process = self._start(output)
        status = job = None
        try:
            with anyio.move_on_after(timeout):
                status = await process.wait()
            if status is not None and context.bench.running < MAX_JOBS and await _lingers(process):
                output.stream = None
                job = context.bench.adopt(Job(self._arguments.command, process, output))
        finally:
            if job is None:
                await process.stop()
                output.finish()

        text = output.take()
        if status is None:
            advice = "Raise `timeout`, or set `background`."
            text = with_note(text, f"Timed out after {timeout:g} s and was stopped. {advice}")
            return outcome(text, {"exitCode": 124, "timedOut": True})
        if job:
            text = with_note(text, f"What it left running is now job {job}.")
        code = exit_code(status)
        text = with_note(text, f"Exit code {code}") if code else text or "[No output]"
        return outcome(text, {"exitCode": code} | ({"jobId": job} if job else {}))

    def _start_job(self) -> ToolResult:
        bench = self._context.bench
        if bench.running >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} jobs are running already. Kill one with job first.")
        output = Output(self._context.secrets)
        job = bench.adopt(Job(self._arguments.command, self._start(output), output))
        return ToolResult.of(f"Started job {job}.", {"jobId": job})

    def _start(self, output: Output) -> Process:
        context = self._context
        env = {**context.env, **UNATTENDED, "PWD": str(context.workspace)}
        argv = [_bash(env), "-c", "--", self._arguments.command]
        try:
            return Process(
                context.bench.workshop.children, argv, context.workspace, env, output.feed
            )
        except OSError as error:
            raise ToolError(f"Can't start bash: {error.strerror}: {error.filename!r}.") from None


def _bash(env: Mapping[str, str]) -> str:
    """A relative entry of PATH must not let the workspace supply the shell itself."""
    folders = [*filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)), os.defpath]
    return shutil.which("bash", path=os.pathsep.join(folders)) or "/bin/bash"


async def _lingers(process: Process) -> bool:
    """Whether the shell left something running, other than a helper that is just ending."""
    if process.child.signal(0):
        await anyio.sleep(0.02)
    return process.child.signal(0)


def exit_code(status: int) -> int:
    """As a shell reports it."""
    return 128 - status if status < 0 else status


def outcome(text: str, facts: Json) -> ToolResult:
    result = ToolResult.of(text, facts)
    result.is_error = bool(facts.get("exitCode"))
    return result


async def missing_program(command: str, cwd: Path, env: Mapping[str, str]) -> str | None:
    """The program for want of which `command` is certain to fail, if there is one."""
    script = parse(command)
    if not script.plain or not script.commands or not (words := script.commands[0].words):
        return None
    name = words[0].text
    # Only the first program is certain: it may install the next. And its failure must count.
    decides = len(script.commands) == 1 or not re.search(r"[;|\n]|(?<![&>])&(?![&>])", command)
    defined = _BUILTINS.fullmatch(name) or "BASH_ENV" in env or f"BASH_FUNC_{name}%%" in env
    if defined or not (decides and words[0].literal and command.lstrip().startswith(name)):
        return None
    if "/" in name:
        return None if os.path.exists(cwd / name) else name
    if "PATH" not in env or "~" in env["PATH"]:
        return None
    path = os.pathsep.join(str(cwd / folder) for folder in env["PATH"].split(os.pathsep))
    return None if await anyio.to_thread.run_sync(shutil.which, name, os.X_OK, path) else name


BASH = Builtin(
    "bash",
    "Run a command in a fresh shell in the workspace, with no stdin or terminal. "
    "Long output keeps its start and end. For files, prefer read, edit, grep and glob.",
    {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
    BashArguments,
    Bash,
)
