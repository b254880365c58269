"""Holds the reading of a shell command against what bash really does with it."""

import os
import shutil
import subprocess
from pathlib import Path

from treadle.permissions.access import Access
from treadle.permissions.policy import Policy
from treadle.permissions.shell import parse
from treadle.protocol.requests import Rules

BASH = shutil.which("bash")

# With no PATH, `ok` and `bad` are the only programs. No piece can name a file outside the folder.
PRELUDE = r"""
ok() { printf '%s\0' ok "$@" $'\1' >&9; }; bad() { printf '%s\0' bad "$@" $'\1' >&9; }
exec 9>>"$2"; code=$1; set --; eval "$code"; wait
"""
PIECES = [
    *["ok", "ok ", "ok a", "bad", " bad", "bad ", "b", "ad", "a", "x", "1", "-", "=", "x="],
    *[" ", " ", "\t", "\n", "\r", "\f", "\xa0", "\u2003", ";", "&", "&&", "||", "|", "|&"],
    *["'", '"', "''", '""', "\\", "\\\n", "\\ ", "\\'", '\\"', "\\`", "\\$", "`", "$", "$'", '$"'],
    *["$(", "<(", "(", ")", "{ ", "; }", "{", "}", "${", "$x", "${x}", "${x:-", "$((", "))", "$["],
    *["[", "]", "*", "?", "~", ">", ">>", "<", "2>&1", ">&", ">&-", "&>", "<<<", " >/dev/null "],
    *["<<E\n", "<<'E'\n", "<<-E\n", "<<E ", "<<\\E\n", "\nE\n", "\nE", "\n\tE\n", "E"],
    *["é", "\U0010ffff", ",", "!", "#", "%", " - <<E\n"],
    *["$(bad)", "`bad`", "$(ok)", "`ok`", "if ok; then ", "; fi", "eval ", "command ", "time "],
]  # fmt: skip


def run(command, folder):
    """The argument lists that bash ran, and the files that it made."""
    work, log = folder / "cwd", folder / "log"
    work.mkdir(exist_ok=True)
    log.write_bytes(b"")
    argv = [BASH, "-c", PRELUDE, "bash", command, log]
    env = {"PATH": str(folder / "none"), "HOME": str(work), "LC_ALL": "C.UTF-8"}
    subprocess.run(argv, cwd=work, env=env, input=b"", capture_output=True, timeout=10)
    made = os.listdir(work)
    for name in made:
        (work / name).unlink()
    calls = log.read_bytes().decode(errors="replace").split("\1\0")[:-1]
    return [call.split("\0")[:-1] for call in calls], made


def goes_ahead(command, mode, **rules):
    policy = Policy(mode, Rules(**rules), Path("/w"), home=Path("/h"), guarded=[])
    return policy.judge(Access("bash", "command", command)).action == "allow"


def check(command, folder):
    """Gives whether there was anything to check."""
    allowed = goes_ahead(command, "standard", allow=["bash(ok *)"])
    not_denied = goes_ahead(command, "yolo", deny=["bash(bad *)"])
    if not (allowed or not_denied):
        return False
    calls, made = run(command, folder)
    assert all(call[:1] != ["bad"] for call in calls), "it ran a program unseen"
    if allowed:
        assert not made, "it wrote a file unseen"
        commands = parse(command).commands
        if all(word.literal for each in commands for word in each.words):
            read = [[word.text for word in each.words] for each in commands]
            # Two at once may mix their lines in the log.
            assert "&" in command or "|" in command or all(call in read for call in calls), calls
    return True
