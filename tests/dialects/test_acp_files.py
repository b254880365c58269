"""The editor's file system: a modified buffer wins, otherwise the disk."""

import os
import socket
from pathlib import Path

import pytest

from dialects.editor import Editor
from support.client import Session
from support.model import call

READ, WRITE = "fs/read_text_file", "fs/write_text_file"
EDIT = call("edit", path="a.txt", old="alpha", new="omega")


@pytest.fixture
def editor(daemon, workspace):
    """Its `buffers` hold what differs from the disk. a.txt was saved long ago."""
    editor = Editor(daemon, {"fs": {"readTextFile": True, "writeTextFile": True}})
    editor.open()
    editor.buffers = buffers = {}
    editor.written, editor.on_save = [], str

    def read(params):
        path = Path(params["path"])
        saved = path.read_text("utf-8-sig", "replace") if path.exists() else ""
        return {"content": buffers.get(path.name, saved)}

    def write(params):
        path = Path(params["path"])
        editor.written.append(params["content"])
        if path.name in buffers:
            buffers[path.name] = params["content"]
        elif editor.on_save:
            path.write_text(editor.on_save(params["content"]))
        return {}

    editor.answers = {READ: read, WRITE: write}
    os.utime(workspace / "a.txt", (0, 0))
    return editor


def results(model):
    return [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]


def test_unsaved_text_is_read_edited_and_undone_in_the_editor(editor, model, workspace):
    editor.buffers["a.txt"] = "alpha\ntyped\n"
    model.script(call("read", path="a.txt"), EDIT, "Done.")
    editor.prompt()
    assert "typed" in results(model)[0]
    assert editor.buffers == {"a.txt": "omega\ntyped\n"}
    editor.prompt("/undo")
    assert editor.buffers == {"a.txt": "alpha\ntyped\n"}
    assert (workspace / "a.txt").read_text() == "alpha\n"


@pytest.mark.parametrize("on_save", [str, None], ids=["saves", "does not save"])
@pytest.mark.parametrize(
    ("saved", "written"),
    [
        (b"alpha\n", ["omega\n"]),
        (b"\xef\xbb\xbfalpha\r\nb\r\n", ["omega\nb\n"]),
        (b"alpha \xe9\n", []),
    ],
)
def test_a_clean_file_changes_through_the_editor_with_its_bytes_kept(
    editor, model, workspace, saved, written, on_save
):
    editor.on_save = on_save
    (workspace / "a.txt").write_bytes(saved)
    model.script(EDIT, "Done.")
    editor.prompt()
    assert (workspace / "a.txt").read_bytes() == saved.replace(b"alpha", b"omega")
    assert (editor.written, editor.buffers) == (written, {})


def test_what_the_editor_formats_on_save_stays_and_can_be_undone(editor, model, workspace):
    editor.on_save = str.upper
    model.script(EDIT, call("write", path="c.txt", content="new\n"), "Done.")
    editor.prompt()
    assert [(workspace / name).read_text() for name in ("a.txt", "c.txt")] == ["OMEGA\n", "NEW\n"]
    editor.prompt("/undo")
    assert (workspace / "a.txt").read_text() == "alpha\n" and not (workspace / "c.txt").exists()


def test_an_editor_that_forbids_a_change_is_obeyed(editor, model, workspace):
    del editor.answers[WRITE]
    model.script(EDIT, "Done.")
    prompt = editor.start()
    editor.write(id=editor.until(WRITE)["id"], error={"code": -32603, "message": "Not allowed"})
    editor.result(prompt)
    assert "Not allowed" in results(model)[0]
    assert (workspace / "a.txt").read_text() == "alpha\n"


def test_a_buffer_that_has_not_reloaded_undoes_nothing(editor, model, workspace):
    editor.ask("set_mode", modeId="yolo")
    editor.buffers["a.txt"] = "alpha\n"
    command, edit = call("bash", command="echo omega > a.txt"), {"old": "omega", "new": "omega two"}
    model.script(call("read", path="a.txt"), command, call("edit", path="a.txt", **edit), "Done.")
    editor.prompt()
    assert (workspace / "a.txt").read_text() == "omega two\n"
    assert editor.buffers == {"a.txt": "alpha\n"}


def test_the_editor_gets_time_to_reload_what_a_command_wrote(editor, model):
    editor.ask("set_mode", modeId="yolo")
    texts = iter(["alpha\n", "fresh\n"])
    editor.answers[READ] = lambda _: {"content": next(texts)}
    model.script(call("bash", command="echo fresh > a.txt"), call("read", path="a.txt"), "Done.")
    editor.prompt()
    assert "fresh" in results(model)[1]


def test_typing_is_never_overwritten(editor, model):
    texts = iter(["alpha\ntyped\n", "alpha\ntyped more\n"])
    editor.answers[READ] = lambda _: {"content": next(texts)}
    model.script(EDIT, "Done.")
    editor.prompt()
    assert "has changed in the editor" in results(model)[0] and editor.buffers == {}


def test_an_editor_that_only_reads_is_asked_to_save(daemon, editor, model, workspace):
    reader = Editor(daemon, {"fs": {"readTextFile": True}})
    reader.open()
    reader.answers[READ] = lambda _: {"content": "alpha\ntyped\n"}
    model.script(EDIT, "Done.")
    reader.prompt()
    assert "save it first" in results(model)[0]
    assert (workspace / "a.txt").read_text() == "alpha\n"


@pytest.mark.parametrize("how", ["refuses", "leaves"])
def test_the_disk_serves_when_the_editor_does_not(daemon, editor, model, workspace, how):
    native = Session(daemon.connect(), editor.id)
    native.request("session/attach")
    editor.answers = {}
    model.script(EDIT, "Done.")
    editor.start()
    if how == "leaves":
        editor.until(READ)
        editor.sock.shutdown(socket.SHUT_RDWR)
    else:
        for method in (READ, READ, WRITE):
            refusal = {"code": -32002, "message": "Not in the project"}
            editor.write(id=editor.until(method)["id"], error=refusal)
    assert native.client.until("run/ended")["outcome"]["changedFiles"] == ["a.txt"]
    assert (workspace / "a.txt").read_text() == "omega\n"
