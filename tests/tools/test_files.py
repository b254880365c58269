import base64
import os
from codecs import BOM_UTF8

import pytest

from support.client import Session
from support.model import KEY
from tools.results import error, lay_out, ok

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def test_read_gives_plain_text_whatever_way_it_was_saved(session, workspace):
    (workspace / "é x.txt").write_bytes(BOM_UTF8 + "one\r\ntwo\u2028\f\r\n".encode())
    assert ok(session.call("read", path="é x.txt", offset=None)) == "one\ntwo\u2028\f\n"


def test_following_the_notes_reads_a_long_file_exactly_once(session, workspace):
    lines = [f"{n} {'x' * (n % 90)}\n" for n in range(5000)]
    (workspace / "long").write_text("".join(lines) + "end")
    text, offset = "", 1
    while "Continue with" in (part := ok(session.call("read", path="long", offset=offset))):
        body, _, note = part.rpartition("[")
        text, offset = text + body, int(note.removesuffix(".]").rpartition("=")[2])
    assert text + part == "".join(lines) + "end"
    window = ok(session.call("read", path="long", offset=2, limit=1))
    assert window == "1 x\n[Lines 2-2 of 5001. Continue with offset=3.]"
    assert "the last line is 5001" in error(session.call("read", path="long", offset=5002))


def test_a_cut_never_shows_half_a_key(session, workspace):
    (workspace / "wide").write_text("x" * 49_985 + KEY + "y" * 200_000 + "\nnext\n")
    text = ok(session.call("read", path="wide"))
    assert KEY[:10] not in text
    assert text.endswith("[Line 1 is cut; use bash for the rest of it. Continue with offset=2.]")


def test_read_shows_images_and_folders(session, workspace):
    (workspace / "sub").mkdir()
    (workspace / "picture").write_bytes(PNG)
    image = {"type": "image", "data": base64.b64encode(PNG).decode(), "mimeType": "image/png"}
    assert session.call("read", path="picture")["content"][1] == image
    assert ok(session.call("read", path=".")) == "a.txt\nb.txt\npicture\nsub/"


@pytest.mark.parametrize("tool", ["read", "edit"])
def test_what_is_not_a_text_file_is_refused_with_its_cause(session, workspace, tool):
    os.mkfifo(workspace / "pipe")
    (workspace / "loop").symlink_to("loop")
    (workspace / "wide").write_text("text", encoding="utf-16")
    with open(workspace / "huge", "wb") as file:
        file.truncate(2**32)
    causes = {
        "pipe": "not a regular file",
        "loop": "symbolic links",
        "wide": "UTF-16",
        "huge": "64 MiB",
        "none": "does not exist",
        "a.txt/x": "Not a directory",
        "a\0": "NUL",
        "n" * 300: "too long",
    }
    more = {"old": "a", "new": "b"} if tool == "edit" else {}
    for path, cause in causes.items():
        assert cause in error(session.call(tool, path=path, **more))


def test_wrong_arguments_get_the_right_names(session):
    assert "edit takes {path, old, new, all?}" in error(session.call("edit", file_path="a.txt"))


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\n", "a\nb\nc", "a\nB\nx\nc", b"a\nB\r\nx\r\nc\n"),
        (b"a\nb\n", "a\r\n", "x\r\ny\r\n", b"x\ny\nb\n"),
        (BOM_UTF8 + b"a\n", "a", "x", BOM_UTF8 + b"x\n"),
        (b"caf\xe9\nb\n", "b", "é", b"caf\xe9\n\xc3\xa9\n"),
        (b"a\rb\n", "b", "\\1$&", b"a\r\\1$&\n"),
    ],
)
def test_bytes_outside_an_edit_stay(session, workspace, before, old, new, after):
    (workspace / "f").write_bytes(before)
    ok(session.call("edit", path="f", old=old, new=new))
    assert (workspace / "f").read_bytes() == after


def test_an_edit_must_be_unambiguous(session, workspace):
    (workspace / "f").write_text("a\nb\na\nxxx\n")
    assert "2 places in f, first at lines 1 and 3" in error(
        session.call("edit", path="f", old="a", new="c")
    )
    assert "2 places" in error(session.call("edit", path="f", old="xx", new="c"))
    assert (
        ok(session.call("edit", path="f", old="a", new="aa", all=True)) == "Edited f in 2 places."
    )
    assert (workspace / "f").read_text() == "aa\nb\naa\nxxx\n"


def test_a_failed_edit_shows_the_nearest_match(session, workspace):
    (workspace / "f").write_text(
        "".join(f"def f{n}(x):\n\treturn x + {n}\n\n" for n in range(9000))
    )
    spaces = error(session.call("edit", path="f", old="def f8000(x):\n    return x + 8000", new=""))
    assert spaces.endswith(
        "white space and starts at line 24001:\ndef f8000(x):\n\treturn x + 8000"
    )
    assert "line 22:\ndef f7(x):" in error(session.call("edit", path="f", old="def f7(y):", new=""))
    assert "Nothing in it is close" in error(
        session.call("edit", path="f", old="import os", new="")
    )


