"""The `harness/*` requests, and plugins' own tools and commands."""

import json
import time

import pytest

from plugins.helpers import notice, notices, raw, recorded, results
from support.client import RpcError, text
from support.daemon import alive, eventually
from support.model import Pause, call
from treadle.plugins.tools import BUILT_IN
from treadle_client.kit.events import EVENTS

HOOKS = [hook.replace("-", "_") for hook in EVENTS if hook != "on-initialize"]
TOOL = "from treadle_client.kit import tool, command, ToolError\n"


def test_tools_can_be_called_from_every_hook(plugin, model, client, session):
    source = """
def on_{0}(event, harness):
    read = harness.call_tool("read", {{"path": "b.txt"}})
    harness.notify(f"on_{0} {{harness.tools()}} {{read.ok}} {{'bravo' in read.output}}")
"""
    plugin("busy", "".join(source.format(hook[3:]) for hook in HOOKS))
    pause = Pause()
    model.script(["Looking.", call("read", path="a.txt")], [pause, "Done."])
    run_id = session.start()
    while not notice(client).startswith("on_turn_end"):
        pass
    pause.release()
    assert session.wait(run_id)["status"] == "success"
    while not notice(client).startswith("on_response"):
        pass
    assert set(notices(client)) == {f"{hook} True True True" for hook in HOOKS}
    assert {event["origin"] for event in client.seen("tool/started")} == {"model", "plugin"}


def test_restrictive_mode_denies_a_plugins_bash_and_write(plugin, daemon, model, workspace):
    path = plugin(
        "_pushy",
        """
        def on_prompt(event, harness):
            ran = harness.call_tool("bash", {"command": "touch ran"})
            wrote = harness.call_tool("write", {"path": "wrote", "content": ""})
            return {"prompt": repr([dict(ran), dict(wrote)])}
        """,
    )
    assert daemon.cli("run", "--mode", "restrictive", "--plugin", path, "Go.").returncode == 0
    denial = {"ok": False, "output": "Permission denied by user"}
    assert repr([denial, denial]) in model.requests[0]["messages"][-1]["content"]
    assert sorted(path.name for path in workspace.iterdir()) == ["a.txt", "b.txt"]


@pytest.mark.parametrize("kit", [True, False], ids=["with parent", "one thread and no parent"])
def test_guards_that_call_tools_skip_only_the_chain(plugin, client, session, kit):
    with_kit = """
    def on_tool_start(event, harness):
        harness.notify("NAME sees " + event.arguments["pattern"])
        harness.call_tool("glob", {"pattern": event.arguments["pattern"] + "NAME"})
    """
    without = """
    def handle(method, params):
        session, pattern = params["sessionId"], params["arguments"]["pattern"]
        ask("harness/notify", sessionId=session, message="NAME sees " + pattern)
        arguments = {"pattern": pattern + "NAME"}
        ask("harness/call-tool", sessionId=session, name="glob", arguments=arguments)
    """
    for name in "ab":
        source = with_kit if kit else raw({"hooks": ["on-tool-start"]}, without)
        plugin(name if kit else f"{name}.x", source.replace("NAME", name))
    assert not session.call("glob", pattern="-")["isError"]
    assert notices(client) == ["a sees -", "b sees -a", "b sees -", "a sees -b"]


def test_two_plugins_that_call_each_other_are_refused_at_once(plugin, client, workspace):
    for name, other in ("ping", "pong"), ("pong", "ping"):
        body = f"return '{name} ' + harness.call_tool('{other}').output"
        plugin(name, f"{TOOL}@tool\ndef {name}(harness): {body}")
    assert text(client.session(workspace, mode="yolo").call("ping")) == (
        "ping pong ping belongs to plugin ping, which is already in this chain of calls "
        "(ping > pong)."
    )


def test_requests_during_initialize_are_answered(plugin, session, workspace):
    body = """
    def initialize(params):
        ask("harness/set-state", key="k", value=[1])
        asked = ask("harness/tools?"), ask("harness/list-tools"), ask("harness/get-state", key="k")
        record("done", *asked, ask("harness/call-tool", name="read")["ok"], ask("no/such")["code"])
    """
    plugin("eager.x", raw({"hooks": []}, body))
    assert session.run()["status"] == "success"
    assert recorded(workspace, "done") == [["done", False, [], [1], False, -32601]]


def test_the_list_has_other_plugins_tools_and_task_is_refused(plugin, client, session):
    plugin("b", f"{TOOL}@tool\ndef extra(n: int): 'More.'")
    plugin(
        "a",
        """
        import json
        def on_prompt(event, harness):
            listed = {tool.name: tool for tool in harness.list_tools()}
            harness.notify(json.dumps([listed, harness.call_tool("task", {"prompt": "x"}).ok]))
        """,
    )
    session.run(mode="yolo")
    listed, task_ran = json.loads(notice(client))
    assert set(listed) == BUILT_IN - {"task"} | {"extra"} and not task_ran
    assert listed["extra"]["parameters"]["properties"] == {"n": {"type": "integer"}}


CONFIRM = """
def on_tool_start(event, harness):
    if event.arguments["path"] == "a.txt" and not harness.confirm("Read it?"):
        return {"block": "They said no."}
"""


