"""The MCP client."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.helpers import info, notice, notices, results
from support.client import text
from support.daemon import alive, eventually
from support.docs import block
from support.model import call
from treadle.plugins.tools import bounded, mcp_name
from treadle.protocol.content import Image, ToolResult

PEER = [sys.executable, str(Path(__file__).with_name("mcp_peer.py"))]
PAGE = "docs/plugins.md"
# server-everything has no option for its address, and would listen on every interface.
ON_LOOPBACK = """
const { prototype } = require("net").Server, { listen } = prototype;
prototype.listen = function (port, then) { return listen.call(this, port, "127.0.0.1", then); };
"""


def configure(daemon, **servers):
    daemon.write("mcp.json", "\ufeff" + json.dumps({"mcpServers": servers}))


def tools(session):
    return [tool["name"] for tool in session.request("tools/list")["tools"]]


def test_a_stdio_servers_tools_from_start_to_restart(plugin, daemon, model, workspace):
    env = {"GIVEN": "${MINE}/${ABSENT:-else}"}
    configure(daemon, peer={"type": "stdio", "command": PEER[0], "args": PEER[1:], "env": env})
    client = daemon.connect(MINE="mine")
    session = client.session(workspace)
    eventually(lambda: "mcp__peer__add" in tools(session))

    model.script([call("mcp__peer__add", a="x", b=1), call("mcp__peer__add", a=2, b=3)], "Done.")
    run_id = session.start()
    assert session.answer("allow-once")["arguments"] == {"a": 2, "b": 3}
    session.wait(run_id)
    invalid, added = results(client)
    assert "Invalid arguments" in text(invalid) and text(added) == "5"

    session.request("session/configure", mode="yolo")
    get = mcp_name("peer", "env.get")
    seen = [text(session.call(get, name=name)) for name in ("GIVEN", "MINE", "OPENAI_API_KEY")]
    assert seen == ["mine/else", "unset", "unset"]

    assert text(session.call("mcp__peer__root")) == workspace.as_uri()

    session.call("mcp__peer__grow")
    eventually(lambda: "mcp__peer__late" in tools(session))
    plugin("bridge", "def on_prompt(_, h): h.notify(h.call_tool('mcp__peer__late').output)")
    session.run()
    assert notice(client) == "I am new."

    died = session.call("mcp__peer__die")
    assert died["isError"] and "MCP server peer" in text(died)
    assert text(session.call("mcp__peer__add", a=1, b=1)) == "2"

    pid = info(client, "peer")["pid"]
    configure(daemon, peer={"command": PEER[0], "disabled": True})
    assert "mcp__peer__add" not in tools(session)
    eventually(lambda: not alive(pid))


def test_only_a_workspaces_own_servers_start_in_it_unasked(daemon, client, workspace):
    def where(name, **more):
        return {"command": "sh", "args": ["-c", f"pwd >${{workspaceFolder}}/{name}"], **more}

    def toml(name):
        return f"[mcp_servers.{name}]\ncommand = 'sh'\nargs = {where(name)['args']}"

    (own := workspace / ".treadle").mkdir()
    configure(daemon, user_json=where("user_json"), asked=where("asked", cwd=".treadle"))
    daemon.write("config.toml", toml("user_toml"))
    (own / "mcp.json").write_text(json.dumps({"mcpServers": {"own_json": where("own_json")}}))
    (own / "config.toml").write_text(toml("own_toml"))
    client.request("workspace/trust", action="grant")
    client.session(workspace).run()
    aside = Path(daemon.paths.data, "mcp-servers")
    expected = {"user_json": aside, "user_toml": aside, "asked": own}
    for name, folder in (expected | {"own_json": workspace, "own_toml": workspace}).items():
        assert (workspace / name).read_text() == f"{folder}\n"


def test_an_acp_clients_server_is_its_own_sessions_alone(daemon, model, session, workspace):
    editor = daemon.connect("acp")
    editor.request("initialize", protocolVersion=1, clientCapabilities={})
    server = {"name": "guest", "command": PEER[0], "args": PEER[1:], "env": []}
    opened = editor.request("session/new", cwd=str(workspace), mcpServers=[server])

    def offered():
        prompt = [{"type": "text", "text": "Go."}]
        editor.request("session/prompt", sessionId=opened["sessionId"], prompt=prompt)
        return "mcp__guest__add" in str(model.requests[-1]["tools"])

    eventually(offered)
    assert "mcp__guest__add" not in tools(session)


@contextlib.contextmanager
def running(*argv, **options):
    with subprocess.Popen(argv, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_an_http_server_as_in_the_docs(daemon, workspace):
    daemon.write("mcp.json", block(PAGE, "json", "mcpServers"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        client = daemon.connect(TRACKER_URL=url, TRACKER_TOKEN="t0ken")
        session = client.session(workspace, mode="yolo")
        with running(*PEER, str(listener.fileno()), pass_fds=[listener.fileno()]):
            listener.close()
            eventually(lambda: "mcp__tracker__header" in tools(session))
            assert (
                text(session.call("mcp__tracker__header", name="authorization")) == "Bearer t0ken"
            )
            session.call("mcp__tracker__grow")
            eventually(lambda: "mcp__tracker__late" in tools(session))
            assert "MCP server tracker" in text(session.call("mcp__tracker__die"))
    assert session.run()["status"] == "success"


def test_dead_and_slow_servers_are_named_and_the_run_goes_on(daemon, workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(
            daemon,
            absent={"command": "no-such-program"},
            crashing={"command": "sh", "args": ["-c", "echo bad token >&2; exit 2"]},
            empty={},
            refusing={"url": f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/?k=hunter2"},
            slow={"command": "sleep", "args": ["600"]},
            unset={"command": "${OPENAI_API_KEY}"},
        )
        client = daemon.connect(TREADLE_HOOK_TIMEOUT=0.5)
        assert client.session(workspace).run()["status"] == "success"
        assert [text.split()[2] for text in notices(client)][:6] == [
            "absent", "crashing", "empty", "refusing", "slow", "unset",
        ]  # fmt: skip
        eventually(lambda: "status 2: bad token" in info(client, "crashing").get("lastError", ""))
        listed = client.request("plugins/list")["plugins"]
        assert "hunter2" not in str([listed, client.events])
        assert "${OPENAI_API_KEY}, which is not set" in listed[-1]["lastError"]
        assert listed[-2]["state"] == "starting"


def test_a_broken_mcp_json_is_named(daemon, client, session):
    path = daemon.write("mcp.json", '{"mcpServers": {"a": {"args": "x"}}}')
    outcome = session.run()
    assert outcome["reason"] == "bad-config" and f"{path}: mcpServers.a.args" in outcome["message"]
    assert str(path) in client.request("plugins/list")["plugins"][0]["lastError"]


def test_the_sdk_is_not_imported_without_a_server():
    code = "import sys, treadle.plugins.host; print({'mcp', 'jsonschema_rs'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@given(st.sets(st.tuples(*[st.text("a_.é", min_size=1, max_size=3) | st.text(min_size=30)] * 2)))
def test_names_suit_every_provider_and_stay_apart(pairs):
    names = {mcp_name(server, tool) for server, tool in pairs}
    assert len(names) == len(pairs)
    assert all(re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name) for name in names)


def test_images_that_providers_refuse_are_left_out():
    png, svg = Image(data="AA==", mime_type="image/png"), Image(data="AA==", mime_type="image/svg")
    result = bounded(
        ToolResult(content=[png, svg, png.model_copy(update={"data": "A" * 6_000_000})])
    )
    assert result.content[1:] == [png] and result.text.count("left out") == 2


@pytest.mark.peers
def test_server_everything_on_stdio_as_in_the_docs(daemon, client, workspace):
    daemon.write("config.toml", block(PAGE, "toml", "[mcp_servers.everything]"))
    check_everything(client.session(workspace, mode="yolo"))


@pytest.mark.peers
def test_server_everything_on_http(daemon, client, workspace, tmp_path):
    (preload := tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    configure(daemon, everything={"type": "http", "url": f"http://127.0.0.1:{port}/mcp"})
    session = client.session(workspace, mode="yolo")
    env = daemon.base_env | {"PORT": str(port), "NODE_OPTIONS": f'--require "{preload}"'}
    for _ in range(2):  # the second has never heard of our session
        with running("mcp-server-everything", "streamableHttp", env=env, stderr=-1) as server:
            while b"listening" not in (line := server.stderr.readline()):
                assert line
            check_everything(session)


def check_everything(session):
    def use(name, **arguments):
        return session.call(f"mcp__everything__{name}", **arguments)

    eventually(
        lambda: "mcp__everything__echo" in tools(session) and not use("echo", message="")["isError"]
    )
    assert text(use("echo", message="héllo")) == "Echo: héllo"
    assert "image" in [part["type"] for part in use("get-tiny-image")["content"]]
    assert "temperature" in use("get-structured-content", location="Chicago")["structuredContent"]
    assert "demo://" in text(use("get-resource-links", count=1))
    assert "demo://" in text(use("get-resource-reference"))
    eventually(lambda: "mcp__everything__get-roots-list" in tools(session))
    assert "/work\n" in text(use("get-roots-list"))
