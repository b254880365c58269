"""What plugins cost: `python tests/bench/plugins.py`.

It times a hook's round trip in the plugin host, then a paced stream's latency through a real
daemon: alone, with five observers, and beside plugins that are stuck, dead or flooding. It gives
the daemon's CPU time too (Linux only), which a busy machine disturbs far less.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import anyio

from support.bench import cpu_seconds
from support.daemon import Daemon
from support.model import Model, Raw
from treadle.agent.ports import CallFacts
from treadle.children import Children
from treadle.config.secrets import Secrets
from treadle.config.settings import SettingsSource
from treadle.plugins.host import Plugins
from treadle.protocol.requests import Choices

ROUNDS, TOKENS, GAP = 15, 200, 0.002
GUARD = "def on_tool_start(event, harness): pass"
OBSERVER = "".join(
    f"def on_{hook}(event, harness): pass\n"
    for hook in ("turn_start", "message_update", "turn_end", "response")
)
HELLO = """#!/bin/sh
read line; echo '{"jsonrpc":"2.0","id":1,"result":{"hooks":["on-prompt"]}}'; read line
"""
TROUBLE = {
    "stuck": "exec sleep 600",
    "dead": "exit 1",
    "flooding stdout": "exec yes",
    "flooding stderr": "exec yes >&2",
    "flooding requests": """cat >/dev/null <&3 &
exec yes '{"jsonrpc":"2.0","id":1,"method":"harness/set-state","params":{"key":"k","value":1}}'""",
}


def row(name, seconds, cpu=None):
    cuts = statistics.quantiles(seconds, n=100)
    spent = "" if cpu is None else f"   CPU {cpu / len(seconds) * 1e6:6.1f} µs"
    print(f"{name:<42} median {cuts[49] * 1e6:8.1f} µs   p99 {cuts[98] * 1e6:8.1f} µs{spent}")


async def timed(count, step):
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        await step()
        seconds.append(time.perf_counter() - start)
    return seconds


async def in_host(folder):
    settings = SettingsSource(folder, folder).load(folder, {}, Choices())
    plugins = Plugins(Children(), Secrets(), None)
    run = {"session_id": "s", "run_id": "r", "env": {}, "notice": print, "tools_changed": print}

    async def enter():
        async with plugins.hooks(settings, **run):
            pass

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(plugins.serve)
        row("a run's setup, no plugins", await timed(2000, enter))
        async with plugins.hooks(settings, **run) as hooks:
            stream = hooks.stream(0, 0, lambda kind, text: None)
            row("a token, no plugins", await timed(2000, lambda: stream.feed("text", ["a"])))
        (folder / "plugins").mkdir()
        (folder / "plugins/guard.py").write_text(GUARD)
        print(f"{'a kit plugin, cold':<42} {(await timed(1, enter))[0] * 1e3:.0f} ms")
        row("a run's setup, one plugin", await timed(2000, enter))
        async with plugins.hooks(settings, **run) as hooks:
            facts = CallFacts("call", "read", "model")
            row("a hook's round trip", await timed(5000, lambda: hooks.tool_start(facts, {"a": 1})))
        tasks.cancel_scope.cancel()


def paced(body):
    def chunks():
        for number in range(TOKENS):
            time.sleep(GAP)
            finish = "stop" if number == TOKENS - 1 else None
            choice = {"delta": {"content": f"{time.perf_counter()} "}, "finish_reason": finish}
            yield f"data: {json.dumps({'choices': [choice]})}\n\n"

    return Raw(chunks())


def latencies(client, session):
    """From the model's write to the client's read, for each token of one run."""
    session.start()
    seconds = []
    while len(seconds) < TOKENS:
        delta = client.until("message/update")["delta"]
        seconds += [time.perf_counter() - float(sent) for sent in delta.split()]
    client.until("run/ended")
    return seconds


def through_daemon(folder, daemon):
    def install(name, source):
        (path := folder / name).write_text(source)
        path.chmod(0o755)
        return str(path)

    def measure(*sessions, rounds):
        """Each session's latencies and CPU time. They take turns, to see the same machine."""
        found = [[[], 0.0] for _ in sessions]
        for _ in range(rounds):
            for session, sums in zip(sessions, found, strict=True):
                before = cpu_seconds(pid)
                sums[0] += latencies(client, session)
                sums[1] += cpu_seconds(pid) - before
        return found

    client, pid = daemon.connect(), daemon.status()["pid"]
    observers = [install(f"observer{number}.py", OBSERVER) for number in range(5)]
    sessions = client.session(folder), client.session(folder, plugins=observers)
    measure(*sessions, rounds=1)  # imports and starts
    alone, observed = measure(*sessions, rounds=ROUNDS)
    row("a paced token, no plugins", *alone)
    row("a paced token, five observers", *observed)
    for name, script in TROUBLE.items():
        path = Path(install("trouble.sh", f"{HELLO}exec 3<&0\n{script}\n"))
        other = daemon.connect(TREADLE_HOOK_TIMEOUT=2).session(folder, plugins=[str(path)])
        run_id = other.start()
        row(f"beside a plugin that is {name}", *measure(sessions[0], rounds=3)[0])
        other.wait(run_id)


def main():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        anyio.run(in_host, Path(first).resolve(), backend_options={"use_uvloop": True})
        model, daemon = Model(), Daemon(Path(second).resolve())
        model.script(paced)
        daemon.env |= model.env
        try:
            through_daemon(Path(second).resolve(), daemon)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
