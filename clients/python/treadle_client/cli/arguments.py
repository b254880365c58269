"""The command line's grammar. Each subcommand names its handler, which is imported on demand."""

import argparse
import math
import os
from collections.abc import Callable
from typing import NoReturn

from treadle_client.home import __version__

MODES = ("standard", "restrictive", "yolo")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
STAGES = ("explore", "synthesize", "cascade")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, whose many flags would bury the cause."""
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def parse(argv: list[str]) -> argparse.Namespace:
    """Only the chosen subcommand's parser is built."""
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    name = argv[0] if argv and argv[0] in COMMANDS else None
    if name:
        handler, summary, add_arguments = COMMANDS[name]
        parser = Parser(prog=f"treadle {name}", description=summary, allow_abbrev=False)
    else:
        handler, add_arguments, parser = "chat.app:chat", _chat, _overview()
        if argv and not argv[0].startswith("-"):
            parser.error(f"no command named {argv[0]!r}. For one prompt, use `treadle run PROMPT`")
    parser.set_defaults(handler=handler)
    add_arguments(parser)
    args = parser.parse_args(argv[1:] if name else argv)
    if not handler:
        parser.error("it takes no arguments")
    return args


def _overview() -> Parser:
    commands = "\n".join(f"  {name:<10}{summary}" for name, (_, summary, _) in COMMANDS.items())
    return Parser(
        prog="treadle",
        usage="treadle [options]\n       treadle COMMAND [--help] ...",
        description=f"With no command, chat in the terminal.\n\ncommands:\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _folder(text: str) -> str:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    try:
        return os.path.realpath(text)
    except FileNotFoundError:
        raise argparse.ArgumentTypeError("the current folder no longer exists") from None


def _existing(text: str) -> str:
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"{text!r} does not exist")
    return os.path.abspath(text)


