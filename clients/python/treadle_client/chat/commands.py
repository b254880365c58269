"""The chat's slash commands. Those that it does not know belong to the daemon."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from treadle_client.chat.conversation import Conversation
from treadle_client.cli.arguments import EFFORTS, MODES
from treadle_client.cli.output import Failure
from treadle_client.messages import Json
from treadle_client.view import listings
from treadle_client.view.activity import rewound_lines, usage_text
from treadle_client.view.text import Line, one_line, safe, table

SLASH = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
"""A line that starts with a path, such as `/etc/hosts is wrong`, is no command."""

KEYS = [
    ["KEY", "WHAT IT DOES"],
    ["Enter", "Send. During a run, steer it"],
    ["Alt-Enter, Ctrl-J", "New line"],
    ["Tab", "Complete a /command or an @path"],
    ["Up, Down, Ctrl-R", "Earlier prompts"],
    ["Ctrl-X Ctrl-E", "Write in $EDITOR"],
    ["Ctrl-C", "Cancel the run, or clear the line"],
    ["Ctrl-D", "Leave. A run goes on without you"],
]


class Quit(Exception):
    pass


class Command(NamedTuple):
    act: Callable[[Conversation, str], Awaitable[list[Line]]]
    argument: str
    summary: str


async def perform(chat: Conversation, line: str, name: str, argument: str) -> None:
    if command := COMMANDS.get("quit" if name.lower() == "exit" else name.lower()):
        chat.transcript.say([("dim", f"> {line}")], spaced=True)
        chat.transcript.say(await command.act(chat, argument))
    elif name.lower() in (known["name"].lower() for known in await chat.list_commands()):
        await chat.start(line)
    else:
        raise Failure(f"There is no command /{name}. /help lists them.")


async def _help(chat: Conversation, _: str) -> list[Line]:
    await chat.list_commands()
    rows = [[f"/{name} {argument}", summary] for name, argument, summary in _offered(chat)]
    return [*table([["COMMAND", "WHAT IT DOES"], *rows]), ("plain", ""), *table(KEYS)]


async def _model(chat: Conversation, model: str) -> list[Line]:
    if not model:
        listing = await chat.request("models/list")
        return listings.model_lines(listing | {"current": chat.transcript.model})
    await chat.configure({"model": model})
    return [("dim", f"The next run uses {model}.")]


def _choice(name: str, values: tuple[str, ...]) -> Command:
    async def choose(chat: Conversation, value: str) -> list[Line]:
        if value.lower() not in values:
            raise Failure(f"/{name} takes one of: {', '.join(values)}.")
        await chat.configure({name: value.lower()})
        return [("dim", f"The {name} is {value.lower()}.")]

    return Command(choose, name.upper(), f"Choose among {', '.join(values)}")


async def _new(chat: Conversation, _: str) -> list[Line]:
    chat.leave()
    await chat.refresh()
    return [("dim", "The next prompt starts a new session.")]


async def _resume(chat: Conversation, session_id: str) -> list[Line]:
    if not session_id:
        return listings.session_lines(await chat.list_sessions())
    await chat.resume(session_id)
    await chat.refresh()
    return [("dim", f"Now in session {session_id}, in {chat.cwd}")]


async def _in_session(chat: Conversation, method: str, params: Json | None = None) -> Json:
    if not chat.session_id:
        raise Failure("There is no session yet. Send a prompt first.")
    return await chat.request(method, params)


async def _fork(chat: Conversation, _: str) -> list[Line]:
    original = chat.session_id
    await chat.resume((await _in_session(chat, "session/fork"))["sessionId"], runs=0)
    return [("dim", f"Now in a copy. `/resume {original}` goes back.")]


async def _undo(chat: Conversation, how: str) -> list[Line]:
    if how not in ("", "force"):
        raise Failure("/undo takes nothing, or `force`.")
    rewound = await _in_session(chat, "session/rewind", {"force": how == "force"})
    return rewound_lines(rewound, dry_run=False, force="/undo force")


async def _compact(chat: Conversation, _: str) -> list[Line]:
    with chat.cancellable():
        await _in_session(chat, "session/compact")
    return []


async def _title(chat: Conversation, title: str) -> list[Line]:
    if not title:
        raise Failure("/title takes the session's new title.")
    await _in_session(chat, "session/configure", {"title": title})
    return []


async def _cost(chat: Conversation, _: str) -> list[Line]:
    for session in await chat.list_sessions():
        if session["sessionId"] == chat.session_id:
            return [("plain", usage_text(session["usage"]))]
    return [("plain", "Nothing has been spent here lately.")]


async def _queue(chat: Conversation, prompt: str) -> list[Line]:
    if not prompt:
        raise Failure("/queue takes a prompt.")
    await chat.start(prompt)
    return []


async def _tools(chat: Conversation, _: str) -> list[Line]:
    return listings.tool_lines(await chat.request("tools/list"))


async def _plugins(chat: Conversation, _: str) -> list[Line]:
    listing = await chat.request("plugins/list", {"sessionId": None, "cwd": chat.cwd})
    return listings.plugin_lines(listing)


async def _verbose(chat: Conversation, _: str) -> list[Line]:
    chat.transcript.verbose = on = not chat.transcript.verbose
    return [("dim", f"Reasoning and tool results are now shown {'in full' if on else 'briefly'}.")]


async def _quit(chat: Conversation, _: str) -> list[Line]:
    raise Quit


COMMANDS = {
    "help": Command(_help, "", "List commands and keys"),
    "model": Command(_model, "[MODEL]", "List the models, or choose one"),
    "mode": _choice("mode", MODES),
    "effort": _choice("effort", EFFORTS),
    "new": Command(_new, "", "Start a new session"),
    "resume": Command(_resume, "[SESSION]", "List this workspace's sessions, or go on in one"),
    "fork": Command(_fork, "", "Go on in a copy of this session"),
    "undo": Command(_undo, "[force]", "Put history and files back as before the last run"),
    "compact": Command(_compact, "", "Replace the model's history with a summary"),
    "title": Command(_title, "TEXT", "Rename the session"),
    "cost": Command(_cost, "", "Show the session's tokens and cost"),
    "queue": Command(_queue, "PROMPT", "Send a prompt after this run, instead of steering it"),
    "tools": Command(_tools, "", "List the tools"),
    "plugins": Command(_plugins, "", "Show the plugins"),
    "verbose": Command(_verbose, "", "Show reasoning and whole tool results, or stop"),
    "quit": Command(_quit, "", "Leave"),
}


def _offered(chat: Conversation) -> list[tuple[str, str, str]]:
    return [(name, own.argument, own.summary) for name, own in COMMANDS.items()] + [
        (other["name"], other.get("argumentHint", ""), one_line(other["description"], 80))
        for other in chat.commands
        if other["name"] not in COMMANDS
    ]


class Completions(Completer):
    """Slash commands and their arguments, and paths after `@`."""

    def __init__(self, chat: Conversation) -> None:
        self._chat = chat
        self._paths = PathCompleter(
            get_paths=lambda: [chat.cwd], file_filter=lambda path: safe(path) == path
        )

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        text = document.text_before_cursor
        word = document.get_word_before_cursor(WORD=True)
        if word.startswith("@"):
            yield from self._paths.get_completions(Document(word[1:]), event)
        elif text.startswith("/"):
            for value, note in self._values(text.removesuffix(word).strip()):
                if word.lower() in value.lower() and word != value:
                    yield Completion(safe(value), -len(word), display_meta=safe(note))

    def _values(self, command: str) -> list[tuple[str, str]]:
        chat = self._chat
        if not command:
            return [(f"/{name}", summary) for name, _, summary in _offered(chat)]
        if command == "/resume":
            return [(each["sessionId"], one_line(each["title"], 60)) for each in chat.sessions]
        values = {"/model": chat.models, "/mode": MODES, "/effort": EFFORTS}.get(command, ())
        return [(value, "") for value in values]
