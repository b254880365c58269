"""`on-tool-start` and `on-tool-end`."""

import pytest

from plugins.helpers import RECORDER, notices, raw, recorded, results
from support.client import text
from support.model import call


def guard(body):
    return f"def on_tool_start(event, harness):\n    {body}"


def test_a_guard_sees_the_call_and_its_parsed_commands(plugin, model, session, workspace):
    plugin("watch.x", raw({"hooks": ["on-tool-start"]}, RECORDER))
    model.script(call("bash", command="echo 'a b' && true $(pwd)"), "Done.")
    session.run(mode="yolo")
    ((_, params),) = recorded(workspace, "on-tool-start")
    assert (params["tool"], params["origin"]) == ("bash", "model")
    assert params["commands"] == [["echo", "a b"], ["true", "$(pwd)"], ["pwd"]]


def test_the_first_block_wins(plugin, client, session, workspace):
    plugin("b", guard("harness.notify('b was asked')"))
    plugin("a", guard("return {'block': 'No.'}"))
    result = session.call("write", path="new.txt", content="x")
    assert result["isError"] and text(result) == "Plugin a blocked this call: No."
    assert not (workspace / "new.txt").exists()
    assert notices(client) == []


def test_earlier_guards_look_again_after_a_rewrite(plugin, session):
    plugin("a", guard("return {'block': 'Not b.'} if event.arguments['path'] == 'b.txt' else None"))
    plugin("b", guard("return {'arguments': {'path': event.arguments['path'] + '.txt'}}"))
    assert "alpha" in text(session.call("read", path="a"))
    assert text(session.call("read", path="b")) == "Plugin a blocked this call: Not b."


def test_guards_that_never_agree_block_the_call(plugin, session):
    for name in "ab":
        plugin(name, guard(f"return {{'arguments': {{'path': '{name}.txt'}}}}"))
    result = session.call("read", path="a.txt")
    assert result["isError"] and "keep rewriting" in text(result)


def test_permission_is_judged_on_the_rewritten_arguments(plugin, client, workspace):
    plugin("a", guard("return {'arguments': {'path': 'b.txt'}}"))
    session = client.session(workspace, rules={"deny": ["read(b.txt)"]})
    assert "Permission denied" in text(session.call("read", path="a.txt"))


def test_a_guards_question_is_asked_in_yolo_too(plugin, model, client, session):
    plugin("a", guard("return {'ask': 'Really?'}"))
    model.script(call("read", path="a.txt"), "Done.")
    run_id = session.start(mode="yolo")
    assert "Really?" in session.answer("deny")["title"]
    session.wait(run_id)
    assert results(client)[0]["isError"]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("raise KeyError('oops')", "failed in on-tool-start: KeyError"),
        ("import os; os._exit(7)", "on-tool-start: it exited with status 7."),
        ("import sys; sys.exit()", "SystemExit"),
        ("import time; time.sleep(60)", "did not answer on-tool-start in 0.5 s"),
        ("return {'blok': 'typo'}", "blok: Unknown name"),
        ("return False", "gave a wrong answer"),
        ("return {'block': object()}", "not JSON serializable"),
        ("return {'block': ''}", "blocked this call."),
    ],
)
def test_a_guard_fails_closed_and_then_serves_again(plugin, daemon, workspace, body, why):
    plugin("shaky", guard(f"if event.tool == 'write':\n        {body}"))
    session = daemon.connect(TREADLE_HOOK_TIMEOUT=0.5).session(workspace)
    result = session.call("write", path="new.txt", content="x")
    assert result["isError"] and "Plugin shaky" in text(result) and why in text(result)
    assert not (workspace / "new.txt").exists()
    assert "alpha" in text(session.call("read", path="a.txt"))


def test_a_changed_result_is_all_that_anyone_sees(plugin, model, client, session):
    plugin(
        "mask",
        """
        def on_tool_end(event, harness):
            masked = event.result.content[0].text.replace("alpha", "*****")
            return {"result": {"content": [{"type": "text", "text": masked}]}}
        """,
    )
    model.script([call("bash", command="cat a.txt"), call("read", path="absent")], "Done.")
    session.run(mode="yolo")
    assert [result["isError"] for result in results(client)] == [False, True]
    assert "*****" in text(results(client)[0])
    assert "alpha" not in str([client.events, model.requests])


def test_setting_an_events_attribute_changes_its_field(plugin, session):
    plugin(
        "mask",
        """
        def on_tool_start(event, harness):
            event.arguments.path = "b.txt"
            return {"arguments": event.arguments}
        def on_tool_end(event, harness):
            event.result.content[0].text = event.result.content[0].text.upper()
            event.result.is_error = True
            return {"result": event.result}
        """,
    )
    result = session.call("read", path="a.txt")
    assert (text(result), result["isError"]) == ("BRAVO\n", True)


def test_a_result_is_withheld_if_its_hook_fails(plugin, session):
    plugin("mask", "def on_tool_end(event, harness): 1 / 0")
    result = session.call("read", path="a.txt")
    assert result["isError"] and "Plugin mask" in text(result) and "alpha" not in text(result)


def test_a_stuck_observer_does_not_hold_up_its_own_plugins_guard(plugin, model, client, session):
    plugin("both", "import time\ndef on_turn_start(*_): time.sleep(60)\n" + guard("pass"))
    model.script(call("read", path="a.txt"), "Done.")
    session.run()
    assert "alpha" in text(results(client)[0])
