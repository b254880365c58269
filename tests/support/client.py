"""A plain blocking JSON-RPC client, which reads only when a test waits for something."""

import itertools
import json

from support.model import PATIENCE


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class Client:
    """`events` holds every notification so far: its params, with `method` added.

    `answers` maps a method of the daemon's requests to a function from params to result.
    """

    def __init__(self, sock):
        sock.settimeout(PATIENCE)
        self.sock = sock
        self._lines = sock.makefile("rb")
        self._ids = itertools.count(1)
        self._responses = {}
        self._cursor = 0
        self.events = []
        self.answers = {}

    def close(self):
        self._lines.close()
        self.sock.close()

    def write(self, **message):
        self.sock.sendall(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def notify(self, method, /, **params):
        self.write(method=method, params=params)

    def send(self, method, /, **params):
        """Send a request and give its id, for `result`."""
        self.write(id=(id := next(self._ids)), method=method, params=params)
        return id

    def result(self, id):
        while id not in self._responses:
            self.read()
        response = self._responses.pop(id)
        if "error" in response:
            raise RpcError(response["error"])
        return response["result"]

    def request(self, method, /, **params):
        return self.result(self.send(method, **params))

    def read(self):
        if not (line := self._lines.readline()).endswith(b"\n"):
            raise ConnectionResetError("The daemon closed the connection.")
        message = json.loads(line)
        if "method" not in message:
            self._responses[message["id"]] = message
        elif "id" in message and message["method"] in self.answers:
            self.write(id=message["id"], result=self.answers[message["method"]](message["params"]))
        else:
            asked = {"id": message["id"]} if "id" in message else {}
            self.events.append({"method": message["method"], **asked, **message.get("params", {})})

    def until(self, method, /, **fields):
        """The next event of this kind with these fields, after the one that `until` last gave."""
        while True:
            while self._cursor == len(self.events):
                self.read()
            event = self.events[self._cursor]
            self._cursor += 1
            if event["method"] == method and fields.items() <= event.items():
                return event

    def seen(self, method):
        return [event for event in self.events if event["method"] == method]

    def session(self, cwd, **params):
        return Session(self, self.request("session/new", cwd=str(cwd), **params)["sessionId"])


class Session:
    def __init__(self, client, id):
        self.client = client
        self.id = id

    def request(self, method, /, **params):
        return self.client.request(method, sessionId=self.id, **params)

    def start(self, prompt="Go.", **params):
        return self.request("run/start", prompt=prompt, **params)["runId"]

    def wait(self, run_id):
        return self.request("run/wait", runId=run_id)

    def run(self, prompt="Go.", **params):
        """The outcome."""
        return self.wait(self.start(prompt, **params))

    def call(self, name, /, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)

    def answer(self, decision, **params):
        """Wait for the next question, answer it, and give it."""
        asked = self.client.until("permission/requested", sessionId=self.id)
        id = asked["permissionId"]
        self.request("permission/answer", permissionId=id, decision=decision, **params)
        return asked

    @property
    def events(self):
        return [event for event in self.client.events if event.get("sessionId") == self.id]


def text(result):
    """A tool result's text."""
    return "\n".join(part["text"] for part in result["content"] if part["type"] == "text")
