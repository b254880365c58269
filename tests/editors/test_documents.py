"""Tools see what the user sees, and lose nothing that the user has typed."""

import pytest

from editors.fake import CAPABILITIES, Editor, problem, span
from support.client import RpcError, text
from support.daemon import eventually
from support.model import Pause, call


@pytest.fixture
def editor(daemon):
    editor = Editor(daemon)
    editor.open("a.txt")
    return editor


@pytest.fixture
def disk(workspace):
    return workspace / "a.txt"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_tools_work_on_unsaved_text(daemon, disk, encoding):
    editor = Editor(daemon, encoding)
    assert editor.server["capabilities"]["positionEncoding"] == encoding
    editor.open("a.txt")
    editor.type("a.txt", "alpha", "\f\u2028é😀 one\r\n😀 two")
    editor.type("a.txt", "one", "three")
    assert editor.call("read", path="a.txt") == "\f\u2028é😀 three\n😀 two\n"
    assert "unsaved" in editor.call("edit", path="a.txt", old="two", new="four")
    assert editor.text("a.txt") == "\f\u2028é😀 three\r\n😀 four\n"
    assert [edit["newText"] for edit in editor.edits] == ["four"]
    editor.call("write", path="a.txt", content="whole\n")
    assert editor.text("a.txt") == "whole\n"
    assert disk.read_text() == "alpha\n"


def test_grep_searches_unsaved_text(editor):
    editor.type("a.txt", "alpha", "needle")
    assert "a.txt" in editor.call("grep", pattern="needle")
    assert "a.txt" not in editor.call("grep", pattern="alpha")


def test_every_connection_sees_the_buffer(editor, session):
    editor.type("a.txt", "alpha", "typed")
    assert text(session.call("read", path="a.txt")) == "typed\n"


@pytest.mark.parametrize(
    ("saved", "shown"),
    [
        (b"alpha\n", "alpha\n"),
        (b"\xef\xbb\xbfalpha\r\nb\r\n", "alpha\nb\n"),
        (b"alpha\r\nb\n", "alpha\r\nb\r\n"),
        (b"alpha", "alpha\n"),
        (b"alpha caf\xe9\n", "alpha café\n"),
    ],
)
def test_a_clean_buffer_leaves_edits_to_the_disk(daemon, disk, saved, shown):
    disk.write_bytes(saved)
    editor = Editor(daemon)
    editor.open("a.txt", shown)
    editor.call("edit", path="a.txt", old="alpha", new="omega")
    assert disk.read_bytes() == saved.replace(b"alpha", b"omega")
    assert editor.edits == []


def test_a_buffer_may_be_modified_when_it_opens(daemon, workspace):
    editor = Editor(daemon)
    editor.open("a.txt", "restored\n")
    editor.open("new é.txt", "never saved\n")
    editor.open("empty.txt", "\n")
    assert editor.call("read", path="a.txt") == "restored\n"
    assert editor.call("read", path="new é.txt") == "never saved\n"
    editor.call("write", path="empty.txt", content="made\n")
    assert (workspace / "empty.txt").read_text() == "made\n"


@pytest.mark.parametrize(
    ("saved", "codec"), [("café au lait\n", "latin-1"), ("表示 ソース 1\n", "shift-jis")]
)
def test_so_may_one_in_a_legacy_encoding(daemon, disk, saved, codec):
    disk.write_bytes(saved.encode(codec))
    editor = Editor(daemon)
    editor.open("a.txt", saved)
    assert "\ufffd" in editor.call("read", path="a.txt")
    editor.open("a.txt", f"typed {saved}")
    assert editor.call("read", path="a.txt") == f"typed {saved}"


def test_a_file_that_the_editor_has_decrypted_stays_unread(daemon, disk):
    disk.write_bytes(b"\x8c\x0d\x04\x09\x03\xff")
    editor = Editor(daemon)
    editor.open("a.txt", "secret\n")
    assert "secret" not in editor.call("read", path="a.txt")


def test_adding_a_final_newline_is_a_change(daemon, disk):
    disk.write_text("alpha")
    editor = Editor(daemon)
    editor.open("a.txt")
    editor.type("a.txt", "alpha", "alpha\n")
    editor.call("edit", path="a.txt", old="alpha", new="omega")
    assert (editor.text("a.txt"), disk.read_text()) == ("omega\n", "alpha")


