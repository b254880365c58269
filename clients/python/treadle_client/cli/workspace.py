"""Commands about what a run in this workspace would get: trust, models, tools and plugins."""

import sys
from argparse import Namespace
from collections.abc import Callable

from treadle_client.cli.follow import keyboard
from treadle_client.cli.link import Link
from treadle_client.cli.output import Failure, UsageError, show, show_json, write
from treadle_client.messages import Json
from treadle_client.view import listings
from treadle_client.view.text import Line, name

STATES = {
    "empty": "has nothing in .treadle that needs trust.",
    "untrusted": "is not trusted. These files can set config and run programs as you:",
    "trusted": "is trusted, with these files:",
    "changed": "has changed since you trusted it. These files can set config and run programs:",
}


def trust(args: Namespace) -> int:
    link = Link(args.cwd)
    here = {"cwd": args.cwd}
    if args.revoke:
        link.request("workspace/trust", here | {"action": "revoke"})
        show([("plain", f"{name(args.cwd)} is not trusted.")])
        return 0
    found = link.request("workspace/trust", here)
    show([("bold", f"{name(args.cwd)} {STATES[found['state']]}")])
    show(("plain", f"  {name(path)}") for path in found["files"])
    if args.show or found["state"] in ("empty", "trusted"):
        return 0
    if not args.yes and keyboard() is not None:
        write(sys.stderr, "Trust them? [y/N] ")
        if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
            raise Failure("Nothing was trusted.")
    link.request("workspace/trust", here | {"action": "grant", "digest": found["digest"]})
    show([("green", "Trusted, until one of them changes.")])
    return 0


def models(args: Namespace) -> int:
    return _list(Link(args.cwd), args, "models/list", listings.model_lines)


def tools(args: Namespace) -> int:
    return _list(Link(args.cwd), args, "tools/list", listings.tool_lines)


def plugins(args: Namespace) -> int:
    if args.action == "new":
        return _new_plugin(args)
    link = Link(args.cwd)
    if link.request("workspace/trust")["state"] == "untrusted":
        show([("yellow", "This workspace's own are ignored until `treadle trust`.")], sys.stderr)
    return _list(link, args, "plugins/list", listings.plugin_lines)


def _list(link: Link, args: Namespace, method: str, lines: Callable[[Json], list[Line]]) -> int:
    listing = link.request(method)
    if args.json:
        show_json(listing)
    else:
        show(lines(listing))
    return 0


def _new_plugin(args: Namespace) -> int:
    import os
    from pathlib import Path

    from treadle_client.home import Home
    from treadle_client.kit.scaffold import new_plugin

    if not args.name:
        raise UsageError("Name the plugin: `treadle plugins new NAME`.")
    folder = Path(args.cwd, ".treadle") if args.workspace else Path(Home(os.environ).config)
    try:
        path = new_plugin(args.name, folder / "plugins")
    except ValueError as error:
        raise UsageError(str(error)) from None
    show([("plain", str(path))])
    when = "after `treadle trust`" if args.workspace else "from the next run on"
    show([("dim", f"It takes effect {when}.")], sys.stderr)
    return 0
