"""Child sessions."""

from support.client import Session, text
from support.model import Pause, Usage, call
from support.replay import assert_all_ended


def by_prompt(**scripts):
    """Each agent gets the script that its first prompt names."""

    def reply(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        script = scripts[body["messages"][1]["content"]]
        return script[min(turn, len(script) - 1)]

    return reply


def test_tasks_run_side_by_side_and_count_as_the_parents(session, model, workspace):
    one, two = Pause(), Pause()
    write = call("write", path="c.txt", content="c")
    tasks = [call("task", prompt="one"), call("task", prompt="two")]
    model.script(
        by_prompt(main=[tasks, "Both."], one=[[one, write], "Wrote."], two=[[two, "Read."]])
    )
    run_id = session.start("main")
    assert one.reached.wait(30) and two.reached.wait(30)
    one.release(), two.release()
    outcome = session.wait(run_id)
    assert (outcome["changedFiles"], outcome["usage"]["inputTokens"]) == (["c.txt"], 500)
    assert [m["content"] for m in model.requests[-1]["messages"][-2:]] == ["Wrote.", "Read."]
    assert len(session.client.request("session/list", cwd=str(workspace))["sessions"]) == 1
    assert session.request("session/rewind")["restored"] == ["c.txt"]


def test_a_task_asks_on_its_parent_and_cannot_nest(session, model):
    child = [[call("task", prompt="deeper"), call("bash", command="touch x")], "Stuck."]
    model.script(by_prompt(main=[call("task", prompt="child"), "Ok."], child=child))
    run_id = session.start("main")
    assert session.answer("deny")["title"].startswith("task: ")
    assert [denial["tool"] for denial in session.wait(run_id)["denied"]] == ["bash"]
    assert "task" not in [tool["function"]["name"] for tool in model.requests[1]["tools"]]
    ended = session.client.until("tool/ended")["result"]
    child = Session(session.client, ended["structuredContent"]["sessionId"])
    child.request("session/attach")
    assert "no tool 'task'" in text(session.client.until("tool/ended")["result"])


def test_cancel_reaches_a_task_and_its_question(session, model):
    tasks = [call("task", prompt="asks"), call("task", prompt="talks")]
    pause = Pause()
    model.script(by_prompt(main=[tasks], asks=[call("bash", command="touch x")], talks=[[pause]]))
    run_id = session.start("main")
    session.client.until("permission/requested")
    assert pause.reached.wait(30)
    session.request("run/cancel")
    assert session.wait(run_id)["status"] == "cancelled"
    assert pause.hung_up.wait(30)
    assert_all_ended(session.events)


def test_tasks_share_the_budget(session, model):
    def spender(body):
        cap = body.get("max_completion_tokens") or body["max_tokens"]
        if body["messages"][1]["content"] == "main":
            return [*(call("task", prompt=f"t{n}") for n in range(3)), Usage(1000, 10)]
        return [call("read", path=f"{len(model.requests)}"), Usage(900, min(cap, 1500))]

    model.script(spender)
    outcome = session.run("main", budget={"tokens": 12_000})
    assert outcome["reason"] == "over-budget"
    assert 6000 < outcome["usage"]["inputTokens"] + outcome["usage"]["outputTokens"] <= 12_000


def test_a_tasks_session_and_its_fork_keep_the_parents_rules(client, workspace, model):
    model.script(by_prompt(main=[call("task", prompt="child"), "Ok."], child=["Done."]))
    client.session(workspace, rules={"deny": ["read(a.txt)"]}).run("main")
    child = Session(client, client.until("tool/ended")["result"]["structuredContent"]["sessionId"])
    for session in (child, Session(client, child.request("session/fork")["sessionId"])):
        assert session.call("read", path="a.txt")["isError"]


def test_a_client_can_call_task_with_or_without_a_session(session, model, workspace):
    model.script(by_prompt(child=[call("write", path="c.txt", content="c"), "Wrote."]))
    client = session.client
    assert "task" in [tool["name"] for tool in client.request("tools/list")["tools"]]
    assert text(session.call("task", prompt="child")) == "Wrote."
    (workspace / "c.txt").unlink()
    assert (
        text(client.request("tools/call", name="task", arguments={"prompt": "child"})) == "Wrote."
    )
    assert (workspace / "c.txt").exists()
    (listed,) = client.request("session/list", cwd=str(workspace))["sessions"]
    assert listed["usage"]["inputTokens"] == 200
