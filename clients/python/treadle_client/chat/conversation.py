"""The chat's side of the protocol: which session it is in, and what a typed line does there."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Callable, Iterator

import anyio
from anyio.abc import TaskGroup, TaskStatus

from treadle_client.chat.transcript import Transcript
from treadle_client.cli.choices import run_choices, session_choices
from treadle_client.connection import Connection
from treadle_client.messages import Json, RequestError
from treadle_client.view.questions import Question, Request

REPLAYED_RUNS = 5


class Conversation:
    """No session is made until there is a prompt, and no run stops because the chat has left."""

    def __init__(
        self, args: Namespace, transcript: Transcript, tasks: TaskGroup, redraw: Callable[[], None]
    ) -> None:
        self.cwd: str = args.cwd
        self.transcript = transcript
        self.session_id: str | None = None
        self.choices = session_choices(args)
        """For the next new session."""
        self.commands: list[Json] = []
        """The daemon's slash commands."""
        self.models: list[str] = []
        self.sessions: list[Json] = []
        self.chore: anyio.CancelScope | None = None
        """Slow work outside a run, which Ctrl-C stops."""
        self._per_run = run_choices(args) | {"onAsk": "wait"}
        self._ask_above: float | None = args.ask_above
        self._tasks = tasks
        self._redraw = redraw
        self._connection: Connection | None = None
        self._connecting = anyio.Lock()
        self._last_seq = 0
        self._started: str | None = None
        """Our latest run. It may be yet to show in the transcript."""

    @property
    def run_id(self) -> str | None:
        return self.transcript.run_id or self._started

    async def request(self, method: str, params: Json | None = None) -> Json:
        """In the session, if there is one. After losing the daemon, this takes it up again."""
        connection = await self._connected()
        return await connection.request(method, {"sessionId": self.session_id} | (params or {}))

    async def refresh(self) -> None:
        """Fetch what completion offers. Bad config is left for the first run to report."""
        with contextlib.suppress(RequestError):
            await self.list_sessions()
            await self.list_commands()
            listing = await self.request("models/list")
            self.models = [model["id"] for model in listing["models"]]
            view = self.transcript
            view.model = view.model or self.choices.get("model") or listing["current"]
            view.mode = view.mode or self.choices.get("mode")

    async def list_commands(self) -> list[Json]:
        self.commands = list((await self.request("commands/list"))["commands"])
        return self.commands

    async def list_sessions(self) -> list[Json]:
        which = {"sessionId": None, "cwd": self.cwd, "limit": 20}
        self.sessions = list((await self.request("session/list", which))["sessions"])
        return self.sessions

    async def resume(self, session_id: str, runs: int = REPLAYED_RUNS) -> None:
        # A mistyped id must not cost the session that the chat is in.
        await self.request("session/history", {"sessionId": session_id, "limit": 1})
        self.leave()
        try:
            await self._attach(await self._connected(), session_id, {"lastRuns": runs})
        except RequestError:
            self.session_id = None
            raise

    def leave(self) -> None:
        if self.session_id and self._connection:
            self._connection.post("session/detach", {"sessionId": self.session_id})
        self._forget()

    async def configure(self, choices: Json) -> None:
        if self.session_id:
            await self.request("session/configure", choices)
        self.choices |= choices
        self.transcript.see("session/changed", choices)

    async def start(self, prompt: str) -> None:
        """A busy session queues it."""
        if not self.session_id:
            made = await self.request("session/new", {"cwd": self.cwd} | self.choices)
            await self._attach(await self._connected(), made["sessionId"], {})
        start = {"sessionId": self.session_id, "prompt": prompt} | self._per_run
        await (await self._connected()).request("run/start", start, self._note_start)

    async def send(self, prompt: str) -> None:
        """Steer the run, or start one."""
        await self._connected()
        if self.run_id:
            self.transcript.steering.append(prompt)
            with contextlib.suppress(RequestError):  # the run has just ended
                await self.request("run/steer", {"prompt": prompt})
                return
            with contextlib.suppress(ValueError):
                self.transcript.steering.remove(prompt)
        await self.start(prompt)

    def answer(self, question: Question, request: Request) -> None:
        self.transcript.questions.close(question)
        if self._connection:
            self._connection.post(*request, self._report)

    @contextlib.contextmanager
    def cancellable(self) -> Iterator[None]:
        try:
            with anyio.CancelScope() as self.chore:
                self._redraw()
                yield
            if self.chore.cancelled_caught:
                self.transcript.say([("yellow", "Cancelled.")])
        finally:
            self.chore = None

    def cancel(self) -> None:
        if self.chore:
            self.chore.cancel()
        elif self._connection:
            run = {"sessionId": self.session_id, "runId": self.run_id}
            self._connection.post("run/cancel", run)

    async def _connected(self) -> Connection:
        async with self._connecting:
            if self._connection is None or self._connection.ended.is_set():
                connection = Connection(self._on_event, self._on_close)
                await self._tasks.start(self._hold, connection)
                self._connection = connection
                if self.session_id:
                    await self._attach(connection, self.session_id, {"afterSeq": self._last_seq})
            return self._connection

    async def _hold(self, connection: Connection, task_status: TaskStatus[None]) -> None:
        async with connection.opened(os.environ, self.cwd):
            task_status.started()
            await connection.ended.wait()

    async def _attach(self, connection: Connection, session_id: str, since: Json) -> None:
        def adopt(attached: Json) -> None:
            view = self.transcript
            self.cwd = attached["cwd"]
            self._last_seq = attached["lastSeq"]
            view.run_id = attached["activeRunId"]
            view.model, view.mode = attached["model"] or view.model, attached["mode"]
            view.spent = attached["usage"]["costUsd"]
            view.questions.restore(attached)

        self.session_id = session_id
        await connection.request("session/attach", {"sessionId": session_id} | since, adopt)

    def _forget(self) -> None:
        self.session_id = self._started = None
        self.transcript.end_reply()
        self.transcript.reset()

    def _note_start(self, result: Json) -> None:
        self._started = result["runId"]

    def _on_event(self, message: Json) -> None:
        method, event, view = message["method"], message["params"], self.transcript
        if event["sessionId"] != self.session_id:
            return
        self._last_seq = event["seq"]
        view.see(method, event)
        gate = view.questions.first if event.get("gated") else None
        if gate and event["runId"] == self._started and gate.costs_at_most(self._ask_above):
            self.answer(gate, gate.answer("allow-once"))
        elif method == "run/ended":
            self._started = None if event["runId"] == self._started else self._started
            view.say(("yellow", f"Not sent, as the run ended: {text}") for text in view.steering)
            view.steering.clear()
        elif event.get("deleted"):
            self._forget()
            view.say([("yellow", "The session was deleted. The next prompt starts another.")])
        self._redraw()

    def _on_close(self) -> None:
        if not self._tasks.cancel_scope.cancel_called:
            self.transcript.run_id = self._started = None
            self.transcript.questions.restore({"pendingPermissions": []})
            self.transcript.say(
                [("yellow", "The daemon has left. Your next line starts it again.")]
            )
            self._redraw()

    def _report(self, answer: Json | None) -> None:
        if answer and "error" in answer:
            self.transcript.say([("yellow", answer["error"]["message"])])
            self._redraw()
