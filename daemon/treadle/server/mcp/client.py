"""The other end of an MCP connection, of either era: with a handshake, or stateless."""

from typing import Any

from pydantic import Field

from treadle.protocol.base import Json, Shape
from treadle.protocol.errors import Code, InvalidParams
from treadle.rpc.peer import Id, Peer, RemoteError
from treadle.rpc.wire import Wire
from treadle_client.home import __version__

STATELESS = "2026-07-28"
HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
META = "io.modelcontextprotocol/"
VERSION = f"{META}protocolVersion"
CAPABILITIES = f"{META}clientCapabilities"
UNSUPPORTED_VERSION = -32022
SERVER = {"name": "treadle", "version": __version__}


class Request(Shape):
    meta: Json = Field(default_factory=dict, validation_alias="_meta")

    def answer(self, result: Json, **if_stateless: object) -> Json:
        """`result` as this request's revision has it."""
        if VERSION not in self.meta:
            return result
        about = {"resultType": "complete", "_meta": {f"{META}serverInfo": SERVER}}
        return result | about | if_stateless


class Client(Peer):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self.cancel_method, self.cancel_field = "notifications/cancelled", "requestId"
        self.initialized = False
        self._requested: object = None

    def admit(self, msg_id: Id | None, method: str, params: Any) -> Any:
        params = super().admit(msg_id, method, params)
        if msg_id is None or method == "initialize":
            return params
        meta = params.get("_meta")
        if isinstance(meta, dict) and isinstance(meta.get(VERSION), str):
            if meta[VERSION] != STATELESS:
                self._requested = meta[VERSION]
                raise RemoteError("Unsupported protocol version.", UNSUPPORTED_VERSION)
            if not isinstance(meta.get(CAPABILITIES), dict):
                raise InvalidParams(f"_meta lacks {CAPABILITIES}.")
        elif method in ("server/discover", "subscriptions/listen"):
            raise InvalidParams(f"_meta lacks {VERSION}.")
        elif not self.initialized and method != "ping":
            raise InvalidParams(f"Send `initialize` first, or put {VERSION} in _meta.")
        return params

    def _refuse(self, msg_id: Id | None, code: int, message: str) -> None:
        """MCP has no answer to a cancelled request, and no null id."""
        if code == Code.CANCELLED:
            return
        error: Json = {"code": code, "message": message}
        if code == UNSUPPORTED_VERSION:
            error["data"] = {"supported": [STATELESS, *HANDSHAKE], "requested": self._requested}
        about = {} if msg_id is None else {"id": msg_id}
        self._send_data({"jsonrpc": "2.0", **about, "error": error})
