import os
import sys

import pytest

from tools.results import error, lay_out, ok


@pytest.fixture(params=["git", "no git"])
def project(request, workspace):
    names = ["top.py", "src/a.py", "src/deep/b.c", "src/made.py", ".github/ci.yml", "build/c.py"]
    lay_out(workspace, dict.fromkeys(names, "x\r\nneedle\r\n"))
    lay_out(workspace, {".gitignore": "build/\r\n/src/made.py\r\n", "../.gitignore": "top.py\n"})
    (workspace / "src/binary").write_bytes(b"\0needle")
    (workspace / "up").symlink_to(workspace.parent)
    if request.param == "git":
        lay_out(workspace, {".git/HEAD": "needle\n"})


@pytest.mark.usefixtures("project")
def test_grep(session, workspace):
    def files(**arguments):
        lines = ok(session.call("grep", pattern="(?i)NEEDLE$", **arguments)).splitlines()
        return [line.removesuffix(":2:needle") for line in lines]

    assert files() == [".github/ci.yml", "src/a.py", "src/deep/b.c", "top.py"]
    assert files(glob="*.py") == ["src/a.py", "top.py"]
    assert files(glob="!*.{py,yml}") == ["src/deep/b.c"]
    assert files(path="src") == ["src/a.py", "src/deep/b.c"]
    assert (
        files(path="src", glob="deep/*")
        == files(path="src", glob="src/deep/*")
        == files(glob="*.c")
    )
    assert files(glob=f"{workspace}/src/*") == ["src/a.py"]
    assert files(path="build") == files(path="build/c.py") == ["build/c.py"]


@pytest.mark.usefixtures("project")
def test_glob(session, workspace):
    def files(pattern):
        return ok(session.call("glob", pattern=pattern)).splitlines()

    assert files("*.py") == files("**/*.py") == ["src/a.py", "top.py"]
    assert files("./*.py") == files("top.py") == ["top.py"]
    assert files("src/*.{py,c}") == files("s?c/[a-z].py") == files("src/a.py") == ["src/a.py"]
    assert files(f"{workspace}/src/**/*.c") == files("src/deep/") == ["src/deep/b.c"]
    assert files("build/*") == ["build/c.py"]
    assert files("src/made.py") == ["src/made.py"]
    assert files("build") == ["build/"]
    assert len(files("**/*")) == 8
    assert files("*.rs") == ["No files match."]


def test_the_workspaces_own_name_is_not_a_pattern(client, workspace):
    lay_out(workspace, {"é [x] {a,b}/f.py": ""})
    session = client.session(folder := workspace / "é [x] {a,b}", onAsk="deny")
    assert ok(session.call("glob", pattern=f"{folder}/*.py")) == "f.py"


def test_a_search_outside_the_workspace_asks(client, workspace):
    session = client.session(workspace, onAsk="deny")
    assert "denied" in error(session.call("glob", pattern="../*"))
    assert "denied" in error(session.call("grep", pattern="a", path=".."))


def test_a_search_leaves_out_what_would_ask(client, workspace):
    session = client.session(workspace, rules={"ask": ["read(b.txt)"]})
    assert ok(session.call("grep", pattern="a")) == "a.txt:1:alpha"


def test_a_pattern_stays_a_pattern(session, workspace):
    (workspace / "-f").write_text("--files\n")
    assert ok(session.call("grep", pattern="--files")) == "-f:1:--files"
    assert ok(session.call("grep", pattern="nowhere")) == "No matches."
    assert "can't span lines" in ok(session.call("grep", pattern=r"a\nb"))
    assert "unclosed group" in error(session.call("grep", pattern="f("))
    assert "does not exist" in error(session.call("grep", pattern="f", path="none"))
    assert "malformed" in error(session.call("glob", pattern="{a,b}" * 20))


def test_a_long_line_is_shown_around_its_match(session, workspace):
    (workspace / "f").write_text("é" * 900 + "needle" + "x" * 9000, encoding="utf-8")
    excerpt = "é" * 124 + "needle" + "x" * 120
    assert ok(session.call("grep", pattern="needle")) == f"f:1:[cut] {excerpt} [cut]"


def test_results_are_bounded_and_say_so(session, workspace):
    lay_out(workspace, {f"many/{n:03}": "hit" + "x" * 3000 for n in range(600)})
    *lines, note = ok(session.call("grep", pattern="hit")).splitlines()
    assert (len(lines), lines[0][-7:]) == (200, "x [cut]")
    assert note.startswith("[Stopped at 200")
    *names, note = ok(session.call("glob", pattern="many/*")).splitlines()
    assert names == [f"many/{n:03}" for n in range(500)]
    assert note.startswith("[The first 500 of 600")


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always Unicode")
def test_names_that_are_not_unicode_are_shown(session, workspace):
    (workspace / os.fsdecode(b"caf\xe9")).write_text("needle\n")
    (workspace / "link").symlink_to(os.fsdecode(b"caf\xe9"))
    assert ok(session.call("grep", pattern="needle")) == "caf\ufffd:1:needle"
    assert ok(session.call("glob", pattern="caf*")) == "caf\ufffd"
    assert "caf\ufffd" in ok(session.call("read", path="."))
    assert ok(session.call("write", path="link", content="")) == "Wrote caf\ufffd."


def test_search_needs_no_ripgrep_on_the_path(daemon, workspace):
    session = daemon.connect(PATH="/nowhere").session(workspace)
    assert ok(session.call("grep", pattern="bravo")) == "b.txt:1:bravo"
