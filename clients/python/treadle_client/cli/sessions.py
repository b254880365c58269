"""Commands that list sessions, or act on one and return."""

from argparse import Namespace

from treadle_client.cli.link import Link
from treadle_client.cli.output import Failure, show, show_json
from treadle_client.messages import Json
from treadle_client.view.activity import outcome_lines, rewound_lines
from treadle_client.view.questions import Questions


def latest_session(link: Link, cwd: str) -> str:
    """Editors open sessions ahead of any prompt. Those that have had none are passed over."""
    found = link.request("session/list", {"cwd": cwd, "limit": 100})["sessions"]
    if not found:
        raise Failure(f"No session in {cwd}. `treadle sessions --all` lists those elsewhere.")
    return str(next(filter(_used, found), found[0])["sessionId"])


def _used(session: Json) -> bool:
    return bool(session["title"] or session["usage"]["inputTokens"] or session["state"] != "idle")


def chosen_session(link: Link, args: Namespace) -> str:
    return args.named or args.session or latest_session(link, args.cwd)


def sessions(args: Namespace) -> int:
    from treadle_client.view.listings import session_lines

    which = {"cwd": None if args.all else args.cwd, "limit": args.limit}
    listing = Link(args.cwd).request("session/list", which)
    if args.json:
        show_json(listing)
    else:
        show(session_lines(listing["sessions"], folders=args.all))
    return 0


def approve(args: Namespace) -> int:
    return _answer(args, "allow-always" if args.always else "allow-once")


def deny(args: Namespace) -> int:
    return _answer(args, "deny", args.message)


def _answer(args: Namespace, decision: str, message: str | None = None) -> int:
    link = Link(args.cwd)
    session_id = chosen_session(link, args)
    attached = link.request("session/attach", {"sessionId": session_id, "lastRuns": 1})
    questions = Questions()
    for event in link.take_events():
        questions.see(event["method"], event["params"])
    questions.restore(attached)
    question = questions.named(args.id) if args.id else questions.first
    if question is None:
        what = f"is not asking {args.id}" if args.id else "has no open question"
        raise Failure(f"Session {session_id} {what}. `treadle sessions` shows which are waiting.")
    link.request(*question.answer(decision, message))
    show([*question.lines(), ("red", "Denied.") if decision == "deny" else ("green", "Approved.")])
    return 0


def cancel(args: Namespace) -> int:
    link = Link(args.cwd)
    session = {"sessionId": chosen_session(link, args)}
    run_id = link.request("session/attach", session | {"lastRuns": 0})["activeRunId"]
    if run_id is None:
        raise Failure(f"Session {session['sessionId']} has no run to cancel.")
    link.post("run/cancel", session | {"runId": run_id})
    # Waiting lets `treadle cancel && treadle undo` work.
    show(outcome_lines(link.request("run/wait", session | {"runId": run_id})))
    return 0


def undo(args: Namespace) -> int:
    link = Link(args.cwd)
    how = {"runId": args.run, "dryRun": args.dry_run, "force": args.force}
    rewound = link.request("session/rewind", {"sessionId": chosen_session(link, args)} | how)
    if args.json:
        show_json(rewound)
    else:
        show(rewound_lines(rewound, args.dry_run, "treadle undo --force"))
    return 0 if rewound["done"] or args.dry_run else 1
