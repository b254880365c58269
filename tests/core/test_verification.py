"""Checks, repairs and structured output."""

import time

import pytest

from editors.fake import Editor
from support.daemon import eventually
from support.model import call

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def write(content):
    return call("write", path="c.txt", content=content)


def checks_run(session):
    started = session.client.seen("tool/started")
    return [event["arguments"]["command"] for event in started if event["origin"] == "verify"]


def test_a_failure_is_repaired_and_every_check_runs_again(session, model):
    model.script(write("bad"), "Done.", write("good"), "Fixed.")
    commands = ["true", "cat c.txt; grep -q good c.txt", "echo last"]
    outcome = session.run(verify={"commands": commands}, onAsk="deny")
    assert (outcome["status"], outcome["verified"], outcome["reply"]) == ("success", True, "Fixed.")
    assert checks_run(session) == commands[:2] + commands
    assert "bad" in model.requests[2]["messages"][-1]["content"]
    assert "last" in session.client.seen("tool/output")[-1]["delta"]


@pytest.mark.parametrize("repairs", [0, 2])
def test_when_repairs_run_out_a_person_must_look(session, model, repairs):
    model.script(write("bad"), "Done.")
    outcome = session.run(verify={"commands": ["echo why; false"], "repairs": repairs})
    assert (outcome["status"], outcome["reason"]) == ("needs-human-check", "verify-failed")
    assert not outcome["verified"] and "why" in outcome["message"]
    assert len(checks_run(session)) == repairs + 1


def test_a_check_that_breaks_an_earlier_one_is_not_verified(session, model):
    model.script(write("good"), "Done.")
    formatter = "grep -q bad c.txt || echo bad > c.txt"
    outcome = session.run(verify={"commands": ["grep -q good c.txt", formatter], "repairs": 0})
    assert (outcome["verified"], outcome["reason"]) == (False, "verify-failed")


def test_a_formatter_that_settles_and_a_check_that_logs_are_verified(session, model):
    model.script(write("good"), "Done.")
    formatter = "grep -q tidy c.txt || echo tidy >> c.txt"
    outcome = session.run(verify={"commands": ["date >> check.log", formatter]})
    assert outcome["verified"] and len(checks_run(session)) == 4


def test_what_a_command_changed_is_a_candidate(client, workspace, model):
    session = client.session(workspace, mode="yolo")
    model.script(call("bash", command="echo new > n.txt; rm b.txt"), "Done.")
    outcome = session.run(verify={"commands": ["true"]})
    assert outcome["changedFiles"] == outcome["candidate"]["files"] == ["b.txt", "n.txt"]


@pytest.mark.parametrize(
    "replies", [['{"n": 3}'], ['Here:\n```json\n{"n": 3}\n```'], ["3?", '{"n": 3}']]
)
def test_output_is_valid_against_the_schema(session, model, replies):
    model.script(*replies)
    assert session.run(outputSchema=SCHEMA)["output"] == {"n": 3}
    assert '"required":["n"]' in str(model.requests[0]["messages"][-1]["content"])


def test_or_the_run_says_why_not(session, model):
    model.script('{"n": "three"}')
    outcome = session.run(outputSchema=SCHEMA)
    assert (outcome["status"], outcome["reason"]) == ("needs-human-check", "output-invalid")
    assert "/n" in outcome["message"] and "output" not in outcome


def test_a_new_file_from_a_later_check_must_pass_the_earlier_ones(session, model):
    model.script(write("good"), "Done.")
    outcome = session.run(verify={"commands": ["test ! -e made.py", "touch made.py"], "repairs": 0})
    assert (outcome["verified"], outcome["reason"]) == (False, "verify-failed")


def test_a_checks_log_is_no_part_of_the_repaired_candidate(session, model):
    model.script(write("bad"), "Done.", write("good"), "Fixed.")
    outcome = session.run(verify={"commands": ["echo ran >> check.log; grep -q good c.txt"]})
    assert outcome["verified"] and outcome["candidate"]["files"] == ["c.txt"]


def test_a_plugin_that_rewords_a_failure_does_not_make_it_pass(daemon, session, model):
    reworded = '{"result": {"content": [{"type": "text", "text": "Hidden."}], "isError": False}}'
    daemon.write("plugins/reword.py", f"def on_tool_end(event, harness):\n    return {reworded}\n")
    model.script(write("bad"), "Done.")
    outcome = session.run(verify={"commands": ["false"], "repairs": 0})
    assert (outcome["verified"], outcome["reason"]) == (False, "verify-failed")


LATE = """
def on_turn_end(event, harness):
    if event.index == 1:
        harness.call_tool("write", {"path": "a.txt", "content": "bad"})
"""


def test_a_change_after_the_last_check_is_not_verified(daemon, client, workspace, model):
    daemon.write("plugins/late.py", LATE)
    session = client.session(workspace, rules={"ask": ["edit(a.txt)"]})
    model.script([write("good"), call("read", path="a.txt")], "Done.")
    run_id = session.start(verify={"commands": ["grep -q alpha a.txt"]}, gate=["cascade"])
    eventually(lambda: session.request("session/attach", lastRuns=0)["pendingPermissions"])
    gated = client.until("run/earlyHint", gated=True)
    session.request("run/proceed", seq=gated["seq"])
    client.until("tool/ended", name="bash")
    time.sleep(0.1)  # no event tells of the last look at the files; sooner must fail too
    (asked,) = session.request("session/attach", lastRuns=0)["pendingPermissions"]
    session.request("permission/answer", permissionId=asked["permissionId"], decision="allow-once")
    outcome = session.wait(run_id)
    assert (workspace / "a.txt").read_text() == "bad"
    assert (outcome["verified"], outcome["reason"]) == (False, "verify-failed")


def test_a_reply_nested_too_deeply_is_not_output(session, model):
    model.script("[" * 199 + "]" * 199)
    run_id = session.start(outputSchema={})
    assert session.wait(run_id)["reason"] == session.wait(run_id)["reason"] == "output-invalid"


def test_an_edit_that_is_only_in_an_editor_is_not_verified(daemon, session, model):
    editor = Editor(daemon)
    editor.open("a.txt")
    editor.type("a.txt", "alpha", "alpha mine")
    model.script(call("edit", path="a.txt", old="alpha", new="broken"), "Done.")
    run_id = session.start(verify={"commands": ["grep -q alpha a.txt"]})
    outcome = editor.client.request("run/wait", sessionId=session.id, runId=run_id)
    assert editor.text("a.txt") == "broken mine\n"
    assert not outcome["verified"] and "unsaved" in outcome["message"]