def _filled(text: str) -> str:
    """An unset shell variable must not quietly mean the default."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _number(kind: type[float], zero: bool = False) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            if 0 <= (number := kind(text)) < math.inf and (number or zero):
                return number
        except ValueError:
            pass
        noun = "a whole number" if kind is int else "a number"
        bound = "of 0 or more" if zero else "above 0"
        raise argparse.ArgumentTypeError(f"{text!r} is not {noun} {bound}")

    return convert


def _flag(parser: Parser, name: str, summary: str) -> None:
    parser.add_argument(name, action="store_true", help=summary)


def _cwd(parser: Parser) -> None:
    parser.add_argument(
        "--cwd", type=_folder, default=".", metavar="DIR", help="the workspace (default: here)"
    )


def _json(parser: Parser) -> None:
    _flag(parser, "--json", "print JSON")


def _listing(parser: Parser) -> None:
    _cwd(parser)
    _json(parser)


def _choices(parser: Parser) -> None:
    """What `run` and the chat share."""
    _cwd(parser)
    add = parser.add_argument
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--session", type=_filled, metavar="ID", help="go on in this session")
    which.add_argument(
        "-c", "--continue", dest="latest", action="store_true", help="go on in the latest session"
    )
    add("--model", type=_filled, metavar="PROVIDER/MODEL", help="see `treadle models`")
    add("--mode", type=str.lower, choices=MODES, help="what goes ahead without asking")
    add("--effort", type=str.lower, choices=EFFORTS, metavar="LEVEL", help=", ".join(EFFORTS))
    for rule in ("allow", "ask", "deny"):
        summary = f"add a rule to the {rule} list, such as 'bash(pytest *)'"
        add(f"--{rule}", action="append", default=[], metavar="RULE", help=summary)
    add("--plugin", action="append", type=_existing, metavar="PATH", help="add a plugin")
    add("--verify", action="append", type=_filled, metavar="COMMAND", help="a check to pass")
    add("--repairs", type=_number(int, zero=True), metavar="N", help="tries after a failed check")
    for unit, kind in (("usd", float), ("tokens", int), ("turns", int), ("seconds", float)):
        add(f"--budget-{unit}", type=_number(kind), metavar="N", help=f"cap a run's {unit}")
    add(
        "--ask-above",
        type=_number(float, zero=True),
        metavar="USD",
        help="ask first if a run's estimate is higher, or its price unknown",
    )


def _chat(parser: Parser) -> None:
    parser.add_argument("--version", action="version", version=f"treadle {__version__}")
    _choices(parser)


def _run(parser: Parser) -> None:
    add = parser.add_argument
    add("prompt", metavar="PROMPT", help="what to do; - reads it from stdin")
    _choices(parser)
    add("--gate", action="append", choices=STAGES, help="pause at this stage's hint")
    add("--output-schema", metavar="FILE", help="print only JSON that matches this JSON Schema")
    _flag(parser, "--detach", "print the session's id and leave the run to the daemon")
    _follow(parser)


def _follow(parser: Parser) -> None:
    _flag(parser, "--json", "print each event as a JSON-RPC notification, one a line")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no activity")
    parser.add_argument("-v", "--verbose", action="store_true", help="show tools' output too")


def _session(parser: Parser) -> None:
    _cwd(parser)
    which = parser.add_mutually_exclusive_group()
    summary = "by default the workspace's latest"
    which.add_argument("named", nargs="?", type=_filled, metavar="SESSION", help=summary)
    which.add_argument("--session", type=_filled, metavar="ID", help="the same, as a flag")


def _attach(parser: Parser) -> None:
    _session(parser)
    _follow(parser)
    _flag(parser, "--all", "replay every run, not only the last")


def _answer(parser: Parser) -> None:
    _session(parser)
    parser.add_argument("--id", type=_filled, help="this permission, and no other")


def _approve(parser: Parser) -> None:
    _answer(parser)
    _flag(parser, "--always", "grant the question's rule for the rest of the session")


def _deny(parser: Parser) -> None:
    _answer(parser)
    parser.add_argument("-m", "--message", help="tell the model why, or what to do instead")


def _undo(parser: Parser) -> None:
    _session(parser)
    parser.add_argument("--run", type=_filled, metavar="ID", help="undo this run and all later")
    _flag(parser, "--dry-run", "only say what would change")
    _flag(parser, "--force", "go on despite conflicts; what is overwritten is kept")
    _json(parser)


def _sessions(parser: Parser) -> None:
    _listing(parser)
    _flag(parser, "--all", "of every workspace")
    parser.add_argument("--limit", type=_number(int), metavar="N", help="only the latest N")


def _trust(parser: Parser) -> None:
    _cwd(parser)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--show", action="store_true", help="only list the files")
    action.add_argument("--revoke", action="store_true", help="take the trust back")
    action.add_argument("-y", "--yes", action="store_true", help="do not ask at a terminal")


def _plugins(parser: Parser) -> None:
    _listing(parser)
    parser.add_argument("action", nargs="?", choices=["new"], help="write a plugin to start from")
    parser.add_argument("name", nargs="?", metavar="NAME")
    _flag(parser, "--workspace", "put the new plugin in .treadle/plugins, not in your own folder")


def _serve(parser: Parser) -> None:
    parser.add_argument("--listen", metavar="HOST:PORT", help="add WebSocket and HTTP")


def _stop(parser: Parser) -> None:
    _flag(parser, "--force", "interrupt runs instead of waiting for them")


def _nothing(parser: Parser) -> None:
    pass


# `main` takes the three relays before it gets here, unless they have arguments, such as `--help`.
COMMANDS: dict[str, tuple[str, str, Callable[[Parser], None]]] = {
    "run": ("cli.run:run", "Run one prompt: reply on stdout, activity on stderr.", _run),
    "attach": ("cli.run:attach", "Show a session's last run, and follow it to its end.", _attach),
    "approve": ("cli.sessions:approve", "Allow what a session is asking for.", _approve),
    "deny": ("cli.sessions:deny", "Refuse what a session is asking for.", _deny),
    "cancel": ("cli.sessions:cancel", "Stop a session's run.", _session),
    "undo": ("cli.sessions:undo", "Put history and files back as before the last run.", _undo),
    "sessions": ("cli.sessions:sessions", "List the workspace's sessions.", _sessions),
    "trust": ("cli.workspace:trust", "Let a workspace's .treadle folder take effect.", _trust),
    "models": ("cli.workspace:models", "List the known models.", _listing),
    "tools": ("cli.workspace:tools", "List the tools that can be called here.", _listing),
    "plugins": ("cli.workspace:plugins", "Show the plugins, or write a new one.", _plugins),
    "status": ("cli.daemon:status", "Describe the daemon, without starting it.", _json),
    "stop": ("cli.daemon:stop", "Stop the daemon once its runs have ended.", _stop),
    "doctor": ("cli.daemon:doctor", "Check the install, config, model and plugins.", _listing),
    "serve": ("cli.daemon:serve", "Run the daemon in the foreground.", _serve),
    "schema": ("cli.daemon:schema", "Print the native protocol's JSON Schema.", _nothing),
    "stdio": ("", "Speak the native protocol on stdin and stdout.", _nothing),
    "acp": ("", "Speak the Agent Client Protocol on stdin and stdout.", _nothing),
    "mcp": ("", "Speak the Model Context Protocol on stdin and stdout.", _nothing),
}
