"""LSP's lifecycle for one connection.

Every native client passes through here, so it builds on pygls's dispatch alone: a whole
`LanguageServer` would cost each script milliseconds, for a document store that goes unused.
"""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from lsprotocol import types
from pydantic import BeforeValidator, Field

from treadle.protocol.base import Json, Shape
from treadle.protocol.errors import Code, InvalidParams, Problem
from treadle.protocol.requests import InitializationOptions, StartRun
from treadle.rpc.peer import Id, Peer, RemoteError
from treadle.server.connection import Connection
from treadle.server.lsp.editor import Editor, real_path
from treadle.server.lsp.features import Features
from treadle_client.home import __version__

LIFECYCLE = (types.INITIALIZE, types.INITIALIZED, types.SHUTDOWN, types.EXIT)

_EMPTY_IS_NONE = BeforeValidator(lambda sent: sent or None)  # Lua sends an empty table as `[]`


class Folder(Shape):
    uri: str


class ClientInfo(Shape):
    name: str = ""


class Initialize(Shape):
    """The part of LSP's params that is used. An odd value in the rest turns no editor away."""

    capabilities: Json = Field(default_factory=dict)
    client_info: ClientInfo | None = None
    root_uri: str | None = None
    root_path: str | None = None
    workspace_folders: list[Folder] | None = None
    initialization_options: Annotated[InitializationOptions | None, _EMPTY_IS_NONE] = None


class LanguagePeer(Peer):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.wire)
        self._connection = connection
        self._features: Features | None = None
        self.on(types.INITIALIZE, self._initialize, Initialize)
        self.on(types.INITIALIZED, lambda _: None)
        self.on(types.SHUTDOWN, self._shut_down)
        self.on(types.EXIT, self._exit)

    def get_message_type(self, method: str) -> type[Any] | None:
        return None if method in LIFECYCLE else types.METHOD_TO_TYPES.get(method, (None,))[0]

    def admit(self, msg_id: Id | None, method: str, params: Any) -> Any:
        if method != types.EXIT:
            if self._shutdown:
                raise RemoteError("The connection is shut down.", Code.INVALID_REQUEST)
            if self._features is None and method != types.INITIALIZE:
                raise RemoteError("Send `initialize` first.", Code.NOT_INITIALIZED)
            if self._features is not None and method == types.INITIALIZE:
                raise RemoteError("`initialize` may be sent only once.", Code.INVALID_REQUEST)
        try:
            return super().admit(msg_id, method, params)
        except InvalidParams as error:
            if msg_id is None and self._features:
                self._features.unreadable(method, params, str(error))
            raise

    def _initialize(self, params: Initialize) -> Json:
        connection = self._connection
        options = params.initialization_options or InitializationOptions()
        uris = [params.root_uri, *(folder.uri for folder in params.workspace_folders or ())]
        folders = [path for uri in uris if uri and (path := real_path(uri))]
        root = str(folders[0]) if folders else params.root_path
        connection.cwd = root or options.cwd or connection.cwd
        connection.add_env(options.env)
        name = params.client_info.name if params.client_info else ""
        editor = Editor(self, self._spawn, name, params.capabilities, folders)
        self._features = Features(connection, editor, options.own_ui)
        for method, handler in self._features.handlers().items():
            self.on(method, handler)
        if editor.capability("window"):
            self.on("run/start", self._features.start_run, StartRun)
        info = {"name": "treadle", "version": __version__}
        return {"capabilities": self._features.capabilities(), "serverInfo": info}

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            with contextlib.suppress(Problem):  # the editor has left, or another client was first
                await work()

        if self._tasks and not self._closed:
            self._tasks.start_soon(run)

    def _shut_down(self, _: Json) -> None:
        """Open requests may finish, but no more changes will be reported."""
        self._shutdown = True
        self._leave()

    def _exit(self, _: Json) -> None:
        """Ends the connection, never the daemon."""
        self._connection.exit_status = 0 if self._shutdown else 1
        self.close()

    def _hang_up(self) -> None:
        super()._hang_up()
        self._leave()

    def _leave(self) -> None:
        if self._features:
            self._features.close()
