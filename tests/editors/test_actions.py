"""Code actions, commands, progress and approvals, as an editor with no plugin gets them."""

from pathlib import Path

import pytest
from pygls.uris import to_fs_path

from editors.fake import CAPABILITIES, Editor, problem, span
from support.client import RpcError
from support.daemon import eventually
from support.model import Pause, Raw, call

WINDOW = {"workDoneProgress": True, "showDocument": {"support": True}}
TOUCH = call("bash", command="touch made")


@pytest.fixture
def editor(daemon):
    editor = Editor(daemon, capabilities={**CAPABILITIES, "window": WINDOW})
    editor.client.answers["window/workDoneProgress/create"] = lambda _: None
    editor.open("a.txt")
    return editor


def titles(actions):
    return [action["title"].removeprefix("treadle: ") for action in actions]


def choose(editor, title):
    actions = editor.actions("a.txt", span(0))
    command = actions[titles(actions).index(title)]
    return editor.execute(command["command"], *command["arguments"])


def said(editor):
    return editor.client.until("window/showMessage")["message"]


def page(editor):
    asked = editor.client.until("window/showDocument")
    editor.client.write(id=asked["id"], result={"success": True})
    return Path(to_fs_path(asked["uri"]))


def test_what_is_offered(editor):
    bad = problem(0, "bad\n\x1b[2Jname")
    everything = ["Fix “bad ␛[2Jname”", "Explain this", "Do what this says"]
    assert titles(editor.actions("a.txt", span(0), bad, bad)) == everything
    assert titles(editor.actions("a.txt", span(0), bad, only=["quickfix"])) == everything[:1]
    assert titles(editor.actions("a.txt", span(0), only=["refactor"])) == everything[2:]
    assert editor.actions("a.txt", span(0), bad, only=["source.organizeImports"]) == []
    assert editor.actions("a.txt", span(0), triggerKind=2) == []
    assert titles(editor.actions("a.txt", span(0), bad, only=[])) == everything
    editor.publish("a.txt", problem(0, "forwarded"), problem(1, "elsewhere"))
    assert titles(editor.actions("a.txt", span(0), triggerKind=2)) == ["Fix “forwarded”"]


def test_an_editor_without_literals_gets_commands(daemon):
    editor = Editor(daemon, capabilities={})
    editor.open("a.txt")
    assert editor.server["capabilities"]["codeActionProvider"] is True
    assert editor.actions("a.txt", span(0), problem(0, "bad"))[0]["command"] == "treadle.fix"


def test_explaining_sends_unsaved_text_and_opens_a_long_reply(editor, model):
    editor.type("a.txt", "alpha", "typed")
    model.script("-*- eval: (boom) -*-\nIt is typed.\nvim: set noro:")
    choose(editor, "Explain this")
    path = page(editor)
    shown = path.read_text()
    assert shown.replace("\u200b", "") == "-*- eval: (boom) -*-\nIt is typed.\nvim: set noro:\n"
    assert "-*-" not in shown and "vim:" not in shown
    assert said(editor).startswith("treadle: success")
    prompt = str(model.requests[0]["messages"][-1])
    assert "Explain the code at a.txt:1." in prompt and "typed" in prompt
    editor.client.close()
    eventually(lambda: not path.exists())


def test_a_file_need_not_be_open(editor, model):
    fix = editor.actions("b.txt", span(0), problem(0, "bad"))[0]["command"]
    editor.execute(fix["command"], *fix["arguments"])
    assert "success" in said(editor)
    assert "Fix the problem at b.txt:1." in str(model.requests[0]["messages"][-1])


def test_explaining_changes_nothing_unasked(editor, model, workspace):
    model.script(call("write", path="b.txt", content="x\n"), "Done.")
    choose(editor, "Explain this")
    assert "-bravo\n+x" in editor.client.until("window/showMessageRequest")["message"]


def test_a_conversation_goes_on_until_a_new_one(editor):
    first, second = (editor.execute("treadle.prompt", "Say", "hello") for _ in range(2))
    assert [said(editor).split(" · ")[0] for _ in range(2)] == ["treadle: Done."] * 2
    editor.execute("treadle.new")
    third = editor.execute("treadle.prompt", "Again")
    assert first["sessionId"] == second["sessionId"] != third["sessionId"]


def test_a_file_runs_in_its_own_workspace_folder(editor, workspace):
    (workspace / "inner").mkdir()
    event = {"added": [{"uri": editor.uri("inner"), "name": "inner"}], "removed": []}
    editor.tell("workspace/didChangeWorkspaceFolders", event=event)
    editor.open("inner/c.txt", "text")
    started = editor.execute("treadle.explain", {"uri": editor.uri("inner/c.txt")})
    attached = editor.client.request("session/attach", sessionId=started["sessionId"])
    assert attached["cwd"] == str(workspace / "inner")


