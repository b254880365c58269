"""Installing from a clean clone, by the docs' own commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.docs import ROOT, block
from support.model import call

peers = pytest.mark.peers
pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def shell(script, cwd, env):
    """With this machine's package settings, and no treadle on the PATH but the one it installs."""
    folders = [
        folder for folder in os.environ["PATH"].split(":") if not Path(folder, "treadle").exists()
    ]
    path = ":".join([f"{env.get('HOME')}/.local/bin", f"{sys.base_prefix}/bin", *folders])
    ambient = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    env = {"PIP_CACHE_DIR": str(Path.home() / ".cache/pip"), **ambient, **env, "PATH": path}
    return subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, capture_output=True, text=True)


@peers
def test_the_readmes_first_command(own_daemon, clone):
    command = block("README.md", "sh", "treadle run")
    ran = shell(command, clone, {"TREADLE_HOME": str(own_daemon.home)})
    if ran.returncode and re.search(r"\b(403|404)\b", ran.stderr) and "SmolLM2" in ran.stderr:
        pytest.skip(f"The hub refused the starter model: {ran.stderr[-300:]}")
    assert ran.returncode == 0, ran.stderr
    assert "treadle" in ran.stdout.lower() and "pyproject.toml" in ran.stderr


@peers
@pytest.mark.parametrize("source", [".", "treadle-*.whl", "git+file://$PWD"])
def test_an_install_works_without_the_checkout(own_daemon, clone, workspace, model, source):
    install = block("docs/getting-started.md", "sh", "venv").replace("-q .", f"-q {source}")
    if source.endswith(".whl"):
        install = f"python3 -m pip wheel -q --no-deps .\n{install}"
    installed = shell(f"{install}rm -rf {clone}", clone, own_daemon.env)
    assert installed.returncode == 0, installed.stderr
    assert list(own_daemon.user.glob(".local/opt/treadle/lib/*/*/treadle/models/local/tools.jinja"))
    model.script([call("read", path="a.txt"), call("grep", pattern="bravo")], "It says alpha.")
    ran = shell("treadle run 'Read a.txt'", workspace, own_daemon.env)
    assert (ran.returncode, ran.stdout) == (0, "It says alpha.\n"), ran.stderr
    assert "b.txt" in model.requests[1]["messages"][-1]["content"]


def test_a_first_session(daemon, workspace, model):
    model.script(call("write", path="README.md", content="Run pytest.\n"), "Added.")
    script = block("docs/getting-started.md", "sh", "treadle doctor")
    ran = subprocess.run(["sh", "-ec", script], cwd=workspace, env=daemon.env, capture_output=True)
    assert ran.returncode == 0 and b"Added." in ran.stdout, ran
    assert not (workspace / "README.md").exists()


def test_every_link_in_the_docs_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, (page, name, anchor)
