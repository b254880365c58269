"""Serves a plugin's `harness/*` requests, and works out which chain of calls each belongs to."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import anyio

from treadle.plugins.process import Abandoned, Pending, Process
from treadle.plugins.service import Service
from treadle.protocol import plugins as p
from treadle.protocol.content import ToolSpec
from treadle.protocol.errors import InvalidParams, Problem
from treadle.rpc.peer import Handler

MAX_NOTICES = 100  # in one second


class Bridge:
    def __init__(self, plugin: Service[Process], process: Process) -> None:
        self._plugin = plugin
        self._process = process
        self._harness = plugin.daemon.harness
        self._workspace = plugin.workspace
        self._second = self._notices = 0

    def register(self) -> None:
        handlers: dict[str, Handler] = {
            "harness/tools?": self._can_call,
            "harness/list-tools": self._list_tools,
            "harness/call-tool": self._call_tool,
            "harness/replace-message": self._replace_message,
            "harness/notify": self._notify,
            "harness/confirm": self._confirm,
            "harness/cancel-run": self._cancel_run,
            "harness/steer": self._steer,
            "harness/get-state": self._get_state,
            "harness/set-state": self._set_state,
        }
        for name, method in p.HARNESS.items():
            self._process.peer.on(name, handlers[name], method.params)

    def _parents(self, request: p.FromPlugin) -> list[Pending]:
        """With `parent` left out, it could be any open request of the session, so take them all.

        Their joint chain never leads back to a plugin that is waiting, so nothing can deadlock.
        """
        pending = self._process.pending
        if "parent" in request.model_fields_set:
            return [pending[request.parent]] if request.parent in pending else []
        return [each for each in pending.values() if each.session_id == request.session_id]

    def _maybe_session(self, request: p.FromPlugin) -> str | None:
        parent = self._process.pending.get(request.parent or 0)
        return request.session_id or (parent.session_id if parent else None)

    def _session(self, request: p.FromPlugin) -> str:
        if session_id := self._maybe_session(request):
            return session_id
        raise InvalidParams("sessionId is needed: pass on the one from the hook's params.")

    @contextlib.contextmanager
    def _waiting(self, parents: list[Pending]) -> Iterator[None]:
        try:
            with contextlib.ExitStack() as stack:
                for parent in parents:
                    stack.enter_context(parent.paused())
                yield
        except Abandoned:
            raise Problem("The request that this was made for has been cancelled.") from None

    def _callable(self, request: p.FromPlugin) -> Sequence[ToolSpec] | None:
        session_id = self._maybe_session(request)
        if not session_id or not self._process.initialized:
            return None
        return self._harness.tools(self._workspace, session_id)

    def _can_call(self, request: p.FromPlugin) -> bool:
        return self._callable(request) is not None

    def _list_tools(self, request: p.FromPlugin) -> list[p.BridgedTool]:
        return [
            p.BridgedTool(name=it.name, description=it.description, parameters=it.input_schema)
            for it in self._callable(request) or ()
        ]

    async def _call_tool(self, request: p.BridgedCall) -> p.BridgedResult:
        if not self._process.initialized:  # its own guards and its peers' are not up yet
            return p.BridgedResult(ok=False, output="Tools can't be called during initialize.")
        session_id, parents = self._session(request), self._parents(request)
        callers = [name for parent in parents for name in parent.chain]
        chain = tuple(dict.fromkeys([*callers, self._plugin.name]))
        with self._waiting(parents):
            result = await self._harness.call_tool(
                self._workspace, session_id, request.name, request.arguments, chain
            )
        return p.BridgedResult(ok=not result.is_error, output=result.text)

    async def _confirm(self, request: p.Confirm) -> bool:
        session_id = self._session(request)
        with self._waiting(self._parents(request)):
            return await self._harness.confirm(
                self._workspace, session_id, self._plugin.name, request.question
            )

    def _replace_message(self, request: p.ReplaceMessage) -> None:
        self._harness.replace_message(
            self._workspace, self._session(request), request.run_id, request.index, request.text
        )
        for lease in self._plugin.leases:
            if (lease.run_id, lease.message[0]) == (request.run_id, request.index):
                lease.message = request.index, request.text

    def _notify(self, request: p.Notify) -> None:
        second = int(anyio.current_time())
        self._notices = self._notices + 1 if second == self._second else 1
        self._second = second
        if self._notices > MAX_NOTICES:
            raise Problem(f"That is more than the limit of {MAX_NOTICES} notices a second.")
        if request.level == "error":
            self._plugin.blame(f"reported: {request.message}")
        session_id = self._maybe_session(request)
        self._harness.notify(self._workspace, session_id, request.level, request.message)

    def _is_late(self, request: p.FromPlugin) -> bool:
        """It is meant for a run that has ended."""
        leases = self._plugin.leases
        return bool(request.run_id) and all(lease.run_id != request.run_id for lease in leases)

    def _cancel_run(self, request: p.CancelRun) -> None:
        if not self._is_late(request):
            reason = f"{self._plugin.title} cancelled the run: {request.reason}".removesuffix(": ")
            self._harness.cancel_run(self._workspace, self._session(request), reason)

    def _steer(self, request: p.SteerRun) -> None:
        if self._is_late(request):
            raise Problem("That run has ended.")
        self._harness.steer(self._workspace, self._session(request), request.prompt)

    def _get_state(self, request: p.GetState) -> Any:
        return self._harness.get_state(self._workspace, self._plugin.name, request.key)

    def _set_state(self, request: p.SetState) -> None:
        self._harness.set_state(self._workspace, self._plugin.name, request.key, request.value)
