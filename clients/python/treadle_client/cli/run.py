"""`treadle run` and `treadle attach`."""

import contextlib
import json
import os
import signal
import sys
from argparse import Namespace

from treadle_client.cli.choices import run_choices, session_choices
from treadle_client.cli.follow import Follower, keyboard
from treadle_client.cli.link import Link
from treadle_client.cli.output import UsageError, show, write
from treadle_client.cli.printer import Printer
from treadle_client.cli.sessions import chosen_session, latest_session
from treadle_client.messages import MAX_MESSAGE, Disconnected, Json, RequestError


def run(args: Namespace) -> int:
    if args.ask_above is not None and (args.detach or "explore" in (args.gate or ())):
        raise UsageError("--ask-above can't be used with --detach or `--gate explore`.")
    keys = keyboard(stdin_is_spent=args.prompt == "-")
    start = session_choices(args) | run_choices(args)
    start["gate"] += args.gate or []
    start |= {
        "prompt": _prompt(args.prompt),
        "outputSchema": None if args.output_schema is None else _schema(args.output_schema),
        "onAsk": "deny" if keys is None and not args.detach else "wait",
        "cancelOnDisconnect": not args.detach,
    }
    link = Link(args.cwd)
    started = _start(link, args, start)
    if args.detach:
        write(sys.stdout, (json.dumps(started) if args.json else started["sessionId"]) + "\n")
        if not args.quiet and not args.json:
            show([("dim", f"Follow it with `treadle attach {started['sessionId']}`.")], sys.stderr)
        return 0

    def cancel(*_: object) -> None:
        """The first Ctrl-C waits for the outcome, and a second one does not."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        link.post("run/cancel", started)

    signal.signal(signal.SIGINT, cancel)
    printer = Printer(args, output_only=args.output_schema is not None)
    follower = Follower(link, printer, keys, args.ask_above)
    status = follower.follow(started["runId"])
    if not args.json and not args.quiet:
        with contextlib.suppress(Disconnected, RequestError):
            if start.get("plugins") or _observed(link):
                follower.hear_out()
    return status


def _observed(link: Link) -> bool:
    plugins = link.request("plugins/list")["plugins"]
    return any({"on-turn-end", "on-response"} & set(plugin["hooks"]) for plugin in plugins)


def attach(args: Namespace) -> int:
    link = Link(args.cwd)
    session = {"sessionId": chosen_session(link, args)}
    attached = link.request("session/attach", session | {"lastRuns": None if args.all else 1})
    follower = Follower(link, Printer(args, prompts=True), keyboard())
    live = []
    for message in link.take_events():
        if message["params"]["seq"] <= attached["lastSeq"]:
            follower.see(message)
        else:
            live.append(message)
    if attached["state"] == "idle":
        return follower.finish()
    follower.questions.restore(attached)
    return follower.follow(attached["activeRunId"], live)


def _start(link: Link, args: Namespace, start: Json) -> Json:
    """The ids of the session and the run."""
    known = latest_session(link, args.cwd) if args.latest else args.session
    if known:
        session = {"sessionId": known}
        attached = link.request("session/attach", session | {"lastRuns": 0})
        workspace = attached["cwd"]
        if args.cwd != workspace and not os.path.samefile(args.cwd, "."):
            raise UsageError(f"Session {known} works in {workspace}, so --cwd can't apply.")
        if attached["activeRunId"] and not args.quiet:
            wait = f"Queued behind a run that is {attached['state']}: see `treadle attach {known}`."
            show([("yellow", wait)], sys.stderr)
    else:
        session = link.request("session/new", {"cwd": args.cwd} | session_choices(args))
    try:
        return session | link.request("run/start", session | start)
    except RequestError:
        if not known:
            link.request("session/delete", session)
        raise


def _prompt(argument: str) -> str:
    prompt = _text(0, "The prompt on stdin") if argument == "-" else argument
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    return prompt


def _schema(path: str) -> object:
    try:
        schema = json.loads(_text(path, path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(schema, dict):
        raise UsageError(f"{path} must hold a JSON Schema, which is a JSON object.")
    return schema


def _text(source: int | str, name: str) -> str:
    try:
        with open(source, "rb", closefd=source != 0) as file:
            data = file.read(MAX_MESSAGE + 1)
        if len(data) > MAX_MESSAGE:
            raise UsageError(f"{name} is larger than the limit of {MAX_MESSAGE:,} bytes.")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{name} can't be read: {error.strerror}.") from None
