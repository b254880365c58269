"""Checks, repairs and structured output."""

import pytest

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