def test_a_command_wins_over_a_clean_buffer(editor, workspace, disk):
    session = editor.client.session(workspace, mode="yolo")
    session.call("bash", command="echo formatted > a.txt")
    assert editor.call("read", path="a.txt") == "formatted\n"
    editor.reload("a.txt")
    disk.write_text("again\n")
    assert editor.call("read", path="a.txt") == "again\n"
    disk.unlink()
    assert "does not exist" in editor.call("read", path="a.txt")


@pytest.mark.parametrize("how", ["change", "reopen", "slow reopen"])
def test_a_reload_that_lags_behind_the_edits_loses_none_of_them(editor, disk, how):
    if how == "slow reopen":
        editor.tell("textDocument/didClose", textDocument={"uri": editor.uri("a.txt")})
    editor.call("edit", path="a.txt", old="alpha", new="alpha one")
    editor.call("edit", path="a.txt", old="one", new="one two")
    if how == "change":
        editor.type("a.txt", "alpha", "alpha one")
    else:
        editor.tell("textDocument/didClose", textDocument={"uri": editor.uri("a.txt")})
        editor.open("a.txt", "alpha one\n")
        editor.open("a.txt", "alpha one\n")  # Neovim may load one text twice
    editor.call("edit", path="a.txt", old="alpha", new="omega")
    assert disk.read_text() == "omega one two\n"


def test_a_modified_buffer_wins_over_a_command(editor, disk):
    editor.type("a.txt", "alpha", "typed")
    disk.write_text("formatted\n")
    assert editor.call("read", path="a.txt") == "typed\n"


def test_undoing_back_to_the_saved_text_makes_it_clean(editor, disk):
    editor.type("a.txt", "alpha", "typed")
    editor.type("a.txt", "typed", "alpha")
    editor.call("edit", path="a.txt", old="alpha", new="omega")
    assert disk.read_text() == "omega\n"


def test_undoing_a_reload_makes_it_modified(editor, disk):
    disk.write_text("omega\n")
    editor.reload("a.txt")
    editor.type("a.txt", "omega", "alpha")
    assert editor.call("read", path="a.txt") == "alpha\n"


def test_saving_makes_it_clean(editor, disk):
    editor.type("a.txt", "alpha", "typed")
    editor.save("a.txt")
    disk.write_text("formatted\n")
    assert editor.call("read", path="a.txt") == "formatted\n"


def test_a_save_in_a_legacy_encoding_that_overtakes_its_change(daemon, disk):
    disk.write_bytes(b"caf\xe9\n")
    editor = Editor(daemon)
    editor.open("a.txt", "café\n")
    disk.write_bytes(b"th\xe9\n")
    editor.type("a.txt", "caf", "th")
    editor.tell("textDocument/didSave", textDocument={"uri": editor.uri("a.txt")})
    editor.call("edit", path="a.txt", old="th", new="pur")
    assert disk.read_bytes() == b"pur\xe9\n"


def test_saving_under_another_name_does_not(editor):
    editor.type("a.txt", "alpha", "typed")
    editor.tell("textDocument/didSave", textDocument={"uri": editor.uri("a.txt")})
    assert editor.call("read", path="a.txt") == "typed\n"


@pytest.mark.parametrize("how", ["close", "shutdown"])
def test_closing_gives_the_file_back_to_the_disk(editor, session, how):
    editor.type("a.txt", "alpha", "typed")
    if how == "close":
        editor.tell("textDocument/didClose", textDocument={"uri": editor.uri("a.txt")})
    else:
        editor.client.request("shutdown")
    assert text(session.call("read", path="a.txt")) == "alpha\n"


def test_a_buffer_is_found_through_a_link(daemon, workspace, disk):
    (workspace / "link.txt").symlink_to(disk)
    editor = Editor(daemon)
    editor.open("link.txt", "typed\n")
    editor.call("edit", path="a.txt", old="typed", new="edited")
    assert editor.text("link.txt") == "edited\n"


def test_whole_text_changes_and_documents_that_are_no_files(editor):
    for uri in ("untitled:1", "file:///a%00b", "file://[", editor.uri(".")):
        item = {"uri": uri, "languageId": "", "version": 1, "text": "x"}
        editor.tell("textDocument/didOpen", textDocument=item)
    document = {"uri": editor.uri("a.txt"), "version": 2}
    editor.tell("textDocument/didChange", textDocument=document, contentChanges=[{"text": "all"}])
    assert editor.call("read", path="a.txt") == "all"


def test_after_a_change_that_cannot_be_read_nothing_is_guessed(editor):
    document = {"uri": editor.uri("a.txt"), "version": 2}
    editor.tell("textDocument/didChange", textDocument=document, contentChanges=[{"range": 1}])
    assert "Can't read" in editor.client.until("window/showMessage")["message"]
    assert "reopen" in editor.call("write", path="a.txt", content="lost")
    editor.open("a.txt")
    assert editor.call("read", path="a.txt") == "alpha\n"


