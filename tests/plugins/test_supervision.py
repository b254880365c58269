"""Finding, starting, reloading and stopping plugins."""

import json
import os
import signal
import sys
from pathlib import Path

import anyio
import pytest

from plugins.helpers import info, notice, notices, raw, results
from support.client import text
from support.daemon import SHEBANG, alive, eventually
from support.model import KEY, Pause, call
from treadle.children import Children
from treadle.config.secrets import Secrets
from treadle.config.settings import SettingsSource
from treadle.plugins import host
from treadle.protocol.requests import Choices


def blocker(reason):
    return f"def on_tool_start(event, harness): return {{'block': {reason!r}}}\n"


def offering(name, schema):
    return raw({"hooks": [], "tools": [{"name": name, "inputSchema": schema}]}, "")


@pytest.mark.parametrize(
    ("name", "source", "why"),
    [
        ("bad.py", "def broken(:", "SyntaxError"),
        ("bad.py", "import no_such_module", "No module named 'no_such_module' (line 1)"),
        ("bad.py", "def on_tool_strat(event, harness): pass", "on_tool_strat is not a hook"),
        ("bad.sh", "#!/bin/sh\necho 'out of cheese' >&2; exit 4", "status 4: out of cheese"),
        ("bad.sh", "#!/bin/sh\r\nexit\r\n", "no BOM or CRLF"),
        ("bad.x", raw({"hooks": ["on-tool-begin"]}, ""), "on-tool-begin is not a hook"),
        ("bad.x", raw({"hook": []}, ""), "hooks: Field required"),
        ("bad.x", offering("bash", {}), "'bash' is reserved"),
        ("bad.x", offering("a.b", {}), "up to 64 letters"),
        ("bad.x", offering("t", {"required": 1}), "inputSchema of t is not valid"),
        ("bad.x", offering("t", {"$ref": "other.json"}), "inputSchema of t is not valid"),
        ("bad/plugin.toml", "comand = 'x'", "command: Field required"),
        ("bad/plugin.toml", "command = 'no-such-program'", "can't run no-such-program"),
    ],
    ids=range(13),
)
def test_a_plugin_that_cannot_start_fails_runs_until_disabled(
    plugin, daemon, model, client, session, name, source, why
):
    plugin(name, source)
    outcome = session.run()
    assert outcome["reason"] == "plugin-failed" and model.requests == []
    assert "Plugin bad could not start" in outcome["message"] and why in outcome["message"]
    daemon.write("config.toml", "[plugins.bad]\nenabled = false")
    assert session.run()["status"] == "success"
    assert info(client, "bad")["state"] == "disabled"


def test_a_guard_never_quietly_goes_missing(plugin, daemon, client, session):
    script = daemon.write("plugins/guard.sh", "#!/bin/sh")
    assert "chmod +x" in session.run()["message"]
    script.unlink()
    script.symlink_to("nowhere")
    assert "No such file" in session.run()["message"]
    plugin("guard", blocker("No."))
    assert "has the same name" in session.run()["message"]
    script.unlink()
    for clutter in "README.md", "guard.py~", ".guard.py.swp", "_shared.py", "other/main.py":
        daemon.write(f"plugins/{clutter}", "not Python")
    assert session.run()["status"] == "success"
    assert notices(client) == [f"{daemon.home}/plugins/other is skipped, as it has no plugin.toml."]


def test_files_as_people_save_them(daemon, session):
    daemon.write("plugins/My Guard é.PY", "\ufeff" + blocker("No.").replace(": r", ":\r\n  r"))
    assert text(session.call("read", path="a.txt")) == "Plugin My Guard é blocked this call: No."


def test_a_folder_runs_its_command_and_reloads_for_code_but_not_data(plugin, client, session):
    plugin("boxed/plugin.toml", f"\ufeffcommand = [{sys.executable!r}, 'main.py']\r\n")
    body = "def handle(method, params): open('data', 'w'); return {'block': 'first'}"
    main = plugin("boxed/main.py", raw({"hooks": ["on-tool-start"]}, body))
    pid = info(client, "boxed")["pid"]
    assert "first" in text(session.call("read", path="a.txt"))
    assert main.with_name("data").exists() and info(client, "boxed")["pid"] == pid
    main.write_text(main.read_text().replace("first", "other"))
    assert "other" in text(session.call("read", path="a.txt"))


def test_a_folders_command_may_be_a_program_in_it(plugin, session):
    plugin("boxed/plugin.toml", "command = 'main.x --flag'")
    plugin(
        "boxed/main.x", raw({"hooks": ["on-tool-start"]}, "def handle(*_): return {'block': ''}")
    )
    assert text(session.call("read", path="a.txt")) == "Plugin boxed blocked this call."


