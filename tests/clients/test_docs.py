"""Runs the examples of the scripting and terminal pages, and holds their tables to the code."""

import json
import re
import subprocess
import sys

import pytest

from support.docs import ROOT, block
from support.model import call
from treadle_client.chat import commands
from treadle_client.cli import arguments

SCRIPTING, TERMINAL = "docs/scripting.md", "docs/terminal.md"
CHECK = "from calc import add\n\n\ndef test_add():\n    assert add(2, 2) == 4\n"


@pytest.fixture
def run(daemon):
    daemon.write("config.toml", '[models."openai/test"]\ninput_usd = 1\noutput_usd = 1\n')
    daemon.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}

    def run(*argv):
        done = subprocess.run(
            argv, cwd=daemon.cwd, env=daemon.env, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


def project(folder):
    folder.mkdir(exist_ok=True)
    (folder / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (folder / "test_calc.py").write_text(CHECK)
    return folder


def test_the_ci_job(run, daemon, model, workspace):
    project(workspace)
    # The tests must pass without the `lint` extra, so a syntax check stands behind the real ruff.
    ruff = daemon.user / "ruff"
    ruff.write_text("#!/bin/sh\nexec python -m ast calc.py > /dev/null\n")
    ruff.chmod(0o755)
    daemon.env["PATH"] += f":{daemon.user}"
    wrong = call("edit", path="calc.py", old="a - b", new="a // b")
    right = call("edit", path="calc.py", old="a // b", new="a + b")
    model.script(call("read", path="calc.py"), wrong, "Fixed.", right, "Fixed now.")
    done = run("sh", "-ec", block(SCRIPTING, "sh", "--budget-usd"))
    assert re.search(r"(?s)1 failed.*1 passed.*success · verified", done.stderr)


def test_json_from_the_shell(run, model):
    last = json.loads(run("sh", "-ec", block(SCRIPTING, "sh", "tail")).stdout)
    assert last["params"]["outcome"]["reply"] == "Done."
    model.script("Not JSON.", '{"risky": false}')
    assert run("sh", "-ec", block(SCRIPTING, "sh", "risk.json")).stdout == '{"risky": false}\n'


def test_the_python_example(run, model):
    model.script(call("read", path="a.txt"), "It says alpha.", "Alpha.")
    done = run(sys.executable, "-c", block(SCRIPTING, "python", "session.stream"))
    assert done.stdout == "[Read a.txt]\nIt says alpha.\nsuccess: Alpha.\n"


def test_the_sweep(run, model, workspace):
    kinds = {"good": "success\tverified", "sprawling": "cancelled\trequested"}
    kinds |= {f"idle{number}": "blocked\tno-viable-candidate" for number in range(8)}
    for kind in kinds:
        (project(workspace / kind) / "AGENTS.md").write_text(f"This is the {kind}-kind.")

    def reply(body):
        text = json.dumps(body["messages"])
        if body["messages"][-1]["role"] == "user" and "good-kind" in text:
            fix = call("edit", path="calc.py", old="a - b", new="a + b")
            return [call("read", path="calc.py"), fix]
        if body["messages"][-1]["role"] == "user" and "sprawling-kind" in text:
            return call("write", path="more.py", content="pass\n" * 300)
        return "Done."

    model.script(reply)
    done = run(sys.executable, "-c", block(SCRIPTING, "python", "worth_it"), *kinds, "missing")
    results = dict(line.split("\t", 1) for line in done.stdout.splitlines())
    assert results.pop("missing").startswith("refused")
    assert results == kinds


def test_dealing_with_a_run_later(run, client, model, workspace):
    model.script(call("write", path="NOTES.md", content="# Notes\n"), "Added.")
    session_id = run("sh", "-ec", block(TERMINAL, "sh", "--detach")).stdout.split()[0]
    client.request("session/attach", sessionId=session_id)
    client.until("permission/requested")
    later = run("sh", "-ec", block(TERMINAL, "sh", "treadle approve")).stdout
    assert re.search(r"(?s)\+# Notes.*Approved.*Added.*Undone", later)
    assert not (workspace / "NOTES.md").exists()


def test_the_page_names_every_command_and_flag(capsys):
    page = (ROOT / TERMINAL).read_text()
    assert [name for name in commands.COMMANDS if f"`/{name}`" not in page] == []
    for name in arguments.COMMANDS:
        assert re.search(f"`(treadle )?{name}`", page)
        with pytest.raises(SystemExit):
            arguments.parse([name, "--help"])
        flags = re.findall(r"--[a-z-]+", capsys.readouterr().out)
        assert [flag for flag in flags if flag not in page] == []
