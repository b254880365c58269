"""`treadle acp`: sessions, prompts, tool calls and questions."""

import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dialects.editor import Editor
from support.client import RpcError, Session
from support.model import KEY, Cut, Finish, Pause, Raw, Reasoning, Usage, call
from treadle.server.acp.calls import fenced

ASK = "session/request_permission"
TOUCH = call("bash", command="touch made")


@pytest.fixture
def editor(daemon):
    editor = Editor(daemon)
    editor.opened = editor.open()
    return editor


def attach(daemon, editor):
    session = Session(daemon.connect(), editor.id)
    session.request("session/attach")
    return session


def pickers(result):
    return {option["id"]: option for option in result["configOptions"]}


def test_a_prompt_streams_and_ends_with_the_outcome(editor, model):
    reply = 'Say "100%b" \\ or\u2028 é 🙂 "text":null'
    model.script([Reasoning("Hm."), reply])
    result = editor.result(editor.start("Hello there"))
    assert result["stopReason"] == "end_turn"
    assert result["_meta"]["treadle"]["outcome"]["reply"] == editor.text() == reply
    assert editor.text("agent_thought_chunk") == "Hm."
    assert editor.updates("user_message_chunk") == []
    assert editor.update("session_info_update")["title"] == "Hello there"
    assert editor.seen("_treadle/earlyHint")[0]["hint"]["stage"] == "explore"


def test_images_and_resources_reach_the_model(editor, model):
    prompt = [
        {"type": "text", "text": "Look", "_meta": {"a": 1}},
        {"type": "image", "mimeType": "image/png", "data": "aGk="},
        {"type": "resource", "resource": {"uri": "file:///x.py", "text": "selected text"}},
        {"type": "resource_link", "uri": "file:///y.py", "name": "y.py"},
    ]
    editor.ask("prompt", prompt=prompt)
    sent = json.dumps(model.requests[0]["messages"][-1])
    assert all(part in sent for part in ("Look", "aGk=", "selected text", "y.py"))
    editor.open("load", sessionId=editor.id)
    assert [u["content"]["type"] for u in editor.updates("user_message_chunk")] == [
        block["type"] for block in prompt
    ]


def test_calls_have_kinds_places_and_diffs_live_and_replayed(daemon, editor, model, workspace):
    model.script(
        call("read", path="a.txt", offset=1),
        call("edit", path="a.txt", old="alpha", new="omega"),
        call("write", path="b.txt", content="new\n"),
        call("write", path="c.txt", content="born\n"),
        call("edit", path="a.txt", old="absent", new="x"),
        "Done.",
    )
    editor.prompt()
    read, edit, overwrite, create, failed = editor.calls()
    assert (read["kind"], read["status"]) == ("read", "completed")
    assert read["locations"] == [{"path": str(workspace / "a.txt"), "line": 1}]
    assert "alpha" in read["content"][0]["content"]["text"]
    assert [list(shown["content"][0].values()) for shown in (edit, overwrite, create)] == [
        ["diff", str(workspace / "a.txt"), "alpha", "omega"],
        ["diff", str(workspace / "b.txt"), "bravo\n", "new\n"],
        ["diff", str(workspace / "c.txt"), None, "born\n"],
    ]
    assert failed["status"] == "failed"
    assert [part["type"] for part in failed["content"]] == ["content"]

    later = Editor(daemon)
    later.open("load", sessionId=editor.id)
    assert (later.calls(), later.text()) == (editor.calls(), "Done.")
    assert later.text("user_message_chunk") == "Go."


def test_a_diff_shows_no_key(editor, model, workspace):
    (workspace / "a.txt").write_text(f"key={KEY}\n")
    model.script(call("write", path="a.txt", content="gone\n"), "Done.")
    editor.prompt()
    assert editor.calls()[0]["content"][0]["oldText"] == "key=[redacted]\n"


def test_paths_keep_the_editors_name_for_a_linked_workspace(daemon, model, workspace):
    (link := workspace.with_name("lïnk here")).symlink_to(workspace)
    editor = Editor(daemon)
    editor.open(cwd=str(link))
    model.script(call("read", path=str(workspace / "a.txt")), "Done.")
    editor.prompt()
    assert editor.calls()[0]["locations"] == [{"path": str(link / "a.txt")}]
    (listed,) = editor.request("session/list", cwd=str(link))["sessions"]
    assert (listed["sessionId"], listed["cwd"], listed["title"]) == (editor.id, str(link), "Go.")