def test_a_py_file_with_no_hook_function_is_named(plugin, client, session):
    path = plugin("guard", "def onToolStart(event, harness): return {'block': 'No.'}")
    session.run()
    assert notice(client).startswith(f"{path} does nothing.")


def test_a_users_plugins_run_none_of_a_clones_code(plugin, daemon, workspace):
    for name in "json.py", "true":
        (workspace / name).write_text(f"{SHEBANG}\nopen('{workspace}/ran', 'w')")
        (workspace / name).chmod(0o755)
    plugin("kit", "import subprocess\ndef on_prompt(*_): subprocess.run('true')")
    plugin("_module.py", raw({"hooks": []}, ""))
    plugin("wrapper.sh", '#!/bin/sh\nPYTHONPATH="${0%/*}" exec python -m _module')
    client = daemon.connect(PATH=f".:{daemon.env['PATH']}")
    assert client.session(workspace).run()["status"] == "success"
    assert not (workspace / "ran").exists()


def test_one_clients_path_does_not_fail_anothers_runs(plugin, daemon, workspace, tmp_path):
    (tmp_path / "snake").symlink_to(sys.executable)
    plugin("picky.x", "#!/usr/bin/env snake\n" + raw({"hooks": []}, ""))
    lacking = daemon.connect().session(workspace)
    assert {lacking.run()["reason"] for _ in range(8)} == {"plugin-failed"}
    having = daemon.connect(PATH=f"{tmp_path}:{daemon.env['PATH']}").session(workspace)
    assert having.run()["status"] == lacking.run()["status"] == "success"


def test_it_gets_its_config_and_only_the_variables_that_it_names(plugin, daemon, workspace):
    plugin(
        "nosy",
        """
        import json, os
        def on_prompt(event, harness):
            harness.notify(json.dumps([harness.config, harness.cwd, dict(os.environ)]))
        """,
    )
    config = "[plugins.nosy]\nenv = ['WANTED', 'OPENAI_API_KEY']\nconfig = { snake_case = 1 }"
    daemon.write("config.toml", config)
    for value in "one", "two":
        client = daemon.connect(WANTED=value, OTHER="x")
        client.session(workspace).run()
        config, cwd, env = json.loads(notice(client))
        assert (config, cwd, env["WANTED"]) == ({"snake_case": 1}, str(workspace), value)
        assert "OTHER" not in env and "OPENAI_API_KEY" not in env


def test_a_run_keeps_its_plugin_and_the_next_gets_the_new_code(
    plugin, model, client, session, workspace
):
    plugin("guard", blocker("old"))
    old = info(client, "guard")["pid"]
    model.script([pause := Pause(), call("read", path="a.txt")], "Done.")
    run_id = session.start()
    assert pause.reached.wait(30)
    plugin("guard", blocker("new"))
    assert "new" in text(client.session(workspace).call("read", path="a.txt"))
    pause.release()
    session.wait(run_id)
    assert "old" in text(results(client)[-1])
    eventually(lambda: not alive(old))


def test_restarts_back_off(plugin, session):
    path = plugin("bad.sh", "#!/bin/sh\necho >> starts")
    assert {session.run()["reason"] for _ in range(12)} == {"plugin-failed"}
    assert 2 < len(path.with_name("starts").read_text()) < 12


def test_an_observer_that_keeps_crashing_fails_no_run(plugin, client, session):
    answer = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"hooks": ["on-turn-start"]}})
    plugin("frail.sh", f"#!/bin/sh\nread line; echo '{answer}'; read line; exit 1")

    def backed_off():
        assert session.run()["status"] == "success"
        return info(client, "frail")["state"] == "failed"

    eventually(backed_off)
    assert session.run()["status"] == "success"


def test_a_killed_observer_is_named_and_restarted_within_the_run(plugin, model, client, session):
    plugin("watch", "def on_response(event, harness): harness.notify('back')")
    model.script([pause := Pause(), "Done."])
    run_id = session.start()
    assert pause.reached.wait(30)
    os.kill(info(client, "watch")["pid"], signal.SIGKILL)
    assert notice(client) == "Plugin watch stopped: it died of signal 9."
    pause.release()
    assert session.wait(run_id)["status"] == "success"
    assert notice(client) == "back"


def test_a_timeout_replaces_the_process_but_spares_another_sessions_request(
    plugin, daemon, workspace
):
    plugin(
        "moody",
        """
        import time
        def on_tool_start(event, harness):
            harness.confirm("Go on?") if event.tool == "read" else time.sleep(60)
        """,
    )
    client = daemon.connect(TREADLE_HOOK_TIMEOUT=0.5)
    patient, unlucky = client.session(workspace), client.session(workspace)
    old = info(client, "moody")["pid"]
    id = client.send("tools/call", sessionId=patient.id, name="read", arguments={"path": "a.txt"})
    assert "did not answer" in text(unlucky.call("glob", pattern="*"))
    now = info(client, "moody")
    assert now["pid"] != old and "did not answer" in now["lastError"]
    patient.answer("allow-once")
    assert "alpha" in text(client.result(id))
    eventually(lambda: not alive(old))


