"""The commands that act on sessions, the workspace and the daemon."""

import json
import signal

from clients.terminal import Terminal
from support.daemon import eventually
from support.model import Pause, call

TOUCH = call("bash", command="touch made")


def detached(daemon, *flags, until="permission/requested"):
    """A run that nobody follows, and the event that it has reached."""
    session_id = daemon.cli("run", "--detach", *flags, "Go.").stdout.strip()
    watcher = daemon.connect()
    watcher.request("session/attach", sessionId=session_id)
    return watcher.until(until)


def test_a_detached_run_waits_for_an_answer(daemon, model, workspace):
    model.script(TOUCH, TOUCH, "Done.")
    asked = detached(daemon)
    assert daemon.cli("sessions").stdout.split()[5:7] == [asked["sessionId"], "waiting"]
    assert daemon.cli("approve", "--id", "other").returncode == 1
    assert "touch made" in daemon.cli("approve", "--always", "--id", asked["permissionId"]).stdout
    followed = daemon.cli("attach", asked["sessionId"])
    assert (followed.returncode, followed.stdout) == (0, "Done.\n")
    assert (workspace / "made").exists()
    assert "has no open question" in daemon.cli("approve").stderr


def test_a_denial_carries_its_message(daemon, model, workspace):
    model.script(TOUCH, "Done.")
    detached(daemon)
    daemon.cli("deny", "-m", "Use the editor.")
    daemon.cli("attach")
    assert "Use the editor." in model.requests[-1]["messages"][-1]["content"]
    assert not (workspace / "made").exists()


def test_approve_opens_a_gate_and_deny_cancels_there(daemon, model):
    for command, status, requests in (("deny", 130, 0), ("approve", 0, 1)):
        detached(daemon, "--gate", "explore", until="run/earlyHint")
        assert "Estimate" in daemon.cli(command).stdout
        assert (daemon.cli("attach").returncode, len(model.requests)) == (status, requests)


def test_attach_asks_a_question_that_was_waiting(daemon, model, workspace):
    model.script(TOUCH, "Done.")
    detached(daemon)
    with Terminal(daemon, "attach") as terminal:
        terminal.expect("y: allow")
        terminal.type("y\r")
        assert terminal.wait() == 0
    assert (workspace / "made").exists()


def test_leaving_attach_spares_the_run_and_cancel_does_not(daemon, model):
    model.script(["Wait ", Pause()])
    detached(daemon, until="message/update")
    with daemon.spawn("attach") as process:
        assert process.stdout.read(5) == b"Wait "
        process.send_signal(signal.SIGINT)
    assert "cancelled (requested)" in daemon.cli("cancel").stdout
    assert "no run to cancel" in daemon.cli("cancel").stderr


def test_undo_spares_your_edits_unless_forced(daemon, model, workspace):
    assert "No session in" in daemon.cli("undo").stderr
    model.script(call("write", path="c.txt", content="theirs"), "Done.")
    daemon.cli("run", "Go.")
    assert "Would restore c.txt" in daemon.cli("undo", "--dry-run").stdout
    (workspace / "c.txt").write_text("mine")
    refused = daemon.cli("undo")
    assert (refused.returncode, (workspace / "c.txt").read_text()) == (1, "mine")
    assert "Conflict: c.txt" in refused.stdout
    assert daemon.cli("undo", "--force").returncode == 0
    assert not (workspace / "c.txt").exists()


def test_trust_shows_the_files_and_grants_only_those(daemon, client, workspace):
    config = workspace / ".treadle/config.toml"
    config.parent.mkdir()
    config.write_text("max_turns = 5\n")

    def state():
        return client.request("workspace/trust")["state"]

    assert ".treadle/config.toml" in daemon.cli("trust", "--show").stdout
    with Terminal(daemon, "trust") as terminal:
        terminal.expect("[y/N]")
        config.write_text("max_turns = 60\n")
        terminal.type("y\r")
        assert (terminal.wait(), state()) == (1, "untrusted")
    assert (daemon.cli("trust").returncode, state()) == (0, "trusted")
    assert (daemon.cli("trust", "--revoke").returncode, state()) == (0, "untrusted")


def test_models_and_tools_are_listed(daemon):
    rows = [row.split()[:3] for row in daemon.cli("models").stdout.splitlines()]
    assert ["*", "openai/test", "yes"] in rows
    assert "\nbash " in daemon.cli("tools").stdout
    assert "inputSchema" in json.loads(daemon.cli("tools", "--json").stdout)["tools"][0]


def test_a_new_plugin_is_found_and_never_overwritten(daemon):
    assert daemon.cli("plugins", "new", "mine").stdout == f"{daemon.home}/plugins/mine.py\n"
    assert daemon.cli("plugins", "new", "mine").returncode == 2
    assert "on-tool-start" in daemon.cli("plugins").stdout


def test_doctor_names_bad_config(daemon):
    assert daemon.cli("doctor").returncode == 0
    daemon.write("config.toml", "modle = 1\n")
    done = daemon.cli("doctor")
    assert done.returncode == 1
    assert "modle" in done.stdout


def test_doctor_helps_when_the_daemon_cannot_start(daemon, workspace):
    done = daemon.cli("doctor", TREADLE_HOME=workspace / "a.txt")
    assert (done.returncode, done.stderr) == (1, "")
    assert "FAIL  daemon" in done.stdout
    assert "Not a directory" in done.stdout


def test_schema_is_json(daemon):
    assert "run/start" in json.dumps(json.loads(daemon.cli("schema").stdout))


def test_serve_status_and_stop(own_daemon, model):
    daemon = own_daemon
    before = daemon.cli("status", "--json")
    assert (before.returncode, json.loads(before.stdout)["pid"]) == (1, None)
    assert daemon.cli("stop").returncode == 0
    assert list(daemon.home.iterdir()) == []
    with daemon.spawn("serve") as server:
        try:
            eventually(daemon.status)
            assert json.loads(daemon.cli("status", "--json").stdout)["pid"] == server.pid
            model.script([pause := Pause(), "Done."])
            detached(daemon, until="turn/started")
            with daemon.spawn("stop") as stop:
                assert b"Waiting for 1 run" in stop.stderr.readline()
                pause.release()
                assert stop.wait() == 0
            assert server.wait() == 0
        finally:
            server.kill()