def test_running_output_is_shown_as_a_bounded_tail(editor, model):
    editor.ask("set_mode", modeId="yolo")
    model.script(call("bash", command="seq 5000; sleep 30"))
    prompt = editor.start()
    shown = editor.update("tool_call_update", lambda update: "5000" in json.dumps(update))
    assert "status" not in shown and len(shown["content"][0]["content"]["text"]) < 9000
    editor.notify("session/cancel", sessionId=editor.id)
    assert editor.result(prompt)["stopReason"] == "cancelled"
    assert editor.calls()[0]["status"] == "failed"


@given(st.text("`~\n <b>[x]#", min_size=1))
def test_tool_output_stays_text_in_markdown(text):
    (token,) = MarkdownIt().parse(fenced(text))
    assert (token.type, token.content) == ("fence", text.removesuffix("\n") + "\n")


@pytest.mark.parametrize("option", ["allow-once", "deny"])
def test_a_question_decides_its_call(editor, model, workspace, option):
    model.script(TOUCH, "Done.")
    prompt = editor.start()
    asked = editor.until(ASK)
    assert asked["toolCall"]["toolCallId"] == editor.calls()[0]["toolCallId"]
    assert [o["kind"] for o in asked["options"]] == ["allow_once", "allow_always", "reject_once"]
    editor.choose(asked, option)
    assert editor.result(prompt)["stopReason"] == "end_turn"
    assert (workspace / "made").exists() == (option != "deny")
    assert editor.calls()[0]["status"] == ("failed" if option == "deny" else "completed")
    assert editor.seen("$/cancel_request") == []


def test_always_allowing_asks_once(editor, model):
    model.script(TOUCH, TOUCH, "Done.")
    prompt = editor.start()
    editor.choose(editor.until(ASK), "allow-always")
    editor.result(prompt)
    assert [shown["status"] for shown in editor.calls()] == ["completed"] * 2


def test_an_edit_that_asks_shows_its_diff(editor, model, workspace):
    editor.ask("set_mode", modeId="restrictive")
    model.script(call("edit", path="a.txt", old="alpha", new="omega"), "Done.")
    prompt = editor.start()
    asked = editor.until(ASK)
    (diff,) = asked["toolCall"]["content"]
    assert list(diff.values()) == ["diff", str(workspace / "a.txt"), "alpha\n", "omega\n"]
    editor.choose(asked, "deny")
    editor.result(prompt)


@pytest.mark.parametrize(
    ("answer", "stop"),
    [
        ({"error": {"code": -32601, "message": "No"}}, "end_turn"),
        ({"result": {"outcome": {"outcome": "selected", "optionId": "?"}}}, "end_turn"),
        ({"result": {"outcome": {"outcome": "cancelled"}}}, "cancelled"),
    ],
)
def test_no_answer_is_never_yes_and_never_hangs(editor, model, workspace, answer, stop):
    model.script(TOUCH, "Done.")
    prompt = editor.start()
    editor.write(id=editor.until(ASK)["id"], **answer)
    assert editor.result(prompt)["stopReason"] == stop
    assert not (workspace / "made").exists()


def test_another_client_may_answer_first(daemon, editor, model, workspace):
    model.script(TOUCH, "Done.")
    native, prompt = attach(daemon, editor), editor.start()
    asked = editor.until(ASK)
    native.answer("deny")
    editor.until("$/cancel_request", requestId=asked["id"])
    editor.choose(asked, "allow-once")
    assert editor.result(prompt)["stopReason"] == "end_turn"
    assert not (workspace / "made").exists()


def test_a_watcher_that_does_not_answer_leaves_the_question(daemon, editor, model, workspace):
    model.script(TOUCH, "Done.")
    native = attach(daemon, editor)
    run = native.start("From a terminal")
    editor.write(id=editor.until(ASK)["id"], result={"outcome": {"outcome": "cancelled"}})
    editor.request("session/list")
    native.answer("allow-once")
    assert native.wait(run)["status"] == "success" and (workspace / "made").exists()
    assert editor.text("user_message_chunk") == "From a terminal"


@pytest.mark.parametrize(("option", "status"), [("allow-once", "completed"), ("deny", "failed")])
def test_a_tasks_question_is_a_call_of_its_own(editor, model, workspace, option, status):
    model.script(call("task", prompt="Make it."), TOUCH, "Made.", "Done.")
    prompt = editor.start()
    editor.choose(editor.until(ASK), option)
    editor.result(prompt)
    assert (workspace / "made").exists() == (option != "deny")
    assert [shown["status"] for shown in editor.calls()] == ["completed", status]