@pytest.mark.parametrize(
    ("answer", "made"),
    [({"title": "Allow"}, True), ({"title": "Deny"}, False), (None, False), ("Allow", False)],
)
def test_only_a_yes_allows(editor, model, workspace, answer, made):
    model.script(TOUCH, "Done.")
    editor.client.answers["window/showMessageRequest"] = lambda _: answer
    editor.execute("treadle.prompt", "Go")
    assert "success" in said(editor)
    assert (workspace / "made").exists() == made


def test_a_question_answered_elsewhere_is_withdrawn(editor, model, daemon):
    model.script(TOUCH, "Done.")
    editor.execute("treadle.prompt", "Go")
    asked = editor.client.until("window/showMessageRequest")
    assert daemon.cli("approve").returncode == 0
    assert editor.client.until("$/cancelRequest")["id"] == asked["id"]
    assert "Changed: made" in said(editor)


def test_an_editor_without_dialogs_answers_in_the_code_actions(editor, model):
    model.script(TOUCH, "Done.")
    editor.client.answers["window/showDocument"] = lambda _: {"success": True}
    editor.execute("treadle.prompt", "Go")
    asked = editor.client.until("window/showMessageRequest")
    editor.client.write(id=asked["id"], error={"code": -32601, "message": "Unknown"})
    assert "code actions" in said(editor)
    choose(editor, titles(editor.actions("a.txt", span(0)))[0])
    assert "Changed: made" in said(editor)


def test_a_long_question_opens_whole(editor, model):
    model.script(call("bash", command="touch " + "long " * 1000 + "end"), "Done.")
    editor.execute("treadle.prompt", "Go")
    assert "long end" in page(editor).read_text()
    assert "too long" in editor.client.until("window/showMessageRequest")["message"]


@pytest.mark.parametrize("how", ["progress", "action"])
def test_cancel(editor, model, how):
    model.script([pause := Pause(), "Never."])
    editor.execute("treadle.prompt", "Go")
    token = editor.client.until("$/progress")["token"]
    pause.reached.wait()
    if how == "progress":
        editor.client.notify("window/workDoneProgress/cancel", token=token)
    else:
        choose(editor, "Cancel the run")
    assert "cancelled" in said(editor)
    assert editor.client.seen("$/progress")[-1]["value"]["kind"] == "end"


def test_undo(editor, model, workspace):
    model.script(call("write", path="a.txt", content="x"), "Done.")
    editor.execute("treadle.prompt", "Go")
    assert "Done. · Reload to see it · Changed: a.txt" in said(editor)
    editor.execute("treadle.undo")
    assert "Restored a.txt" in said(editor)
    assert (workspace / "a.txt").read_text() == "alpha\n"


def test_a_failure_is_an_error_message(editor, model):
    model.script(Raw(['{"error": {"message": "Wrong key"}}'], status=401, headers={}))
    editor.execute("treadle.prompt", "Go")
    message = editor.client.until("window/showMessage")
    assert message["type"] == 1 and "Wrong key" in message["message"]


def test_a_native_run_gets_the_progress_and_dialogs_that_are_declared(daemon, model, workspace):
    editor = Editor(daemon, capabilities={"window": {**WINDOW, "showMessage": {}}})
    client, session = editor.client, editor.client.session(workspace)
    client.answers["window/workDoneProgress/create"] = lambda _: None
    model.script(TOUCH, call("bash", command="touch other"), "Done.")
    run = session.start(key="once")
    assert session.start(key="once") == run
    client.write(id=client.until("window/showMessageRequest")["id"], result={"title": "Allow"})
    client.write(id=client.until("window/showMessageRequest")["id"], result=None)
    asked = client.seen("permission/requested")[-1]["permissionId"]
    client.request("daemon/status")
    session.request("permission/answer", permissionId=asked, decision="allow-once")
    assert session.wait(run)["changedFiles"] == ["made", "other"]
    while client.seen("$/progress")[-1]["value"]["kind"] != "end":
        client.read()
    kinds = [event["value"]["kind"] for event in client.seen("$/progress")]
    assert kinds.count("begin") == 1 and client.seen("window/showMessage") == []


def test_a_client_with_its_own_interface_gets_events_alone(daemon, model, workspace):
    capabilities = {**CAPABILITIES, "window": WINDOW}
    editor = Editor(daemon, capabilities=capabilities, initializationOptions={"ownUi": True})
    session = editor.client.session(workspace)
    model.script(TOUCH, "Done.")
    started = editor.execute("treadle.prompt", {"text": "Go", "sessionId": session.id})
    session.answer("deny")
    session.wait(started["runId"])
    assert [e for e in editor.client.events if e["method"].startswith(("$", "window"))] == []


@pytest.mark.parametrize(
    ("command", "arguments", "why"),
    [
        ("other", [], "Unknown command"),
        ("treadle.prompt", [], "empty"),
        ("treadle.prompt", [{"txet": "Go"}], "txet"),
        ("treadle.explain", [], "needs a `uri`"),
        ("treadle.fix", [{"uri": "untitled:closed"}], "not open"),
        ("treadle.undo", [], "not started"),
    ],
)
def test_bad_commands(editor, command, arguments, why):
    with pytest.raises(RpcError, match=why):
        editor.execute(command, *arguments)
