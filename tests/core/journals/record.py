"""Writes this version's journal as N.sql, where N is its format. Run it once for each new format:

PYTHONPATH=tests python tests/core/journals/record.py
"""

import contextlib
import re
import sqlite3
import tempfile
from pathlib import Path

from support.client import Session
from support.daemon import Daemon
from support.model import Cut, Model, Pause, Reasoning, call

PLUGIN = """
def on_prompt(event, harness):
    harness.set_state("prompts", {"last": "café"})
"""


def converse(daemon, model):
    daemon.write("plugins/memory.py", PLUGIN)
    (daemon.cwd / "a.txt").write_text("alpha\n")
    session = daemon.connect().session(daemon.cwd, rules={"deny": ["read(.env)"]})
    calls = [call("edit", path="a.txt", old="alpha", new="omega"), call("bash", command="echo hi")]
    task = call("task", prompt="Look.")
    model.script(["Dropped.", Cut()], [Reasoning("Hm."), "On it.", *calls, task], "Seen.", "Done.")
    run_id = session.start("First, café.", key="once", verify={"commands": ["true"]})
    session.client.until("permission/requested")
    session.request("run/steer", prompt="Be brief.")
    (asked,) = session.request("session/attach", lastRuns=0)["pendingPermissions"]
    answer = {"permissionId": asked["permissionId"], "decision": "allow-always"}
    session.request("permission/answer", **answer)
    assert session.wait(run_id)["verified"]
    fork = Session(session.client, session.request("session/fork")["sessionId"])
    fork.request("session/configure", title="fork", mode="restrictive")

    model.script("SUMMARY", "Kept.", "Undone.", ["Cut off", Pause()])
    session.request("session/compact")
    session.run([{"type": "text", "text": "Second."}])
    session.run("Third.")
    session.request("session/rewind")
    session.request("session/configure", title="main")
    run_id = session.start("Fourth.")
    session.start("Queued.")
    session.client.until("message/update", runId=run_id)
    session.request("session/history")  # stores the text so far


def dump(path, root):
    with contextlib.closing(sqlite3.connect(path)) as db:
        owner, version = db.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        lines = [f"PRAGMA application_id = {owner};", f"PRAGMA user_version = {version};"]
        lines += [re.sub(r"X'([0-9A-F]+)'", legible, line) for line in db.iterdump()]
    text = "\n".join(lines).replace(str(root), "") + "\n"
    Path(__file__).with_name(f"{version}.sql").write_text(text)


def legible(blob):
    text = bytes.fromhex(blob[1]).decode().replace("'", "''")
    return f"CAST('{text}' AS BLOB)"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Model()) as model:
        daemon = Daemon(root := Path(folder).resolve())
        daemon.env |= model.env
        daemon.cwd = root / "workspace"
        daemon.cwd.mkdir()
        try:
            converse(daemon, model)
        finally:
            daemon.kill()  # in the middle of a run
        dump(Path(daemon.paths.data, "journal.db"), root)
