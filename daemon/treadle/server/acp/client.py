"""The editor at the other end of an ACP connection."""

from typing import Any

from anyio.abc import TaskGroup

from treadle.protocol.errors import Code, Problem
from treadle.rpc.peer import Id, Peer, RemoteError
from treadle.rpc.wire import Wire
from treadle.server.acp.params import Capabilities, FileSystem, Initialize


class NotFound(Problem):
    code = -32002  # ACP's own, by which clients know to start a new session


class Client(Peer):
    def __init__(self, wire: Wire, tasks: TaskGroup) -> None:
        super().__init__(wire)
        self.cancel_method, self.cancel_field = "$/cancel_request", "requestId"
        self.tasks = tasks
        """Ends with the connection. What a handler starts here runs after its answer is sent."""
        self.fs = FileSystem()
        self.shows_notices = False
        self.needs_every_model = False
        """acpx refuses a `--model` that was not in the answer which opened the session."""
        self._initialized = False

    def initialize(self, params: Initialize) -> None:
        capabilities = params.client_capabilities or Capabilities()
        self.needs_every_model = (params.client_info or {}).get("name") == "acpx"
        self.fs = capabilities.fs or self.fs
        self.shows_notices = bool(capabilities.session and capabilities.session.notices is not None)
        self._initialized = True

    def admit(self, msg_id: Id | None, method: str, params: Any) -> Any:
        params = super().admit(msg_id, method, params)
        if not self._initialized and method != "initialize":
            raise RemoteError("Send `initialize` first.", Code.INVALID_REQUEST)
        return params

    @property
    def withdrawn(self) -> bool:
        """In a cancelled handler: the client took its request back, rather than left."""
        return self.msg_id not in self._request_futures
