"""Starting, stopping and upgrading the daemon."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.client import RpcError
from support.daemon import Daemon, alive, eventually
from support.model import Pause
from treadle_client import launch
from treadle_client.home import Home


def pid(client):
    return client.request("daemon/status")["pid"]


def test_racing_starts_over_a_stale_socket_give_one_private_daemon(own_daemon):
    own_daemon.paths.prepare()
    Path(own_daemon.paths.socket).touch()
    with ThreadPoolExecutor(6) as pool:
        pids = set(pool.map(lambda _: pid(own_daemon.connect()), range(6)))
    assert len(pids) == 1
    assert os.stat(Path(own_daemon.paths.socket).parent).st_mode & 0o777 == 0o700
    second = own_daemon.cli("serve")
    assert second.returncode != 0 and "already running" in second.stderr


def test_a_very_long_home_and_a_workspace_that_shadows_the_package(tmp_path, workspace):
    daemon = Daemon(tmp_path / ("long é " * 20))
    (workspace / "treadle").mkdir()
    (workspace / "treadle/__init__.py").write_text("raise SystemExit('shadowed')")
    daemon.cwd = workspace
    assert len(daemon.connect().request("daemon/status")["socket"]) < 100
    daemon.reset()
    daemon.stop()


def test_the_default_home_is_the_same_on_the_desktop_and_over_ssh():
    desktop = {"HOME": "/home/u", "XDG_RUNTIME_DIR": "/run/user/1", "XDG_DATA_HOME": "/data"}
    assert vars(Home(desktop)) == vars(Home({"HOME": "/home/u"}))


def test_sigterm_drains_and_a_second_one_interrupts(own_daemon, workspace, model):
    client, first, second = own_daemon.connect(), Pause(), Pause()
    model.script([first, "Finished."], [second])
    finishing, cut = client.session(workspace), client.session(workspace)
    finishing.start()
    assert first.reached.wait(30)
    cut.start()
    assert second.reached.wait(30)
    os.kill(daemon := pid(client), signal.SIGTERM)
    while not client.request("daemon/status")["leaving"]:
        pass
    with pytest.raises(RpcError, match="stopping"):
        finishing.start()
    first.release()
    assert client.until("run/ended")["outcome"]["reply"] == "Finished."
    os.kill(daemon, signal.SIGTERM)
    assert client.until("run/ended")["outcome"]["reason"] == "interrupted"
    own_daemon.gone()
    assert not os.path.exists(own_daemon.paths.socket)


def test_an_upgrade_hands_over_without_losing_a_run(own_daemon, workspace, model, monkeypatch):
    model.script([pause := Pause(), "Finished."])
    session = own_daemon.connect().session(workspace)
    run_id, old = session.start(), pid(session.client)
    session.client.close()
    with monkeypatch.context() as patch:
        patch.setattr(launch, "build", lambda: "newer")
        newer = own_daemon.connect()
    assert pid(newer) == old and newer.request("daemon/status")["leaving"]
    newer.close()
    pause.release()
    own_daemon.gone()
    client = own_daemon.connect()
    assert pid(client) != old
    assert client.request("run/wait", sessionId=session.id, runId=run_id)["reply"] == "Finished."


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_a_relay_tells_a_stop_from_a_crash(own_daemon, number, status):
    with own_daemon.spawn("stdio") as relay:
        relay.stdin.write(b"{}\n")
        relay.stdin.flush()
        assert relay.stdout.readline()
        own_daemon.kill(number)
        assert relay.wait() == status


def test_it_leaves_when_idle(own_daemon):
    command = [sys.executable, "-P", "-m", "treadle", "--background", "--idle", "0.2"]
    subprocess.run(command, env=own_daemon.env, check=True)
    own_daemon.gone()
    assert own_daemon.status() is None


def newer(path):
    db = sqlite3.connect(path)
    db.executescript(f"PRAGMA application_id = {int.from_bytes(b'trdl')}; PRAGMA user_version = 99")
    db.close()


@pytest.mark.parametrize(
    ("make", "named"),
    [(newer, "newer treadle"), (lambda path: path.write_bytes(b"x" * 9000), "damaged")],
)
def test_a_journal_that_cannot_be_read_is_named_and_left_alone(own_daemon, make, named):
    own_daemon.paths.prepare()
    make(path := Path(own_daemon.paths.data, "journal.db"))
    before = path.read_bytes()
    refused = own_daemon.cli("stdio")
    assert refused.returncode == 1 and named in refused.stderr and str(path) in refused.stderr
    assert "Traceback" not in refused.stderr and path.read_bytes() == before


def test_a_daemon_whose_home_was_deleted_leaves_the_next_one_alone(own_daemon):
    old = pid(own_daemon.connect())
    shutil.rmtree(own_daemon.paths.data)
    new = pid(own_daemon.connect())
    os.kill(old, signal.SIGINT)
    eventually(lambda: not alive(old))
    assert own_daemon.status()["pid"] == new
