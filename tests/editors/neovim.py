"""A headless Neovim with the plugin, or with only what a test gives it."""

import contextlib

import pynvim

from support.daemon import eventually
from support.docs import ROOT

PLUGIN = f"vim.opt.runtimepath:append({str(ROOT / 'clients/nvim')!r})"
RECORD = """
vim.g.said = ""
vim.notify = function(message) vim.g.said = vim.g.said .. message .. "\\n" end
"""
TRANSCRIPT = "require('treadle.transcript').buffer()"


class Neovim:
    def __init__(self, daemon, *files, config=PLUGIN):
        init = daemon.user / "init.lua"
        init.write_text(f"{RECORD}\n{config}")
        env = [f"{name}={value}" for name, value in daemon.env.items()]
        start = ["nvim", "--embed", "--headless", "-n", "-u", init, "--cmd", f"cd {daemon.cwd}"]
        files = [daemon.cwd / name for name in files]
        self.api = pynvim.attach("child", argv=["env", "-i", *env, *map(str, start + files)])
        self.command, self.lua = self.api.command, self.api.exec_lua

    def quit(self):
        errors = self.api.vvars["errmsg"]
        with contextlib.suppress(EOFError):
            self.api.quit()
        self.api.close()
        assert not errors, errors

    def keys(self, keys):
        self.api.input(keys)

    def pick(self, words):
        """What the user will choose in the next picker."""
        self.lua(
            """
            local words = ...
            vim.ui.select = function(items, options, chosen)
              chosen(vim.iter(items):find(function(item)
                return (options.format_item or tostring)(item):find(words, 1, true)
              end))
            end
            """,
            words,
        )

    def text(self, buffer="vim.fn.bufnr('a.txt')"):
        return "\n".join(self.lua(f"return vim.api.nvim_buf_get_lines({buffer}, 0, -1, true)"))

    @property
    def transcript(self):
        return self.text(TRANSCRIPT)

    @property
    def status(self):
        return self.lua("return require('treadle').status()")

    @property
    def said(self):
        return self.api.vars["said"]

    def until(self, what, words, times=1):
        """Wait until `transcript`, `status` or `said` holds these words, and give all of it."""
        try:
            eventually(lambda: getattr(self, what).count(words) >= times)
        except AssertionError:
            messages = self.api.command_output("messages")
            raise AssertionError(f"{getattr(self, what)}\n{self.said}\n{messages}") from None
        return getattr(self, what)
