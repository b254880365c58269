"""What editors cost: a keystroke and an edit in a large file, and a long reply in Neovim's panel.

Run `python tests/bench/editors.py`. The Neovim rows need `nvim` on PATH.
"""

import contextlib
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.pop(0)  # this file would hide the `editors` package
sys.path.insert(0, str(Path(__file__).parents[1]))

from editors.fake import Editor
from editors.neovim import PLUGIN, TRANSCRIPT, Neovim
from support.daemon import Daemon, eventually
from support.model import Model

ROW = "    total = total + price * count  # é\n"


def timed(work, times=1):
    """The median, in milliseconds."""
    spans = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        spans.append(time.perf_counter() - start)
    return statistics.median(spans) * 1000


def report(name, milliseconds):
    print(f"{name:<58}{milliseconds:>10.3f} ms")


def connections(daemon):
    report("connect and initialize", timed(lambda: daemon.connect().close(), 100))


def documents(daemon, megabytes):
    rows = megabytes * 2**20 // len(ROW.encode())
    (daemon.cwd / "a.txt").write_text(ROW * rows + "last\n")
    editor, size = Editor(daemon), f"{megabytes} MiB"
    client, uri = editor.client, editor.uri("a.txt")

    def change(edit, version=2):
        changes = [{"range": edit["range"], "text": edit["newText"]}]
        document = {"uri": uri, "version": version}
        client.notify("textDocument/didChange", textDocument=document, contentChanges=changes)

    def keystrokes():
        for number in range(1000):
            place = {"line": number * 7919 % rows, "character": 4}
            change({"range": {"start": place, "end": place}, "newText": "x"})
        client.request("daemon/status")

    def apply(params):
        change(params["edit"]["documentChanges"][0]["edits"][0])
        return {"applied": True}

    def edit():
        assert "Edited" in editor.call("edit", path="a.txt", old="last", new="last.")

    client.answers["workspace/applyEdit"] = apply
    report(f"{size}: open, with the client's encoding", timed(lambda: editor.open("a.txt"), 5))
    report(f"{size}: keystroke", timed(keystrokes, 5) / 1000)
    report(f"{size}: read of unsaved text", timed(lambda: editor.call("read", path="a.txt"), 5))
    report(f"{size}: edit through the buffer", timed(edit, 5))
    client.close()


def neovim_keystroke(daemon, name, config):
    typing = """
        local start = vim.uv.hrtime()
        for _ = 1, 200 do
          vim.api.nvim_buf_set_text(0, 1000, 4, 1000, 4, { "x" })
          vim.wait(0)
          if package.loaded["treadle.changes"] then require("treadle.changes").flush() end
        end
        return (vim.uv.hrtime() - start) / 200e6
    """
    nvim = Neovim(daemon, "a.txt", config=config)
    if config:
        nvim.until("status", "idle")
    report(f"Neovim, 10 MiB: keystroke, {name}", nvim.lua(typing))
    nvim.quit()


def neovim_reply(daemon, model, tokens, ending):
    reply = ("word " * 11 + f"word{ending}") * (tokens // 12)
    model.script(reply)
    nvim = Neovim(daemon, "b.txt")
    nvim.api.ui_attach(160, 50, ext_linegrid=True)
    nvim.command("Treadle new")
    nvim.until("status", "idle")
    before = nvim.lua("return os.clock()")
    nvim.command("Treadle ask Go")
    last = f"return vim.api.nvim_buf_get_lines({TRANSCRIPT}, -2, -1, true)[1]:sub(1, 7)"
    eventually(lambda: nvim.lua(last) == "success")
    shape = "in lines" if ending == "\n" else "on one line"
    spent = (nvim.lua("return os.clock()") - before) * 1000
    report(f"Neovim, {tokens:,} tokens {shape}: CPU in a flood", spent)
    frames = """
        local start = os.clock()
        for _ = 1, 50 do
          require("treadle.transcript").stream("more", "word ")
          vim.wait(20)
          vim.cmd.redraw()
        end
        return (os.clock() - start) * 1000 / 50
    """
    nvim.lua("require('treadle.transcript').stream('more', ...)", reply)
    report(f"Neovim, {tokens:,} tokens {shape}: CPU a paced token", nvim.lua(frames))
    nvim.quit()


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Model()) as model:
        daemon = Daemon(Path(folder).resolve())
        daemon.env |= model.env
        daemon.cwd = daemon.user / "work"
        daemon.cwd.mkdir()
        try:
            connections(daemon)
            for megabytes in (1, 10):
                documents(daemon, megabytes)
            if shutil.which("nvim"):
                neovim_keystroke(daemon, "no plugin", "")
                neovim_keystroke(daemon, "with treadle", PLUGIN)
                for ending in ("\n", " "):
                    for tokens in (6_000, 60_000):
                        neovim_reply(daemon, model, tokens, ending)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
