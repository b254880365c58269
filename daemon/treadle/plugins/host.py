"""The daemon's plugins and MCP servers: which are up, and who is using them."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

import anyio

from treadle.agent.ports import CallFacts, Guarded, Hooks, PluginFailed, TextStream
from treadle.children import Children
from treadle.config.schema import McpServerConfig
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings
from treadle.plugins.ports import Harness
from treadle.protocol.base import Json
from treadle.protocol.content import Prompt, ToolResult
from treadle.protocol.events import Kind, Level, TurnEnded
from treadle.protocol.outcome import Hint, Outcome
from treadle.protocol.requests import CommandInfo, PluginInfo
from treadle.tools.base import Tool


class Unfiltered:
    def __init__(self, show: Callable[[Kind, str], None]) -> None:
        self._show = show

    async def feed(self, kind: Kind, tokens: list[str]) -> None:
        self._show(kind, "".join(tokens))

    async def finish(self) -> None:
        pass


class NoHooks:
    holds_output = False

    def tools(self) -> Sequence[Tool]:
        return ()

    def commands(self) -> Sequence[CommandInfo]:
        return ()

    async def command(self, name: str, arguments: str) -> tuple[str | None, str]:
        raise PluginFailed(f"No plugin has the command /{name}.")

    async def prompt(self, prompt: Prompt) -> Prompt:
        return prompt

    def turn_started(self, index: int) -> None:
        pass

    def stream(self, index: int, attempt: int, show: Callable[[Kind, str], None]) -> TextStream:
        return Unfiltered(show)

    async def message_end(self, index: int, message: str) -> None:
        pass

    def turn_ended(self, event: TurnEnded) -> None:
        pass

    async def tool_start(self, call: CallFacts, arguments: Json) -> Guarded:
        return Guarded(arguments)

    async def tool_end(self, call: CallFacts, result: ToolResult) -> ToolResult:
        return result

    async def early_hint(self, hint: Hint) -> str | None:
        return None

    def responded(self, outcome: Outcome) -> None:
        pass


class Plugins:
    def __init__(self, children: Children, secrets: Secrets, harness: Harness) -> None:
        pass

    async def serve(self) -> None:
        await anyio.sleep_forever()

    @asynccontextmanager
    async def hooks(
        self,
        settings: Settings,
        *,
        session_id: str,
        run_id: str | None,
        env: Mapping[str, str],
        mcp_servers: Mapping[str, McpServerConfig] = {},
        notice: Callable[[Level, str], None],
        tools_changed: Callable[[], None],
    ) -> AsyncIterator[Hooks]:
        yield NoHooks()

    async def describe(self, settings: Settings, env: Mapping[str, str]) -> list[PluginInfo]:
        return []
