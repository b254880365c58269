"""A long reply in the VS Code chat, from Enter to the outcome on screen, at two sizes.

Run `npm run package` in clients/vscode first. It needs what tests/editors/test_vscode.py needs.
"""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.pop(0)  # its editors.py would hide the `editors` package
sys.path.insert(0, str(Path(__file__).parents[1]))

from editors import code_server
from support.daemon import Daemon
from support.docs import ROOT
from support.model import Model

SIZES = (20_000, 200_000)
"""Deltas, of a word each."""
SHAPES = {
    "prose": lambda words: (
        "Some **bold** words and `code` in a short plain paragraph.\n\n" * (words // 10)
    ),
    "one paragraph": lambda words: "word " * words,
    "one code block": lambda words: "```\n" + "total = total + step\n" * (words // 5) + "```",
    "one list": lambda words: "- an item of five\n" * (words // 5),
}


def measure(window, model):
    for shape, reply in SHAPES.items():
        for words in SIZES:
            model.script(reply(words))
            window.command("treadle: New Session")
            window.shows("Ask for a change")
            start = time.perf_counter()
            window.send("Go.")
            # Polling by selector would itself search the whole page, again and again.
            window.chat.locator("body").evaluate(ENDED)
            seconds = time.perf_counter() - start
            assert "success" in window.ended()
            row = {"shape": shape, "deltas": words, "seconds": round(seconds, 2)}
            print(json.dumps(row | {"us a delta": round(seconds / words * 1e6)}), flush=True)


ENDED = """async (body) => {
    const last = () => body.querySelector(".transcript").lastChild?.lastChild;
    while (!last()?.matches(".outcome")) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
}"""


def main():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        model = stack.enter_context(contextlib.closing(Model()))
        daemon = Daemon(folder)
        stack.callback(daemon.stop)
        (folder / "work").mkdir()
        extensions = code_server.install(ROOT / "clients/vscode/treadle.vsix", folder)
        env = daemon.env | model.env | {"TREADLE_CONTEXT_TOKENS": "100000000"}
        address = stack.enter_context(code_server.serving(folder / "code", extensions, env, {}))
        page = code_server.chromium(stack.enter_context(sync_playwright())).new_page()
        page.goto(f"{address}/?folder={folder / 'work'}")
        window = code_server.Window(page)
        window.open_chat()
        window.send("Warm up.")
        window.ended()
        measure(window, model)


if __name__ == "__main__":
    main()
