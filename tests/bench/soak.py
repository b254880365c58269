"""10,000 runs with plugins, to show that nothing grows: `python tests/bench/soak.py [RUNS]`."""

import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.bench import footprint, rig, stream
from support.docs import ROOT

RUNS = int(sys.argv[1]) if sys.argv[1:] else 10_000
RUNS_A_SESSION = 10


def prompt(number):
    tool = ["read arg=path value=0.txt", "bash arg=command value=cat%200.txt"][number % 2]
    return stream(40) if number % 5 < 3 else f"RACE tools id={number} steps=1 tool={tool}"


with rig() as daemon:
    (daemon.cwd / "0.txt").write_text("end-of-file-0-")
    (daemon.home / "plugins").mkdir()
    for name in ("timing", "redact", "git_push_guard"):
        shutil.copy(ROOT / f"clients/plugins/{name}.py", daemon.home / "plugins")
    for done in range(RUNS_A_SESSION, RUNS + 1, RUNS_A_SESSION):
        session = daemon.connect().session(daemon.cwd)
        for number in range(done - RUNS_A_SESSION, done - 1):
            assert session.run(prompt(number))["status"] == "success"
        cancelled = session.start(stream(100, 10))
        session.client.until("turn/started", runId=cancelled)
        session.request("run/cancel")
        assert session.wait(cancelled)["status"] == "cancelled"
        if done % (RUNS // 10) == 0:
            status = session.client.request("daemon/status")
            held = {name: status[name] for name in ("tasks", "sessions")}
            print(f"{done:>6} runs: {footprint(status['pid']) | held}", flush=True)
        session.client.close()
        session.client.events.clear()
    assert "Traceback" not in daemon.log
