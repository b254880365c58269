"""Times the command line, the typed client and the chat. Run it as a script."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from treadle_client import Client
from treadle_client.chat.markdown import MarkdownStream

TREADLE = str(Path(sys.executable).with_name("treadle"))
REPLIES = {
    "prose": "A sentence with **bold** words and `code`, as models write them.\n\n",
    "one list": "- an item with `code` in it\n",
    "one line": "word after word ",
    "one code block": "value = compute(first, second)  # why\n",
}


def command(env, cwd, *argv, times=21):
    """The median of the wall time, in milliseconds."""
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        subprocess.run(argv, env=env, cwd=cwd, capture_output=True, check=True)
        taken.append(time.perf_counter() - start)
    return statistics.median(taken) * 1000


def script(folder, words):
    (folder / f"{words}.json").write_text(json.dumps(["word " * words]))
    return f"script/{words}.json"


async def typed_client(env, folder):
    async with Client(folder, env) as client:
        for words in (10_000, 100_000):
            start = time.process_time()
            await client.run("go", model=script(folder, words))
            cpu = (time.process_time() - start) / words * 1e6
            print(f"typed client, {words:,} tokens: {cpu:.1f} µs of its CPU a token")
        model = script(folder, 20)
        for runs in (50, 500):
            start = time.perf_counter()
            async with anyio.create_task_group() as tasks:
                for _ in range(runs):
                    tasks.start_soon(lambda: client.run("go", model=model))
            each = (time.perf_counter() - start) / runs * 1000
            print(f"typed client, {runs} runs at once on one connection: {each:.2f} ms a run")


def markdown():
    """A frame for every 400 characters, as from a very fast model."""
    for kind, unit in REPLIES.items():
        costs = []
        for size in (20_000, 200_000):
            text = ("```python\n" if "code" in kind else "") + unit * (size // len(unit))
            stream, start = MarkdownStream(colour=True), time.process_time()
            for at in range(0, len(text), 400):
                stream.feed(text[at : at + 400])
                stream.settle(100)
                stream.preview(100)
            costs.append(f"{(time.process_time() - start) / size * 1e6:.1f} µs at {size:,}")
        print(f"chat Markdown, {kind}, CPU a character: {', '.join(costs)}")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "workspace")
        folder.mkdir()
        env = os.environ | {"TREADLE_HOME": f"{scratch}/home", "TREADLE_MODEL": script(folder, 1)}
        try:
            print(f"python -c pass: {command(env, folder, sys.executable, '-c', 'pass'):.0f} ms")
            for argv in (["run", "go"], ["status"], ["sessions"]):
                print(f"treadle {argv[0]}: {command(env, folder, TREADLE, *argv):.0f} ms")
            for words in (10_000, 100_000):
                argv = [TREADLE, "run", "--model", script(folder, words), "go"]
                print(
                    f"treadle run, {words:,} tokens: {command(env, folder, *argv, times=3):.0f} ms"
                )
            anyio.run(typed_client, env, folder)
        finally:
            subprocess.run([TREADLE, "stop", "--force"], env=env, capture_output=True)
    markdown()


if __name__ == "__main__":
    main()
