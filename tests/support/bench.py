"""What the daemon's benchmarks share: a scratch daemon, the race's fast model, and /proc."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.daemon import Daemon


@contextlib.contextmanager
def rig():
    """A daemon whose model obeys the directives in `tests/race/model_server.py`."""
    server = [sys.executable, Path(__file__).parents[1] / "race/model_server.py"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(server, stdout=subprocess.PIPE) as model,
    ):
        daemon = Daemon(Path(folder).resolve())
        daemon.cwd = daemon.home.parent / "work"
        daemon.cwd.mkdir()
        daemon.env |= {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{int(model.stdout.readline())}/v1",
            "OPENAI_API_KEY": "race-key",
            "TREADLE_MODEL": "openai/race-model",
            "TREADLE_MODE": "yolo",
            "TREADLE_CONTEXT_TOKENS": "100000000",
            "TREADLE_MAX_TURNS": "100000",
        }
        try:
            yield daemon
        finally:
            daemon.stop()
            model.kill()


def stream(tokens, rate=0):
    return f"RACE stream id=0 tokens={tokens} rate={rate}"


def milliseconds(action, times=5):
    """The median."""
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        action()
        taken.append((time.perf_counter() - start) * 1000)
    return statistics.median(taken)


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid(3)


def footprint(pid):
    proc = Path(f"/proc/{pid}")
    children = " ".join(path.read_text() for path in proc.glob("task/*/children"))
    return {
        "MiB": round(int((proc / "statm").read_text().split()[1]) * 4096 / 2**20, 1),
        "descriptors": len(os.listdir(proc / "fd")),
        "threads": len(os.listdir(proc / "task")),
        "children": len(children.split()),
    }
