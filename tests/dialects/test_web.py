"""`treadle serve --listen`: the door, WebSocket and `POST /agent/chat`."""

import configparser
import contextlib
import json
import shutil
import socket
import stat
import subprocess

import anyio
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from dialects.remote import MANUAL, Listening, Remote
from support import docs
from support.client import Session, text
from support.daemon import Daemon, eventually
from support.model import PATIENCE, Model, Pause, Raw, call
from treadle.rpc.wire import HIGH_WATER, MAX_BACKLOG
from treadle.server.daemon import DRAIN_SECONDS
from treadle.server.web.chat import EventWire

PAGE = "https://app.example"


@pytest.fixture(scope="module")
def listening(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("web").resolve())
    with contextlib.closing(Model()) as model:
        daemon.env |= model.env
        with contextlib.closing(Listening(daemon, TREADLE_ORIGINS=f"{PAGE}/")) as web:
            web.model = model
            yield web


@pytest.fixture
def web(listening):
    listening.model.script("Done.")
    listening.model.requests.clear()
    env = dict(listening.daemon.env)
    yield listening
    listening.daemon.reset()
    listening.daemon.env = env
    eventually(lambda: listening.daemon.status()["connections"] == 1)


def reply(events):
    return "".join(event["delta"] for event in events if event["method"] == "message/update")


def test_it_binds_loopback_with_a_private_token(web):
    assert web.daemon.status()["listen"] == web.address and web.address.startswith("127.0.0.1:")
    assert stat.S_IMODE(web.token_file.stat().st_mode) == 0o600


def test_nothing_gets_in_without_the_token(web):
    for value in (
        "",
        "Bearer",
        "Bearer wrong",
        f"Basic {web.token}",
        f"Bearer {web.token}0",
        "Bearer é",
    ):
        response = web.http.post(
            web.url,
            params={"token": web.token},
            json={"prompt": "a"},
            headers={b"Authorization": value.encode()},
        )
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    with pytest.raises(InvalidStatus, match="401"), web.socket(additional_headers={}):
        pass
    assert web.model.requests == []


def test_only_named_pages_get_in(web):
    port = web.address.partition(":")[2]
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:1"},
        {"Origin": f"http://other.example:{port}", "Host": f"other.example:{port}"},
    ):
        for method in ("POST", "OPTIONS"):
            response = web.http.request(method, web.url, json={"prompt": "a"}, headers=headers)
            assert response.status_code == 403
            assert "Access-Control-Allow-Origin" not in response.headers
    with pytest.raises(InvalidStatus, match="403"), web.socket(origin="https://other.example"):
        pass
    preflight = web.http.options(web.url, headers={"Origin": PAGE, "Authorization": ""})
    assert preflight.headers["Access-Control-Allow-Origin"] == PAGE
    as_a_browser = {"additional_headers": {}, "subprotocols": ["treadle", f"bearer.{web.token}"]}
    for origin in (PAGE, f"http://{web.address}"):
        with web.socket(origin=origin, **as_a_browser) as websocket:
            assert websocket.subprotocol == "treadle"
            assert Remote(websocket).request("daemon/status")["listen"] == web.address


def test_websocket_is_the_native_protocol(web, workspace):
    web.model.script(call("bash", command="touch made"), "Made it.")
    with web.socket() as websocket:
        remote = Remote(websocket)
        session = remote.session(workspace)
        local = Session(web.daemon.connect(), session.id)
        local.request("session/attach")
        run = session.start()
        session.answer("allow-once")
        assert session.wait(run) == local.wait(run)
        assert session.events == local.events and (workspace / "made").exists()

        websocket.send("{not json")
        assert json.loads(websocket.recv(PATIENCE))["error"]["code"] == -32700
        remote.request("shutdown")
        remote.notify("exit")
        with pytest.raises(ConnectionClosed) as closed:
            websocket.recv(PATIENCE)
        assert closed.value.rcvd.code == 1000


def test_an_oversized_message_closes_the_socket_at_its_header(web):
    with web.socket() as websocket, pytest.raises(ConnectionClosed) as closed:
        websocket.socket.sendall(b"\x81\xff" + (2**27).to_bytes(8, "big") + bytes(5))
        websocket.recv(PATIENCE)
    assert closed.value.rcvd.code == 1009


