"""Journals that earlier versions wrote. They never change: each new format adds one."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from support.client import Session
from support.replay import assert_all_ended
from treadle.sessions.database import MIGRATIONS
from treadle.sessions.entry import STORED

JOURNALS = Path(__file__).with_name("journals")
RECALL = """
def on_prompt(event, harness):
    return {"context": harness.get_state("prompts")["last"]}
"""


def test_the_latest_holds_every_kind_of_event_and_each_still_parses():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript((JOURNALS / f"{len(MIGRATIONS)}.sql").read_text())
        events = db.execute("SELECT method, params FROM events").fetchall()
    assert {STORED[method].model_validate_json(params).method for method, params in events} == set(
        STORED
    )


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_it_opens_whole_and_takes_its_next_prompt(own_daemon, workspace, model, version):
    own_daemon.paths.prepare()
    own_daemon.write("plugins/memory.py", RECALL)
    with contextlib.closing(sqlite3.connect(Path(own_daemon.paths.data, "journal.db"))) as db:
        db.executescript(
            (JOURNALS / f"{version}.sql").read_text().replace("/workspace", str(workspace))
        )
        stored = db.execute("SELECT method, params FROM events WHERE session = 1 ORDER BY seq")
        public = [
            {"method": method, **json.loads(params)}
            for method, params in stored
            if not method.startswith(("history/", "files/"))
        ]
    client = own_daemon.connect()
    listed = client.request("session/list")["sessions"]
    sessions = {each["title"]: Session(client, each["sessionId"]) for each in listed}
    main, fork = sessions.pop("main"), sessions.pop("fork")
    assert not sessions

    def next_request(session):
        assert session.run("Next.")["status"] == "success"
        assert_all_ended(session.events)
        return [str(message.get("content")) for message in model.requests[-1]["messages"][1:]]

    assert main.request("session/attach")["state"] == "idle"
    assert main.events[: len(public)] == public
    assert [e["outcome"].get("reason") for e in client.seen("run/ended")[-2:]] == [
        "interrupted"
    ] * 2
    said = "\n".join(next_request(main))
    assert all(text in said for text in ("SUMMARY", "Second.", "Kept.", "Fourth.", "Cut off"))
    assert "Undone." not in said
    assert main.start(key="once") == public[0]["runId"]
    assert main.call("read", path=".env")["content"][0]["text"].startswith("Permission denied")
    assert not main.call("bash", command="echo hi")["isError"]

    assert fork.request("session/attach")["mode"] == "restrictive"
    first, on_it, _, hi, seen, steered, done, prompt = next_request(fork)
    assert [first, on_it, hi.strip(), seen] == ["First, café.", "On it.", "hi", "Seen."]
    assert [steered, done] == ["Be brief.", "Done."] and "café" in prompt