@pytest.mark.parametrize("how", ["load", "resume"])
def test_a_run_survives_its_editor_and_is_asked_again(daemon, editor, model, workspace, how):
    model.script(["Before. ", TOUCH], "After.")
    editor.start()
    editor.until(ASK)
    editor.sock.shutdown(socket.SHUT_RDWR)
    later = Editor(daemon)
    later.open(how, sessionId=editor.id)
    assert later.seen(ASK) == []
    assert later.text() == ("Before. " if how == "load" else "")
    later.choose(later.until(ASK), "allow-once")
    later.update("agent_message_chunk", lambda update: update["content"]["text"] == "After.")
    assert (workspace / "made").exists()
    assert {shown["status"] for shown in later.calls()} == {"completed"}


def test_a_killed_relay_leaves_its_run_going(daemon, model, workspace):
    model.script(["One ", pause := Pause(), "two."])
    session = daemon.connect().session(workspace)
    where = {"sessionId": session.id, "cwd": str(workspace)}
    requests = {
        "initialize": {"protocolVersion": 1},
        "session/resume": where,
        "session/prompt": {"sessionId": session.id, "prompt": [{"type": "text", "text": "Go."}]},
    }
    with daemon.spawn("acp") as relay:
        for id, (method, params) in enumerate(requests.items()):
            message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            relay.stdin.write(json.dumps(message).encode() + b"\n")
            relay.stdin.flush()
            assert "error" not in json.loads(relay.stdout.readline())
        session.client.until("message/update")
        relay.kill()
        relay.stdout.read()
    pause.release()
    assert session.client.until("run/ended")["outcome"]["reply"] == "One two."


@pytest.mark.parametrize("how", ["session/cancel", "session/close", "$/cancel_request"])
def test_cancelling_hangs_up_on_the_model(editor, model, how):
    model.script(["One ", pause := Pause(), "two."])
    prompt = editor.start()
    editor.update("agent_message_chunk")
    if how == "$/cancel_request":
        editor.notify(how, requestId=prompt)
        with pytest.raises(RpcError) as refusal:
            editor.result(prompt)
        assert refusal.value.code == -32800
    else:
        (editor.notify if how == "session/cancel" else editor.request)(how, sessionId=editor.id)
        assert editor.result(prompt)["stopReason"] == "cancelled"
    assert pause.hung_up.wait(10)
    assert editor.text() == "One "


def test_a_cancel_in_the_same_write_stops_every_prompt_before_it(editor, model):
    model.script(Pause())
    where = {"sessionId": editor.id}
    prompt = {
        "method": "session/prompt",
        "params": {**where, "prompt": [{"type": "text", "text": "a"}]},
    }
    messages = [
        {"id": 101, **prompt},
        {"id": 102, **prompt},
        {"method": "session/cancel", "params": where},
    ]
    for message in messages:
        editor.traffic.check(message, "client")
    editor.sock.sendall(
        "".join(json.dumps({"jsonrpc": "2.0", **m}) + "\n" for m in messages).encode()
    )
    assert [editor.result(id)["stopReason"] for id in (101, 102)] == ["cancelled"] * 2
    model.script("Fine.")
    assert editor.prompt() == "end_turn"


def test_dropped_text_gets_a_notice_and_then_the_new_text(editor, model):
    model.script(["Half a ", Cut()], "Whole.")
    editor.prompt()
    before, after = editor.text().split("The text above was withdrawn.")
    assert before.startswith("Half a ") and after.endswith("Whole.")


def test_a_plugins_replacement_follows_a_notice(daemon, editor, model):
    daemon.write(
        "plugins/polite.py",
        "def on_message_end(event, harness):\n"
        "    harness.replace_message(event.run_id, event.index, 'Kind.')\n",
    )
    model.script("Rude.")
    editor.prompt()
    assert editor.text() == "Rude.\n\n> treadle: The text above was withdrawn.\n\nKind."


def test_a_cancelled_prompt_in_the_queue_spares_the_run_ahead(daemon, editor, model):
    model.script([pause := Pause(), "Theirs."], "Next.")
    native = attach(daemon, editor)
    native.start("From a terminal")
    prompt = editor.start("Mine")
    editor.notify("session/cancel", sessionId=editor.id)
    assert editor.result(prompt)["stopReason"] == "cancelled"
    pause.release()
    editor.prompt()
    assert (editor.text("user_message_chunk"), editor.text()) == ("From a terminal", "Theirs.Next.")


