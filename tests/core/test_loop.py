"""A run's turns, tool calls, cancellation and steering."""

import json
import re

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.client import RpcError, Session, text
from support.model import KEY, Cut, Finish, Pause, Reasoning, Usage, call
from support.replay import assert_all_ended
from treadle.config.secrets import Redactor, Secrets
from treadle.protocol import reference


def methods(session):
    kinds = [event["method"] for event in session.events]
    return [kind for at, kind in enumerate(kinds) if at == 0 or kind != kinds[at - 1]]


def test_text_then_tool_then_reply(session, model):
    model.script([Reasoning("Hm."), "Let me look. ", call("read", path="a.txt")], "It says alpha.")
    run_id = session.start("What is in a.txt?")
    assert session.events == []  # the answer came first
    outcome = session.wait(run_id)
    assert methods(session) == [
        *("run/started", "run/earlyHint"),
        *("turn/started", "message/update", "tool/started", "tool/ended", "turn/ended"),
        *("turn/started", "message/update", "turn/ended", "run/ended"),
    ]
    assert (
        outcome
        == session.events[-1]["outcome"]
        == {
            "status": "success",
            "reply": "It says alpha.",
            "verified": False,
            "changedFiles": [],
            "denied": [],
            "turns": 2,
            "usage": {"inputTokens": 200, "outputTokens": 20, "cachedTokens": 0, "costUsd": None},
        }
    )
    assert "alpha" in model.requests[1]["messages"][-1]["content"]
    assert {event["runId"] for event in session.events} == {run_id}
    schema = reference.schema()
    for event in session.events:
        jsonschema_rs.validate(
            {**schema["events"][event["method"]], "$defs": schema["$defs"]}, event
        )


def test_a_token_is_sent_before_the_next_arrives(session, model):
    model.script(["first", Pause()])
    session.start()
    assert session.client.until("message/update")["delta"] == "first"
    session.request("run/cancel")


def test_reads_run_side_by_side_and_writes_in_order(client, workspace, model):
    session = client.session(workspace, rules={"ask": ["read"]})
    reads = [call("read", path="a.txt"), call("read", path="b.txt")]
    model.script([*reads, call("write", path="c.txt", content="c")], "Done.")
    run_id = session.start()
    asked = [client.until("permission/requested") for _ in reads]
    assert [event["name"] for event in client.seen("tool/started")] == ["read", "read"]
    for question in reversed(asked):
        session.request(
            "permission/answer", permissionId=question["permissionId"], decision="allow-once"
        )
    assert session.wait(run_id)["changedFiles"] == ["c.txt"]
    results = [m["content"] for m in model.requests[1]["messages"] if m["role"] == "tool"]
    assert "alpha" in results[0] and "bravo" in results[1]


def test_unknown_tools_and_bad_arguments_go_back_to_the_model(session, model):
    model.script([call("teleport"), call("read", path=7)], "Sorry.")
    assert session.run()["status"] == "success"
    unknown, invalid = (event["result"] for event in session.client.seen("tool/ended"))
    assert unknown["isError"] and "The tools are: read" in text(unknown)
    assert invalid["isError"] and "path" in text(invalid)


def test_a_retry_retracts_what_was_shown(session, model):
    model.script(["wrong ", pause := Pause(), Cut()], "right")
    run_id = session.start()
    session.client.until("message/update")
    pause.release()
    assert session.wait(run_id)["reply"] == "right"
    assert [event["text"] for event in session.client.seen("message/replaced")] == [""]


def test_a_reply_cut_at_the_output_limit_says_so(session, model):
    model.script(["Once upon a", Finish("length")])
    outcome = session.run()
    assert (outcome["status"], outcome["reason"]) == ("success", "output-limit")


def test_cancel_closes_the_stream_and_keeps_the_text_so_far(session, model):
    model.script(["so far", pause := Pause()], "Again.")
    run_id = session.start()
    session.client.until("message/update")
    session.request("run/cancel")
    outcome = session.wait(run_id)
    assert (outcome["status"], outcome["reason"]) == ("cancelled", "requested")
    assert outcome["reply"].startswith("so") and outcome["usage"]["inputTokens"] > 0
    assert pause.hung_up.wait(30)
    assert session.run()["reply"] == "Again."


def test_cancel_tells_interrupted_from_not_started(client, workspace, model):
    session = client.session(workspace, mode="yolo")
    model.script(
        [call("bash", command="echo begun; sleep 60"), call("bash", command="touch x")], "Ok."
    )
    run_id = session.start()
    client.until("tool/output")
    session.request("run/cancel", runId=run_id)
    assert session.wait(run_id)["status"] == "cancelled"
    first, second = (text(event["result"]) for event in client.seen("tool/ended"))
    assert first.startswith("Interrupted") and "begun" in first
    assert second.startswith("Not started")
    assert not (workspace / "x").exists()
    assert session.run()["status"] == "success"


