"""The client's side of JSON-RPC, one message a line. No I/O, so every client shares it."""

import json
from typing import Any

from treadle_client.launch import DaemonError

Json = dict[str, Any]

MAX_MESSAGE = 64 * 1024 * 1024
READ_SIZE = 256 * 1024
INVALID_PARAMS = -32602


class RequestError(Exception):
    """A request was refused. The message says why; `code` is JSON-RPC's."""

    def __init__(self, message: str, code: int = INVALID_PARAMS) -> None:
        super().__init__(message)
        self.code = code


class Disconnected(DaemonError):
    def __init__(self) -> None:
        super().__init__(
            "The daemon stopped, or closed the connection. Sessions are kept, and "
            "`treadle doctor` says where its log is."
        )


class Messages:
    """Numbers one connection's requests, and cuts what comes back into messages."""

    def __init__(self) -> None:
        self._last_id = 0
        self._partial: list[bytes] = []

    def opening(self) -> bytes:
        """The handshake. Requests may follow at once, and its answer can be ignored."""
        _, initialize = self.request("initialize", {"capabilities": {}})
        return initialize + b'{"jsonrpc":"2.0","method":"initialized","params":{}}\n'

    def request(self, method: str, params: Json) -> tuple[int, bytes]:
        """The request's id and bytes. Params that are None are left out."""
        self._last_id += 1
        message = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": given(params)}
        # An argument that is not UTF-8 holds lone surrogates, which this turns into JSON escapes.
        data = json.dumps(message, ensure_ascii=False).encode(errors="backslashreplace")
        if len(data) > MAX_MESSAGE:
            raise RequestError(f"The request is larger than the limit of {MAX_MESSAGE:,} bytes.")
        return self._last_id, data + b"\n"

    def feed(self, data: bytes) -> list[Json]:
        """The messages that `data` completes. No data means that the connection has ended."""
        if not data:
            raise Disconnected
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        self._partial.append(rest)
        messages: list[Json] = json.loads(b"[%b]" % b",".join(lines))
        return messages


def withdrawing(number: int) -> bytes:
    return b'{"jsonrpc":"2.0","method":"$/cancelRequest","params":{"id":%d}}\n' % number


def given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def result_of(answer: Json) -> Json:
    if error := answer.get("error"):
        raise RequestError(error["message"], error["code"])
    return answer["result"] or {}


def is_event(message: Json) -> bool:
    return "method" in message and "seq" in message.get("params", ())