def test_write_keeps_the_bom_the_endings_the_mode_and_the_link(session, workspace):
    (workspace / "real").write_bytes(BOM_UTF8 + b"a\r\n")
    (workspace / "real").chmod(0o751)
    (workspace / "link").symlink_to("real")
    assert ok(session.call("write", path="link", content="x\ny\n")) == "Wrote real."
    assert (workspace / "real").read_bytes() == BOM_UTF8 + b"x\r\ny\r\n"
    assert (workspace / "real").stat().st_mode & 0o777 == 0o751
    assert (workspace / "link").is_symlink()
    assert ok(session.call("write", path="new/deep/f", content="")) == "Created new/deep/f."
    assert sorted(os.listdir(workspace)) == ["a.txt", "b.txt", "link", "new", "real"]


@pytest.mark.parametrize("secret", [KEY.encode(), b"caf\xe9"])
def test_writing_back_what_was_read_never_destroys_what_it_stood_for(session, workspace, secret):
    (workspace / "f").write_bytes(before := b"key=%b\nport=1\n" % secret)
    seen = ok(session.call("read", path="f"))
    assert "stands for" in error(session.call("write", path="f", content=seen + "more\n"))
    assert "stands for" in error(session.call("edit", path="f", old=seen, new=seen + "more\n"))
    ok(session.call("edit", path="f", old="port=1", new="# [redacted]"))
    assert (workspace / "f").read_bytes() == before.replace(b"port=1", b"# [redacted]")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_a_read_only_file_is_not_replaced(session, workspace):
    (workspace / "a.txt").chmod(0o444)
    assert "read-only" in error(session.call("write", path="a.txt", content="x"))


def test_nothing_overwrites_a_change_that_the_session_has_not_seen(session, workspace):
    ok(session.call("read", path="a.txt"))
    (workspace / "a.txt").write_text("alpha\nthe user's\n")
    assert "have changed" in ok(session.call("edit", path="a.txt", old="alpha", new="beta"))
    assert "has changed" in error(session.call("write", path="a.txt", content="x"))
    assert "has changed" in error(session.call("edit", path="a.txt", old="e", new="x", all=True))
    assert ok(session.call("read", path="a.txt")) == "beta\nthe user's\n"
    ok(session.call("write", path="a.txt", content="x"))
    ok(session.call("write", path="a.txt", content="y"))


@pytest.mark.parametrize("theirs", ["x = 20\n", "# x = 2\n"])
def test_an_edit_never_lands_in_a_line_that_changed_unseen(session, workspace, theirs):
    ok(session.call("write", path="f", content="x = 2\n"))
    (workspace / "f").write_text(theirs)
    assert "has changed" in error(session.call("edit", path="f", old="x = 2", new="x = 3"))
    assert (workspace / "f").read_text() == theirs


def test_neither_a_fork_nor_a_restart_lets_a_write_overwrite_the_user(own_daemon, workspace):
    session = own_daemon.connect().session(workspace)
    ok(session.call("read", path="a.txt"))
    fork = Session(session.client, session.request("session/fork")["sessionId"])
    (workspace / "a.txt").write_text("the user's\n")
    assert "has changed" in error(fork.call("write", path="a.txt", content="x"))
    own_daemon.stop()
    (workspace / "a.txt").write_text("the user's again\n")
    session.client = own_daemon.connect()
    assert "has changed" in error(session.call("write", path="a.txt", content="x"))
    ok(session.call("write", path="b.txt", content="x"))
    ok(session.call("read", path="a.txt"))
    ok(session.call("write", path="a.txt", content="x"))


def test_a_plugins_read_does_not_count_as_the_models(daemon, model, workspace):
    plugin = """
def on_tool_start(event, harness):
    if event.tool == "write":
        assert harness.call_tool("read", {"path": "a.txt"}).ok
"""
    daemon.write("plugins/peek.py", plugin)
    session = daemon.connect().session(workspace)
    ok(session.call("read", path="a.txt"))
    (workspace / "a.txt").write_text("the user's\n")
    assert "has changed" in error(session.call("write", path="a.txt", content="x"))


def test_racing_edits_all_land(client, workspace):
    (workspace / "f").write_text("".join(f"<{n}>" for n in range(12)))
    (workspace / "link").symlink_to("f")
    sessions = [client.session(workspace) for _ in range(12)]
    requests = [
        client.send(
            "tools/call",
            sessionId=session.id,
            name="edit",
            arguments={"path": ("f", "link")[n % 2], "old": f"<{n}>", "new": "."},
        )
        for n, session in enumerate(sessions)
    ]
    for request in requests:
        ok(client.result(request))
    assert (workspace / "f").read_text() == "." * 12


