"""Settings, their order, and workspace trust."""

import tomllib

import pytest

from support.client import RpcError
from support.docs import blocks
from support.model import call
from treadle.config.schema import Config


def configure(workspace, text):
    (workspace / ".treadle").mkdir(exist_ok=True)
    (workspace / ".treadle/config.toml").write_text(text)


def test_flags_then_environment_then_workspace_then_user(daemon, workspace, model):
    def used(client, **params):
        assert client.session(workspace).run(**params)["status"] == "success"
        return model.requests[-1]["model"]

    bare = daemon.connect(TREADLE_MODEL=None)
    daemon.write("config.toml", 'model = "openai/user"')
    configure(workspace, 'model = "openai/workspace"')
    assert used(bare) == "user"
    assert "treadle trust" in bare.until("session/notice")["message"]
    bare.request("workspace/trust", action="grant")
    assert used(bare) == "workspace"
    assert used(daemon.connect()) == "test"
    assert used(daemon.connect(), model="openai/flag") == "flag"


def test_deny_rules_add_up(daemon, client, workspace, model):
    daemon.write("config.toml", 'rules.deny = ["bash(touch a)"]')
    configure(workspace, '[rules]\ndeny = ["bash(touch b)"]\nallow = ["bash"]')
    client.request("workspace/trust", action="grant")
    model.script([call("bash", command=f"touch {name}") for name in "abcde"], "Done.")
    session = client.session(workspace, rules={"deny": ["bash(touch c)"]})
    assert session.run(rules={"deny": ["bash(touch d)"]})["changedFiles"] == ["e"]


def test_a_change_to_trusted_files_fails_runs_until_trusted_again(session, workspace):
    client = session.client
    configure(workspace, "max_turns = 5")
    shown = client.request("workspace/trust")
    assert (shown["state"], shown["files"]) == ("untrusted", [".treadle/config.toml"])
    configure(workspace, "max_turns = 6")
    with pytest.raises(RpcError, match="changed while"):
        client.request("workspace/trust", action="grant", digest=shown["digest"])
    client.request("workspace/trust", action="grant")
    (workspace / ".treadle/config.toml").unlink()  # its rules must not go missing unseen
    assert session.run()["reason"] == "untrusted"
    assert client.request("workspace/trust", action="revoke")["state"] == "empty"
    assert session.run()["status"] == "success"


def test_a_workspace_cannot_choose_yolo(session, workspace):
    configure(workspace, 'mode = "YOLO"')
    session.client.request("workspace/trust", action="grant")
    assert "cannot choose yolo" in session.run()["message"]


@pytest.mark.parametrize(
    ("config", "env", "named"),
    [
        ("model = ", {}, "not valid TOML"),
        ("modle = 'x'", {}, "modle: Unknown name"),
        ("[providers.x]\napi_key = 'sk-secret'", {}, "providers.x.api_key"),
        ("rules.deny = ['bash(']", {}, "bash("),
        ("", {"TREADLE_MAX_TURNS": "many"}, "TREADLE_MAX_TURNS"),
        ("", {"TREADLE_MODE": "wild"}, "TREADLE_MODE"),
    ],
)
def test_bad_config_is_named(daemon, workspace, config, env, named):
    daemon.write("config.toml", config)
    client = daemon.connect(**env)
    outcome = client.session(workspace).run()
    assert (outcome["status"], outcome["reason"]) == ("failed", "bad-config")
    assert named in outcome["message"] and "sk-secret" not in outcome["message"]
    assert any(named in check["detail"] for check in client.request("daemon/doctor")["checks"])


def test_config_as_windows_saves_it(daemon, session):
    (daemon.home / "config.toml").write_bytes(b'\xef\xbb\xbf\r\nmode = "Restrictive"\r\n\r\n')
    assert session.request("session/attach")["mode"] == "restrictive"


def test_a_workspace_with_spaces_accents_and_a_link(client, tmp_path, model):
    (real := tmp_path.resolve() / "mon projet é").mkdir()
    (tmp_path / "link").symlink_to(real)
    model.script(call("write", path="ü b.txt", content="x"), "Done.")
    session = client.session(tmp_path / "link")
    assert session.run(onAsk="deny")["changedFiles"] == ["ü b.txt"]
    assert client.request("session/list", cwd=str(tmp_path / "link"))["sessions"][0]["cwd"] == str(
        real
    )


def test_the_examples_in_the_docs_are_valid():
    examples = blocks("docs/configuration.md", "toml")
    assert examples and all(Config.model_validate(tomllib.loads(text)) for text in examples)


def test_a_config_link_that_dangles_does_not_drop_its_rules(daemon, session):
    (daemon.home / "config.toml").symlink_to("moved.toml")
    outcome = session.run()
    assert outcome["reason"] == "bad-config" and "link" in outcome["message"]


def test_config_nested_without_end_is_named(daemon, session):
    daemon.write("config.toml", "a = " + "[" * 5000)
    assert session.run()["reason"] == "bad-config"


def test_an_untrusted_folder_is_not_even_read(session, workspace):
    (workspace / ".treadle/plugins").mkdir(parents=True)
    with (workspace / ".treadle/plugins/vast").open("wb") as sparse:
        sparse.truncate(2**38)
    assert session.run()["status"] == "success"
    assert "treadle trust" in session.client.until("session/notice")["message"]
