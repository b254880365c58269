"""An ACP client that checks every message, in both directions, against ACP's own schema."""

import functools
import json
from pathlib import Path

import jsonschema_rs

from support.client import Client

SCHEMA = json.loads(Path(__file__).with_name("acp-schema.json").read_text())


@functools.cache
def _validator(method, response):
    (name,) = (
        name
        for name, shape in SCHEMA["$defs"].items()
        if shape.get("x-method") == method and name.endswith("Response") == response
    )
    # ACP reserves every other name at the root of its types.
    root = {"$ref": f"#/$defs/{name}", "unevaluatedProperties": False}
    return jsonschema_rs.validator_for(SCHEMA | root)


class Traffic:
    def __init__(self):
        self._asked = {}

    def check(self, message, sender):
        if method := message.get("method"):
            self._asked[sender, message.get("id")] = method
            if not method.startswith("_"):
                _validator(method, False).validate(message["params"])
        elif "result" in message:
            asker = "agent" if sender == "client" else "client"
            _validator(self._asked.pop((asker, message["id"])), True).validate(message["result"])


class _Tap:
    def __init__(self, lines, traffic):
        self._lines, self._traffic, self.close = lines, traffic, lines.close

    def readline(self):
        if line := self._lines.readline():
            self._traffic.check(json.loads(line), "agent")
        return line


class Editor(Client):
    """`strict = False` lets a test send what the schema forbids."""

    def __init__(self, daemon, capabilities=None, **env):
        vars(self).update(vars(daemon.connect("acp", **env)))
        self.cwd = str(daemon.cwd)
        self.strict = True
        self.traffic = Traffic()
        self._lines = _Tap(self._lines, self.traffic)
        self.agent = self.request(
            "initialize", protocolVersion=1, clientCapabilities=capabilities or {}
        )

    def write(self, **message):
        try:
            self.traffic.check(message, "client")
        except ValueError:
            if self.strict:
                raise
        super().write(**message)

    def open(self, how="new", **params):
        """Open a session, which the other methods then act on."""
        result = self.request(f"session/{how}", **{"cwd": self.cwd, "mcpServers": [], **params})
        self.id = result.get("sessionId") or params["sessionId"]
        return result

    def ask(self, method, **params):
        return self.request(f"session/{method}", sessionId=self.id, **params)

    def start(self, text="Go."):
        return self.send(
            "session/prompt", sessionId=self.id, prompt=[{"type": "text", "text": text}]
        )

    def prompt(self, text="Go."):
        """The stop reason."""
        return self.result(self.start(text))["stopReason"]

    def choose(self, asked, option):
        self.write(id=asked["id"], result={"outcome": {"outcome": "selected", "optionId": option}})

    def updates(self, kind):
        updates = (event["update"] for event in self.seen("session/update"))
        return [update for update in updates if update["sessionUpdate"] == kind]

    def update(self, kind, where=lambda _: True):
        """Wait for an update like this, whenever it came."""
        while not (found := [update for update in self.updates(kind) if where(update)]):
            self.read()
        return found[-1]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in self.updates(kind))

    def calls(self):
        """Each tool call as an editor would now show it."""
        calls = {}
        for event in self.seen("session/update"):
            update = event["update"]
            if update["sessionUpdate"] == "tool_call":
                calls[update["toolCallId"]] = dict(update)
            elif update["sessionUpdate"] == "tool_call_update":
                calls[update["toolCallId"]] |= update
        return list(calls.values())