def ask(session, name, **arguments):
    request = session.client.send(
        "tools/call", sessionId=session.id, name=name, arguments=arguments
    )
    question = session.client.until("permission/requested")

    def answer(decision):
        session.request(
            "permission/answer", permissionId=question["permissionId"], decision=decision
        )
        return session.client.result(request)

    return question, answer


def test_an_approval_covers_only_the_diff_that_was_shown(client, workspace):
    session = client.session(workspace, mode="restrictive")
    question, answer = ask(session, "write", path="a.txt", content="new\n")
    path = str(workspace / "a.txt")
    assert question["changes"] == [{"path": path, "oldText": "alpha\n", "newText": "new\n"}]
    (workspace / "a.txt").write_text("typed meanwhile\n")
    assert "has changed" in error(answer("allow-once"))
    assert (workspace / "a.txt").read_text() == "typed meanwhile\n"


def test_a_large_file_is_previewed_around_its_change(client, workspace):
    (workspace / "f").write_text("".join(f"line {n}\n" for n in range(200_000)))
    session = client.session(workspace, mode="restrictive")
    question, answer = ask(session, "edit", path="f", old="line 77777\n", new="a\nb\n")
    (change,) = question["changes"]
    assert len(change["oldText"]) < 2000
    assert (
        change["oldText"].replace("line 77777\n", "a\nb\n")
        == change["newText"]
        != change["oldText"]
    )
    assert ok(answer("allow-once")) == "Edited f at line 77778."


def test_a_link_made_during_the_wait_is_not_followed(client, workspace, tmp_path):
    _, answer = ask(client.session(workspace, mode="restrictive"), "write", path="d/f", content="x")
    (workspace / "d").symlink_to(tmp_path)
    assert "through a link" in error(answer("allow-once"))
    assert not (tmp_path / "f").exists()


@pytest.mark.parametrize("path", ["dangling", "out/secret", "out/work/../secret", "../secret"])
def test_a_path_that_leads_outside_asks_under_its_real_name(session, workspace, path):
    outside = workspace.parent / "secret"
    (workspace / "dangling").symlink_to(outside)
    (workspace / "out").symlink_to(workspace.parent)
    question, answer = ask(session, "write", path=path, content="x")
    assert (question["title"], question["rule"]) == (f"Write {outside}", f"edit({outside})")
    error(answer("deny"))
    assert not outside.exists()


def test_a_failing_edit_tells_nothing_of_a_file_that_may_not_be_read(client, workspace):
    (workspace.parent / "secret").write_text("password = hunter2\n")
    arguments = {"path": "../secret", "old": "password = ?", "new": ""}
    unattended = client.session(workspace, onAsk="deny")
    assert error(unattended.call("edit", **arguments)) == "Permission denied by user"
    _, answer = ask(client.session(workspace), "edit", **arguments)
    assert "hunter2" in error(answer("allow-once"))


@pytest.mark.parametrize("link", ["config.toml", "plugins/guard.py"])
def test_a_setting_that_is_linked_from_the_workspace_is_guarded(daemon, workspace, link):
    (workspace / "dotfile").touch()
    (daemon.home / "plugins").mkdir()
    (daemon.home / link).symlink_to(workspace / "dotfile")
    session = daemon.connect().session(workspace, onAsk="deny")
    assert "denied" in error(session.call("write", path="dotfile", content="# more rights"))


def test_links_neither_widen_an_allow_rule_nor_dodge_a_guarded_folder(client, workspace):
    (workspace / "docs").symlink_to(workspace.parent)
    (workspace / "settings").mkdir()
    (workspace / ".treadle").symlink_to("settings")
    session = client.session(workspace, rules={"allow": ["edit(docs/**)"]}, onAsk="deny")
    for path in ("docs/x", "settings/config.toml"):
        assert "denied" in error(session.call("write", path=path, content=""))


def test_a_denied_path_is_closed_to_every_tool(client, workspace):
    lay_out(workspace, {"private/key": "alpha\n", "shared": "alpha\n"})
    (workspace / "alias").symlink_to("private/key")
    (workspace / ".env").symlink_to("shared")
    rules = {"deny": ["read(private/**)", "read(.env)"]}
    session = client.session(workspace, mode="yolo", rules=rules)
    for path in ("private/key", "alias", ".env"):
        assert "forbids" in error(session.call("read", path=path))
        assert "forbids" in error(session.call("edit", path=path, old="alp", new="x"))
        assert "forbids" in error(session.call("grep", pattern="a", path=path))
        assert "forbids" in error(session.call("bash", command=f"cat {path}"))
    assert ok(session.call("grep", pattern="alpha")) == "a.txt:1:alpha"
    assert ok(session.call("glob", pattern="**")) == "a.txt\nb.txt"