def test_an_edit_never_overwrites_typing(editor, disk):
    def type_first(params):
        editor.type("a.txt", "typed", "more typed")
        return editor.apply(params)

    editor.type("a.txt", "alpha", "typed")
    editor.client.answers["workspace/applyEdit"] = type_first
    assert "refused" in editor.call("edit", path="a.txt", old="typed", new="edited")
    assert (editor.text("a.txt"), disk.read_text()) == ("more typed\n", "alpha\n")


def test_an_edit_waits_for_an_editor_that_reports_it_late(editor):
    editor.type("a.txt", "alpha", "one")
    del editor.client.answers["workspace/applyEdit"]
    arguments = {"path": "a.txt", "old": "one", "new": "two"}
    pending = editor.client.send("tools/call", name="edit", arguments=arguments)
    asked = editor.client.until("workspace/applyEdit")
    editor.client.write(id=asked["id"], result={"applied": True})
    editor.client.request("daemon/status")
    editor.apply(asked)
    editor.type("a.txt", "two", "two three")
    assert not editor.client.result(pending)["isError"]
    assert editor.call("read", path="a.txt") == "two three\n"


def test_an_edit_whose_report_is_overdue_counts_once(editor):
    held = []
    editor.type("a.txt", "alpha", "one")
    editor.client.answers["workspace/applyEdit"] = lambda p: held.append(p) or {"applied": True}
    assert "Edited" in editor.call("edit", path="a.txt", old="one", new="one two")
    assert editor.call("read", path="a.txt") == "one two\n"
    editor.client.answers["workspace/applyEdit"] = editor.apply
    arguments = {"path": "a.txt", "old": "two", "new": "two three"}
    pending = editor.client.send("tools/call", name="edit", arguments=arguments)
    editor.call("read", path="b.txt")
    editor.apply(*held)
    assert not editor.client.result(pending)["isError"]
    assert editor.call("read", path="a.txt") == editor.text("a.txt") == "one two three\n"


def test_an_edit_that_is_said_to_be_applied_and_is_not_is_an_error(editor):
    def drop(_):
        editor.type("a.txt", "typed", "more typed")
        return {"applied": True}

    editor.type("a.txt", "alpha", "typed")
    editor.client.answers["workspace/applyEdit"] = drop
    assert "other changes" in editor.call("edit", path="a.txt", old="typed", new="edited")
    assert editor.call("read", path="a.txt") == "more typed\n"


def test_a_client_that_declares_nothing_is_asked(daemon):
    editor = Editor(daemon, capabilities={})
    editor.open("a.txt", "typed\n")
    assert "Edited" in editor.call("edit", path="a.txt", old="typed", new="edited")
    del editor.client.answers["workspace/applyEdit"]
    pending = editor.client.send(
        "tools/call", name="write", arguments={"path": "a.txt", "content": ""}
    )
    asked = editor.client.until("workspace/applyEdit")
    editor.client.write(id=asked["id"], error={"code": -32601, "message": "Unknown"})
    assert "save it" in text(editor.client.result(pending))


def test_an_editor_that_takes_no_edits(daemon, disk):
    editor = Editor(daemon, capabilities={"workspace": {"configuration": True}})
    editor.open("a.txt", "typed\n")
    assert "save it" in editor.call("edit", path="a.txt", old="typed", new="edited")
    assert disk.read_text() == "alpha\n"


def test_of_two_editors_the_last_to_modify_the_file_speaks_for_it(daemon, editor, disk):
    other = Editor(daemon)
    editor.type("a.txt", "alpha", "first")
    other.open("a.txt")
    assert other.call("read", path="a.txt") == "first\n"
    other.type("a.txt", "alpha", "second")
    other.call("edit", path="a.txt", old="second", new="edited")
    assert (editor.text("a.txt"), other.text("a.txt")) == ("first\n", "edited\n")
    other.save("a.txt")
    assert other.call("read", path="a.txt") == "first\n"


def test_a_save_in_one_editor_outdates_a_clean_buffer_in_another(daemon, editor):
    other = Editor(daemon)
    other.open("a.txt")
    other.type("a.txt", "alpha", "saved")
    other.save("a.txt")
    assert editor.call("read", path="a.txt") == "saved\n"


