"""Questions are session state."""

import pytest

from support.client import RpcError, Session, text
from support.model import call


def test_a_question_waits_with_nobody_attached_and_the_first_answer_wins(daemon, session, model):
    model.script(call("bash", command="touch made"), "Done.")
    run_id = session.start()
    asked = session.client.until("permission/requested")
    session.client.close()
    one, two = (Session(daemon.connect(), session.id) for _ in "12")
    attached = one.request("session/attach", lastRuns=0)
    assert (attached["state"], attached["activeRunId"]) == ("waiting", run_id)
    assert [p["permissionId"] for p in attached["pendingPermissions"]] == [asked["permissionId"]]
    assert (
        one.client.request("session/list", cwd=str(daemon.cwd))["sessions"][0]["state"] == "waiting"
    )
    two.request("permission/answer", permissionId=asked["permissionId"], decision="allow-once")
    with pytest.raises(RpcError, match="answered"):
        one.request("permission/answer", permissionId=asked["permissionId"], decision="deny")
    assert one.wait(run_id)["changedFiles"] == ["made"]


def test_a_denial_reaches_the_model_and_the_outcome(session, model, workspace):
    model.script(call("bash", command="touch made"), "Understood.")
    run_id = session.start()
    asked = session.answer("deny", message="Use write.")
    denial = {"tool": "bash", "arguments": {"command": "touch made"}, "rule": asked["rule"]}
    assert session.wait(run_id)["denied"] == [denial]
    assert "Permission denied by user: Use write." in model.requests[1]["messages"][-1]["content"]
    assert not (workspace / "made").exists()


def test_always_lasts_for_the_session_and_no_other(session, model, workspace):
    model.script(
        lambda body: (
            "Ok." if body["messages"][-1]["role"] == "tool" else call("bash", command="touch x")
        )
    )
    run_id = session.start()
    session.answer("allow-always")
    session.wait(run_id)
    assert session.run(onAsk="deny")["denied"] == []
    fork = Session(session.client, session.request("session/fork")["sessionId"])
    assert len(fork.run(onAsk="deny")["denied"]) == 1


def test_a_question_shows_the_diff_and_lapses_at_cancel(client, workspace, model):
    session = client.session(workspace, mode="restrictive")
    model.script(call("edit", path="a.txt", old="alpha", new="omega"))
    run_id = session.start()
    (change,) = client.until("permission/requested")["changes"]
    assert (change["oldText"], change["newText"]) == ("alpha\n", "omega\n")
    session.request("run/cancel")
    assert client.until("permission/resolved")["decision"] == "deny"
    assert text(client.until("tool/ended")["result"]).startswith("Not started")
    assert session.wait(run_id)["changedFiles"] == []


def test_a_stricter_mode_applies_in_the_middle_of_a_run(client, workspace, model):
    session = client.session(workspace, mode="yolo")
    model.script(call("bash", command="touch x"), "Done.")
    run_id = session.start(gate=["explore"], onAsk="deny")
    client.until("run/earlyHint")
    session.request("session/configure", mode="restrictive")
    session.request("run/proceed")
    assert len(session.wait(run_id)["denied"]) == 1


def test_a_call_with_no_session_is_never_asked_about_or_listed(client, workspace):
    assert "alpha" in text(client.request("tools/call", name="read", arguments={"path": "a.txt"}))
    denied = client.request("tools/call", name="bash", arguments={"command": "touch x"})
    assert denied["isError"] and text(denied) == "Permission denied by user"
    with pytest.raises(RpcError) as refused:
        client.request("tools/call", name="teleport")
    assert refused.value.code == -32602
    assert client.request("session/list", cwd=str(workspace)) == {"sessions": []}
    assert client.events == []


def test_a_clients_call_gets_its_result_when_the_client_leaves(daemon, session):
    other = daemon.connect()
    id = other.send(
        "tools/call", sessionId=session.id, name="bash", arguments={"command": "touch x"}
    )
    session.client.until("permission/requested")
    other.notify("$/cancelRequest", id=id)
    assert text(session.client.until("tool/ended")["result"]).startswith("Not started")
    assert session.request("session/attach", lastRuns=0)["state"] == "idle"


def test_changing_a_plugin_that_was_named_for_the_run_asks(session, workspace, model):
    (plugin := workspace / "guard.py").write_text("def on_turn_start(event, harness): ...\n")
    model.script(call("edit", path="guard.py", old="...", new="pass"), "Done.")
    outcome = session.run(plugins=[str(plugin)], onAsk="deny")
    assert [denial["tool"] for denial in outcome["denied"]] == ["edit"]
