"""Observers, filters, and the other hooks on a turn's text."""

import pytest

from plugins.helpers import RECORDER, notice, raw, recorded, shown, words
from support.model import KEY, Cut, Pause, Reasoning, Usage, call

OBSERVER = ["on-turn-start", "on-message-update", "on-turn-end", "on-response"]


def test_an_observer_gets_batches_between_each_turns_boundaries(plugin, model, session, workspace):
    plugin("watch.x", raw({"hooks": OBSERVER}, RECORDER))
    model.script([Reasoning("hm"), words(40), call("read", path="a.txt")], words(17))
    outcome = session.wait(run_id := session.start())
    rows = recorded(workspace, "on-response")
    start, update, end, response = OBSERVER
    assert [row[0] for row in rows] == [
        start,
        *[update] * 3,
        end,
        start,
        update,
        update,
        end,
        response,
    ]
    updates = [params for method, params in rows if method == update]
    assert [len(params["delta"].split()) for params in updates] == [16, 16, 8, 16, 1]
    assert [params["partial"] for params in updates] == [words(n) for n in (16, 32, 40, 16, 17)]
    assert {(params["sessionId"], params["runId"]) for _, params in rows} == {(session.id, run_id)}
    assert rows[4][1]["message"] == words(40)
    assert rows[4][1]["usage"]["outputTokens"] == 10
    assert (rows[-1][1]["response"], rows[-1][1]["outcome"]) == (words(17), outcome)


def test_batch_size_zero_means_one_and_partial_can_be_declined(
    plugin, daemon, model, session, workspace
):
    daemon.write("config.toml", "batch_tokens = 0")
    plugin("watch.x", raw({"hooks": OBSERVER[1::2], "partial": False}, RECORDER))
    model.script(words(3))
    session.run()
    updates = [params for _, params in recorded(workspace, "on-response")[:-1]]
    assert [params["delta"] for params in updates] == ["w0 ", "w1 ", "w2 "]
    assert not any("partial" in params for params in updates)


def test_a_cancelled_turn_still_drains_and_ends(plugin, model, client, session, workspace):
    plugin("watch.x", raw({"hooks": OBSERVER}, RECORDER))
    model.script(["one", Pause()])
    session.start()
    client.until("message/update")
    session.request("run/cancel")
    rows = recorded(workspace, "on-response")
    assert [row[0] for row in rows] == OBSERVER
    assert rows[1][1]["delta"] == "one"


def test_a_stuck_observer_holds_nothing_up_and_later_gets_it_all_merged(
    plugin, model, session, workspace
):
    body = """
    def handle(method, params):
        while not os.path.exists(f"{workspace}/go"):
            time.sleep(0.01)
        record(method, params.get("delta"))
    """
    plugin("slow.x", raw({"hooks": OBSERVER}, body))
    model.script([words(6000), call("read", path="a.txt")], "Done.")
    assert session.run()["status"] == "success"
    (workspace / "go").touch()
    rows = recorded(workspace, "on-response")
    assert "".join(delta or f"<{method}>" for method, delta in rows) == (
        f"<on-turn-start>{words(6000)}<on-turn-end><on-turn-start>Done.<on-turn-end><on-response>"
    )
    assert len(rows) < 6000 / 16


def test_the_kit_rebuilds_partial_for_each_attempt(plugin, model, client, session):
    plugin(
        "watch",
        """
        def on_message_update(event, harness):
            harness.notify(f"partial {event.attempt} {event.partial}")
        def on_response(event, harness):
            harness.notify("end")
        """,
    )
    model.script(["x " * 17, Cut()], words(18))
    session.run()
    seen = [text for text in iter(lambda: notice(client), "end") if text.startswith("partial")]
    assert seen[:2] == [f"partial 0 {'x ' * count}" for count in (16, 17)]
    assert seen[2:] == [f"partial 1 {words(count)}" for count in (16, 18)]


def test_only_filtered_text_is_shown_stored_or_passed_on(
    plugin, daemon, model, client, session, workspace
):
    hold = """
    held = {}
    def on_message_filter(event, harness):
        key = event.index, event.attempt, event.kind
        held[key] = held.get(key, "") + event.delta
        return {"text": held[key].replace("quince", "fruit") if event.final else ""}
    """
    plugin("a_hold", hold)
    plugin("b_shout", "def on_message_filter(event, _): return {'text': event.delta.upper()}")
    plugin("c_watch.x", raw({"hooks": OBSERVER}, RECORDER))
    model.script(["lost " * 20, Cut()], [Reasoning("a quince"), "ripe quince " * 9])
    assert session.run()["reply"] == shown(client) == "RIPE FRUIT " * 9
    assert shown(client, "reasoning") == "A FRUIT"
    session.run()
    assert "quince" not in str([model.requests, recorded(workspace, "on-response")])
    assert b"quince" not in daemon.stored()


