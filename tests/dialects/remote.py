"""A daemon that listens on TCP, and clients for it."""

import contextlib
import re
import signal
from pathlib import Path

import httpx
from httpx_sse import connect_sse
from websockets.sync.client import connect

from support import docs
from support.client import Client
from support.model import PATIENCE

MANUAL = "docs/headless.md"


class Listening:
    """A daemon in the foreground, on a port of its choosing."""

    def __init__(self, daemon, address="0", **env):
        command = docs.block(MANUAL, "sh", "--listen").replace("7433", address).split()
        self.daemon = daemon
        self.process = daemon.spawn(*command[1:], **env)
        self.greeting = self.process.stderr.readline().decode()
        self.address = re.search(r"http://(\S+)\. ", self.greeting)[1]
        self.url = f"http://{self.address}/agent/chat"
        self.token_file = Path(daemon.paths.data) / "token"
        self.token = env.get("TREADLE_TOKEN") or self.token_file.read_text().strip()
        self.auth = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(headers=self.auth, timeout=PATIENCE, trust_env=False, verify=False)

    def close(self):
        self.http.close()
        self.process.send_signal(signal.SIGINT)
        _, errors = self.process.communicate(timeout=PATIENCE)
        assert "Traceback" not in errors.decode() + self.daemon.log
        assert self.token not in self.greeting + errors.decode() + self.daemon.log

    def socket(self, **options):
        options = {"additional_headers": self.auth, "max_size": None, "proxy": None} | options
        return connect(f"ws://{self.address}/", **options)

    @contextlib.contextmanager
    def stream(self, headers=(), **body):
        with connect_sse(self.http, "POST", self.url, json=body, headers=dict(headers)) as source:
            yield map(_event, source.iter_sse())

    def chat(self, headers=(), **body):
        with self.stream(headers, **body) as events:
            return list(events)


def _event(sent):
    message = sent.json()
    assert (sent.event, int(sent.id)) == (message["method"], message["params"]["seq"])
    return {"method": message["method"], **message["params"]}


class Remote(Client):
    """The tests' native client, on a WebSocket."""

    def __init__(self, websocket):
        self.websocket = websocket
        super().__init__(self)
        self.request("initialize", capabilities={})

    def settimeout(self, _):
        pass

    def makefile(self, _):
        return self

    def sendall(self, line):
        self.websocket.send(line.decode())

    def readline(self):
        message = self.websocket.recv(PATIENCE)
        assert isinstance(message, str)
        return f"{message}\n".encode()
