import os
import subprocess
import sys

import pytest

from support.daemon import alive, eventually
from support.model import KEY, call
from tools.results import error, ok
from treadle.children import Children
from treadle.tools.bash import missing_program


def test_output_comes_in_order_with_the_exit_code(yolo, workspace):
    result = yolo.call("bash", command="pwd; echo err >&2; printf 'caf\\xe9'; exit 3")
    assert error(result) == f"{workspace}\nerr\ncaf\ufffd\n[Exit code 3]"
    assert result["structuredContent"] == {"exitCode": 3}
    streamed = "".join(event["delta"] for event in yolo.client.seen("tool/output"))
    assert streamed == f"{workspace}\nerr\ncaf\ufffd"
    assert ok(yolo.call("bash", command="true")) == "[No output]"
    assert yolo.call("bash", command="kill -9 $$")["structuredContent"] == {"exitCode": 137}


def test_nothing_can_prompt(yolo):
    command = (
        "cat; read -r x || echo eof; (: </dev/tty) 2>/dev/null || echo no tty; echo $GIT_PAGER"
    )
    assert ok(yolo.call("bash", command=command)) == "eof\nno tty\ncat\n"


def test_a_flood_keeps_its_head_and_tail(yolo):
    command = "echo first; head -c 150000000 /dev/zero | tr '\\0' x; echo last"
    text = ok(yolo.call("bash", command=command))
    assert text.startswith("first\nxxx")
    assert text.endswith("xxxlast\n")
    assert "149,970,011 characters cut" in text
    assert len(text) < 31_000
    assert sum(len(event["delta"]) for event in yolo.client.seen("tool/output")) < 201_000


def test_a_key_across_a_cut_is_still_redacted(yolo, workspace):
    (workspace / "f").write_text("x" * 9_985 + KEY + "x" * 99_000 + KEY + "x" * 19_985)
    text = ok(yolo.call("bash", command="cat f"))
    assert KEY[:10] not in text
    assert KEY[-10:] not in text


def test_a_timeout_stops_the_whole_group_and_keeps_the_output(yolo):
    command = "(trap '' TERM; exec sleep 60) & echo $!; wait"
    result = yolo.call("bash", command=command, timeout=0.5)
    pid, note = error(result).splitlines()
    assert note.startswith("[Timed out after 0.5 s")
    eventually(lambda: not alive(pid))


def test_cancel_lets_children_clean_up_and_leaves_none(yolo, model, workspace):
    command = "(trap 'echo > tidied; exit' TERM; sleep 60 & echo $!; wait); true"
    model.script(call("bash", command=command))
    run = yolo.start()
    pid = yolo.client.until("tool/output")["delta"].strip()
    yolo.request("run/cancel")
    assert yolo.wait(run)["status"] == "cancelled"
    assert (workspace / "tidied").exists()
    eventually(lambda: not alive(pid))


def test_what_a_command_leaves_running_becomes_a_job(yolo):
    result = yolo.call("bash", command="sleep 60 & echo $!")
    pid, note = ok(result).splitlines()
    assert note == "[What it left running is now job 1.]"
    assert alive(pid)
    assert yolo.call("job", id=1, kill=True)["structuredContent"]["running"] is False
    eventually(lambda: not alive(pid))


def test_a_job_gives_each_piece_of_output_once(yolo, workspace):
    os.mkfifo(workspace / "gate")
    started = yolo.call("bash", command="echo up; cat gate; exit 4", background=True)
    assert started["structuredContent"] == {"jobId": "1"}
    assert ok(yolo.call("job", id="1")).startswith("up\n[Job 1 is running")
    (workspace / "gate").write_text("")
    assert error(yolo.call("job", id="1")) == "[Job 1 ended with exit code 4.]"


def test_jobs_belong_to_their_session(yolo, client, workspace):
    yolo.call("bash", command="echo $$; sleep 60", background=True)
    pid = ok(yolo.call("job", id="1")).split()[0]
    assert "no such job" in error(client.session(workspace).call("job", id="1", kill=True))
    yolo.request("session/delete")
    eventually(lambda: not alive(pid))


def test_jobs_are_limited(yolo):
    for _ in range(16):
        ok(yolo.call("bash", command="sleep 60", background=True))
    assert "16 jobs" in error(yolo.call("bash", command="sleep 60", background=True))
    assert ok(yolo.call("job", id="3", kill=True)) == "[Job 3 was killed.]"
    ok(yolo.call("bash", command="sleep 60", background=True))
    yolo.request("session/delete")


def test_children_die_with_a_killed_daemon(own_daemon, workspace):
    client = own_daemon.connect()
    session = client.session(workspace, mode="yolo")
    pids = [ok(session.call("bash", command="sleep 60 & echo $!")).split()[0]]
    client.events.clear()
    arguments = {"command": "trap '' TERM; sleep 60 & echo $!; wait"}
    client.send("tools/call", sessionId=session.id, name="bash", arguments=arguments)
    pids.append(client.until("tool/output")["delta"].strip())
    assert all(map(alive, pids))
    own_daemon.kill()
    eventually(lambda: not any(map(alive, pids)))


SPAWN_AND_DIE = """
import os, pathlib, subprocess, sys
from treadle.children import Children

def die(process, *arguments, start=subprocess.Popen.__init__, **options):
    start(process, *arguments, **options)
    print(process.pid, flush=True)
    os.kill(os.getpid(), 9)

children = Children()
children._start_reaper()
subprocess.Popen.__init__ = die
children.spawn(["sleep", "60"], cwd=pathlib.Path(), env={}, stderr=int(sys.argv[1]))
"""


@pytest.mark.parametrize("stderr", [subprocess.STDOUT, subprocess.DEVNULL])
def test_a_child_dies_with_a_daemon_that_is_killed_as_it_spawns(stderr):
    pid = int(
        subprocess.run(
            [sys.executable, "-c", SPAWN_AND_DIE, str(stderr)], capture_output=True
        ).stdout
    )
    eventually(lambda: not alive(pid))


def test_variables_reach_a_command_whatever_their_names(daemon, workspace):
    session = daemon.connect(**{"my.setting": "1"}).session(workspace, mode="yolo")
    assert ok(session.call("bash", command="printenv my.setting")) == "1\n"


@pytest.mark.anyio
async def test_a_killed_watchdog_is_replaced_and_told_of_every_child(tmp_path):
    children = Children()
    first = children.spawn(["sleep", "60"], cwd=tmp_path, env=os.environ)
    children._reaper.kill()
    children._reaper.communicate()
    second = children.spawn(["sleep", "60"], cwd=tmp_path, env=os.environ)
    children._reaper.communicate()  # its input ends, as at the daemon's death
    assert [await first.wait(), await second.wait()] == [-9, -9]


@pytest.mark.parametrize("command", ["echo \0", "echo " + "x" * 200_000], ids=["nul", "long"])
def test_a_command_that_cannot_be_passed_is_refused(yolo, command):
    assert "can't hold" in error(yolo.call("bash", command=command))


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("nosuch -x", "nosuch"),
        ("nosuch 2>&1 && ls", "nosuch"),
        ("./check.sh", "./check.sh"),
        ("ls", None),
        ("cd sub && ./check.sh", None),
        ("source env", None),
        ("nosuch || true", None),
        ("! nosuch", None),
        ("PATH=bin nosuch", None),
        ("$TOOL", None),
    ],
)
async def test_a_program_is_missing_only_when_that_is_certain(tmp_path, command, missing):
    assert await missing_program(command, tmp_path, {"PATH": os.defpath}) == missing