def test_a_filter_gets_one_final_batch_a_kind_even_if_empty(plugin, model, session, workspace):
    plugin("watch.x", raw({"hooks": ["on-message-filter", "on-response"]}, RECORDER))
    model.script([Reasoning("hm"), words(16), call("read", path="a.txt")], "Done.")
    assert session.run()["reply"] == "Done."
    batches = [
        (p["kind"], p["delta"], p["final"]) for _, p in recorded(workspace, "on-response")[:-1]
    ]
    assert batches == [
        ("reasoning", "hm", False),
        ("text", words(16), False),
        ("reasoning", "", True),
        ("text", "", True),
        ("text", "Done.", True),
        ("reasoning", "", True),
    ]


@pytest.mark.parametrize(
    "hook", ["on_prompt", "on_message_filter", "on_message_end", "on_early_hint"]
)
def test_a_hook_that_fails_ends_the_run_by_name(plugin, model, client, session, hook):
    plugin("shaky", f"def {hook}(event, harness):\n    raise ValueError('oops')")
    model.script(["Secret.", call("read", path="a.txt")])
    outcome = session.run()
    assert (outcome["status"], outcome["reason"]) == ("failed", "plugin-failed")
    assert "Plugin shaky" in outcome["message"]
    assert "ValueError: oops (line 2)" in outcome["message"]
    assert shown(client) == ("Secret." if hook == "on_message_end" else "")
    assert "alpha" not in str(client.events)


def test_a_filter_that_dies_between_batches_is_not_replaced_mid_stream(
    plugin, model, client, session
):
    body = """
    import threading
    def handle(method, params):
        threading.Timer(0.01, os._exit, [3]).start()
        return {"text": ""}
    """
    plugin("leaky.x", raw({"hooks": ["on-message-filter"]}, body))
    model.script([words(16), pause := Pause(), "the rest"])
    run_id = session.start()
    assert "Plugin leaky stopped: it exited with status 3" in notice(client)
    pause.release()
    assert session.wait(run_id)["reason"] == "plugin-failed"
    assert shown(client) == ""


def test_a_replaced_message_is_what_is_stored_and_usage_stays(plugin, model, client, session):
    replace = "harness.replace_message(event.run_id, event.index, event.message.upper())"
    plugin("edit", f"def on_message_end(event, harness): {replace}")
    model.script(["quiet", Usage(7, 3)])
    outcome = session.run()
    assert (outcome["reply"], outcome["usage"]["outputTokens"]) == ("QUIET", 3)
    assert client.until("message/replaced")["text"] == "QUIET"
    session.run()
    assert model.requests[1]["messages"][-2]["content"] == "QUIET"


def test_a_later_plugin_sees_the_replaced_message(plugin, model, session):
    for name, text in ("a", "e.message.replace('quince', 'fruit')"), ("b", "e.message + '!'"):
        plugin(name, f"def on_message_end(e, h): h.replace_message(e.run_id, e.index, {text})")
    model.script("A quince")
    assert session.run()["reply"] == "A fruit!"


def test_prompts_are_rewritten_in_name_order_and_keep_their_attachments(plugin, model, session):
    for name in "ba":
        answer = f"{{'prompt': event.prompt + ' {name}', 'context': 'from {name}'}}"
        plugin(name, f"def on_prompt(event, harness): return {answer}")
    session.run("Go")
    assert model.requests[0]["messages"][-1]["content"].endswith("Go a b\n\nfrom a\n\nfrom b")
    link = {"type": "resource_link", "uri": "file:///attached.txt", "name": "attached"}
    session.run([{"type": "text", "text": "See"}, link])
    sent = str(model.requests[1]["messages"][-1])
    assert "See a b" in sent and "attached.txt" in sent and "from b" in sent


def test_a_key_in_a_prompt_never_reaches_a_plugin(plugin, session, workspace):
    plugin("watch.x", raw({"hooks": ["on-prompt"]}, RECORDER))
    session.run(f"My key is {KEY}")
    assert recorded(workspace, "on-prompt")[0][1]["prompt"] == "My key is [redacted]"


def test_a_veto_stops_the_run_before_clients_see_the_hint(plugin, model, client, session):
    plugin(
        "thrift",
        """
        def on_early_hint(event, harness):
            assert event.hint.continue_ and event.hint.estimate.input_tokens > 0
            return {"continue": False, "message": "Not today."}
        """,
    )
    outcome = session.run()
    assert (outcome["status"], outcome["stage"], outcome["reason"]) == (
        "blocked",
        "explore",
        "vetoed",
    )
    assert outcome["message"] == "Plugin thrift vetoed the run: Not today."
    assert [event["hint"]["continue"] for event in client.seen("run/earlyHint")] == [False]
    assert model.requests == []
