"""One end of a JSON-RPC conversation: pygls's dispatch, with every override in this one class."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import itertools
import logging
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, cast

import anyio
import attrs
from anyio.abc import TaskGroup
from cattrs import BaseValidationError, Converter, transform_error
from lsprotocol import converters
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCProtocol

from treadle.protocol.base import Json, decode
from treadle.protocol.errors import Code, InvalidParams, Problem, explain
from treadle.rpc.framing import FramingError
from treadle.rpc.wire import Wire

MAX_IN_FLIGHT = 4096

log = logging.getLogger(__name__)
Id = str | int
Handler = Callable[[Any], Any]


class RemoteError(Problem):
    """The other side answered a request with an error."""

    def __init__(self, message: str, code: int = Code.REQUEST_FAILED) -> None:
        super().__init__(message)
        self.code = code


class Disconnected(Problem):
    """The other side left before it answered."""


@functools.cache
def converter() -> Converter:
    """The plain converter. pygls's own renames keys such as `continue` and `_meta`."""
    return converters.get_converter()


class Peer(JsonRPCProtocol):
    """Register handlers with `on`, then `serve`. Async handlers run side by side, and end with it.

    A handler's Problem becomes its error response. Handlers may read their request's `msg_id`.
    """

    def __init__(self, wire: Wire) -> None:
        super().__init__(cast(Any, None), cast(Converter, None))
        self.wire = wire
        self.cancel_method = "$/cancelRequest"
        """The notification that withdraws a request, in either direction."""
        self.cancel_field = "id"
        self.on_stray: Callable[[bytes], None] | None = None
        """Given input that is not JSON-RPC, in place of an error response."""
        self.on_end: Callable[[], None] = lambda: None
        """Called when the input ends, while open requests may still linger."""
        self._tasks: TaskGroup | None = None
        self._ids = itertools.count(1)
        # Apart from pygls's table of requests being served, since both sides count from 1.
        self._asked: dict[Id, asyncio.Future[Any]] = {}
        self._closed = False

    @property
    def _converter(self) -> Converter:
        return converter()  # built on first use: only LSP's types need it

    @_converter.setter
    def _converter(self, _: Converter) -> None:
        pass

    def on(self, method: str, handler: Handler, params: type[BaseModel] | None = None) -> None:
        """Serve a request or notification. `handler` gets a validated `params`, or a dict."""
        self.fm.features[method] = _validating(handler, params) if params else handler

    async def serve(self, linger: float = 0) -> None:
        """Serve until the input ends, and let open requests finish for `linger` seconds more."""
        try:
            async with anyio.create_task_group() as self._tasks:
                try:
                    await self.wire.read(self.receive)
                except FramingError as error:
                    log.warning("Closing a connection: %s", error)
                    self._refuse(None, Code.INVALID_REQUEST, str(error))
                self._hang_up()
                self.on_end()
                self._tasks.cancel_scope.deadline = anyio.current_time() + linger
        finally:
            self._hang_up()
            self.wire.close()

    def close(self) -> None:
        """End `serve` now."""
        self._hang_up()
        if self._tasks:
            self._tasks.cancel_scope.cancel()

    def _hang_up(self) -> None:
        self._closed = True
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(Disconnected("The connection closed."))

    # Sending

    def notify(self, method: str, params: Any = None) -> None:
        self._send_data({"jsonrpc": "2.0", "method": method, "params": params or {}})

    def notify_encoded(self, method: bytes, params: bytes) -> None:
        self.wire.send(b'{"jsonrpc":"2.0","method":"%b","params":%b}' % (method, params))

    def next_id(self) -> int:
        return next(self._ids)

    async def request(self, method: str, params: Any = None, msg_id: Id | None = None) -> Any:
        """The result as plain JSON, or RemoteError or Disconnected. A cancelled wait says so."""
        if self._closed:
            raise Disconnected("The connection closed.")
        msg_id = msg_id or self.next_id()
        self._asked[msg_id] = answer = asyncio.get_running_loop().create_future()
        try:
            message = {"jsonrpc": "2.0", "id": msg_id, "method": method, "params": params or {}}
            self._send_data(message)
            return await answer
        finally:
            del self._asked[msg_id]
            if answer.cancelled():
                self.notify(self.cancel_method, {self.cancel_field: msg_id})

    def _send_data(self, data: Any) -> None:
        self.wire.send(to_json(data, fallback=self._serialize_message))

    def _refuse(self, msg_id: Id | None, code: int, message: str) -> None:
        error = {"code": code, "message": message}
        self._send_data({"jsonrpc": "2.0", "id": msg_id, "error": error})

    def _send_handler_result(self, future: Future[Any], *, msg_id: Id) -> None:
        if future.cancelled():
            self._refuse(msg_id, Code.CANCELLED, "The request was cancelled.")
            return
        try:
            result = future.result()
            if isinstance(result, bytes):  # already JSON
                head = b'{"jsonrpc":"2.0","id":%b,"result":' % to_json(msg_id)
                self.wire.send(b"%b%b}" % (head, result))
            else:
                self._send_data({"jsonrpc": "2.0", "id": msg_id, "result": result})
        except Exception as error:
            self._refuse(msg_id, *_describe(error))

    def _check_handler_result(self, future: Future[Any]) -> None:
        if not future.cancelled() and (error := future.exception()):
            log.warning("A notification failed: %s", _describe(error)[1])

    # Receiving

    def receive(self, body: bytes) -> None:
        if self._closed:
            return
        try:
            message = decode(body)
        except ValueError as error:
            if "limit" in str(error):  # of nesting or of values; its sender waits for an answer
                self._stray(body, _leading_id(body), Code.PARSE_ERROR, f"Refused: {error}")
            else:
                self._stray(body, None, Code.PARSE_ERROR, f"Not valid JSON: {error}")
            return
        if not isinstance(message, dict):
            why = "A message must be a JSON object. Batches are not supported."
            self._stray(body, None, Code.INVALID_REQUEST, why)
            return
        msg_id, method = message.get("id"), message.get("method")
        if "id" in message and type(msg_id) not in (str, int):
            if "error" not in message:
                self._stray(body, None, Code.INVALID_REQUEST, "An id is a string or an integer.")
        elif message.get("jsonrpc") != "2.0":
            self._stray(body, msg_id, Code.INVALID_REQUEST, 'A message needs "jsonrpc": "2.0".')
        elif isinstance(method, str):
            contextvars.copy_context().run(self._dispatch, msg_id, method, message.get("params"))
        elif msg_id is not None and ("result" in message or "error" in message):
            self._settle(msg_id, message)
        else:
            self._stray(body, msg_id, Code.INVALID_REQUEST, "A request needs a method.")

    def _stray(self, body: bytes, msg_id: Id | None, code: int, why: str) -> None:
        if self.on_stray:
            self.on_stray(body)
        else:
            self._refuse(msg_id, code, why)

    def _settle(self, msg_id: Id, message: Json) -> None:
        answer = self._asked.get(msg_id)
        if answer is None or answer.done():
            return
        match message.get("error"):
            case None:
                answer.set_result(message.get("result"))
            case {"message": str(text), "code": int(code)}:
                answer.set_exception(RemoteError(text, code))
            case other:
                answer.set_exception(RemoteError(str(other)))

    def _dispatch(self, msg_id: Id | None, method: str, params: Any) -> None:
        try:
            params = self.admit(msg_id, method, {} if params is None else params)
        except Problem as problem:
            if msg_id is not None:
                self._refuse(msg_id, problem.code, str(problem))
            return
        if msg_id is not None:
            self._handle_request(msg_id, method, params)
        elif method != self.cancel_method:
            self._handle_notification(method, params)
        elif type(target := params.get(self.cancel_field)) in (str, int):
            self._handle_cancel_notification(target)

    def admit(self, msg_id: Id | None, method: str, params: Any) -> Any:
        """The params for `method`'s handler, or a Problem that refuses the message."""
        if method not in self.fm.features and (method != self.cancel_method or msg_id is not None):
            raise RemoteError(f"Unknown method: {method[:200]}", Code.METHOD_NOT_FOUND)
        if not isinstance(params, dict):
            raise InvalidParams("params must be an object.")
        if method == self.cancel_method:
            return params
        if msg_id in self._request_futures:
            raise RemoteError("That id is in use by an open request.", Code.INVALID_REQUEST)
        if len(self._request_futures) >= MAX_IN_FLIGHT:
            raise Problem(f"More than {MAX_IN_FLIGHT:,} requests are open on this connection.")
        if (message_type := self.get_message_type(method)) is None:
            return params
        envelope: Json = {"id": msg_id, "method": method}
        if attrs.fields(message_type).params.default is attrs.NOTHING:
            envelope["params"] = params
        try:
            return self._converter.structure(envelope, message_type).params
        except BaseValidationError as error:
            raise InvalidParams("; ".join(transform_error(error))) from None

    def _execute_handler(
        self,
        msg_id: Id,
        handler: Any,
        callback: Callable[[Future[Any]], None],
        args: tuple[Any, ...] | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> None:
        """Call in order of arrival, and finish a coroutine in our task group.

        It is cancelled by scope, as pygls's `Task.cancel` would break through shields.
        """
        future: Future[Any] = Future()
        future.add_done_callback(callback)
        try:
            result = handler(*args or (), **kwargs or {})
        except Exception as error:
            future.set_exception(error)
            return
        if not inspect.iscoroutine(result):
            future.set_result(result)
            return
        scope = anyio.CancelScope()

        async def finish() -> None:
            try:
                with scope:
                    value = await result
                    if not future.done():
                        future.set_result(value)
            except Exception as error:
                if not future.done():
                    future.set_exception(error)
            finally:
                future.cancel()

        def forget(_: Future[Any]) -> None:
            self._request_futures.pop(msg_id, None)
            if future.cancelled():
                scope.cancel()

        self._request_futures[msg_id] = future
        future.add_done_callback(forget)
        assert self._tasks
        self._tasks.start_soon(finish)


def _leading_id(body: bytes) -> Id | None:
    """A request's id, if it comes before the params."""
    head, params, _ = body[:1000].partition(b'"params"')
    with contextlib.suppress(ValueError):
        match params and decode(head + b'"params":0}'):
            case {"id": str() | int() as msg_id}:
                return msg_id
    return None


def _validating(handler: Handler, model: type[BaseModel]) -> Handler:
    def validated(params: Json) -> Any:
        try:
            valid = model.model_validate(params)
        except ValidationError as error:
            raise InvalidParams(explain(error)) from None
        return handler(valid)

    return validated


def _describe(error: BaseException) -> tuple[int, str]:
    if isinstance(error, Problem):
        return error.code, str(error)
    if isinstance(error, JsonRpcException):
        return error.code, error.message
    log.error("A handler failed", exc_info=error)
    return Code.INTERNAL_ERROR, f"A fault in treadle ({type(error).__name__}): see its log."
