"""The plugins in clients/plugins and in the docs, through the real daemon."""

import itertools
import json
import re
import shlex
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.helpers import info, notice, results, shown, words
from support.client import text
from support.daemon import eventually
from support.docs import ROOT, block
from support.model import Pause, Usage, call
from treadle_client.kit.testing import FakeHarness

EXAMPLES = ROOT / "clients/plugins"
PAGE = "docs/plugins.md"
SECRET = "ghp_" + "a1B2" * 9


@pytest.fixture
def example(plugin):
    return lambda name: plugin(name, (EXAMPLES / name).read_text())


def test_timing(example, daemon, model, client, session):
    example("timing.py")
    daemon.write("config.toml", '[models."openai/test"]\ninput_usd = 1000\noutput_usd = 2000')
    model.script(["Done.", Usage(100, 10)])
    session.run()
    assert re.fullmatch(r"Turn 1 took [\d.]+ s: 100 tokens in, 10 out, \$0.1200", notice(client))


def test_transcript(example, daemon, model, session):
    example("transcript.py")
    model.script([words(16), pause := Pause(), "Done."])
    session.start()
    path = daemon.user / "treadle-transcripts" / f"{session.id}.md"
    eventually(lambda: path.exists() and path.read_text() == words(16))
    pause.release()
    eventually(lambda: path.read_text() == f"{words(16)}Done.\n\n[success]\n\n")


def test_redact(example, daemon, model, client, session, workspace):
    example("redact.py")
    (workspace / "a.txt").write_text(f"token={SECRET}\n")
    model.script([words(15), SECRET[:9], SECRET[9:], call("bash", command="cat a.txt")], "Done.")
    session.run(mode="yolo")
    assert shown(client) == f"{words(15)}[redacted]Done."
    assert "token=[redacted]" in text(results(client)[0])
    assert SECRET[9:] not in str([client.events, model.requests])
    assert SECRET[9:].encode() not in daemon.stored()


@given(st.lists(st.integers(0, 90)))
def test_redact_wherever_batches_are_cut(cuts):
    fake, whole = FakeHarness(EXAMPLES / "redact.py"), f"Use {SECRET}, or {SECRET}"
    fake.hook("on_message_filter", delta="an attempt that was dropped", attempt=0)
    edges = [0, *sorted(cuts), len(whole)]
    batches = [(whole[a:b], False) for a, b in itertools.pairwise(edges)] + [("", True)]
    out = [fake.hook("on_message_filter", delta=d, final=f, attempt=1).text for d, f in batches]
    assert "".join(out) == "Use [redacted], or [redacted]"


def test_stop_when(example, daemon, model, session):
    example("stop_when.py")
    daemon.write("config.toml", block(PAGE, "toml", "[plugins.stop_when]"))
    model.script([words(15), "give up ", words(15), pause := Pause()])
    outcome = session.run()
    assert (outcome["status"], outcome["reason"]) == ("cancelled", "plugin")
    assert outcome["message"] == "Plugin stop_when cancelled the run: the reply said 'give up'"
    assert pause.hung_up.wait(30)


def test_git_push_guard(example, client, workspace):
    example("git_push_guard.py")
    session = client.session(workspace, mode="yolo", onAsk="deny")
    for command, expected in {
        "git push": "Permission denied",
        "true && A=1 /usr/bin/git -C . 'push' origin": "Permission denied",
        "sh -c 'git status; git push'": "Permission denied",
        "git push (": "Permission denied",
        "echo $(env git push -uf)": "forced push",
        "git push origin +main": "forced push",
        "echo 'git push' is fine": "git push is fine",
    }.items():
        assert expected in text(session.call("bash", command=command)), command


def test_todo_context(example, daemon, model, workspace):
    example("todo_context.py")
    (workspace / "a.txt").write_text("TODO: feed the cat\n")
    assert daemon.cli("run", "Pick one of @todo").returncode == 0
    assert "feed the cat" in model.requests[0]["messages"][-1]["content"]


def test_cast(example, client, workspace):
    path = example("cast.py")
    session = client.session(workspace, mode="yolo")

    def attach(scene_id, name):
        return session.call("attach_character_to_scene", scene_id=scene_id, character_name=name)

    create = {"name": "create_character", "arguments": {"name": "Ada", "description": "Tall."}}
    ids = [client.send("tools/call", sessionId=session.id, **create) for _ in range(4)]
    assert sorted(client.result(id)["isError"] for id in ids) == [False, True, True, True]
    path.write_text(path.read_text())  # a new process, with the same state
    assert "already exists" in text(session.call("create_character", name="ada ", description=""))
    scene = json.loads(text(session.call("create_scene", title="Dawn")))["scene_id"]
    assert "Unknown character 'Bob'" in text(attach(scene, "Bob"))
    assert "Unknown scene 'dusk'" in text(attach("dusk", "Ada"))
    for _ in range(2):
        assert attach(scene, "Ada")["structuredContent"]["characters"] == ["Ada"]
    assert session.run("/cast")["reply"] == "Ada: Tall."


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_javascript(example, client, session):
    example("lockfiles.mjs")
    assert "is generated" in text(session.call("write", path="uv.lock", content=""))
    assert notice(client) == "Lock file edits stopped so far: 1"
    assert not session.call("write", path="lock.txt", content="")["isError"]


def test_the_docs_first_screen(plugin, daemon, model, client, session, workspace):
    plugin("no_rm", block(PAGE, "python", "the trash"))
    model.script(call("bash", command="true; rm a.txt"), "Done.")
    session.run(mode="yolo")
    assert (workspace / "a.txt").exists() and notice(client) == "Turn 1 begins."
    listing, new = (
        daemon.cli(*shlex.split(line, comments=True)[1:])
        for line in block(PAGE, "sh", "treadle plugins").splitlines()
    )
    assert "no_rm" in listing.stdout and "on-tool-start" in listing.stdout
    assert new.returncode == 0 and info(client, "mine")["tools"] == ["mine_runs"]
    yolo = client.session(workspace, mode="yolo")
    yolo.run()
    eventually(lambda: text(yolo.call("mine_runs")) == "1")


def test_the_docs_tool_and_command(plugin, client, workspace):
    plugin("notes", block(PAGE, "python", "def remember"))
    session = client.session(workspace, rules={"allow": ["remember"]})
    assert text(session.call("remember", note="Use tabs.")) == "Noted."
    assert session.run("/notes")["reply"] == "Use tabs."


def test_the_docs_unit_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "no_rm.py").write_text(block(PAGE, "python", "the trash"))
    (tmp_path / "notes.py").write_text(block(PAGE, "python", "def remember"))
    exec(block(PAGE, "python", "FakeHarness"), tests := {})
    tests["test_rm_is_blocked"]()
    tests["test_a_note_is_kept_once"]()


def test_the_docs_shell_plugin(plugin, session):
    plugin("read_only.sh", block(PAGE, "sh", "#!/bin/sh"))
    assert "do not touch" in text(session.call("write", path="a.txt", content=""))
    assert "alpha" in text(session.call("read", path="a.txt"))
