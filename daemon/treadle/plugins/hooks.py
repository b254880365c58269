"""Puts each hook to the plugins of one run, in name order, and joins their answers."""

from collections.abc import Callable, Sequence
from typing import Any

from treadle.agent.ports import CallFacts, Guarded, PluginFailed, TextStream
from treadle.config.schema import Config
from treadle.permissions import shell
from treadle.plugins.plugin import Plugin
from treadle.plugins.process import Chain
from treadle.plugins.service import Lease, Service
from treadle.plugins.stream import Attempt, FilteredStream, OpenStream
from treadle.plugins.tools import CALL_SECONDS
from treadle.protocol import plugins as p
from treadle.protocol.base import Json
from treadle.protocol.content import Block, Prompt, Text, ToolResult, text_of
from treadle.protocol.events import Kind, TurnEnded
from treadle.protocol.outcome import Hint, Outcome
from treadle.protocol.requests import CommandInfo
from treadle.tools.base import Tool

REWRITES_EACH = 3


class PluginHooks:
    """The agent's `Hooks` port, over plugins that have started."""

    def __init__(
        self,
        plugins: Sequence[Plugin],
        servers: Sequence[Service[Any]],
        lease: Lease,
        config: Config,
    ) -> None:
        self._servers = servers
        self._lease = lease
        self._ids: Json = {"session_id": lease.session_id, "run_id": lease.run_id}
        self._seconds = config.hook_timeout
        self._batch_tokens = config.batch_tokens
        self._stream: OpenStream | None = None
        self._hooked: dict[str, list[Plugin]] = {}
        self._tools: list[Tool] = []
        self._commands: dict[str, tuple[CommandInfo, Plugin]] = {}
        owners: dict[str, Plugin] = {}
        for plugin in plugins:
            for hook in set(plugin.manifest.hooks):
                self._hooked.setdefault(hook, []).append(plugin)
            for tool in plugin.tools:
                _claim(owners, f"the tool {tool.spec.name}", plugin)
                self._tools.append(tool)
            for command in plugin.manifest.commands:
                _claim(owners, f"the command /{command.name}", plugin)
                self._commands[command.name] = command, plugin

    def _with(self, hook: str, chain: Chain = ()) -> list[Plugin]:
        return [plugin for plugin in self._hooked.get(hook, ()) if plugin.name not in chain]

    @property
    def holds_output(self) -> bool:
        return "on-tool-end" in self._hooked

    def tools(self) -> Sequence[Tool]:
        return self._tools + [tool for server in self._servers for tool in server.tools]

    def commands(self) -> Sequence[CommandInfo]:
        return [command for command, _ in self._commands.values()]

    async def command(self, name: str, arguments: str) -> tuple[str | None, str]:
        _, plugin = self._commands[name]
        params = p.RunCommand(**self._ids, name=name, arguments=arguments)
        answer = await plugin.ask("commands/run", params, p.CommandAnswer, CALL_SECONDS)
        return (answer.prompt, answer.reply) if answer else (None, "")

    async def prompt(self, prompt: Prompt) -> Prompt:
        contexts = []
        for plugin in self._with("on-prompt"):
            blocks = [] if isinstance(prompt, str) else prompt
            attached: list[Block] = [block for block in blocks if not isinstance(block, Text)]
            params = p.OnPrompt(**self._ids, prompt=text_of(prompt), attachments=attached)
            change = await plugin.ask("on-prompt", params, p.PromptChange, self._seconds)
            if change is None:
                continue
            if isinstance(change.prompt, list):
                prompt = change.prompt
            elif change.prompt is not None and change.prompt != params.prompt:
                prompt = [Text(text=change.prompt), *attached] if attached else change.prompt
            if change.context:
                contexts.append(change.context)
        if isinstance(prompt, str):
            return "\n\n".join([prompt, *contexts])
        return [*prompt, *(Text(text=context) for context in contexts)]

    def turn_started(self, index: int) -> None:
        for plugin in self._with("on-turn-start"):
            plugin.tell("on-turn-start", p.OnTurnStart(**self._ids, index=index))

    def stream(self, index: int, attempt: int, show: Callable[[Kind, str], None]) -> TextStream:
        self.close()
        lease, observers = self._lease, self._with("on-message-update")
        at = Attempt(
            lease.session_id, lease.run_id, index, attempt, self._batch_tokens, show, observers
        )
        filters = self._with("on-message-filter")
        self._stream = FilteredStream(at, filters, self._seconds) if filters else OpenStream(at)
        return self._stream

    def close(self) -> None:
        """End the latest stream, which a retry or a cancel may have left unfinished."""
        if self._stream:
            self._stream.close()
            self._stream = None

    async def message_end(self, index: int, message: str) -> None:
        """Each sees what the one before left, or it could bring back what that one took out."""
        self._lease.message = index, message
        for plugin in self._with("on-message-end"):
            params = p.OnMessageEnd(**self._ids, index=index, message=self._lease.message[1])
            await plugin.ask("on-message-end", params, None, self._seconds)

    def turn_ended(self, event: TurnEnded) -> None:
        self.close()
        for plugin in self._with("on-turn-end"):
            params = p.OnTurnEnd(
                **self._ids,
                index=event.index,
                message=event.message,
                model=event.model,
                usage=event.usage,
            )
            plugin.tell("on-turn-end", params)

    async def tool_start(self, call: CallFacts, arguments: Json) -> Guarded:
        """Ends when every guard has seen the final arguments, or has written them."""
        guards = self._with("on-tool-start", call.chain)
        unseen, rewrites = list(guards), 0
        asks: dict[Plugin, str] = {}
        while unseen:
            guard = unseen.pop(0)
            ruling = await self._ruling(guard, call, arguments)
            if block := _said(guard, ruling.block, "blocked this call"):
                return Guarded(arguments, block=block)
            if ask := _said(guard, ruling.ask, "asks"):
                asks[guard] = ask
            if ruling.arguments is not None and ruling.arguments != arguments:
                if (rewrites := rewrites + 1) > REWRITES_EACH * len(guards):
                    what = "and another guard keep rewriting each other's arguments."
                    raise PluginFailed(guard.blame(what))
                arguments = ruling.arguments
                unseen = [other for other in guards if other is not guard]
        return Guarded(arguments, ask="\n".join(asks.values()) or None)

    async def _ruling(self, guard: Plugin, call: CallFacts, arguments: Json) -> p.Ruling:
        command = arguments.get("command") if call.tool == "bash" else None
        params = p.OnToolStart(
            **self._ids,
            call_id=call.call_id,
            tool=call.tool,
            arguments=arguments,
            origin=call.origin,
            commands=shell.commands(command) if isinstance(command, str) else None,
        )
        ruling = await guard.ask("on-tool-start", params, p.Ruling, self._seconds, call.chain)
        return ruling or p.Ruling()

    async def tool_end(self, call: CallFacts, result: ToolResult) -> ToolResult:
        for plugin in self._with("on-tool-end", call.chain):
            params = p.OnToolEnd(**self._ids, call_id=call.call_id, tool=call.tool, result=result)
            change = await plugin.ask(
                "on-tool-end", params, p.ResultChange, self._seconds, call.chain
            )
            if change and change.result:
                said = "is_error" in change.result.model_fields_set
                failed = change.result.is_error if said else result.is_error
                result = change.result.model_copy(update={"is_error": failed})
        return result

    async def early_hint(self, hint: Hint) -> str | None:
        for plugin in self._with("on-early-hint"):
            params = p.OnEarlyHint(**self._ids, hint=hint)
            answer = await plugin.ask("on-early-hint", params, p.HintAnswer, self._seconds)
            if hint.continue_ and answer and answer.continue_ is False:
                return _said(plugin, answer.message or True, "vetoed the run")
        return None

    def responded(self, outcome: Outcome) -> None:
        self.close()
        for plugin in self._with("on-response"):
            params = p.OnResponse(**self._ids, response=outcome.reply, outcome=outcome)
            plugin.tell("on-response", params)


def _claim(owners: dict[str, Plugin], what: str, plugin: Plugin) -> None:
    if rival := owners.get(what):
        raise PluginFailed(plugin.blame(f"offers {what}, and so does {rival.name}. Rename one."))
    owners[what] = plugin


def _said(plugin: Plugin, reason: str | bool | None, verb: str) -> str | None:
    """An empty reason still counts."""
    if reason is None or reason is False:
        return None
    return f"{plugin.title} {verb}" + (f": {reason}" if reason and reason is not True else ".")
