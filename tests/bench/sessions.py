"""What stored sessions cost: `python tests/bench/sessions.py`."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.bench import footprint, milliseconds, rig, stream
from support.client import Session


def unparsed(client, method, **params):
    """Read to the answer without parsing, so that only the daemon is timed."""
    id = client.send(method, **params)
    while not client._lines.readline().startswith(b'{"jsonrpc":"2.0","id":%d,' % id):
        pass


def long_session(daemon, events):
    session = daemon.connect().session(daemon.cwd)
    session.request("session/detach")
    for _ in range(events // 2000):
        arguments = {"sessionId": session.id, "name": "read", "arguments": {"path": "a.txt"}}
        for id in [session.client.send("tools/call", **arguments) for _ in range(1000)]:
            session.client.result(id)
        session.run(stream(50))
    daemon.stop()
    client = daemon.connect()
    for name, times, params in (("tail, from disk", 1, {"lastRuns": 1}), ("full replay", 3, {})):
        ask = lambda p=params: unparsed(client, "session/attach", sessionId=session.id, **p)  # noqa: E731
        print(f"{events:,} events, {name}: {milliseconds(ask, times):.1f} ms")
    client.request("session/detach", sessionId=session.id)
    again = Session(client, session.id)
    print(f"{events:,} events, next run: {milliseconds(lambda: again.run(stream(1)), 1):.0f} ms")
    fork = milliseconds(lambda: again.request("session/fork"), 1)
    print(f"{events:,} events, fork: {fork:.0f} ms")


def many_sessions(daemon, count):
    client = daemon.connect()
    client.request("session/list")
    before = footprint(client.request("daemon/status")["pid"])["MiB"]
    for _ in range(count):
        client.session(daemon.cwd).request("session/detach")
    daemon.stop()
    client = daemon.connect()
    after = footprint(client.request("daemon/status")["pid"])["MiB"]
    taken = milliseconds(lambda: unparsed(client, "session/list"))
    print(f"{count:,} sessions: listed in {taken:.1f} ms; {before} MiB with none, {after} with all")


def journal_size(daemon):
    client = daemon.connect()
    sessions = [client.session(daemon.cwd) for _ in range(20)]
    text = 0
    for _ in range(5):
        runs = [(session, session.start(stream(300, 300))) for session in sessions]
        text += sum(len(session.wait(run_id)["reply"]) for session, run_id in runs)
    daemon.stop()
    size = os.path.getsize(Path(daemon.paths.data, "journal.db"))
    print(f"journal: {size / text:.1f} times the {text:,} bytes of streamed replies")


for measure, *sizes in (
    (long_session, 10_000),
    (long_session, 100_000),
    (many_sessions, 1000),
    (many_sessions, 10_000),
    (journal_size,),
):
    with rig() as daemon:
        (daemon.cwd / "a.txt").write_text("alpha\n")
        measure(daemon, *sizes)
