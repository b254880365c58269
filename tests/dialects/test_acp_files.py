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

    def read(params):
        path = Path(params["path"])
        return {"content": buffers.get(path.name) or path.read_text("utf-8-sig", "replace")}

    def write(params):
        buffers[Path(params["path"]).name] = params["content"]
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


@pytest.mark.parametrize("saved", [b"alpha\n", b"\xef\xbb\xbfalpha\r\nb\r\n", b"alpha \xe9\n"])
def test_a_clean_buffer_is_edited_on_disk_with_its_bytes_kept(editor, model, workspace, saved):
    (workspace / "a.txt").write_bytes(saved)
    model.script(EDIT, "Done.")
    editor.prompt()
    assert (workspace / "a.txt").read_bytes() == saved.replace(b"alpha", b"omega")
    assert editor.buffers == {}


def test_a_buffer_that_has_not_reloaded_undoes_nothing(editor, model, workspace):
    editor.buffers["a.txt"] = "alpha\n"
    model.script(EDIT, call("edit", path="a.txt", old="omega", new="omega two"), "Done.")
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
    asked = editor.until(READ)
    if how == "leaves":
        editor.sock.shutdown(socket.SHUT_RDWR)
    else:
        editor.write(id=asked["id"], error={"code": -32002, "message": "Not in the project"})
    assert native.client.until("run/ended")["outcome"]["changedFiles"] == ["a.txt"]
    assert (workspace / "a.txt").read_text() == "omega\n"