def test_a_session_loads_and_goes_on_after_the_daemon_is_killed(own_daemon, model):
    model.script([Reasoning("Hm."), "Half", Pause()], "Whole.")
    editor = Editor(own_daemon)
    editor.open()
    editor.start()
    editor.update("agent_message_chunk")
    own_daemon.connect().request("session/history", sessionId=editor.id)  # stores the deltas
    own_daemon.kill()
    later = Editor(own_daemon)
    later.open("load", sessionId=editor.id)
    assert later.text().startswith("Half\n\n> treadle: The daemon stopped")
    assert later.text("agent_thought_chunk") == "Hm."
    assert later.prompt() == "end_turn"


def test_notices_go_apart_to_a_client_that_shows_them(daemon, model):
    editor = Editor(daemon, {"session": {"notices": {}}})
    editor.open()
    model.script(Raw(["Busy"], status=503), "Whole.")
    editor.prompt()
    assert (editor.text(), editor.update("notice")["severity"]) == ("Whole.", "warning")


def test_stop_reasons(daemon, model):
    editor = Editor(daemon, TREADLE_MAX_TURNS=1)
    editor.open()
    model.script(
        ["Long", Finish("length")], ["No", Finish("content_filter")], call("read", path="a.txt")
    )
    assert [editor.prompt() for _ in range(3)] == ["max_tokens", "refusal", "max_turn_requests"]
    assert "cap on turns, 1" in editor.text()


def test_a_failed_run_is_an_error_in_the_providers_words(editor, model):
    model.script(Raw(['{"error": {"message": "That key is revoked"}}'], status=401))
    with pytest.raises(RpcError, match="That key is revoked"):
        editor.prompt()
    assert editor.text() == ""
    editor.open("load", sessionId=editor.id)
    assert "That key is revoked" in editor.text()


def test_usage_adds_up_over_the_session(daemon, model):
    prices = "input_usd = 1000.0\noutput_usd = 0.0\ncontext_tokens = 50000"
    daemon.write("config.toml", f'[models."openai/test"]\n{prices}')
    editor = Editor(daemon)
    editor.open()
    model.script(["Hi.", Usage(1000, 10)])
    editor.prompt()
    editor.prompt()
    editor.open("load", sessionId=editor.id)
    reports = [(u["used"], u["size"], u["cost"]["amount"]) for u in editor.updates("usage_update")]
    assert reports == [(1010, 50000, 1.0), (1010, 50000, 2.0), (1010, 50000, 2.0)]


def test_pickers_change_the_session_for_every_client(daemon, model):
    daemon.write("config.toml", '[models."openai/other"]\ncontext_tokens = 50000')
    editor = Editor(daemon)
    picker = pickers(editor.open())["model"]
    assert picker["currentValue"] == "openai/test"
    assert "openai/other" in [option["value"] for option in picker["options"]]
    editor.ask("set_config_option", configId="effort", value="high")
    now = pickers(editor.ask("set_config_option", configId="model", value="openai/other"))
    assert [picker["currentValue"] for picker in now.values()] == [
        "standard",
        "openai/other",
        "high",
    ]
    editor.prompt()
    assert (model.requests[0]["model"], model.requests[0]["reasoning_effort"]) == ("other", "high")

    attach(daemon, editor).request("session/configure", mode="restrictive")
    assert editor.update("current_mode_update")["currentModeId"] == "restrictive"
    editor.update(
        "config_option_update", lambda u: pickers(u)["mode"]["currentValue"] != "standard"
    )


def test_the_full_list_of_models_follows_and_only_acpx_waits_for_it(daemon, editor):
    def offered(opened):
        return [option["value"] for option in pickers(opened)["model"]["options"]]

    acpx = daemon.connect("acp")
    acpx.request("initialize", protocolVersion=1, clientInfo={"name": "acpx", "version": "1"})
    listed = offered(acpx.request("session/new", cwd=editor.cwd, mcpServers=[]))
    assert len(listed) > 1 and offered(editor.update("config_option_update")) == listed


def test_commands_are_offered_and_expanded(daemon, model):
    daemon.write("commands/greet.md", "Greet $1 warmly.")
    editor = Editor(daemon)
    editor.open()
    offered = editor.update("available_commands_update")["availableCommands"]
    assert [command["name"] for command in offered] == ["greet", "compact", "undo"]
    editor.prompt("/greet Ada")
    assert "Greet Ada warmly." in json.dumps(model.requests[0])


