"""Many clients on one session, and what is stored of it."""

import random

import pytest

from support.client import RpcError, Session
from support.model import Pause, Reasoning, call
from support.replay import story


def test_replay_from_any_seq_gives_exactly_the_rest(daemon, client, workspace, model):
    session, pauses = client.session(workspace, mode="yolo"), [Pause() for _ in range(4)]
    words = [part for pause in pauses for part in ("naïve 🧭 ", pause)]
    model.script([Reasoning("hm"), *words, call("bash", command="echo a; echo b")], "Done now.")
    run_id = session.start()
    for pause in pauses:
        client.until("message/update", kind="text")
        pause.release()
    session.wait(run_id)
    for seen, event in enumerate(session.events, 1):
        late = Session(daemon.connect(), session.id)
        attached = late.request("session/attach", afterSeq=event["seq"])
        assert story(session.events[:seen] + late.events) == story(session.events)
        assert attached["lastSeq"] == session.events[-1]["seq"]


def test_attaching_in_the_middle_of_a_message(daemon, session, model):
    model.script(["one two ", pause := Pause(), "three"])
    run_id = session.start()
    session.client.until("message/update")
    late = Session(daemon.connect(), session.id)
    attached = late.request("session/attach")
    assert (attached["state"], attached["model"], attached["mode"]) == (
        "running",
        "openai/test",
        "standard",
    )
    pause.release()
    assert late.wait(run_id) == session.wait(run_id)
    assert story(late.events) == story(session.events)


def test_a_frozen_client_slows_nobody_and_loses_nothing(daemon, session, model):
    frozen = Session(daemon.connect(), session.id)
    frozen.request("session/attach")
    rng = random.Random(1)
    model.script(" ".join(rng.randbytes(5000).hex() for _ in range(400)))
    run_id = session.start()
    outcome = session.wait(run_id)
    assert frozen.wait(run_id) == outcome
    assert story(frozen.events) == story(session.events)


def test_last_runs_and_paged_history(daemon, session):
    for prompt in ("one", "two", "three"):
        session.run(prompt)
    late = Session(daemon.connect(), session.id)
    late.request("session/attach", lastRuns=2)
    assert [event["prompt"] for event in late.client.seen("run/started")] == ["two", "three"]
    events, page = [], {"more": True}
    while page["more"]:
        page = late.request(
            "session/history", limit=4, beforeSeq=events[0]["seq"] if events else None
        )
        events[:0] = [{"method": event["method"], **event["params"]} for event in page["events"]]
    assert story(events) == story(session.events)


def test_prompts_queue_in_order_and_a_queued_one_can_be_cancelled(session, model):
    model.script(["A", pause := Pause()], "C")
    first, second, third = (session.start(prompt) for prompt in "abc")
    session.request("run/cancel", runId=second)
    assert session.wait(second)["status"] == "cancelled"
    pause.release()
    assert session.wait(third)["reply"] == "C"
    edges = [e["runId"] for e in session.events if e["method"] in ("run/started", "run/ended")]
    assert edges == [first, first, second, second, third, third]
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["a", "A", "c"]


def test_a_repeated_key_gives_the_first_run(session, model):
    run_id = session.start(key="k")
    assert session.start(key="k") == run_id
    session.wait(run_id)
    assert session.start(key="k") == run_id and len(model.requests) == 1


@pytest.mark.parametrize(("tied", "status"), [(False, "success"), (True, "cancelled")])
def test_a_disconnect_stops_only_a_run_that_asked_for_it(daemon, session, model, tied, status):
    model.script(["so ", pause := Pause(), "far"])
    other = Session(daemon.connect(), session.id)
    run_id = other.start(cancelOnDisconnect=tied)
    session.client.until("message/update")
    other.client.close()
    if not tied:
        pause.release()
    assert session.wait(run_id)["status"] == status


def test_detach_list_and_configure(session, model, workspace):
    session.run("Fix   the\nbuild")
    (listed,) = session.client.request("session/list", cwd=str(workspace))["sessions"]
    assert (listed["title"], listed["state"], listed["usage"]["inputTokens"]) == (
        "Fix the build",
        "idle",
        100,
    )
    session.request("session/configure", model="openai/other", title="Build")
    assert session.client.until("session/changed")["title"] == "Build"
    session.request("session/detach")
    seen = len(session.events)
    session.run()
    assert (model.requests[-1]["model"], len(session.events)) == ("other", seen)


def test_a_fork_holds_the_runs_up_to_one_and_then_goes_its_own_way(session, model):
    first = session.start("one")
    session.run("two")
    fork = Session(session.client, session.request("session/fork", runId=first)["sessionId"])
    fork.request("session/attach")
    assert [e["prompt"] for e in fork.events if e["method"] == "run/started"] == ["one"]
    fork.run("three")
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["one", "Done.", "three"]
    assert fork.wait(first) == session.wait(first)


def test_delete_cancels_and_erases(daemon, session, model, workspace):
    (workspace / "a.txt").write_text("snapshot-marker\n")
    edit = call("edit", path="a.txt", old="snapshot", new="x")
    model.script(edit, call("task", prompt="child-marker"), ["reply-marker", pause := Pause()])
    session.start("prompt-marker")
    assert pause.reached.wait(30)
    assert all(marker in daemon.stored() for marker in (b"snapshot-marker", b"child-marker"))
    session.request("session/delete")
    assert session.client.until("run/ended")["outcome"]["status"] == "cancelled"
    assert b"-marker" not in daemon.stored()
    with pytest.raises(RpcError, match="no session"):
        session.request("session/attach")


def test_idle_sessions_leave_memory_and_come_back_whole(session, model, workspace):
    client = session.client
    session.run("remember")
    session.request("session/detach")
    for _ in range(300):
        client.session(workspace).request("session/detach")
    assert client.request("daemon/status")["sessions"] <= 200
    session.run("again")
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == [
        "remember",
        "Done.",
        "again",
    ]


def test_waiting_prompts_are_bounded_in_bytes(session, model):
    model.script([pause := Pause()])
    session.start()
    assert pause.reached.wait(30)
    with pytest.raises(RpcError, match="128 MiB"):
        for _ in range(3):
            session.request("run/steer", prompt="x" * 45_000_000)
    session.request("run/cancel")
