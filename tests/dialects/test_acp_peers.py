"""`treadle acp` under ACP's own clients, started as the docs say."""

import json
import subprocess

import acp
import pytest
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock

from dialects.editor import Traffic
from support import docs
from support.model import PATIENCE, call

PAGE = "docs/acp-and-mcp.md"
SNIPPETS = [json.loads(text) for text in docs.blocks(PAGE, "json") if "agent_servers" in text]


class Agreeable:
    def __init__(self):
        self.updates = []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, options, **_):
        outcome = AllowedOutcome(outcome="selected", option_id=options[0].option_id)
        return RequestPermissionResponse(outcome=outcome)


@pytest.mark.anyio
@pytest.mark.parametrize("snippet", SNIPPETS, ids=["zed", "jetbrains"])
async def test_the_official_sdk(daemon, model, workspace, snippet, caplog):
    model.script(call("bash", command="touch made"), "All done.")
    entry, editor, traffic = snippet["agent_servers"]["treadle"], Agreeable(), Traffic()
    messages = []
    async with acp.spawn_agent_process(
        editor, entry["command"], *entry["args"], env=daemon.env, observers=[messages.append]
    ) as (agent, _):
        assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
        where = {"cwd": str(workspace), "mcp_servers": []}
        id = (await agent.new_session(**where)).session_id
        result = await agent.prompt(session_id=id, prompt=[TextContentBlock(text="Go.")])
        await agent.set_config_option(session_id=id, config_id="mode", value="restrictive")
        await agent.close_session(session_id=id)
        assert (await agent.list_sessions(cwd=str(workspace))).sessions[0].session_id == id
        loaded = await agent.load_session(session_id=id, **where)
    assert result.stop_reason == "end_turn" and (workspace / "made").exists()
    assert loaded.modes.current_mode_id == "restrictive"
    said = [u.content.text for u in editor.updates if u.session_update == "agent_message_chunk"]
    assert "".join(said) == "All done." * 2
    for seen in messages:
        traffic.check(seen.message, "client" if seen.direction == "outgoing" else "agent")
    assert messages and not caplog.records


def shell(daemon, script):
    done = subprocess.run(
        ["sh", "-ec", script],
        env=daemon.env,
        cwd=daemon.cwd,
        input="",
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.peers
def test_acpx_runs_a_prompt(daemon, model, workspace):
    edit = call("edit", path="a.txt", old="alpha", new="omega")
    model.script(edit, call("bash", command="cp a.txt made"), "All done.")
    done = shell(daemon, docs.block(PAGE, "sh", "acpx"))
    print(done.stdout, done.stderr)
    assert "All done." in done.stdout and "rror" not in done.stdout + done.stderr
    assert (workspace / "made").read_text() == "omega\n"


@pytest.mark.peers
def test_acpx_keeps_a_session_and_picks_a_model(daemon, model):
    daemon.write("config.toml", '[models."openai/other"]')
    acpx = "acpx --agent 'treadle acp' --ttl 60"
    shell(daemon, f"{acpx} --model openai/other sessions new")
    try:
        shell(daemon, f"{acpx} prompt 'Remember this'; {acpx} set-mode restrictive")
        shell(daemon, f"{acpx} prompt 'And now?'")
    finally:
        shell(daemon, f"{acpx} sessions close")
    assert "Remember this" in json.dumps(model.requests[1])
    assert [request["model"] for request in model.requests] == ["other"] * 2
