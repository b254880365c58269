"""The chat, on a pseudo-terminal."""

import json
import stat

from clients.terminal import Terminal
from support.model import PATIENCE, Pause, call

CTRL_C, CTRL_D, OPEN_EDITOR = "\x03", "\x04", "\x18\x05"


def test_it_needs_a_terminal(daemon):
    done = daemon.cli()
    assert done.returncode == 2
    assert "treadle run" in done.stderr


def test_a_days_work(daemon, model, workspace):
    daemon.write("commands/greet.md", "Say hello to $1.")
    daemon.env["EDITOR"] = """sh -c 'echo Change it. > "$0"'"""
    edit = call("edit", path="a.txt", old="alpha", new="omega\x1b[2J")
    model.script(call("read", path="a.txt"), edit, "It is **done** [red]x[/red] \x1b]0;title\x07")
    with Terminal(daemon, "--mode", "restrictive") as chat:
        chat.expect("/help")
        chat.type(OPEN_EDITOR)
        chat.expect("Change it.")
        chat.type("\r")
        chat.expect("● Read a.txt")
        chat.expect("y: allow")
        assert "\x1b[31m-alpha\x1b[0m\r\n\x1b[32m+omega␛[2J" in chat.raw.decode()
        chat.type("y\r")
        chat.expect("It is done [red]x[/red] ␛]0;title␇")
        chat.expect("success · 3 turns")
        chat.expect("context")
        assert (workspace / "a.txt").read_text().startswith("omega")
        assert b"\x1b]0" not in chat.raw
        assert b"\x1b[2J" not in chat.raw

        chat.type("/undo\r")
        chat.expect("Restored a.txt")
        assert (workspace / "a.txt").read_text() == "alpha\n"

        model.script(["First part.\n\nSecond\n", pause := Pause()], "Steered.")
        chat.type("/greet Ada\r")
        chat.expect("First part.")
        chat.type("Be brief.\r/cost\r")
        chat.expect("300 in, 30 out")  # lines act in order, so the steering has been sent
        pause.release()
        chat.expect("success · 2 turns")
        assert "Say hello to Ada." in json.dumps(model.requests[-1])
        assert "Be brief." in json.dumps(model.requests[-1]["messages"][-1])

        model.script(["Endless.\n\nAnd\n", Pause()])
        chat.type("/nonsense\rGo on.\r")
        chat.expect("There is no command /nonsense")
        chat.expect("Endless.")
        chat.type(CTRL_C)
        chat.expect("cancelled (requested)")
        chat.type(CTRL_D)
        chat.expect("To come back: treadle --session ")
        assert chat.wait() == 0
    history = daemon.home / "data/chat-history"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    assert "+Change it." in history.read_text()


def test_a_wrong_id_keeps_the_session_and_ctrl_c_stops_compacting(daemon, model, session):
    model.script("word " * 2000, "word " * 2000, pause := Pause(), "Still here.")
    session.run("One")
    session.run("Two")
    with Terminal(daemon, "--continue") as chat:
        chat.expect("/help")
        chat.type("/resume nope\r/compact\r")
        chat.expect("no session")
        chat.expect("working… Ctrl-C cancels")
        assert pause.reached.wait(PATIENCE)
        chat.type(CTRL_C)
        chat.expect("Cancelled.")
        assert pause.hung_up.wait(PATIENCE)
        chat.type("Three\r")
        chat.expect("Still here.")
    assert "One" in json.dumps(model.requests[-1])


def test_it_takes_up_a_waiting_session_and_survives_the_daemon(own_daemon, model, workspace):
    model.script(["Shall I?", call("bash", command="touch made")], "Made.", "Still here.")
    session = own_daemon.connect().session(workspace)
    session.start("Make it.")
    session.client.until("permission/requested")
    with Terminal(own_daemon, "--continue") as chat:
        for text in ("> Make it.", "Shall I?", "touch made", "y: allow"):
            chat.expect(text)
        chat.type("y\r")
        chat.expect("success")
        own_daemon.kill()
        chat.expect("The daemon has left")
        chat.type("Hello?\r")
        chat.expect("Still here.")
        chat.type("/quit\r")
        assert chat.wait() == 0
        assert chat.text.count("Shall I?") == 1
    assert "Make it." in json.dumps(model.requests[-1])
