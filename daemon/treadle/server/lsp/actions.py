"""Code actions and commands: the agent in any LSP editor, with no plugin."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lsprotocol import types
from pydantic import Field, ValidationError

from treadle.protocol.base import Params, optional
from treadle.protocol.content import Block, EmbeddedResource, Resource, Text
from treadle.protocol.errors import InvalidParams, Problem, explain
from treadle.protocol.events import Decision
from treadle.protocol.requests import Choices, Rewind, Rewound, RunRef, StartRun
from treadle.server.connection import Connection
from treadle.server.lsp.editor import Editor, real_path
from treadle.server.lsp.narration import Narration, choices, words
from treadle.server.lsp.pages import Pages
from treadle.server.lsp.problems import Problems
from treadle.sessions.session import Session
from treadle.tools.target import shown
from treadle_client.view.activity import rewound_lines
from treadle_client.view.text import one_line, safe

MAX_FIXES = 5
MAX_ATTACHED = 32_000
"""Characters of a selection. The model can read the rest."""

PROMPTS = {
    "treadle.fix": "Fix the problem at {place}.",
    "treadle.explain": "Explain the code at {place}.",
    "treadle.implement": "Do what the comment or stub at {place} asks for.",
    "treadle.prompt": "",
}
COMMANDS = (*PROMPTS, "treadle.answer", "treadle.cancel", "treadle.undo", "treadle.new")
KINDS = ("quickfix", "refactor.rewrite")

_LITERALS = "textDocument.codeAction.codeActionLiteralSupport"


class Order(Params):
    """A command's one argument. Plain strings stand for `text`."""

    text: str = ""
    uri: str | None = optional()
    first_line: int = Field(default=1, ge=1, lt=2**31)
    last_line: int | None = optional(ge=1, lt=2**31)
    session_id: str | None = optional("For a client that follows the session's events itself.")
    permission_id: str = ""
    decision: Decision = "deny"


