"""LSP's lifecycle for one connection, on pygls's language server."""

from typing import Any

from lsprotocol import types
from pydantic import ValidationError
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.uris import to_fs_path

from treadle.protocol.errors import Code, InvalidParams, explain
from treadle.protocol.requests import InitializationOptions
from treadle.rpc.peer import Id, Peer, RemoteError, converter
from treadle.server.connection import Connection
from treadle_client.home import __version__


class LanguagePeer(Peer, LanguageServerProtocol):
    def __init__(self, connection: Connection, server: LanguageServer) -> None:
        super().__init__(connection.wire, server)
        self._connection = connection
        self.on(types.INITIALIZE, self._initialize)

    @classmethod
    def serving(cls, connection: Connection) -> "LanguagePeer":
        """Each connection has a server of its own, since pygls keeps a client's state there."""
        make: Any = lambda server, _: cls(connection, server)  # noqa: E731
        server = LanguageServer(
            "treadle", __version__, protocol_cls=make, converter_factory=converter
        )
        assert isinstance(server.protocol, cls)
        return server.protocol

    def admit(self, msg_id: Id | None, method: str, params: Any) -> Any:
        if method != types.EXIT:
            if self._shutdown:
                raise RemoteError("The connection is shut down.", Code.INVALID_REQUEST)
            if self._workspace is None and method != types.INITIALIZE:
                raise RemoteError("Send `initialize` first.", Code.NOT_INITIALIZED)
            if self._workspace is not None and method == types.INITIALIZE:
                raise RemoteError("`initialize` may be sent only once.", Code.INVALID_REQUEST)
        if method == types.INITIALIZE and isinstance(params, dict):
            _options(params.get("initializationOptions"))  # refused while it can still be resent
        return super().admit(msg_id, method, params)

    def _initialize(self, params: types.InitializeParams) -> None:
        options = _options(params.initialization_options)
        uris = [params.root_uri, *(folder.uri for folder in params.workspace_folders or ())]
        root = next((to_fs_path(uri) for uri in uris if uri), None)
        self._connection.cwd = root or options.cwd or self._connection.cwd
        self._connection.add_env(options.env)

    @lsp_method(types.SHUTDOWN)
    def lsp_shutdown(self, *_: Any) -> None:  # type: ignore[override]
        """Unlike pygls's own, this lets open requests finish."""
        self._shutdown = True

    @lsp_method(types.EXIT)
    def lsp_exit(self, *_: Any) -> None:  # type: ignore[override]
        """Ends the connection, never the daemon."""
        self._connection.exit_status = 0 if self._shutdown else 1
        self.close()


def _options(sent: object) -> InitializationOptions:
    try:
        return InitializationOptions.model_validate(sent or {})
    except ValidationError as error:
        raise InvalidParams(f"initializationOptions: {explain(error)}") from None
