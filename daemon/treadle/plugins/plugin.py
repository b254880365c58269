"""One plugin in one workspace: its manifest, and the hooks sent to whichever process is up."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import anyio
from pydantic import BaseModel, ValidationError

from treadle.agent.ports import PluginFailed
from treadle.config.settings import Settings
from treadle.plugins.bridge import Bridge
from treadle.plugins.discovery import Source
from treadle.plugins.outbox import MAX_WAITING, Outbox, Update
from treadle.plugins.process import Chain, Process
from treadle.plugins.service import Daemon, Service
from treadle.plugins.spawn import spawn
from treadle.plugins.tools import CALL_SECONDS, ForeignTool, check_name
from treadle.protocol.base import Json, Shape
from treadle.protocol.content import ToolResult
from treadle.protocol.errors import Problem, explain
from treadle.protocol.plugins import HOOKS, CallPluginTool, HookParams, Initialize, Manifest
from treadle.protocol.requests import PluginInfo
from treadle.rpc.peer import Disconnected, RemoteError
from treadle.tools.base import ToolContext

MIN_START_SECONDS = 5.0
HOOK_NAMES = [name for name in HOOKS if name.startswith("on-")]

Answer = TypeVar("Answer", bound=BaseModel)


class Plugin(Service[Process]):
    kind = "plugin"
    noun = "Plugin"

    def __init__(self, daemon: Daemon, settings: Settings, source: Source, config: Json) -> None:
        super().__init__(daemon, settings, source.name, str(source.path))
        self.source = source
        self.manifest = Manifest(hooks=[])
        self._config = config
        self._start_seconds = max(settings.config.hook_timeout, MIN_START_SECONDS)
        self._outbox = Outbox()
        self._delivering = False

    async def live(self, up: Callable[[Process], None]) -> None:
        if self.source.problem:
            raise Problem(self.source.problem)
        if self.source.needs_trust:
            await self.check_trust()
        cwd = self.source.folder or self.workspace
        async with (
            spawn(self.daemon.children, self.source.argv, cwd, self.env, self.log) as spawned,
            anyio.create_task_group() as tasks,
        ):
            process = Process(spawned)
            process.peer.on_stray = self.log.stray
            Bridge(self, process).register()
            tasks.start_soon(self._initialize, process, up)
            try:
                await process.peer.serve()
            finally:
                self.drop(process)
            if not process.retired:
                raise Problem(await spawned.obituary())

    async def _initialize(self, process: Process, up: Callable[[Process], None]) -> None:
        params = Initialize(cwd=str(self.workspace), config=self._config)
        try:
            answer = await process.request("initialize", params, self._start_seconds, None)
            manifest = Manifest.model_validate(answer)
        except Disconnected:
            return  # `live` says why
        except TimeoutError:
            fix = "Does it flush its output after each line?"
            raise Problem(f"no answer to initialize in {self._start_seconds:g} s. {fix}") from None
        except ValidationError as error:
            raise Problem(f"its answer to initialize is wrong: {explain(error)}") from None
        if unknown := [name for name in manifest.hooks if name not in HOOK_NAMES]:
            raise Problem(f"{unknown[0]} is not a hook. The hooks are {', '.join(HOOK_NAMES)}.")
        self.tools = [
            ForeignTool(check_name(spec), self.name, functools.partial(self._call, spec.name))
            for spec in manifest.tools
        ]
        self.manifest = manifest
        process.initialized = True
        up(process)

    async def _call(self, name: str, arguments: Json, context: ToolContext) -> ToolResult:
        params = CallPluginTool(session_id=context.session_id, name=name, arguments=arguments)
        result = await self.ask("tools/call", params, ToolResult, CALL_SECONDS, context.chain)
        return result or ToolResult.of("")

    async def ask(
        self,
        method: str,
        params: HookParams,
        shape: type[Answer] | None,
        seconds: float,
        chain: Chain = (),
        process: Process | None = None,
    ) -> Answer | None:
        """A request's answer, None for null, or PluginFailed. It follows earlier notifications."""
        process = process or await self.ready()
        params = self.daemon.secrets.clean(params)
        while self._outbox and process is self.link:
            self._send_one(process)
        try:
            answer: Any = await process.request(method, params, seconds, params.session_id, chain)
            self.failures = 0
            return shape.model_validate(answer) if shape and answer is not None else None
        except TimeoutError:
            self._replace(process)
            what = f"did not answer {method} in {seconds:g} s."
        except Disconnected:
            what = f"was lost during {method}: {await process.spawned.obituary()}"
        except RemoteError as error:
            what = f"failed in {method}: {error}"
        except ValidationError as error:
            what = f"gave a wrong answer to {method}: {explain(error)}"
        raise PluginFailed(self.blame(what))

    def _replace(self, process: Process) -> None:
        self.drop(process)
        process.retire()

    def tell(self, method: str, params: Shape | Update) -> None:
        """Send a notification, now or when the plugin can take it. Never waits."""
        process = self.link
        self._outbox.put(method, params)
        if process and not process.peer.wire.congested and not self._delivering:
            self._send_one(process)
        elif len(self._outbox) > MAX_WAITING:
            self._outbox.clear()
            self.failed("has stopped reading its input, and misses some notifications.")
            if process:
                self._replace(process)
        elif not self._delivering:
            self._delivering = True
            self.daemon.tasks.start_soon(self._deliver)

    async def _deliver(self) -> None:
        try:
            while self._outbox:
                process = await self.ready()
                await process.peer.wire.drained()
                if self._outbox and process is self.link:
                    self._send_one(process)
        except PluginFailed:
            self._outbox.clear()  # its users have been warned, and their next run fails by name
        finally:
            self._delivering = False

    def _send_one(self, process: Process) -> None:
        process.peer.notify_encoded(*self._outbox.take(self.manifest.partial))

    def info(self) -> PluginInfo:
        pid = self.link.spawned.child.pid if self.link else None
        return super().info().model_copy(update={"hooks": self.manifest.hooks, "pid": pid})