def test_frozen_clients_slow_nobody_and_miss_nothing(web, workspace):
    words = " ".join(f"{n}{'x' * 4000}" for n in range(3000))
    web.model.script(words)
    with web.socket(max_queue=1) as websocket:
        frozen = Remote(websocket).session(workspace)
        local = Session(web.daemon.connect(), frozen.id)
        local.request("session/attach")
        with web.stream(sessionId=frozen.id, prompt="Go.") as events:
            assert local.client.until("run/ended")["outcome"]["status"] == "success"
            assert reply(events) == words
        frozen.client.until("run/ended")
        assert reply(frozen.events) == words


def test_chat_forwards_one_runs_events_unchanged(web, workspace):
    web.model.script(call("read", path="a.txt"), "Line\none\r\n\u2028é")
    local = web.daemon.connect().session(workspace)
    events = web.chat(sessionId=local.id, prompt="Go.")
    local.client.until("run/ended")
    assert events == local.events and reply(events) == "Line\none\r\n\u2028é"


def test_a_queued_chat_sees_only_its_own_run(web, workspace):
    web.model.script([pause := Pause(), "First."], "Second.")
    local = web.daemon.connect().session(workspace)
    local.start()
    assert pause.reached.wait(PATIENCE)
    with web.stream(sessionId=local.id, prompt="Next.") as events:
        pause.release()
        assert reply(events) == "Second."


def test_a_failure_is_an_event(web, workspace):
    web.model.script(Raw(['{"error": {"message": "No such model"}}'], status=404))
    outcome = web.chat(cwd=str(workspace), prompt="Go.")[-1]["outcome"]
    assert outcome["status"] == "failed" and "No such model" in outcome["message"]


def test_what_would_ask_is_denied_unless_the_caller_will_wait(web, workspace):
    web.model.script(touch := call("bash", command="touch made"), "No.", touch, "Yes.")
    ended = web.chat(cwd=str(workspace), prompt="Go.")[-1]
    assert ended["outcome"]["denied"] and not (workspace / "made").exists()
    local = Session(web.daemon.connect(), ended["sessionId"])
    local.request("session/attach", afterSeq=ended["seq"])
    with web.stream(sessionId=local.id, prompt="Again.", onAsk="wait") as events:
        local.answer("allow-once")
        assert reply(events) == "Yes." and (workspace / "made").exists()


def test_a_dropped_stream_resumes_exactly(web, workspace):
    web.model.script(["One ", pause := Pause(), "two."])
    order = {"sessionId": web.daemon.connect().session(workspace).id, "prompt": "Go.", "key": "k"}
    with web.stream(**order) as events:
        first = next(event for event in events if event["method"] == "message/update")
    with web.stream({"Last-Event-ID": str(first["seq"])}, **order) as events:
        pause.release()
        rest = list(events)
    assert (first["delta"], reply(rest)) == ("One ", "two.")
    assert reply(web.chat(**order)) == "One two."
    assert web.chat({"Last-Event-ID": str(rest[-1]["seq"])}, **order) == []
    keyless = web.http.post(web.url, json=order | {"key": None}, headers={"Last-Event-ID": "3"})
    assert keyless.status_code == 400 and "`key`" in keyless.text
    assert len(web.model.requests) == 1


@pytest.mark.parametrize("way", ["chat", "websocket"])
def test_cancel_on_disconnect(web, workspace, way):
    web.model.script(pause := Pause())
    local = web.daemon.connect().session(workspace)
    order = {"sessionId": local.id, "prompt": "Go.", "cancelOnDisconnect": True}
    with web.stream(**order) if way == "chat" else web.socket() as opened:
        if way == "websocket":
            Remote(opened).request("run/start", **order)
        assert pause.reached.wait(PATIENCE)
    assert local.client.until("run/ended")["outcome"]["reason"] == "disconnected"


