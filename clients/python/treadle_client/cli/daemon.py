"""Commands about the daemon itself."""

import contextlib
import os
import sys
from argparse import Namespace

from treadle_client.cli.link import Link
from treadle_client.cli.output import show, show_json
from treadle_client.home import Home, __version__
from treadle_client.launch import DaemonError, NotRunning
from treadle_client.messages import Disconnected, Json, RequestError
from treadle_client.view.text import Line, count


def status(args: Namespace) -> int:
    try:
        found = {"running": True} | Link("/", start=False).request("daemon/status")
    except NotRunning:
        found = {"running": False, "pid": None, "socket": Home(os.environ).socket}
    if args.json:
        show_json(found)
    else:
        show(
            _status_lines(found) if found["running"] else [("plain", "The daemon is not running.")]
        )
    return 0 if found["running"] else 1


def _status_lines(found: Json) -> list[Line]:
    minutes, seconds = divmod(int(found["uptimeSeconds"]), 60)
    facts = {
        "pid": found["pid"],
        "socket": found["socket"],
        "listen": found.get("listen"),
        "up": f"{minutes // 60}:{minutes % 60:02}:{seconds:02}",
        "clients": found["connections"],
        "sessions": f"{found['sessions']} in memory",
        "runs": found["runs"],
    }
    state = "will leave once idle" if found["leaving"] else "is running"
    lines: list[Line] = [("bold", f"treadle {found['version']} {state}.")]
    return lines + [
        ("plain", f"{key:<10}{fact}") for key, fact in facts.items() if fact is not None
    ]


def stop(args: Namespace) -> int:
    try:
        link = Link("/", start=False)
    except NotRunning as error:
        show([("plain", str(error))])
        return 0
    with contextlib.suppress(Disconnected):
        runs = link.request("daemon/status")["runs"]
        link.request("daemon/stop", {"force": args.force})
        if runs and not args.force:
            wait = f"Waiting for {count(runs, 'run')} to end. `treadle stop --force` does not wait."
            show([("yellow", wait)], sys.stderr)
        while True:
            link.receive()
    show([("plain", "The daemon has stopped.")])
    return 0


def doctor(args: Namespace) -> int:
    home = Home(os.environ)
    checks = [
        _check("client", f"treadle {__version__}, Python {sys.version.split()[0]}, {sys.prefix}"),
        _check("home", home.config),
        _check("log", home.log),
    ]
    try:
        checks += Link(args.cwd).request("daemon/doctor", {"cwd": args.cwd})["checks"]
    except (DaemonError, RequestError) as error:
        advice = "`treadle serve` runs it in the foreground, where its errors show."
        checks.append(_check("daemon", f"{error}\n{advice}{_log_tail(home)}", ok=False))
    if args.json:
        show_json({"checks": checks})
    else:
        width = max(len(check["name"]) for check in checks)
        for check in checks:
            label = f"{'ok  ' if check['ok'] else 'FAIL'}  {check['name']:<{width}}  "
            detail = check["detail"].replace("\n", "\n" + " " * len(label))
            show([("plain" if check["ok"] else "red", label + detail)])
    return 0 if all(check["ok"] for check in checks) else 1


def _check(name: str, detail: str, ok: bool = True) -> Json:
    return {"name": name, "ok": ok, "detail": detail}


def _log_tail(home: Home) -> str:
    try:
        with open(home.log, "rb") as log:
            log.seek(max(os.fstat(log.fileno()).st_size - 4096, 0))
            rows = log.read().decode(errors="replace").splitlines()[-8:]
    except OSError:
        return ""
    return "\n".join(["\nThe log ends:", *rows]) if rows else ""


def serve(args: Namespace) -> int:
    listen = [] if args.listen is None else ["--listen", args.listen]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "treadle", *listen])


def schema(args: Namespace) -> int:
    from treadle.protocol import reference

    show_json(reference.schema())
    return 0
