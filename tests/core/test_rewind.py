"""Undoing runs: history and files together."""

from pathlib import Path

import pytest

from support.client import RpcError, Session
from support.model import Pause, call

EDIT = call("edit", path="a.txt", old="alpha", new="omega")
CREATE = call("write", path="new/c.txt", content="c")


def test_history_and_files_go_back_together(session, model, workspace):
    (workspace / "a.txt").write_bytes(b"\xef\xbb\xbfalpha\r\n\xe9")
    (workspace / "a.txt").chmod(0o755)
    model.script("Kept.", EDIT, "Edited.", CREATE, "Created.")
    session.run("keep")
    target = session.start("edit")
    session.run("create")
    plan = session.request("session/rewind", runId=target, dryRun=True)
    assert plan == {"restored": ["a.txt", "new/c.txt"], "conflicts": [], "done": False}
    assert (workspace / "new/c.txt").exists()
    done = session.request("session/rewind", runId=target)
    assert (workspace / "a.txt").read_bytes() == b"\xef\xbb\xbfalpha\r\n\xe9"
    assert (workspace / "a.txt").stat().st_mode & 0o777 == 0o755
    assert not (workspace / "new/c.txt").exists()
    assert Path(done["kept"], "new/c.txt").read_text() == "c"
    assert session.client.until("session/rewound")["runId"] == target
    session.run("next")
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["keep", "Kept.", "next"]


def test_undo_twice_and_then_nothing_is_left(session, model):
    session.run("one")
    session.run("two")
    assert session.request("session/rewind")["done"] and session.request("session/rewind")["done"]
    with pytest.raises(RpcError, match="no run to undo"):
        session.request("session/rewind")
    with pytest.raises(RpcError, match="no such run"):
        session.request("session/rewind", runId="unknown")
    session.run("three")
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["three"]


def test_the_users_later_edit_is_a_conflict_and_is_kept_under_force(session, model, workspace):
    model.script([EDIT, CREATE], "Done.")
    session.run()
    (workspace / "a.txt").write_text("mine\n")
    assert session.request("session/rewind") == {
        "restored": [],
        "conflicts": ["a.txt"],
        "done": False,
    }
    assert (workspace / "new/c.txt").exists()
    forced = session.request("session/rewind", force=True)
    assert (workspace / "a.txt").read_text() == "alpha\n"
    assert Path(forced["kept"], "a.txt").read_text() == "mine\n"


def test_so_is_an_edit_between_two_runs(session, model, workspace):
    again = [call("read", path="a.txt"), call("edit", path="a.txt", old="omega", new="zeta")]
    model.script(EDIT, "Done.", again, "Done.")
    first = session.start()
    session.wait(first)
    (workspace / "a.txt").write_text("omega\nmine\n")
    session.run()
    assert session.request("session/rewind", runId=first)["conflicts"] == ["a.txt"]
    assert session.request("session/rewind")["done"]
    assert (workspace / "a.txt").read_text() == "omega\nmine\n"


def test_so_is_what_a_command_changed(client, workspace, model):
    session = client.session(workspace, mode="yolo")
    model.script([EDIT, call("bash", command="echo more >> b.txt")], "Done.")
    session.run()
    assert session.request("session/rewind")["conflicts"] == ["b.txt"]
    assert session.request("session/rewind", force=True)["restored"] == ["a.txt"]
    assert (workspace / "b.txt").read_text() == "bravo\nmore\n"


def test_a_link_put_in_the_files_place_is_not_followed(session, model, workspace, tmp_path):
    model.script(EDIT, "Done.")
    session.run()
    (workspace / "a.txt").rename(elsewhere := tmp_path / "elsewhere")
    (workspace / "a.txt").symlink_to(elsewhere)
    assert session.request("session/rewind")["conflicts"] == ["a.txt"]
    session.request("session/rewind", force=True)
    assert ((workspace / "a.txt").read_text(), elsewhere.read_text()) == ("alpha\n", "omega\n")


def test_refused_while_any_run_is_active_in_the_workspace(session, model, workspace):
    model.script("Done.", [pause := Pause(), "Done."])
    session.run()
    session.client.session(workspace).start()
    with pytest.raises(RpcError, match="active"):
        session.request("session/rewind")
    pause.release()


def test_a_fork_can_undo_after_its_source_is_deleted(session, model, workspace):
    model.script(EDIT, "Done.")
    session.run()
    fork = Session(session.client, session.request("session/fork")["sessionId"])
    session.request("session/delete")
    assert fork.request("session/rewind")["restored"] == ["a.txt"]
    assert (workspace / "a.txt").read_text() == "alpha\n"


@pytest.mark.parametrize(
    "steps",
    [
        [call("bash", command="echo more >> a.txt"), EDIT],
        [call("bash", command="rm a.txt"), call("write", path="a.txt", content="new")],
        [EDIT, call("bash", command="echo more >> a.txt")],
        [call("task", prompt="Change it."), call("bash", command="echo x >> a.txt"), "Ok.", EDIT],
    ],
)
def test_a_file_that_a_command_changed_as_well_is_a_conflict(client, workspace, model, steps):
    session = client.session(workspace, mode="yolo")
    model.script(CREATE, *steps, "Done.")
    assert session.run()["changedFiles"] == ["a.txt", "new/c.txt"]
    assert session.request("session/rewind")["conflicts"] == ["a.txt"]


def test_a_command_that_changes_nothing_is_no_conflict(client, workspace, model):
    session = client.session(workspace, mode="yolo")
    again = call("edit", path="a.txt", old="omega", new="zeta")
    look = call("bash", command="cat a.txt")
    model.script([look, EDIT, look, again, CREATE], "Done.")
    session.run()
    assert session.request("session/rewind")["restored"] == ["a.txt", "new/c.txt"]