def test_an_editor_leaves_in_the_middle_of_an_edit(editor, session, model, disk):
    editor.type("a.txt", "alpha", "typed")
    del editor.client.answers["workspace/applyEdit"]
    model.script(
        call("edit", path="a.txt", old="typed", new="edited"), call("read", path="a.txt"), "Done."
    )
    run = session.start()
    editor.client.until("workspace/applyEdit")
    editor.client.close()
    assert session.wait(run)["status"] == "success"
    edit, read = (text(event["result"]) for event in session.client.seen("tool/ended"))
    assert ("editor left" in edit, read, disk.read_text()) == (True, "alpha\n", "alpha\n")


def test_typing_during_a_run_is_not_written_over(editor, workspace, model):
    pause = Pause()
    model.script(
        call("read", path="a.txt"), [pause, call("write", path="a.txt", content="x")], "OK"
    )
    session = editor.client.session(workspace)
    run = session.start()
    pause.reached.wait()
    editor.type("a.txt", "alpha", "typed")
    pause.release()
    session.wait(run)
    assert "has changed" in text(editor.client.seen("tool/ended")[1]["result"])
    assert editor.text("a.txt") == "typed\n"


def test_rewind_goes_through_the_buffer(editor, workspace, model, disk):
    editor.type("a.txt", "alpha", "typed")
    model.script(call("edit", path="a.txt", old="typed", new="edited"), "Done.")
    session = editor.client.session(workspace)
    assert session.run()["changedFiles"] == ["a.txt"]
    assert session.request("session/rewind")["restored"] == ["a.txt"]
    assert (editor.text("a.txt"), disk.read_text()) == ("typed\n", "alpha\n")


def test_forwarded_diagnostics(editor):
    assert "No editor" in editor.call("diagnostics")
    editor.publish("a.txt", problem(0, "odd", 2), problem(2, "bad"))
    editor.publish("b.txt", problem(0, "worse"))
    editor.publish("a.txt", problem(0, "out of date"), version=0)
    assert editor.call("diagnostics", path="a.txt") == "a.txt:3: error: bad\na.txt:1: warning: odd"
    editor.publish("a.txt")
    assert editor.call("diagnostics") == "b.txt:1: error: worse"
    editor.publish("b.txt")
    assert "no problems" in editor.call("diagnostics", path="c.txt")


def test_another_projects_editor_does_not_vouch_for_this_one(daemon, editor, tmp_path):
    elsewhere = Editor(daemon, rootUri=(tmp_path / "other").as_uri())
    elsewhere.tell(
        "textDocument/publishDiagnostics", uri=(tmp_path / "other/x.py").as_uri(), diagnostics=[]
    )
    assert "No editor" in editor.call("diagnostics")


def test_a_code_actions_diagnostics_hold_until_the_next_change(editor):
    editor.actions("a.txt", span(0), problem(0, "bad"))
    editor.actions("a.txt", span(1))
    assert editor.call("diagnostics") == "a.txt:1: error: bad"
    editor.type("a.txt", "alpha", "fixed")
    assert "No editor" in editor.call("diagnostics")


def test_an_edit_to_a_buffer_names_only_new_errors(editor):
    def apply_and_check(params):
        answer = editor.apply(params)
        editor.publish("a.txt")
        editor.publish("a.txt", problem(0, "new"), problem(0, "odd", 2), problem(1, "old"))
        return answer

    editor.type("a.txt", "alpha", "typed")
    editor.publish("a.txt", problem(0, "old"))
    editor.client.answers["workspace/applyEdit"] = apply_and_check
    result = editor.call("edit", path="a.txt", old="typed", new="\ntyped")
    assert result.endswith("New errors:\na.txt:1: error: new")


def test_an_edit_on_disk_waits_for_the_reload_and_its_errors(editor, disk):
    editor.publish("a.txt")
    arguments = {"path": "a.txt", "old": "alpha", "new": "broken"}
    pending = editor.client.send("tools/call", name="edit", arguments=arguments)
    eventually(lambda: disk.read_text() == "broken\n")
    editor.reload("a.txt")
    editor.publish("a.txt", problem(0, "new"))
    assert text(editor.client.result(pending)).endswith("a.txt:1: error: new")


def test_initialize_takes_odd_values_and_may_be_corrected(daemon):
    client = daemon.connect(initialize=False)
    with pytest.raises(RpcError, match="env"):
        client.request("initialize", capabilities={}, initializationOptions={"env": 1})
    odd = {**CAPABILITIES, "general": {"positionEncodings": ["ebcdic", {}]}, "window": 3}
    server = client.request("initialize", capabilities=odd, initializationOptions=[], trace="x")
    assert server["capabilities"]["positionEncoding"] == "utf-16"
