"""The native protocol under load: `python tests/bench/load.py`."""

import re
import selectors
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.bench import cpu_seconds, footprint, milliseconds, rig, stream

SENT_AT = re.compile(rb"w\d+t(\d+) ")


def latencies(clients, runs):
    """From the model's write to a client's read, in ms, until each client has seen every end."""
    selector, found = selectors.DefaultSelector(), []
    for client in clients:
        selector.register(client.sock, selectors.EVENT_READ, [b"", runs])
    while selector.get_map():
        for key, _ in selector.select():
            data, now = key.fileobj.recv(1 << 20), time.monotonic_ns()
            *lines, key.data[0] = (key.data[0] + data).split(b"\n")
            for line in lines:
                if b'"message/update"' in line:
                    found += [(now - int(sent)) / 1e6 for sent in SENT_AT.findall(line)]
                key.data[1] -= b'"run/ended"' in line
            if not key.data[1]:
                selector.unregister(key.fileobj)
    return found


def crowd(daemon, sessions, clients, tokens, rate):
    first, *others = everyone = [daemon.connect() for _ in range(clients)]
    opened = [first.session(daemon.cwd) for _ in range(sessions)]
    opened[0].run(stream(1))
    for other in others:
        other.request("session/attach", sessionId=opened[0].id, lastRuns=0)
    pid = first.request("daemon/status")["pid"]
    cpu = cpu_seconds(pid)
    for session in opened:
        first.send("run/start", sessionId=session.id, prompt=stream(tokens, rate))
    found = latencies(everyone, sessions)
    assert len(found) == sessions * clients * tokens
    cuts, each = statistics.quantiles(found, n=100), (cpu_seconds(pid) - cpu) / len(found) * 1e6
    print(f"{sessions} sessions, {clients} clients, {rate} tokens/s each:", end=" ")
    print(f"added p50 {cuts[49]:.2f} ms, p99 {cuts[98]:.1f} ms;", end=" ")
    print(f"{each:.0f} µs of CPU a delivery; {footprint(pid)['MiB']} MiB")


def alone(daemon):
    session = daemon.connect().session(daemon.cwd)
    client, pid = session.client, session.client.request("daemon/status")["pid"]

    def first_token():
        start = time.perf_counter()
        client.send("run/start", sessionId=session.id, prompt=stream(5))
        client.until("message/update")
        taken = time.perf_counter() - start
        client.until("run/ended")
        return taken * 1000

    print(
        f"warm prompt to first token: {statistics.median(first_token() for _ in range(51)):.2f} ms"
    )
    for tokens in (20_000, 200_000):
        cpu = cpu_seconds(pid)
        session.run(stream(tokens))
        print(
            f"flood of {tokens:,}: {(cpu_seconds(pid) - cpu) / tokens * 1e6:.1f} µs of CPU a token"
        )
    for steps in (100, 1000):
        for step in range(steps):
            (daemon.cwd / f"{step}.txt").write_text(
                "a line of text\n" * 70 + f"end-of-file-{step}-"
            )
        prompt = f"RACE tools id={steps} steps={steps} tool=read arg=path value=%7B%7D.txt"
        taken = milliseconds(lambda p=prompt: client.session(daemon.cwd).run(p), 1)
        print(f"{steps:,} reads of 1 KB: {taken / steps:.2f} ms a step")
    taken = milliseconds(
        lambda: client.request("tools/call", name="read", arguments={"path": "0.txt"}), 501
    )
    print(f"tools/call read: {taken:.2f} ms")


for measure, *sizes in (
    (alone,),
    (crowd, 50, 1, 200, 50),
    (crowd, 500, 1, 200, 50),
    (crowd, 1, 50, 400, 100),
    (crowd, 1, 500, 400, 100),
):
    with rig() as daemon:
        measure(daemon, *sizes)