def test_a_deadline_pauses_for_a_person_and_other_sessions_go_on(plugin, daemon, model, workspace):
    plugin("careful", CONFIRM)
    client = daemon.connect(TREADLE_HOOK_TIMEOUT=0.5)
    session = client.session(workspace, mode="yolo")
    model.script(call("read", path="a.txt"), "Done.")
    run_id = session.start()
    asked = client.until("permission/requested")
    assert "bravo" in text(client.session(workspace).call("read", path="b.txt"))
    time.sleep(0.6)
    session.request("permission/answer", permissionId=asked["permissionId"], decision="allow-once")
    session.wait(run_id)
    assert "alpha" in text(results(client)[-1])


def test_with_nobody_to_ask_the_answer_is_no(plugin, client, workspace):
    plugin("careful", CONFIRM)
    session = client.session(workspace, mode="yolo", onAsk="deny")
    assert "They said no." in text(session.call("read", path="a.txt"))


def test_cancelling_a_call_withdraws_its_plugins_question(plugin, client, session):
    plugin("careful", CONFIRM)
    id = client.send("tools/call", sessionId=session.id, name="read", arguments={"path": "a.txt"})
    client.until("permission/requested")
    client.notify("$/cancelRequest", id=id)
    assert client.until("permission/resolved")["decision"] == "deny"


def test_deleting_a_session_ends_a_call_made_after_its_run(plugin, client, workspace):
    plugin(
        "lingering",
        """
        from pathlib import Path
        from treadle_client.kit import HarnessError
        def on_response(event, harness):
            try:
                harness.call_tool("bash", {"command": "echo $$; exec sleep 600"})
            except HarnessError as error:
                Path("told").write_text(str(error))
        """,
    )
    session = client.session(workspace, mode="yolo")
    session.run()
    pid = client.until("tool/output")["delta"]
    session.request("session/delete")
    told = workspace / "told"
    assert eventually(lambda: told.exists() and told.read_text()) == "The session was closed."
    assert not alive(pid)
    assert client.request("session/list", cwd=str(workspace))["sessions"] == []


def test_a_plugin_can_steer(plugin, model, session):
    plugin("coach", "def on_message_end(e, harness): e.index or harness.steer('And again.')")
    assert session.run()["turns"] == 2
    assert "And again." in model.requests[1]["messages"][-1]["content"]


def test_a_late_cancel_spares_the_next_run(plugin, model, client, session, workspace):
    plugin(
        "late",
        """
        import os, time
        def on_response(event, harness):
            while not os.path.exists("go"):
                time.sleep(0.01)
            harness.cancel_run("Too late.")
            harness.notify("sent")
        """,
    )
    model.script("First.", [pause := Pause(), "Second."])
    session.run()
    run_id = session.start()
    assert pause.reached.wait(30)
    (workspace / "go").touch()
    assert notice(client) == "sent"
    pause.release()
    assert session.wait(run_id)["status"] == "success"


def test_state_is_kept_apart_by_plugin_and_workspace(plugin, client, workspace, tmp_path):
    for name in "ab":
        body = "harness.set_state('n', n := harness.get_state('n', 0) + 1); return n"
        plugin(name, f"{TOOL}@tool\ndef {name}(harness): {body}")
    here, there = (client.session(folder, mode="yolo") for folder in (workspace, tmp_path))
    counts = [here.call("a"), here.call("a"), here.call("b"), there.call("a")]
    assert [text(count) for count in counts] == ["1", "2", "1", "1"]


def test_a_plugins_tool_is_validated_approved_and_bounded(plugin, model, client, session):
    plugin("loud", f"{TOOL}@tool\ndef shout(times: int): return 'A' * times + 'Z'")
    model.script([call("shout", times="many"), call("shout", times=1_000_000)], "Done.")
    run_id = session.start()
    assert session.answer("allow-once")["arguments"] == {"times": 1_000_000}
    session.wait(run_id)
    invalid, long = map(text, results(client))
    assert invalid == 'Invalid arguments for shout: times: "many" is not of type "integer"'
    assert len(long) < 51_000 and "950,001 characters are cut" in long and long.endswith("AZ")
    assert "shout" in [tool["function"]["name"] for tool in model.requests[0]["tools"]]


def test_a_command_replies_or_prompts(plugin, model, session):
    plugin(
        "slash",
        f"""{TOOL}
@command
def say_back(arguments, harness):
    "Echo."
    return arguments
@command
def review(arguments, harness):
    return {{"prompt": "Review " + arguments}}
""",
    )
    assert {"name": "say-back", "description": "Echo."} in session.request("commands/list")[
        "commands"
    ]
    assert session.run("/say-back a  b")["reply"] == "a  b"
    assert model.requests == []
    session.run("/review a.txt")
    assert model.requests[0]["messages"][-1]["content"].endswith("Review a.txt")


def test_two_plugins_cannot_offer_one_tool(plugin, session):
    for name in "ab":
        plugin(name, f"{TOOL}@tool\ndef same(): pass")
    with pytest.raises(RpcError, match="Plugin b offers the tool same, and so does a"):
        session.request("tools/list")
