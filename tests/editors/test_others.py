"""The snippets of docs/editors.md, in real editors that have no treadle plugin."""

import contextlib
import json
import subprocess

import pytest

from support.client import text
from support.daemon import eventually
from support.docs import block
from support.model import PATIENCE, call

PAGE = "docs/editors.md"
STEPS = [
    call("edit", path="a.py", old="alpha", new="omega"),
    call("bash", command="touch made"),
    "All done.",
]

EMACS_USER = """
(defun wait-for (condition) (while (not (funcall condition)) (accept-process-output nil 0.02)))
(defun choose (words)
  (lambda (_ choices &rest _)
    (seq-find (lambda (each) (string-search words each)) (all-completions "" choices))))
(defun said (words) (with-current-buffer "*Messages*" (string-search words (buffer-string))))

(setq last-nonmenu-event ?x) ; as if typed, so that choices are not a mouse menu
(find-file "a.py")
(call-interactively #'eglot)
(insert "'😀' ")
;; With no command loop, Emacs is never idle, which is when Eglot reports changes.
(run-with-timer 0 0.05
  (lambda () (with-current-buffer "a.py" (eglot--signal-textDocument/didChange))))
(advice-add 'completing-read :override (choose "Do what this says"))
(eglot-code-actions (point-min) (point-max) nil t)
(advice-add 'completing-read :override (choose "Allow"))
(wait-for (lambda () (said "All done.")))
(treadle "Again")
(wait-for (lambda () (said "Once more.")))
(save-buffer)
"""


@pytest.fixture
def source(workspace):
    (workspace / "a.py").write_text("alpha\n")
    return workspace / "a.py"


@pytest.mark.peers
def test_emacs(daemon, model, workspace, source):
    model.script(*STEPS, "Once more.")
    script = daemon.user / "init.el"
    script.write_text(f";; -*- lexical-binding: t -*-\n{block(PAGE, 'elisp', 'eglot')}{EMACS_USER}")
    emacs = subprocess.run(
        ["emacs", "--batch", "--load", script],
        cwd=workspace,
        env=daemon.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert emacs.returncode == 0, emacs.stderr
    assert source.read_text() == "'😀' omega\n"
    assert (workspace / "made").exists()


class Terminal:
    """A program on a screen of its own, under a private tmux server."""

    def __init__(self, daemon, *command):
        self._daemon = daemon
        self._tmux("new-session", "-d", "-x", "120", "-y", "30", *command)

    def _tmux(self, *args):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.sock", *map(str, args)]
        where = {"cwd": self._daemon.cwd, "env": self._daemon.env}
        return subprocess.run(command, **where, check=True, capture_output=True, text=True).stdout

    def keys(self, *keys):
        self._tmux("send-keys", *keys)

    def until(self, words):
        try:
            eventually(lambda: words in self._tmux("capture-pane", "-p"))
        except AssertionError:
            raise AssertionError(self._tmux("capture-pane", "-p")) from None
        return self._tmux("capture-pane", "-p")

    def choose(self, words):
        """In a menu whose first row is the screen's second."""
        rows = self.until(words).splitlines()
        below = next(number for number, row in enumerate(rows) if words in row) - 1
        self.keys(*["Down"] * below, "Enter")

    def close(self):
        self._tmux("kill-server")


@pytest.mark.peers
def test_helix(daemon, model, workspace, source, session):
    model.script(*STEPS, "Once more.")
    config = daemon.user / ".config/helix/languages.toml"
    config.parent.mkdir(parents=True)
    config.write_text(block(PAGE, "toml", "language-server.treadle"))
    with contextlib.closing(Terminal(daemon, "hx", source)) as helix:
        helix.until("alpha")
        helix.keys("i", "😀 ", "Escape")
        eventually(lambda: "😀" in text(session.call("read", path="a.py")))
        helix.until("NOR")
        helix.keys("Space", "a")
        helix.choose("Do what this says")
        helix.until("Answer in the code actions")
        helix.keys("Space", "a")
        helix.choose("treadle: Allow")
        helix.until("All done.")
        helix.keys(':lsp-workspace-command treadle.prompt "Again"', "Enter")
        helix.until("Once more.")
        assert source.read_text() == "alpha\n"
        helix.keys(":write", "Enter")
        eventually(lambda: source.read_text() == "😀 omega\n")
    assert (workspace / "made").exists()


def test_sublimes_command_answers(daemon):
    settings = json.loads(block(PAGE, "json", "selector"))
    _, *arguments = settings["clients"]["treadle"]["command"]
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}
    answer = json.loads(daemon.cli(*arguments, input=json.dumps(request) + "\n").stdout)
    assert answer["result"]["serverInfo"]["name"] == "treadle"
