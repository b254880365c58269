"""`treadle run`, from a script and at a terminal."""

import json
import signal

import pytest

from clients.terminal import Terminal
from support.daemon import eventually
from support.docs import ROOT
from support.model import Cut, Pause, Raw, call

PRICED = '[models."openai/test"]\ninput_usd = 100\noutput_usd = 100\n'
TOUCH = call("bash", command="touch made")
PROGRESS = """
def on_prompt(event, harness):
    harness.notify("Downloading 1%")
    harness.notify("Downloading 2%")
"""


def events(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_reply_goes_to_stdout_and_activity_to_stderr(daemon, model):
    model.script(["Looking.", call("read", path="a.txt")], "It says alpha.")
    done = daemon.cli("run", "What is in a.txt?")
    assert (done.returncode, done.stdout) == (0, "Looking.\nIt says alpha.\n")
    assert done.stderr.startswith("Estimate for the first call: ")
    assert done.stderr.endswith("● Read a.txt\nsuccess · 2 turns · 200 in, 20 out\n")
    assert daemon.cli("run", "--quiet", "Again.").stderr == ""


def test_json_is_the_runs_notifications(daemon, client):
    done = daemon.cli("run", "--json", "Go.")
    printed = events(done)
    assert {event["jsonrpc"] for event in printed} == {"2.0"}
    assert (printed[0]["method"], printed[-1]["method"]) == ("run/started", "run/ended")
    stored = client.request("session/history", sessionId=printed[0]["params"]["sessionId"])
    assert printed[-1]["params"] == stored["events"][-1]["params"]


def test_a_prompt_on_stdin_loses_its_byte_order_mark(daemon, model):
    assert daemon.cli("run", "-", input="\ufeffcafé".encode()).returncode == 0
    assert model.requests[0]["messages"][-1]["content"] == "café"


@pytest.mark.parametrize(
    ("replies", "flags", "status", "said"),
    [
        ([Raw(['{"error": {"message": "No."}}'], 401)], [], 1, "failed (auth)"),
        (["Done."], ["--budget-usd", "1"], 3, "blocked (price-unknown)"),
        (["Done."], ["--ask-above", "1"], 130, "no terminal to ask on"),
        (
            [call("write", path="c.txt", content="c"), "Done."],
            ["--verify", "echo broken; false", "--repairs", "0"],
            4,
            "│ broken",
        ),
    ],
)
def test_exit_statuses(daemon, model, replies, flags, status, said):
    model.script(*replies)
    done = daemon.cli("run", *flags, "Go.")
    assert done.returncode == status
    assert said in done.stderr


@pytest.mark.parametrize(
    ("args", "stdin", "said"),
    [
        ([" "], b"", "prompt is empty"),
        (["-"], "é".encode("utf-16"), "not UTF-8"),
        (["--budget-usd", "nan", "Go."], b"", "not a number above 0"),
        (["--cwd", "missing", "Go."], b"", "not a folder"),
        (["--session", "", "Go."], b"", "it is empty"),
        (["--session", "nope", "Go."], b"", "nope"),
        (["--repairs", "2", "Go."], b"", "needs at least one --verify"),
        (["--output-schema", "a.txt", "Go."], b"", "a.txt is not valid JSON"),
        (["--output-schema", "/dev/stdin", "Go."], b'{"type": "nope"}', "chema"),
    ],
)
def test_bad_usage_spends_nothing_and_leaves_no_session(daemon, model, client, args, stdin, said):
    done = daemon.cli("run", *args, input=stdin)
    assert (done.returncode, done.stdout) == (2, b"")
    assert said in done.stderr.decode()
    assert model.requests == []
    assert client.request("session/list", cwd=str(daemon.cwd))["sessions"] == []


def test_with_no_terminal_what_would_ask_is_denied(daemon, model, workspace):
    model.script(TOUCH, "Done.")
    assert "Denied: bash(touch " in daemon.cli("run", "Go.", input="y\n").stderr
    assert not (workspace / "made").exists()
    model.script(TOUCH, "Done.")
    daemon.cli("run", "--allow", "bash(touch *)", "Go.")
    assert (workspace / "made").exists()


def test_flags_do_not_outlast_their_run(daemon, model, session, workspace):
    daemon.cli("run", "--session", session.id, "--mode", "yolo", "--allow", "bash", "First.")
    model.script(TOUCH, "Done.")
    daemon.cli("run", "--continue", "Second.")
    assert not (workspace / "made").exists()
    assert "First." in json.dumps(model.requests[-1])


def test_a_session_is_not_taken_to_another_workspace(daemon, model, session):
    done = daemon.cli("run", "--session", session.id, "--cwd", daemon.user, "Go.")
    assert (done.returncode, model.requests) == (2, [])


def test_a_retry_is_announced_and_starts_a_new_line(daemon, model):
    model.script(["Half a", Cut()], "Whole.")
    done = daemon.cli("run", "Go.")
    assert done.stdout == "Half a\n[The text above was withdrawn.]\nWhole.\n"


def test_a_pipe_gets_the_exact_text_and_a_terminal_a_safe_one(daemon, model):
    model.script("a\x1b[2Jb\r\n")
    assert daemon.cli("run", "Go.", input=b"").stdout == b"a\x1b[2Jb\r\n"
    with Terminal(daemon, "run", "Go.") as terminal:
        assert terminal.wait() == 0
    assert "a␛[2Jb\n" in terminal.text


def test_a_session_with_no_prompt_is_not_the_latest(daemon, model, client, workspace):
    daemon.cli("run", "First.")
    client.session(workspace)
    daemon.cli("run", "--continue", "Second.")
    assert "First." in json.dumps(model.requests[-1])


def test_a_queued_run_says_what_it_waits_for(daemon, model, session):
    model.script(TOUCH, "Done.")
    session.start()
    session.client.until("permission/requested")
    with daemon.spawn("run", "--continue", "Next.") as process:
        assert b"Queued behind a run that is waiting" in process.stderr.readline()
        daemon.cli("deny")
        assert process.wait() == 0


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_killing_it_cancels_its_run(daemon, model, number, status):
    model.script(["Wait ", pause := Pause()])
    with daemon.spawn("run", "Go.") as process:
        assert process.stdout.read(5) == b"Wait "
        process.send_signal(number)
        assert process.wait() == status
    assert pause.hung_up.wait(30)


def test_a_reader_that_leaves_ends_it_quietly(daemon, model):
    model.script(["One ", pause := Pause(), "two"])
    with daemon.spawn("run", "--quiet", "Go.") as process:
        process.stdout.read(4)
        process.stdout.close()
        pause.release()
        assert (process.wait(), process.stderr.read()) == (141, b"")


def test_it_imports_nothing_slow(daemon):
    imported = daemon.cli("run", "Go.", PYTHONPROFILEIMPORTTIME="1").stderr
    names = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "treadle_client.cli.follow" in names
    assert not names & {"treadle", "pydantic", "pygls", "rich", "asyncio", "anyio", "dataclasses"}


def test_a_terminal_is_asked_and_earlier_keys_do_not_answer(daemon, model, workspace):
    model.script([pause := Pause(), TOUCH], TOUCH, "Done.")
    with Terminal(daemon, "run", "Go.") as terminal:
        terminal.type("y\r")
        terminal.expect("Estimate")
        pause.release()
        terminal.expect("y: allow")
        terminal.type("not yet\r")
        terminal.expect("y: allow")
        assert "not yet" in model.requests[1]["messages"][-1]["content"]
        assert not (workspace / "made").exists()
        terminal.type("y\r")
        assert terminal.wait() == 0
    assert (workspace / "made").exists()


def test_another_client_can_answer_first(daemon, model):
    model.script(TOUCH, "Done.")
    with Terminal(daemon, "run", "Go.") as terminal:
        terminal.expect("y: allow")
        assert daemon.cli("approve").returncode == 0
        assert terminal.wait() == 0


def test_a_tasks_question_reaches_the_terminal(daemon, model, workspace):
    model.script(call("task", prompt="Make it."), TOUCH, "Made.", "Done.")
    with Terminal(daemon, "run", "--allow", "task", "Go.") as terminal:
        terminal.expect("y: allow")
        terminal.type("y\r")
        assert terminal.wait() == 0
    assert (workspace / "made").exists()


def test_progress_is_redrawn_in_place(daemon):
    plugin = daemon.write("extra/progress.py", PROGRESS)
    with Terminal(daemon, "run", "--plugin", str(plugin), "Go.") as terminal:
        assert terminal.wait() == 0
    assert b"Downloading 1%\r\x1b[KDownloading 2%\r\x1b[K" in terminal.raw


def test_it_asks_only_before_a_costly_run(daemon, model):
    daemon.write("config.toml", PRICED)
    with Terminal(daemon, "run", "--ask-above", "0.001", "Go.") as terminal:
        terminal.expect("n: cancel the run")
        terminal.type("n\r")
        assert terminal.wait() == 130
    assert model.requests == []
    assert daemon.cli("run", "--ask-above", "50", "Go.").returncode == 0


def test_a_plugins_notice_on_the_last_turn_is_shown(daemon):
    daemon.write("plugins/timing.py", (ROOT / "clients/plugins/timing.py").read_text())
    eventually(lambda: "Turn 1 took" in daemon.cli("run", "Hi").stderr)