def test_bad_requests_name_their_cause_and_leave_no_session(web, workspace):
    here = {"cwd": str(workspace)}
    for body, cause in [
        (b"prompt=hi", "must be JSON"),
        (b"[" * 100_000, "must be JSON"),
        ({}, "prompt"),
        ({**here, "prompt": " "}, "empty"),
        ({**here, "prompt": "a", "budgit": {}}, "budgit: Unknown name"),
        ({**here, "prompt": "a", "key": "k"}, "sessionId"),
        ({"prompt": "a", "cwd": "relative"}, "absolute"),
        ({"prompt": "a", "sessionId": "nope"}, "no session"),
        (bytes(2**26 + 1), "limit"),
    ]:
        response = web.http.post(web.url, **{"content" if type(body) is bytes else "json": body})
        assert response.status_code == (413 if cause == "limit" else 400)
        assert cause in response.json()["error"]["message"]
    for path, status in (("/", 400), ("/agent/chat", 405), ("/other", 404)):
        response = web.http.get(f"http://{web.address}{path}")
        assert response.status_code == status and "/agent/chat" in response.text
    assert web.daemon.connect().request("session/list", **here)["sessions"] == []


def test_a_given_token_reaches_no_child_and_a_stop_ends_streams(own_daemon, model, workspace):
    token = "a-token-that-was-given"
    (workspace / "copy").write_text(token)
    model.script(call("bash", command="env > seen; cat copy"), Pause())
    with contextlib.closing(Listening(own_daemon, "localhost:0", TREADLE_TOKEN=token)) as web:
        with web.socket() as websocket, web.stream(prompt="Go.", mode="yolo") as events:
            ended = next(event for event in events if event["method"] == "tool/ended")
            own_daemon.connect().request("daemon/stop", force=True)
            assert list(events)[-1]["outcome"]["reason"] == "interrupted"
            with pytest.raises(ConnectionClosed) as closed:
                websocket.recv(PATIENCE)
        assert closed.value.rcvd.code == 1001 and web.process.wait(PATIENCE) == 0
    assert "[redacted]" in text(ended["result"]) and token not in (workspace / "seen").read_text()
    assert token.encode() not in own_daemon.stored()


@pytest.mark.parametrize(
    ("address", "token", "cause"),
    [
        ("busy", None, "Another program"),
        ("host:port", None, "HOST:PORT"),
        ("0", "abc", "too short"),
    ],
)
def test_a_bad_start_names_its_cause(own_daemon, address, token, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = taken.getsockname()[1] if address == "busy" else address
        result = own_daemon.cli("serve", "--listen", address, TREADLE_TOKEN=token)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr


def sh(script, daemon, cwd, input=""):
    where = {"env": daemon.env, "cwd": cwd, "timeout": PATIENCE}
    return subprocess.check_output(["sh", "-ec", script], input=input, text=True, **where)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_docs_curl_example(web, workspace):
    script = docs.block(MANUAL, "sh", "curl").replace("127.0.0.1:7433", web.address)
    last = json.loads(sh(script, web.daemon, workspace).rpartition("data: ")[2])
    assert (last["method"], last["params"]["outcome"]["reply"]) == ("run/ended", "Done.")


def test_the_docs_ssh_example_with_the_hop_left_out(web, workspace):
    script = 'ssh() { shift; sh -c "$*"; }\n' + docs.block(MANUAL, "sh", "ssh HOST")
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}
    answer = sh(script, web.daemon, workspace, input=f"{json.dumps(request)}\n")
    assert json.loads(answer)["result"]["serverInfo"]["name"] == "treadle"


def test_the_docs_unit_runs_the_documented_command_and_outwaits_a_drain():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(docs.block(MANUAL, "ini", "[Service]"))
    command = docs.block(MANUAL, "sh", "--listen").strip()
    assert unit["Service"]["ExecStart"].endswith(f"/{command}")
    assert unit.getint("Service", "TimeoutStopSec") > DRAIN_SECONDS


@pytest.mark.anyio
async def test_a_backlog_past_its_limit_ends_the_connection():
    class Frozen(EventWire):
        async def write(self, bodies):
            self.send(bytes(MAX_BACKLOG))
            await anyio.sleep_forever()

    wire = Frozen()
    wire.send(bytes(HIGH_WATER + 1))
    assert wire.congested
    assert not await wire.pump()
    await wire.drained()