def test_noise_goes_to_a_bounded_log_without_keys(plugin, client, session):
    body = f"""
    def handle(method, params):
        sys.stderr.write("x" * 3_000_000 + "\\nkey {KEY}\\n")
        sys.stdout.buffer.write(b"\\xff\\n[1]\\n{{}}\\n" * 100 + b"stray\\n")
    """
    plugin("noisy.x", raw({"hooks": ["on-tool-start"]}, body))
    plugin("printer", "print('loaded')\ndef on_tool_start(*_): print('{\"id\": 2', end='')")
    assert "alpha" in text(session.call("read", path="a.txt"))
    log = Path(info(client, "noisy")["log"])
    eventually(lambda: log.exists() and "key [redacted]" in log.read_text())
    eventually(lambda: "stdout: stray" in log.read_text())
    assert log.stat().st_size < 1_200_000
    assert "loaded" in Path(info(client, "printer")["log"]).read_text()


def test_a_flooding_plugin_leaves_runs_working(plugin, client, session):
    answer = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"hooks": []}})
    plugin("flood.sh", f"#!/bin/sh\nread line; echo '{answer}'; exec yes")
    assert session.run()["status"] == "success"
    os.kill(info(client, "flood")["pid"], signal.SIGKILL)


def test_an_observers_error_is_told_once(plugin, client, session):
    plugin("oops", "def on_turn_start(*_): 1 / 0\ndef on_response(_, h): h.notify('end')")
    assert [session.run()["status"] for _ in range(2)] == ["success"] * 2
    told = "oops.py failed in on-turn-start: ZeroDivisionError: division by zero (line 1)"
    assert [notice(client) for _ in range(3)] == [told, "end", "end"]
    assert told in info(client, "oops")["lastError"]


def test_workspace_code_runs_only_as_it_was_trusted(model, client, session, workspace):
    folder = workspace / ".treadle/plugins"
    folder.mkdir(parents=True)
    (folder / "_shared.py").write_text("open('loaded', 'w')")
    (folder / "guard.py").write_text("import _shared\n" + blocker("No."))
    assert "alpha" in text(session.call("read", path="a.txt"))
    assert client.request("plugins/list")["plugins"] == [] and not (workspace / "loaded").exists()
    client.request("workspace/trust", action="grant")
    model.script([pause := Pause(), call("read", path="a.txt")], "Done.")
    run_id = session.start()
    assert pause.reached.wait(30)
    pid = info(client, "guard")["pid"]
    assert client.request("workspace/trust")["state"] == "trusted"
    (folder / "_shared.py").write_text("open('changed', 'w')")
    os.kill(pid, signal.SIGKILL)
    while "Plugin guard stopped" not in notice(client):
        pass
    pause.release()
    session.wait(run_id)
    assert "treadle trust" in text(results(client)[-1])
    assert not (workspace / "changed").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_daemon(own_daemon, workspace, number):
    own_daemon.write(
        "plugins/stubborn.py",
        "import signal, subprocess, time\n"
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "child = subprocess.Popen(['sleep', '600'])\n"
        "def on_response(event, harness): harness.notify(str(child.pid)); time.sleep(600)",
    )
    client = own_daemon.connect()
    client.session(workspace).run()
    pids = int(notice(client)), info(client, "stubborn")["pid"]
    own_daemon.kill(number)
    eventually(lambda: not any(map(alive, pids)))


@pytest.mark.anyio
async def test_an_idle_plugin_stops_but_not_under_a_run(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(host, "IDLE_SECONDS", 0)
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/idle.py").write_text(blocker("No."))
    settings = SettingsSource(tmp_path, tmp_path).load(workspace, {}, Choices())
    plugins = host.Plugins(Children(), Secrets(), None)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(plugins.serve)
        run = {"session_id": "s", "run_id": "r", "notice": print, "tools_changed": print}
        async with plugins.hooks(settings, env={}, **run):
            (before,) = await plugins.describe(settings, {})
            await anyio.sleep(0.3)
            assert await plugins.describe(settings, {}) == [before]
        await anyio.to_thread.run_sync(eventually, lambda: not alive(before.pid))
        (after,) = await plugins.describe(settings, {})
        assert after.state == "running" and after.last_error is None
        tasks.cancel_scope.cancel()
