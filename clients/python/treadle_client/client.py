"""The typed, async Python client."""

import contextlib
import inspect
import os
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any, Self, TypedDict, TypeVar, Unpack, get_args

import anyio
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from treadle.protocol import requests as r
from treadle.protocol.content import Prompt, ToolResult, ToolSpec
from treadle.protocol.events import (
    EVENTS,
    Decision,
    EarlyHint,
    Event,
    Mode,
    PermissionRequested,
    RunEnded,
)
from treadle.protocol.outcome import Hint, Outcome, Stage
from treadle_client.connection import Connection, replay
from treadle_client.launch import DaemonError
from treadle_client.messages import Disconnected, Json, RequestError

__all__ = ["Client", "DaemonError", "RequestError", "Session"]

T = TypeVar("T")
Folder = str | os.PathLike[str]


class Choices(TypedDict, total=False):
    """What can be chosen for a session, or for one run."""

    model: str
    mode: Mode
    effort: r.Effort
    rules: r.Rules | Json
    on_ask: r.OnAsk
    plugins: list[str]


class RunOptions(Choices, total=False):
    budget: r.Budget | Json
    verify: r.Verify | Json
    gate: list[Stage]
    output_schema: Json
    key: str
    cancel_on_disconnect: bool
    """True unless set: the run also stops when its stream is closed or its task is cancelled."""
    on_early_hint: Callable[[Hint], bool | Awaitable[bool | None] | None]
    """Sees every hint while the run waits. False cancels the run, with nothing more spent."""
    on_permission: Callable[[PermissionRequested], Decision | Awaitable[Decision]]
    """Answers questions. Without it they are denied, unless `on_ask` is `wait`."""


