"""Starts the chat, and turns keys into actions."""

import contextlib
import math
import os
import sys
from argparse import Namespace

import anyio
from anyio.abc import TaskGroup
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from treadle_client.chat.commands import SLASH, Completions, Quit, perform
from treadle_client.chat.conversation import Conversation
from treadle_client.chat.screen import Screen
from treadle_client.cli.choices import run_choices
from treadle_client.cli.link import Link
from treadle_client.cli.output import Failure, UsageError, show
from treadle_client.cli.sessions import latest_session
from treadle_client.home import Home, __version__
from treadle_client.launch import DaemonError
from treadle_client.messages import RequestError
from treadle_client.view.text import name


def chat(args: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise UsageError("The chat needs a terminal. In a script, use `treadle run PROMPT`.")
    # Whatever is wrong with the flags, the daemon or the session is said before the chat opens.
    run_choices(args)
    with contextlib.closing(Link(args.cwd)) as link:
        session_id = latest_session(link, args.cwd) if args.latest else args.session
        if session_id:
            session = {"sessionId": session_id, "lastRuns": 0}
            args.cwd = link.request("session/attach", session)["cwd"]
    left = anyio.run(_chat, args, session_id)
    if left.session_id:
        state = "The run goes on. " if left.run_id else ""
        show([("dim", f"{state}To come back: treadle --session {left.session_id}")])
    return 0


async def _chat(args: Namespace, session_id: str | None) -> Conversation:
    async with anyio.create_task_group() as tasks:
        opened = _Chat(args, tasks)
        tasks.start_soon(opened.serve, session_id)
        tasks.start_soon(opened.animate)
        with contextlib.suppress(EOFError):  # the terminal has gone
            await opened.screen.app.run_async()
        tasks.cancel_scope.cancel()
    return opened.conversation


class _Chat:
    def __init__(self, args: Namespace, tasks: TaskGroup) -> None:
        self.screen = Screen(_history(), self._keys(), self._advice)
        self.conversation = Conversation(
            args, self.screen.transcript, tasks, self.screen.app.invalidate
        )
        self.screen.input.completer = Completions(self.conversation)
        self._view = self.screen.transcript
        self._buffer = self.screen.input.buffer
        self._outbox, self._lines = anyio.create_memory_object_stream[str](math.inf)
        self._acting = False
        self._about_to_quit = False
        self._buffer.on_text_changed += self._stay
        self._view.say([("dim", f"treadle {__version__} in {name(args.cwd)}")])

    async def serve(self, session_id: str | None) -> None:
        """Acts on lines in the order they were typed, while the keys stay live."""
        conversation = self.conversation
        with self._outbox, self._lines:
            try:
                if session_id:
                    await conversation.resume(session_id)
                    if conversation.choices:
                        await conversation.configure(conversation.choices)
                await conversation.refresh()
            except (RequestError, DaemonError) as error:
                self._view.say([("red", str(error))])
            self.screen.app.invalidate()
            async for line in self._lines:
                self._acting = True
                await self._act(line)
                self._acting = False
                self.screen.app.invalidate()

    async def animate(self) -> None:
        while True:
            await anyio.sleep(0.2)
            if self._view.run_id and not self._view.question:
                self.screen.app.invalidate()

    async def _act(self, line: str) -> None:
        try:
            if command := SLASH.fullmatch(line):
                await perform(self.conversation, line, command[1], command[2] or "")
            else:
                await self.conversation.send(line)
        except Quit:
            self._quit()
        except (Failure, RequestError, DaemonError) as error:
            self._view.say([("red", str(error))])

    def _advice(self) -> str:
        if self._about_to_quit:
            return "Ctrl-C again to leave"
        if self._view.question:
            return "Ctrl-C cancels the run"
        if self.conversation.run_id:
            return "Enter steers · Ctrl-C cancels"
        if self.conversation.chore:
            return "working… Ctrl-C cancels"
        return "working…" if self._acting else "/help"

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("enter", filter=~is_searching)(self._enter)
        keys.add("c-c", filter=~is_searching)(self._interrupt)
        keys.add("<sigint>")(self._interrupt)
        keys.add("c-d", filter=~is_searching)(self._delete_or_quit)
        keys.add("c-x", "c-e")(self._edit)
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        for newline in (("escape", "enter"), ("c-j",)):
            keys.add(*newline)(lambda event: event.current_buffer.insert_text("\n"))
        return keys

    def _enter(self, _: KeyPressEvent) -> None:
        line = self._buffer.text.strip()
        question = self._view.question
        if question and not SLASH.fullmatch(line):
            if request := question.typed(line):
                self.conversation.answer(question, request)
                self._view.say([("dim", f"> {line}")])
                self._buffer.reset()
        elif line:
            self._buffer.reset(append_to_history=True)
            self._outbox.send_nowait(line)

    def _edit(self, _: KeyPressEvent) -> None:
        self._buffer.tempfile_suffix = ".md"
        self._buffer.open_in_editor()

    def _stay(self, _: object) -> None:
        self._about_to_quit = False

    def _interrupt(self, _: KeyPressEvent) -> None:
        again, self._about_to_quit = self._about_to_quit, False
        if self.conversation.run_id or self.conversation.chore:
            self.conversation.cancel()
        elif self._buffer.text:
            self._buffer.reset()
        elif again:
            self._quit()
        else:
            self._about_to_quit = True

    def _delete_or_quit(self, _: KeyPressEvent) -> None:
        if self._buffer.text:
            self._buffer.delete()
        else:
            self._quit()

    def _quit(self) -> None:
        if not self.screen.app.is_done:
            self._view.end_reply()
            self.screen.app.exit()


def _history() -> FileHistory:
    """Prompts can hold secrets, so only the user may read them."""
    path = os.path.join(Home(os.environ).data, "chat-history")
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    return FileHistory(path)