@pytest.mark.parametrize("events", range(14))
def test_cancel_at_any_event_ends_everything_once(client, workspace, model, events):
    session = client.session(workspace, mode="yolo")
    calls = [call("read", path="a.txt"), call("read", path="b.txt"), call("bash", command="echo 1")]
    model.script(
        lambda body: "Fine." if body["messages"][-1]["role"] == "tool" else ["Hi ", *calls]
    )
    run_id = session.start()
    while len(session.events) < events:
        client.read()
    session.request("run/cancel", runId=run_id)
    assert session.wait(run_id)["status"] in ("cancelled", "success")
    for kind in ("run", "turn", "tool"):
        assert len(client.seen(f"{kind}/started")) == len(client.seen(f"{kind}/ended"))
    assert session.run()["reply"] == "Fine."


def test_turns_are_capped(daemon, workspace, model):
    model.script(lambda body: call("read", path=f"{len(body['messages'])}.txt"))
    outcome = daemon.connect(TREADLE_MAX_TURNS=3).session(workspace).run()
    assert (outcome["status"], outcome["reason"], outcome["turns"]) == (
        "blocked",
        "too-many-turns",
        3,
    )


def test_steering_joins_before_the_next_call_even_after_a_last_reply(session, model):
    model.script(["Nearly ", pause := Pause(), "done."], "In French.")
    run_id = session.start()
    session.client.until("message/update")
    session.request("run/steer", prompt="Now in French.")
    pause.release()
    assert session.wait(run_id)["reply"] == "In French."
    assert model.requests[1]["messages"][-1]["content"] == "Now in French."
    assert session.client.until("run/steered")["prompt"] == "Now in French."
    with pytest.raises(RpcError, match="no active run"):
        session.request("run/steer", prompt="Too late.")


def test_each_request_extends_the_one_before(session, model):
    model.script(call("read", path="a.txt"), "One.", call("write", path="c", content="c"), "Two.")
    session.run()
    session.run("More.")
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert after["messages"][: len(before["messages"])] == before["messages"]
        assert after["tools"] == before["tools"]


def test_the_first_request_is_small(session, model):
    session.run("Hi")
    assert len(model.requests[0]["tools"]) == 10
    assert (
        int(model.headers[0]["Content-Length"]) - len(str(session.request("session/attach")["cwd"]))
        < 5300
    )


def test_content_blocks_reach_the_model(session, model):
    selection = {"uri": "file:///w/a%20b.py#L1", "text": "x = 1"}
    session.run(
        [
            {"type": "text", "text": "Explain."},
            {"type": "resource", "resource": selection},
            {"type": "resource_link", "uri": "file:///w/c.py", "name": "c.py"},
        ]
    )
    sent = str(model.requests[0]["messages"][-1]["content"])
    assert all(part in sent for part in ("Explain.", "/w/a b.py#L1", "x = 1", "/w/c.py"))


def test_keys_reach_no_child_client_model_or_file(daemon, workspace, model):
    (workspace / ".env").write_text(f"KEY={KEY}\n")
    halves = f"printf {KEY[:9]}; sleep 0.05; echo {KEY[9:]}"
    model.script(
        [call("bash", command=f"env; {halves}"), call("read", path=".env"), Usage(1, 1)], "Done."
    )
    session = daemon.connect(COPY=KEY).session(workspace, mode="yolo")
    assert session.run(f"My key is {KEY}")["status"] == "success"
    output = "".join(event["delta"] for event in session.client.seen("tool/output"))
    assert "[redacted]" in output and "OPENAI_API_KEY" not in output and "COPY" not in output
    assert KEY not in output + str(session.events) + str(model.requests)
    assert KEY.encode() not in daemon.stored()


def test_a_run_uses_the_environment_of_the_client_that_starts_it(daemon, workspace, model):
    model.script(call("bash", command="echo $WHO"), "Done.")
    first = daemon.connect(WHO="first").session(workspace, mode="yolo")
    second = daemon.connect(WHO="second")
    first.wait(second.request("run/start", sessionId=first.id, prompt="Go.")["runId"])
    assert text(first.client.until("tool/ended")["result"]).strip() == "second"


def test_nor_does_a_key_that_the_model_spells_out(daemon, session, model):
    model.script(["It says ", *KEY, " and so", "s"])
    assert session.run()["reply"].endswith("[redacted] and sos")
    assert_all_ended(session.events)
    assert KEY.encode() not in daemon.stored()


@given(st.lists(st.sampled_from(["s", "k", " ", KEY[:2], KEY[2:], KEY[:9], KEY[9:], KEY])))
def test_tokens_lose_their_keys_and_nothing_else(tokens):
    (secrets := Secrets()).add([KEY])
    redactor = Redactor(secrets)
    shown = "".join(map(redactor.feed, tokens)) + redactor.rest()
    pieces = map(re.escape, "".join(tokens).split(KEY))
    assert re.fullmatch(r"(s|sk|sk-)?\[redacted\]".join(pieces), shown)


def test_arguments_nested_too_deeply_are_refused_and_the_session_lives(session, model):
    deep = json.loads("[" * 198 + "]" * 198)
    model.script(call("read", path=deep), "Done.")
    session.run()
    fork = Session(session.client, session.request("session/fork")["sessionId"])
    assert fork.run()["status"] == "success"
    assert "nested" in model.requests[-1]["messages"][3]["content"]