def test_undo_keeps_the_users_work_and_leaves_the_replay(daemon, editor, model, workspace):
    model.script("Kept.", call("edit", path="a.txt", old="alpha", new="omega"), "Undone later.")
    editor.prompt("First")
    editor.prompt("Second")
    (workspace / "a.txt").write_text("mine\n")
    editor.prompt("/undo")
    assert "Nothing was undone" in editor.text() and (workspace / "a.txt").read_text() == "mine\n"
    editor.prompt("/undo force")
    assert (workspace / "a.txt").read_text() == "alpha\n"
    later = Editor(daemon)
    later.open("load", sessionId=editor.id)
    assert (later.text("user_message_chunk"), later.text(), later.calls()) == ("First", "Kept.", [])


def test_compact_summarises(editor, model):
    model.script("word " * 2000, "word " * 2000, "A summary.")
    for prompt in ("One", "Two", "/compact", "Three"):
        assert editor.prompt(prompt) == "end_turn"
    assert "A summary." in json.dumps(model.requests[-1])


def test_fork_and_delete(editor, model):
    editor.prompt("Remember this")
    first = editor.id
    editor.open("fork", sessionId=first)
    for _ in range(2):
        assert editor.request("session/delete", sessionId=first) == {}
    editor.prompt()
    assert "Remember this" in json.dumps(model.requests[-1])
    listed = editor.request("session/list", cwd=editor.cwd)["sessions"]
    assert [info["sessionId"] for info in listed] == [editor.id]


def test_listing_pages_through_every_session(editor, client, workspace):
    made = [editor.id, *(client.session(workspace).id for _ in range(230))]
    found, page = [], {"nextCursor": None}
    while "nextCursor" in page:
        page = editor.request("session/list", cwd=editor.cwd, cursor=page["nextCursor"])
        found += [info["sessionId"] for info in page["sessions"]]
    assert found == made[::-1]


def test_a_frozen_editor_slows_nobody_and_misses_nothing(daemon, editor, model):
    reply = " ".join(f"{n}{'x' * 400}" for n in range(6000))
    model.script(reply)
    native, prompt = attach(daemon, editor), editor.start()
    assert native.client.until("run/ended")["outcome"]["status"] == "success"
    editor.result(prompt)
    assert editor.text() == reply


def test_bad_requests_name_their_cause(daemon, editor, workspace):
    editor.strict = False
    here = {"sessionId": editor.id}
    audio = {"type": "audio", "data": "", "mimeType": "audio/wav"}
    for method, params, code, cause in [
        ("session/new", {"cwd": "relative"}, -32602, "absolute"),
        ("session/new", {}, -32602, "cwd"),
        ("session/load", {"sessionId": "nope", "cwd": editor.cwd}, -32002, "no session"),
        ("session/load", {**here, "cwd": str(workspace.parent)}, -32602, "belongs to"),
        ("session/prompt", {"sessionId": "nope", "prompt": []}, -32002, "not open"),
        ("session/prompt", {**here, "prompt": []}, -32602, "empty"),
        ("session/prompt", {**here, "prompt": [audio]}, -32602, "audio"),
        ("session/set_mode", {**here, "modeId": "wild"}, -32602, "standard"),
        (
            "session/set_config_option",
            {**here, "configId": "model", "value": "x"},
            -32602,
            "provider/",
        ),
        ("session/list", {"cursor": "x"}, -32602, "cursor"),
        ("authenticate", {"methodId": "x"}, -32602, "no login"),
        ("_other/thing", {}, -32601, "Unknown method"),
    ]:
        with pytest.raises(RpcError, match=cause) as refusal:
            editor.request(method, **params)
        assert refusal.value.code == code
    assert editor.prompt() == "end_turn"


def test_initialize_comes_first_and_settles_on_version_1(daemon):
    client = daemon.connect("acp")
    with pytest.raises(RpcError, match="initialize"):
        client.request("session/list")
    assert client.request("initialize", protocolVersion=2)["protocolVersion"] == 1


def test_bad_config_opens_a_session_and_fails_its_prompt(daemon):
    daemon.write("config.toml", "mode = ")
    editor = Editor(daemon)
    editor.open()
    editor.update("available_commands_update")
    with pytest.raises(RpcError, match="not valid TOML"):
        editor.prompt()
