"""ACP's requests, each answered from the same sessions that native clients use."""

from collections.abc import Awaitable
from pathlib import Path

from pydantic import ValidationError

from treadle.protocol.base import Json, decode
from treadle.protocol.errors import InvalidParams, explain
from treadle.protocol.requests import Choices, Configure
from treadle.server.acp import params as p
from treadle.server.acp.client import Client, NotFound
from treadle.server.acp.options import CONFIGURED, Options
from treadle.server.acp.thread import Thread
from treadle.server.acp.view import HINT
from treadle.server.connection import Connection
from treadle.sessions.registry import workspace_at
from treadle.sessions.session import Session
from treadle_client.home import __version__

FIRST_PAGE = 100
INTRODUCTION = {
    "protocolVersion": 1,
    "agentInfo": {"name": "treadle", "title": "treadle", "version": __version__},
    "authMethods": [],
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "mcpCapabilities": {"http": True},
        "sessionCapabilities": {name: {} for name in ("list", "resume", "fork", "close", "delete")},
        "_meta": {"treadle": {"notifications": [HINT.decode()]}},
    },
}


class Agent:
    def __init__(self, connection: Connection, client: Client) -> None:
        self._connection = connection
        self._client = client
        self._registry = connection.registry
        self._threads: dict[str, Thread] = {}
        self._options = Options(connection)

    def register(self) -> None:
        on = self._client.on
        on("initialize", self._initialize, p.Initialize)
        on("authenticate", self._authenticate)
        on("session/new", self._new, p.NewSession)
        on("session/load", self._load, p.OpenSession)
        on("session/resume", self._resume, p.OpenSession)
        on("session/fork", self._fork, p.OpenSession)
        on("session/list", self._list, p.ListSessions)
        on("session/prompt", self._prompt, p.Prompt)
        on("session/cancel", self._cancel, p.InSession)
        on("session/set_mode", self._set_mode, p.SetMode)
        on("session/set_config_option", self._set_option, p.SetOption)
        on("session/close", self._close, p.InSession)
        on("session/delete", self._delete, p.InSession)

    def _initialize(self, params: p.Initialize) -> Json:
        self._client.initialize(params)
        return INTRODUCTION

    def _authenticate(self, _: Json) -> Json:
        raise InvalidParams("treadle has no login. Keys come from the environment or config.toml.")

    async def _new(self, params: p.NewSession) -> Json:
        session = self._registry.create(params.cwd, Choices())
        thread = await self._open(session, params)
        return {"sessionId": session.id, **thread.join()}

    async def _load(self, params: p.OpenSession) -> Json:
        thread = await self._open(self._stored(params), params)
        try:
            return await thread.load()
        except BaseException:  # it follows the session no more, so it must take no prompt
            if self._threads.get(params.session_id) is thread:
                self._leave(params.session_id)
            raise

    async def _resume(self, params: p.OpenSession) -> Json:
        return (await self._open(self._stored(params), params)).join()

    async def _fork(self, params: p.OpenSession) -> Json:
        fork = await self._registry.fork(self._stored(params), None)
        thread = await self._open(fork, params)
        return {"sessionId": fork.id, **thread.join()}

    def _stored(self, params: p.OpenSession) -> Session:
        try:
            session = self._registry.get(params.session_id)
        except InvalidParams as error:
            raise NotFound(str(error)) from None
        if workspace_at(params.cwd) != session.workspace:
            raise InvalidParams(f"That session belongs to {session.workspace}. Open that folder.")
        return session

    async def _open(self, session: Session, params: p.NewSession) -> Thread:
        if self._client.needs_every_model:
            await self._options.prepare(session)
            session = self._registry.get(session.id)  # it may have left memory meanwhile
        thread = Thread(self._connection, self._client, session, params, self._options)
        if earlier := self._threads.get(session.id):
            thread.succeed(earlier)
        self._threads[session.id] = thread
        return thread

    def _thread(self, params: p.InSession) -> Thread:
        if thread := self._threads.get(params.session_id):
            return thread
        raise NotFound(f"Session {params.session_id!r} is not open here. Load or resume it first.")

    def _list(self, params: p.ListSessions) -> Json:
        """Each page is as long as all before it, so that paging to the end stays linear."""
        if params.cwd is not None and not Path(params.cwd).is_absolute():
            raise InvalidParams(f"cwd must be an absolute path, not {params.cwd!r}.")
        start = int(params.cursor or 0)
        end = max(2 * start, FIRST_PAGE)
        found = decode(self._registry.listing(params.cwd, end + 1))["sessions"]
        sessions = [
            {
                "sessionId": info["sessionId"],
                "cwd": params.cwd or info["cwd"],
                "title": info["title"] or None,
                "updatedAt": info["updatedAt"],
                "_meta": {"treadle": {"state": info["state"], "usage": info["usage"]}},
            }
            for info in found[start:end]
        ]
        return {"sessions": sessions, **({"nextCursor": str(end)} if found[end:] else {})}

    def _prompt(self, params: p.Prompt) -> Awaitable[Json]:
        return self._thread(params).prompt(params.prompt)

    def _cancel(self, params: p.InSession) -> None:
        self._thread(params).cancel()

    def _set_mode(self, params: p.SetMode) -> Json:
        self._configure(params, "mode", params.mode_id)
        return {}

    def _set_option(self, params: p.SetOption) -> Json:
        if params.config_id == "model" and not all(params.value.partition("/")):
            raise InvalidParams(f"{params.value!r} is not a model's name. Write provider/model.")
        if (params.config_id, params.value) != ("effort", CONFIGURED):
            self._configure(params, params.config_id, params.value)
        return {"configOptions": self._thread(params).options()["configOptions"]}

    def _configure(self, params: p.InSession, name: str, value: str) -> None:
        try:
            change = Configure.model_validate(
                {"sessionId": self._thread(params).session.id, name: value}
            )
        except ValidationError as error:
            raise InvalidParams(explain(error)) from None
        self._registry.configure(change)

    async def _close(self, params: p.InSession) -> Json:
        thread = self._thread(params)
        for run_id in thread.cancel():
            await self._connection.wait(thread.session, run_id)
        self._leave(params.session_id)
        return {}

    async def _delete(self, params: p.InSession) -> Json:
        self._leave(params.session_id)
        try:
            session = self._registry.get(params.session_id)
        except InvalidParams:  # ACP has deleting twice succeed
            return {}
        await self._registry.delete(session)
        return {}

    def _leave(self, session_id: str) -> None:
        if thread := self._threads.pop(session_id, None):
            thread.leave()
