"""`kill -9` and a full disk."""

import contextlib
import os
import resource
import sqlite3
import sys
from pathlib import Path

import pytest

from support.client import RpcError, Session, text
from support.daemon import alive, eventually
from support.model import Pause, Reasoning, call
from support.replay import assert_all_ended, story


def test_a_crash_after_any_stored_event_is_closed_and_nothing_reruns(own_daemon, workspace, model):
    """Each commit is one event, so a journal cut after each in turn is a crash at every instant."""
    calls = [call("read", path="a.txt"), call("bash", command="echo x | tee -a runs")]
    model.script(
        [Reasoning("Hm."), "Look. ", *calls, call("write", path="c", content="c")], "Done."
    )
    session = own_daemon.connect().session(workspace)
    run_id = session.start()
    session.answer("allow-once")
    session.wait(run_id)
    forks = [session.request("session/fork")["sessionId"] for _ in range(30)]
    own_daemon.stop()
    db = sqlite3.connect(Path(own_daemon.paths.data, "journal.db"))
    seqs = [seq for (seq,) in db.execute("SELECT seq FROM events WHERE session = 1")][:-1]
    assert 15 < len(seqs) <= len(forks)
    for fork, seq in zip(forks, seqs, strict=False):
        (key,) = db.execute("SELECT key FROM sessions WHERE id = ?", (fork,)).fetchone()
        db.execute("DELETE FROM events WHERE session = ? AND seq > ?", (key, seq))
        db.execute("UPDATE runs SET last_seq = NULL WHERE session = ?", (key,))
        db.execute("UPDATE sessions SET busy_after = 0 WHERE key = ?", (key,))
    db.commit()
    db.close()
    client = own_daemon.connect()
    for fork in forks[: len(seqs)]:
        crashed = Session(client, fork)
        assert crashed.request("session/attach")["state"] == "idle"
        assert crashed.wait(run_id)["reason"] == "interrupted"
        assert crashed.run()["reply"] == "Done."
        assert_all_ended(crashed.events)
    assert (workspace / "runs").read_text() == "x\n"


def test_kill_9_in_the_middle_of_everything(own_daemon, workspace, model):
    client = own_daemon.connect()
    talking, asking, working = (
        client.session(workspace, mode=m) for m in ("yolo", "standard", "yolo")
    )
    model.script(
        call("bash", command="touch x"),
        call("bash", command="sleep 600 & echo $!; wait"),
        ["seen but perhaps not stored", Pause()],
        "Next.",
    )
    asking.start()
    client.until("permission/requested")
    working.start()
    child = int(client.until("tool/output")["delta"])
    client.send("tools/call", sessionId=talking.id, name="bash", arguments={"command": "sleep 600"})
    client.until("tool/started", sessionId=talking.id)
    talking.start()
    queued = talking.start("queued")
    client.until("message/update")
    own_daemon.kill()
    eventually(lambda: not alive(child))

    again = own_daemon.connect()
    for before in (talking, asking, working):
        after = Session(again, before.id)
        assert after.request("session/attach", afterSeq=before.events[-1]["seq"])["state"] == "idle"
        assert_all_ended(story(before.events + after.events))
        assert after.events[-1]["outcome"]["reason"] == "interrupted"
        assert after.run()["reply"] == "Next."
    assert Session(again, talking.id).wait(queued)["reason"] == "interrupted"
    results = [text(event["result"]).partition(":")[0] for event in again.seen("tool/ended")]
    assert results == ["Interrupted", "Not started", "Interrupted"]


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
def test_a_full_disk_stops_the_run_clearly_and_loses_nothing(own_daemon, workspace, model):
    model.script([pause := Pause(), call("bash", command="touch ran")], "Back.")
    session = own_daemon.connect().session(workspace, mode="yolo")
    pid = session.client.request("daemon/status")["pid"]
    session.start()
    assert pause.reached.wait(30)
    full = os.path.getsize(Path(own_daemon.paths.data, "journal.db-wal"))
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (full, limits[1]))
    pause.release()
    outcome = session.client.until("run/ended")["outcome"]
    assert outcome["reason"] == "storage" and "free space" in outcome["message"]
    assert not (workspace / "ran").exists()
    with pytest.raises(RpcError, match="free space"):
        session.start()
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert session.run()["reply"] == "Back."
    late = Session(own_daemon.connect(), session.id)
    late.request("session/attach")
    assert story(late.events) == story(session.events)
    assert_all_ended(late.events)


@pytest.mark.parametrize("garbage", [b'{"sessionId":\0\0\0', b'{"seq":1}'])
def test_damage_inside_an_event_is_named_and_spares_other_sessions(
    own_daemon, workspace, model, garbage
):
    session = own_daemon.connect().session(workspace)
    run_id = session.start()
    session.wait(run_id)
    own_daemon.stop()
    with contextlib.closing(sqlite3.connect(Path(own_daemon.paths.data, "journal.db"))) as db, db:
        db.execute("UPDATE events SET params = ? WHERE method = 'turn/ended'", (garbage,))
    damaged = Session(own_daemon.connect(), session.id)
    outcome = damaged.run()
    assert outcome["reason"] == "storage" and "damaged" in outcome["message"]
    if b"\0" in garbage:
        with pytest.raises(RpcError, match="damaged"):
            damaged.request("session/attach")
    assert damaged.client.session(workspace).run()["status"] == "success"
    damaged.request("session/delete")