class Actions:
    def __init__(
        self, connection: Connection, editor: Editor, problems: Problems, own_ui: bool
    ) -> None:
        self._connection = connection
        self._editor = editor
        self._problems = problems
        self._own_ui = own_ui
        self.literals = editor.capability(_LITERALS) is not None
        self._pages = Pages(editor)
        self._narrations: dict[int | str, Narration] = {}
        self._sessions: dict[str, str] = {}
        """The id of the conversation in each workspace. The one that was used last comes last."""

    def offer(self, params: types.CodeActionParams) -> list[types.CodeAction | types.Command]:
        offers = [*self._about_the_run(), *self._about_the_code(params)]
        if only := params.context.only:
            wanted = tuple(f"{getattr(kind, 'value', kind)}." for kind in only)
            offers = [offer for offer in offers if f"{offer[0]}.".startswith(wanted)]
        return [
            types.CodeAction(each.title, kind, command=each) if kind and self.literals else each
            for kind, each in offers
        ]

    def _about_the_code(self, params: types.CodeActionParams) -> list[tuple[str, types.Command]]:
        uri, span = params.text_document.uri, params.range
        path = self._path(uri)
        if buffer := self._editor.buffers.get(uri):
            self._problems.mention(buffer, span, params.context.diagnostics)
        elif path is None:
            return []
        first = span.start.line + 1
        last = max(first, span.end.line + (span.end.character > 0))
        found = [(d.range.start.line + 1, d.message) for d in params.context.diagnostics] or [
            (each.line, each.message)
            for each in (path and self._problems.under(path)) or ()
            if first <= each.line <= last
        ]
        offers = []
        for line, message in list(dict.fromkeys(found))[:MAX_FIXES]:
            order = Order(text=message, uri=uri, first_line=line)
            offers.append(("quickfix", _command(f"Fix “{one_line(message, 60)}”", "fix", order)))
        # Editors ask at every move of the cursor, and would keep a light bulb lit.
        unasked = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
        if span.start != span.end or not unasked:
            order = Order(uri=uri, first_line=first, last_line=last)
            offers.append(("", _command("Explain this", "explain", order)))
            offers.append(("refactor.rewrite", _command("Do what this says", "implement", order)))
        return offers

    def _path(self, uri: str) -> Path | None:
        """LSP lets a request name a document that is not open."""
        buffer = self._editor.buffers.get(uri)
        return buffer.path if buffer else real_path(uri)

    def _about_the_run(self) -> list[tuple[str, types.Command]]:
        """Also the way to answer for an editor with no `window/showMessageRequest`."""
        session = self._latest()
        if session is None or not session.runs:
            return []
        commands = [
            _command(
                f"{label}: {question.title}",
                "answer",
                Order(permission_id=question.permission_id, decision=decision),
            )
            for question in session.approvals.pending[:1]
            for label, decision in choices(question).items()
        ]
        return [("", each) for each in (*commands, _command("Cancel the run", "cancel", Order()))]

    async def execute(self, params: types.ExecuteCommandParams) -> Any:
        """A run is only started here, since editors give a command just seconds."""
        if params.command not in COMMANDS:
            raise InvalidParams(f"Unknown command. The commands are {', '.join(COMMANDS)}.")
        order = _order(params.arguments or ())
        if params.command in PROMPTS:
            return self._start(params.command, order)
        if params.command == "treadle.new":
            self._sessions.clear()
            return None
        session = self._connection.session(order.session_id) if order.session_id else self._latest()
        if session is None:
            raise Problem("This editor has not started a run yet.")
        if params.command == "treadle.undo":
            return await self._undo(session)
        if params.command == "treadle.cancel":
            session.cancel()
        else:
            session.approvals.answer(order.permission_id, order.decision)
        return None

    def _start(self, command: str, order: Order) -> dict[str, str]:
        if not order.uri and command != "treadle.prompt":
            raise InvalidParams(f"{command} needs a `uri`. Choose it from the code actions.")
        if order.uri and order.uri not in self._editor.buffers and not self._path(order.uri):
            raise InvalidParams("That document is not open, and is no file.")
        session = self._session(order)
        start = StartRun(session_id=session.id, prompt=self._prompt(command, order, session))
        if command == "treadle.explain":
            start.mode = "restrictive"
        run = self.start_run(start, native=order.session_id is not None)
        return {"sessionId": session.id, "runId": run.run_id}

    def start_run(self, order: StartRun, native: bool = True) -> RunRef:
        run_id = self._connection.start(order)
        session = self._connection.session(order.session_id)
        if not self._own_ui and (not native or self._editor.capability("window")):
            narration = Narration(self._editor, self._pages, session, run_id, native)
            # A repeated `key` names a run that is being told, or is over.
            if narration.token not in self._narrations and run_id in session.runs:
                self._narrations[narration.token] = narration
                self._editor.spawn(functools.partial(self._narrate, narration))
        return RunRef(run_id=run_id)

    async def _narrate(self, narration: Narration) -> None:
        try:
            await narration.tell()
        finally:
            del self._narrations[narration.token]

    def cancel_progress(self, params: types.WorkDoneProgressCancelParams) -> None:
        if narration := self._narrations.get(params.token):
            narration.cancel()

    def close(self) -> None:
        self._pages.close()

    def _prompt(self, command: str, order: Order, session: Session) -> list[Block]:
        if not order.uri:
            return [Text(text=order.text)]
        path, first = self._path(order.uri), order.first_line
        last = max(order.last_line or first, first)
        name = shown(str(path), session.workspace) if path else order.uri
        place = f"{name}:{first}" if first == last else f"{name}:{first}-{last}"
        text = f"{PROMPTS[command].format(place=place)}\n{order.text}".strip()
        if (buffer := self._editor.buffers.get(order.uri)) is None:
            return [Text(text=text)]
        lines = buffer.text.lines(first - 1, last - 1)
        cut = "\n[Cut here.]" * (len(lines) > MAX_ATTACHED)
        lines = lines[:MAX_ATTACHED].rstrip("\r\n") + cut
        resource = Resource(uri=f"{buffer.uri}#L{first}-L{last}", text=lines)
        return [Text(text=text), EmbeddedResource(resource=resource)]

    def _session(self, order: Order) -> Session:
        if order.session_id is not None:
            return self._connection.session(order.session_id)
        path = self._path(order.uri) if order.uri else None
        around = [each for each in self._editor.folders if path and path.is_relative_to(each)]
        folder = str(max(around, key=_depth)) if around else self._connection.workspace()
        session = self._stored(self._sessions.pop(folder, None))
        session = session or self._connection.registry.create(folder, Choices())
        self._sessions[folder] = session.id
        return session

    def _latest(self) -> Session | None:
        return self._stored(next(reversed(self._sessions.values()), None))

    def _stored(self, session_id: str | None) -> Session | None:
        try:
            return self._connection.session(session_id) if session_id else None
        except InvalidParams:  # another client has deleted it
            return None

    async def _undo(self, session: Session) -> Rewound:
        order = Rewind(session_id=session.id)
        rewound = await self._connection.registry.rewind(session, self._connection.caller, order)
        if not self._own_ui:
            force = f"treadle undo --force --session {session.id}"
            level = types.MessageType.Info if rewound.done else types.MessageType.Warning
            self._editor.say(level, words(rewound_lines(rewound.model_dump(), False, force)))
        return rewound


def _command(title: str, name: str, order: Order) -> types.Command:
    argument = order.model_dump(exclude_defaults=True)
    return types.Command(f"treadle: {safe(title)}", f"treadle.{name}", arguments=[argument])


def _order(arguments: Sequence[Any]) -> Order:
    try:
        match arguments:
            case [dict(fields)]:
                return Order.model_validate(fields)
        return Order(text=" ".join(map(str, arguments)))
    except ValidationError as error:
        raise InvalidParams(explain(error)) from None


def _depth(folder: Path) -> int:
    return len(folder.parts)
