"""JSON-RPC and the lifecycle of a connection."""

import json
import socket
import subprocess

import pytest

from support.client import Client, RpcError
from support.daemon import TREADLE
from support.docs import ROOT, block
from support.model import Pause
from treadle.protocol import reference


def refusal(client, line):
    client.sock.sendall(line + b"\n")
    return json.loads(client._lines.readline())


@pytest.mark.parametrize(
    ("line", "id", "code"),
    [
        (b"{nope", None, -32700),
        (b'{"a": "\xff"}', None, -32700),
        (b"[" * 100_000, None, -32700),
        (b'[{"jsonrpc": "2.0", "id": 1, "method": "session/list"}]', None, -32600),
        (b'{"id": 7, "method": "session/list"}', 7, -32600),
        (b'{"jsonrpc": "2.0", "id": 7}', 7, -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "session/list"}', None, -32600),
        (b'{"jsonrpc": "2.0", "id": 0, "method": "no/such"}', 0, -32601),
        (b'{"jsonrpc": "2.0", "id": "x", "method": "session/list", "params": [1]}', "x", -32602),
        (b'{"jsonrpc": "2.0", "id": 7, "method": "initialize", "params": {}}', 7, -32600),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_is_refused_and_the_connection_goes_on(client, line, id, code):
    answer = refusal(client, line)
    assert (answer["id"], answer["error"]["code"]) == (id, code)
    assert client.request("daemon/status")["pid"]


def test_params_may_be_left_out(client):
    line = b'{"jsonrpc": "2.0", "id": 9, "method": "daemon/status"}'
    assert refusal(client, line)["result"]["version"]


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({}, "cwd"),
        ({"cwd": "relative"}, "absolute"),
        ({"cwd": "/no/such/folder"}, "not a folder"),
        ({"cwd": "/a\0b"}, "not a folder"),
        ({"cwd": "/", "mode": "wild"}, "mode"),
        ({"cwd": "/", "modle": "x"}, "modle: Unknown name"),
        ({"cwd": "/", "rules": {"deny": ["bash(rm"]}}, "bash(rm"),
        ({"cwd": "/", "plugins": ["/no/such.py"]}, "such.py"),
    ],
)
def test_invalid_params_name_the_cause(client, params, named):
    with pytest.raises(RpcError) as refused:
        client.request("session/new", **params)
    assert refused.value.code == -32602
    assert named in str(refused.value)


def test_keys_that_are_not_identifiers_arrive_unchanged(session):
    arguments = {"continue": 1, "_meta": {"jsonrpc": "2.0"}, "file-path": "a"}
    session.request("tools/call", name="read", arguments=arguments)
    assert session.client.until("tool/started")["arguments"] == arguments


def test_lifecycle(daemon):
    client = daemon.connect(initialize=False)
    with pytest.raises(RpcError, match="initialize"):
        client.request("session/list")
    with pytest.raises(RpcError, match=r"initializationOptions\.env"):
        client.request("initialize", capabilities={}, initializationOptions={"env": 7})
    assert client.request("initialize", capabilities={})["serverInfo"]["name"] == "treadle"
    assert client.request("shutdown") is None
    with pytest.raises(RpcError, match="shut down"):
        client.request("session/list")
    client.notify("exit")
    with pytest.raises(ConnectionError):
        client.read()
    assert daemon.status()


def test_cancelling_a_wait_leaves_the_run_and_shutdown_leaves_a_wait(session, model):
    model.script(["one ", pause := Pause(), "two"])
    client, run_id = session.client, session.start()
    first, second = (client.send("run/wait", sessionId=session.id, runId=run_id) for _ in "12")
    client.notify("$/cancelRequest", id=first)
    with pytest.raises(RpcError) as refused:
        client.result(first)
    assert refused.value.code == -32800
    client.request("shutdown")
    pause.release()
    assert client.result(second)["reply"] == "one two"


def test_answers_go_to_the_connection_that_asked(daemon, workspace):
    clients = [daemon.connect() for _ in range(8)]
    sessions = [client.session(workspace) for client in clients]
    asked = [s.client.send("session/attach", sessionId=s.id) for s in sessions]
    assert all(c.result(id)["state"] == "idle" for c, id in zip(clients, asked, strict=True))
    assert len({session.id for session in sessions}) == 8


def test_a_bare_socket_brings_its_environment_in_initialize(daemon, client, model, workspace):
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(daemon.paths.socket)
    bare = Client(sock)
    bare.request("initialize", capabilities={}, initializationOptions={"env": model.env})
    assert bare.session(workspace).run()["reply"] == "Done."
    bare.close()


def test_an_address_in_initialize_does_not_get_the_relays_key(daemon, model, workspace):
    client = daemon.connect(initialize=False, OPENAI_BASE_URL=None)
    options = {"env": {"OPENAI_BASE_URL": model.url}}
    client.request("initialize", capabilities={}, initializationOptions=options)
    assert client.session(workspace).run()["status"] == "success"
    assert model.headers[0]["Authorization"] is None


def test_a_large_message_is_served(session, workspace):
    assert not session.call("write", path="big.txt", content="x" * 3_000_000)["isError"]
    assert (workspace / "big.txt").stat().st_size == 3_000_000


def test_a_message_past_the_limit_is_refused_by_name(daemon):
    client = daemon.connect(initialize=False)
    client.sock.sendall(b"Content-Length: 9999999999\r\n\r\n")
    assert b"larger than the limit" in client._lines.read()


def test_the_relay_works_on_files_and_exits_as_lsp_says(daemon, tmp_path):
    messages = [("initialize", {"capabilities": {}}), ("tools/list", {})]
    lines = [{"jsonrpc": "2.0", "id": m, "method": m, "params": p} for m, p in messages]
    (tmp_path / "in").write_text("".join(json.dumps(line) + "\n" for line in lines))
    with open(tmp_path / "in") as stdin, open(tmp_path / "out", "w") as stdout:
        ended = subprocess.run([TREADLE, "stdio"], stdin=stdin, stdout=stdout, env=daemon.env)
    answers = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert (ended.returncode, [answer["id"] for answer in answers]) == (
        0,
        ["initialize", "tools/list"],
    )
    assert daemon.cli("stdio", input='{"jsonrpc": "2.0", "method": "exit"}\n').returncode == 1


def test_the_relay_works_on_one_socket_as_sshd_may_give_it(daemon):
    ours, theirs = socket.socketpair()
    with theirs:
        relay = subprocess.Popen([TREADLE, "stdio"], stdin=theirs, stdout=theirs, env=daemon.env)
    client = Client(ours)
    client.request("initialize", capabilities={})
    assert client.request("tools/list")["tools"]
    client.close()
    assert relay.wait() == 0


def test_the_example_in_the_docs(daemon):
    script = block("docs/protocol.md", "sh", "treadle stdio")
    ran = subprocess.run(["sh", "-c", script], env=daemon.env, cwd=daemon.cwd, capture_output=True)
    assert "alpha" in json.loads(ran.stdout.splitlines()[-1])["result"]["content"][0]["text"]


def test_the_reference_has_not_drifted():
    page = (ROOT / "docs/reference.md").read_text()
    assert page == reference.page(), "python -m treadle.protocol.reference > docs/reference.md"


def test_a_message_of_too_many_values_is_refused_but_not_one_of_many_commas(client):
    with pytest.raises(RpcError, match="1,000,000 values"):
        client.request("session/list", cwd=[0] * 1_000_001)
    client.notify("unknown", text='\\",' * 1_000_001)
    client.request("daemon/status")
    assert None not in client._responses
