"""`treadle mcp`, through the official SDK in both eras, and on the wire."""

import json

import mcp
import pytest

from support import docs
from support.client import RpcError, text
from support.model import PATIENCE, Pause, Raw, call

META = "io.modelcontextprotocol/"
STATELESS = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
PLUGIN = """
from treadle_client.kit import tool

@tool
def shout(words: str) -> str:
    return words.upper()
"""


@pytest.fixture
def host(daemon):
    client = daemon.connect("mcp")
    about = {"name": "test", "version": "1"}
    client.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about)
    client.notify("notifications/initialized")
    return client


def use(host, name, **arguments):
    return host.request("tools/call", name=name, arguments=arguments)


@pytest.mark.anyio
@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_the_official_sdk(daemon, model, workspace, mode, version):
    daemon.write("plugins/shout.py", PLUGIN)
    daemon.write("config.toml", 'rules.allow = ["shout"]')
    model.script(call("edit", path="a.txt", old="alpha", new="omega"), "Edited.")
    snippet = json.loads(docs.block("docs/acp-and-mcp.md", "json", "mcpServers"))
    server = mcp.StdioServerParameters(
        **snippet["mcpServers"]["treadle"], env=daemon.env, cwd=workspace
    )
    progress = []

    async def note(count, total, message):
        progress.append((count, message))

    async with mcp.Client(server, mode=mode) as client:
        assert (client.protocol_version, client.server_info.name) == (version, "treadle")
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"read", "bash", "shout", "run_agent"} <= tools.keys()
        assert tools["read"].annotations.read_only_hint
        assert "alpha" in (await client.call_tool("read", {"path": "a.txt"})).content[0].text
        assert (await client.call_tool("shout", {"words": "hi"})).content[0].text == "HI"
        assert (await client.call_tool("read", {"path": 1})).is_error
        result = await client.call_tool("run_agent", {"prompt": "Go."}, progress_callback=note)
    assert result.structured_content["changedFiles"] == ["a.txt"] and not result.is_error
    assert result.content[0].text.startswith("Edited.\n\nChanged files: a.txt\nsessionId: ")
    counts, messages = zip(*progress, strict=True)
    assert "Edit a.txt" in messages and list(counts) == sorted(set(counts))


def test_what_would_ask_is_denied(host, model, workspace):
    assert use(host, "bash", command="touch made")["isError"]
    model.script(call("bash", command="touch made"), "I could not.")
    assert "Denied: bash(" in text(use(host, "run_agent", prompt="Go."))
    assert not (workspace / "made").exists()


def test_the_agent_goes_on_in_a_session_that_others_can_see(host, client, model):
    session = use(host, "run_agent", prompt="Remember this")["structuredContent"]["sessionId"]
    use(host, "run_agent", prompt="And now?", sessionId=session)
    assert "Remember this" in json.dumps(model.requests[1])
    client.request("session/attach", sessionId=session)
    assert len(client.seen("run/ended")) == 2


def test_the_calling_model_cannot_widen_its_rights(host, client, model, workspace):
    model.script(call("bash", command="touch made"), "Done.")
    elsewhere, yolo = client.session(workspace.parent), client.session(workspace, mode="yolo")
    for more in ({"mode": "yolo"}, {"sessionId": elsewhere.id}, {"sessionId": "nope"}):
        assert use(host, "run_agent", prompt="Go.", **more)["isError"]
    assert use(host, "run_agent", prompt="Go.", sessionId=yolo.id)["structuredContent"]["denied"]
    assert not (workspace / "made").exists()


def test_failures_are_results_but_an_unknown_tool_is_an_error(daemon, host, model):
    model.script(Raw(['{"error": {"message": "That key is revoked"}}'], status=401))
    result = use(host, "run_agent", prompt="Go.")
    assert result["isError"] and "That key is revoked" in text(result)
    with pytest.raises(RpcError, match="Unknown tool") as refusal:
        use(host, "nothing")
    assert refusal.value.code == -32602
    daemon.write("config.toml", "mode = ")
    assert "not valid TOML" in text(use(host, "read", path="a.txt"))


@pytest.mark.parametrize("how", ["cancel", "leave"])
def test_a_cancelled_call_stops_its_run_and_gets_no_answer(host, model, how):
    model.script(pause := Pause())
    id = host.send("tools/call", name="run_agent", arguments={"prompt": "Go."})
    assert pause.reached.wait(PATIENCE)
    host.notify("notifications/cancelled", requestId=id) if how == "cancel" else host.close()
    assert pause.hung_up.wait(PATIENCE)
    if how == "cancel":
        assert host.request("ping") == {} and id not in host._responses


def test_versions(daemon):
    client = daemon.connect("mcp")
    for meta in ({}, {f"{META}protocolVersion": "2026-07-28"}):
        with pytest.raises(RpcError, match="_meta") as refusal:
            client.request("tools/list", _meta=meta)
        assert refusal.value.code == -32602
    id = client.send("tools/list", _meta=STATELESS | {f"{META}protocolVersion": "1900-01-01"})
    client.read()
    error = client._responses[id]["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "1900-01-01")
    assert "2026-07-28" in error["data"]["supported"]
    assert client.request("tools/list", _meta=STATELESS)["resultType"] == "complete"
    for asked, agreed in (("2025-06-18", "2025-06-18"), ("1900-01-01", "2025-11-25")):
        assert client.request("initialize", protocolVersion=asked)["protocolVersion"] == agreed
    assert client.request("tools/list").keys() == {"tools"}


def test_new_tools_are_announced_to_those_who_listen(daemon, host):
    stateless = daemon.connect("mcp")
    wanted = {"toolsListChanged": True, "promptsListChanged": True}
    id = stateless.send("subscriptions/listen", notifications=wanted, _meta=STATELESS)
    agreed = stateless.until("notifications/subscriptions/acknowledged")
    assert agreed["notifications"] == {"toolsListChanged": True}
    host.request("tools/list")
    stateless.request("tools/list", _meta=STATELESS)
    use(host, "read", path="a.txt")
    assert host.events == []

    daemon.write("plugins/shout.py", PLUGIN)
    use(host, "read", path="a.txt")
    stateless.request("tools/call", name="read", arguments={"path": "a.txt"}, _meta=STATELESS)
    assert host.events == [{"method": "notifications/tools/list_changed"}]
    changed = stateless.until("notifications/tools/list_changed")
    assert changed["_meta"] == agreed["_meta"] == {f"{META}subscriptionId": id}
