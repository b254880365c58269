"""The one path that every tool call takes, whoever asked for it."""

import logging
from collections.abc import Mapping

import anyio.lowlevel

from treadle.agent.ports import CallFacts, CallHost, Hooks, PluginFailed
from treadle.config.secrets import Secrets
from treadle.permissions.access import Access, Verdict
from treadle.protocol.base import Json
from treadle.protocol.content import ToolResult, ToolSpec
from treadle.protocol.errors import Problem
from treadle.protocol.events import PermissionRequested, ToolEnded, ToolOutput, ToolStarted
from treadle.protocol.outcome import Denial
from treadle.tools.base import Call, Tool, ToolError

DENIED = "Permission denied by user"

log = logging.getLogger(__name__)


class Toolbox:
    """The tools of one run, or of one call outside a run."""

    def __init__(
        self, builtin: Mapping[str, Tool], hooks: Hooks, host: CallHost, secrets: Secrets
    ) -> None:
        self._builtin = builtin
        self.hooks = hooks
        self.host = host
        self.secrets = secrets
        self.denied: list[Denial] = []

    def find(self, name: str) -> Tool | None:
        foreign = (tool for tool in self.hooks.tools() if tool.spec.name == name)
        return self._builtin.get(name) or next(foreign, None)

    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in (*self._builtin.values(), *self.hooks.tools())]

    async def call(self, facts: CallFacts, arguments: Json, error: str | None = None) -> ToolResult:
        """`error` says why the arguments, as they came, can't be used."""
        call = Passage(self, facts, arguments, error)
        await call.admit()
        return await call.complete()


class Passage:
    """One call: `admit` validates it and consults the guards, `complete` does the rest."""

    def __init__(
        self, box: Toolbox, facts: CallFacts, arguments: Json, error: str | None = None
    ) -> None:
        self._box = box
        self._host = box.host
        self._facts = facts
        self.arguments = arguments
        self._context = box.host.context(self._stream, self._permit, facts.chain)
        self._call: Call | None = None
        self._refusal = error
        self._guard_asks: str | None = None
        self._held = ""
        self.denied = False
        self.succeeded = False
        """By the tool's own account, whatever a plugin then made of its result."""

    async def admit(self) -> None:
        if self._refusal is not None:
            return
        try:
            tool = self._box.find(self._facts.tool)
            if tool is None:
                names = ", ".join(spec.name for spec in self._box.specs())
                raise ToolError(f"There is no tool {self._facts.tool!r}. The tools are: {names}.")
            self._call = tool.prepare(self.arguments, self._context)
            guarded = await self._box.hooks.tool_start(self._facts, self.arguments)
            if guarded.arguments != self.arguments:
                self.arguments = guarded.arguments
                self._call = tool.prepare(self.arguments, self._context)
            if guarded.block is not None:
                raise self._denial("", guarded.block)
            self._guard_asks = guarded.ask
            self._judge(self._call.access)
        except PluginFailed as failure:
            self._refusal = str(self._denial("", f"The call was blocked. {failure}"))
        except Exception as error:
            self._refusal = _explain(error)

    async def complete(self) -> ToolResult:
        facts = self._facts
        self._host.emit(
            ToolStarted(
                call_id=facts.call_id,
                name=facts.tool,
                arguments=self.arguments,
                origin=facts.origin,
                title=self._call.title if self._call else facts.tool,
            )
        )
        try:
            result = await self._review(await self._result())
        except BaseException:
            self._host.abandon(facts.call_id)
            raise
        self._host.emit(ToolEnded(call_id=facts.call_id, name=facts.tool, result=result))
        return result

    async def _result(self) -> ToolResult:
        if self._refusal is not None or (call := self._call) is None:
            return ToolResult.error(self._refusal or "")
        try:
            await self._permit(call.access, call.title, call)
            if call.access.kind not in ("read", "fetch", "free") and not self._read_only:
                await self._host.before_change(undoable=call.access.kind == "write")
            await anyio.lowlevel.checkpoint_if_cancelled()
            result = await call.run()
            self.succeeded = not result.is_error
        except Exception as error:
            result = ToolResult.error(_explain(error))
        if self._held:
            self._host.emit(ToolOutput(call_id=self._facts.call_id, delta=self._held))
        return result

    @property
    def _read_only(self) -> bool:
        tool = self._box.find(self._facts.tool)
        return tool is not None and tool.spec.read_only

    async def _review(self, result: ToolResult) -> ToolResult:
        clean = self._box.secrets.clean
        try:
            return await self._box.hooks.tool_end(self._facts, clean(result))
        except PluginFailed as failure:
            return ToolResult.error(f"The result was withheld. {failure}")

    def _judge(self, access: Access) -> Verdict:
        verdict = self._host.policy().judge(access)
        if verdict.action == "deny":
            raise self._denial(verdict.rule, self._denied(f"the rule {verdict.rule} forbids this."))
        # A check is the caller's own command, unless a guard has asked about it.
        return Verdict("allow") if self._facts.origin == "verify" else verdict

    async def _permit(self, access: Access, title: str, call: Call | None = None) -> None:
        verdict = self._judge(access)
        reason, self._guard_asks = self._guard_asks, None
        if verdict.action == "allow" and reason is None:
            return
        rule = verdict.rule if reason is None else ""  # no grant silences a guard
        question = PermissionRequested(
            permission_id="",
            call_id=self._facts.call_id,
            title=title if reason is None else f"{title} ({reason})",
            tool=self._facts.tool,
            arguments=self.arguments,
            rule=rule,
            changes=await call.preview() if call else None,
        )
        if (message := await self._host.ask(question)) is not None:
            raise self._denial(rule, self._denied(message))

    def _denied(self, why: str) -> str:
        return f"{DENIED}: {why}" if why and self._facts.origin != "plugin" else DENIED

    def _denial(self, rule: str, message: str) -> ToolError:
        self.denied = True
        self._box.denied.append(Denial(tool=self._facts.tool, arguments=self.arguments, rule=rule))
        return ToolError(message)

    def _stream(self, delta: str) -> None:
        if not self._box.hooks.holds_output:
            safe, self._held = self._box.secrets.split(self._held + delta)
            self._host.emit(ToolOutput(call_id=self._facts.call_id, delta=safe))


def _explain(error: Exception) -> str:
    if not isinstance(error, ToolError | Problem):
        log.error("A tool failed", exc_info=error)
        return f"The tool failed: {type(error).__name__}. The daemon's log has the details."
    return str(error).encode(errors="replace").decode()