class Client:
    """One connection to the daemon, for any number of sessions and runs. Use `async with`.

    A refused request raises RequestError, and a lost daemon DaemonError. A run that goes wrong
    raises nothing: its outcome says what happened.
    """

    def __init__(self, cwd: Folder = ".", env: Mapping[str, str] | None = None) -> None:
        self.cwd = os.path.abspath(cwd)
        self.env = dict(os.environ if env is None else env)
        self._inboxes: dict[tuple[str, str | None], _Inbox] = {}
        self._connection: Connection | None = None
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._connection = Connection(self._route, self._wake_all)
        await self._exits.enter_async_context(self._connection.opened(self.env, self.cwd))
        return self

    async def __aexit__(self, *failure: Any) -> bool | None:
        return await self._exits.__aexit__(*failure)

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            raise DaemonError("The client is not connected. Use `async with Client() as client`.")
        return self._connection

    async def request(self, method: str, **params: Any) -> Json:
        """Any request of the protocol. Params may be in snake case, and may hold its models."""
        return await self.connection.request(method, _wire(params))

    async def new_session(self, cwd: Folder = ".", **choices: Unpack[Choices]) -> "Session":
        """`cwd` is the workspace, relative to the client's."""
        made = await self.request("session/new", cwd=self._path(cwd), **choices)
        return Session(self, made["sessionId"], choices.get("on_ask"))

    async def session(self, session_id: str) -> "Session":
        """Take up a stored session."""
        await self.request("session/attach", session_id=session_id, last_runs=0)
        return Session(self, session_id)

    async def sessions(self, cwd: Folder | None = None) -> list[r.SessionInfo]:
        """Latest first; with `cwd`, only that workspace's."""
        found = await self.request("session/list", cwd=None if cwd is None else self._path(cwd))
        return r.SessionList.model_validate(found).sessions

    async def stream(
        self, prompt: Prompt, cwd: Folder = ".", **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """`Session.stream`, in a new session."""
        if options.get("key"):
            raise ValueError("A key is known only in its session. Use `session.run` with it.")
        session = await self.new_session(cwd)
        started = False
        try:
            async with contextlib.aclosing(session.stream(prompt, **options)) as events:
                async for event in events:
                    started = True
                    yield event
        except RequestError:
            if not started:
                await session.request("session/delete")
            raise
        finally:
            self.connection.post("session/detach", {"sessionId": session.id})

    async def run(
        self, prompt: Prompt, cwd: Folder = ".", **options: Unpack[RunOptions]
    ) -> Outcome:
        """`Session.run`, in a new session."""
        return await _outcome(self.stream(prompt, cwd, **options))

    def _path(self, folder: Folder) -> str:
        return os.path.abspath(os.path.join(self.cwd, folder))

    def _route(self, event: Json) -> None:
        params = event["params"]
        if inbox := self._inboxes.get((params["sessionId"], params.get("runId"))):
            inbox.events.append(event)
            inbox.arrived.set()

    def _wake_all(self) -> None:
        for inbox in self._inboxes.values():
            inbox.arrived.set()


class Session:
    """A conversation in one workspace. It outlives the client."""

    def __init__(self, client: Client, session_id: str, on_ask: r.OnAsk | None = None) -> None:
        self.client = client
        self.id = session_id
        self._on_ask = on_ask or "deny"

    async def request(self, method: str, **params: Any) -> Json:
        """Any request that takes a `sessionId`."""
        return await self.client.request(method, session_id=self.id, **params)

    async def stream(
        self, prompt: Prompt, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Start a run and yield its events, the last of which is RunEnded."""
        on_hint = options.pop("on_early_hint", None)
        on_permission = options.pop("on_permission", None)
        options.setdefault("gate", list(get_args(Stage)) if on_hint else [])
        options.setdefault("on_ask", "wait" if on_permission else self._on_ask)
        options.setdefault("cancel_on_disconnect", True)
        run = _Run(self, _wire({"session_id": self.id, "prompt": prompt, **options}))
        async with contextlib.aclosing(run.events()) as events:
            async for event in events:
                yield event
                if on_hint and isinstance(event, EarlyHint):
                    go_on = await _settled(on_hint(event.hint)) is not False
                    if event.gated and go_on:
                        await self._unless_answered(self.proceed(event.seq))
                    elif not go_on and event.hint.continue_:
                        await self._unless_answered(self.cancel(event.run_id))
                elif on_permission and isinstance(event, PermissionRequested):
                    decision: Decision = await _settled(on_permission(event))
                    if decision not in get_args(Decision):
                        raise ValueError(f"on_permission must return one of {get_args(Decision)}.")
                    await self._unless_answered(self.answer(event.permission_id, decision))

    async def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Outcome:
        """Start a run and follow its stream to the outcome."""
        return await _outcome(self.stream(prompt, **options))

    async def events(self, after_seq: int = 0) -> AsyncGenerator[Event, None]:
        """Every event after `after_seq`, whoever caused it: the stored ones, then live ones."""
        attach = {"sessionId": self.id, "afterSeq": after_seq}
        async with contextlib.aclosing(replay(self.client.env, self.client.cwd, attach)) as events:
            async for event in events:
                if typed := _typed(event):
                    yield typed

    async def steer(self, prompt: Prompt) -> None:
        await self.request("run/steer", prompt=prompt)

    async def cancel(self, run_id: str | None = None) -> None:
        await self.request("run/cancel", run_id=run_id)

    async def proceed(self, seq: int | None = None) -> None:
        await self.request("run/proceed", seq=seq)

    async def answer(
        self, permission_id: str, decision: Decision, message: str | None = None
    ) -> None:
        await self.request(
            "permission/answer", permission_id=permission_id, decision=decision, message=message
        )

    async def fork(self, run_id: str | None = None) -> "Session":
        copy = await self.request("session/fork", run_id=run_id)
        return await self.client.session(copy["sessionId"])

    async def rewind(
        self, run_id: str | None = None, *, dry_run: bool = False, force: bool = False
    ) -> r.Rewound:
        found = await self.request("session/rewind", run_id=run_id, dry_run=dry_run, force=force)
        return r.Rewound.model_validate(found)

    async def tools(self) -> list[ToolSpec]:
        return r.ToolList.model_validate(await self.request("tools/list")).tools

    async def call_tool(self, name: str, arguments: Json) -> ToolResult:
        found = await self.request("tools/call", name=name, arguments=arguments)
        return ToolResult.model_validate(found)

    async def _unless_answered(self, answer: Awaitable[None]) -> None:
        """Another client may have been first, or the run may be over. Its events will tell."""
        with contextlib.suppress(RequestError):
            await answer


class _Inbox:
    """Holds a run's events, so that a slow reader delays no other run on the connection."""

    def __init__(self) -> None:
        self.events: deque[Json] = deque()
        self.arrived = anyio.Event()


class _Run:
    """Starts one run, gathers its events, and cancels it if its reader leaves early."""

    def __init__(self, session: Session, start: Json) -> None:
        self._session = session
        self._client = session.client
        self._start = start
        self._inbox = _Inbox()
        self._id: str | None = None
        self._left = False
        self._ended = False

    async def events(self) -> AsyncGenerator[Event, None]:
        try:
            await self._client.connection.request("run/start", self._start, self._started)
            # A repeated key names a run whose events may be in the past.
            source = self._session.events() if self._start.get("key") else self._received()
            async with contextlib.aclosing(source):
                while not self._ended:
                    event = await anext(source)
                    if event.run_id == self._id:
                        self._ended = isinstance(event, RunEnded)
                        yield event
        finally:
            self._left = True
            self._leave()

    def _started(self, result: Json) -> None:
        self._id = result["runId"]
        if self._left:
            self._leave()
        elif not self._start.get("key"):
            self._client._inboxes[self._session.id, self._id] = self._inbox

    def _leave(self) -> None:
        self._client._inboxes.pop((self._session.id, self._id), None)
        if self._id and not self._ended and self._start["cancelOnDisconnect"]:
            run = {"sessionId": self._session.id, "runId": self._id}
            self._client.connection.post("run/cancel", run)

    async def _received(self) -> AsyncGenerator[Event, None]:
        inbox = self._inbox
        while True:
            while inbox.events:
                if event := _typed(inbox.events.popleft()):
                    yield event
            if self._client.connection.ended.is_set():
                raise Disconnected
            inbox.arrived = anyio.Event()
            await inbox.arrived.wait()


def _typed(event: Json) -> Event | None:
    """None for an event of a later version."""
    shape = EVENTS.get(event["method"])
    return shape.model_validate(event["params"]) if shape else None


def _wire(params: Json) -> Json:
    return {to_camel(name): to_jsonable_python(value) for name, value in params.items()}


async def _settled(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


async def _outcome(events: AsyncGenerator[Event, None]) -> Outcome:
    async with contextlib.aclosing(events):
        async for event in events:
            if isinstance(event, RunEnded):
                return event.outcome
    raise Disconnected
