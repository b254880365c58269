"""Unit-test a plugin with no daemon."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from treadle_client.kit.events import Json, Record, camel
from treadle_client.kit.harness import Harness
from treadle_client.kit.plugin import Plugin

DEFAULTS: dict[str, Json] = {
    "on-turn-start": {"index": 0},
    "on-message-update": {"index": 0, "attempt": 0},
    "on-turn-end": {
        "index": 0,
        "message": "",
        "model": "fake/model",
        "usage": {"inputTokens": 0, "outputTokens": 0, "cachedTokens": 0, "costUsd": None},
    },
    "on-prompt": {"attachments": []},
    "on-message-filter": {"index": 0, "attempt": 0, "kind": "text", "final": False},
    "on-message-end": {"index": 0},
    "on-tool-start": {"callId": "call", "arguments": {}, "origin": "model"},
    "on-tool-end": {"callId": "call"},
}


class FakeHarness:
    """Loads a plugin's file, plays the daemon's part, and keeps what the plugin asked for.

    `tools` gives each tool's output, or a function of its arguments. Any other tool is denied.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        tools: Mapping[str, str | Callable[..., str]] = {},
        confirm: bool = False,
        config: Json | None = None,
        cwd: str | os.PathLike[str] = ".",
    ) -> None:
        self.tools = dict(tools)
        self.confirm = confirm
        """The answer to every question."""
        self.state: Json = {}
        self.requests: list[tuple[str, Json]] = []
        """Such as `("notify", {"message": "hi", "level": "info"})`, oldest first."""
        self._setup = {"cwd": os.path.abspath(cwd), "config": config or {}}
        self._plugin = Plugin(os.fspath(path))
        self.manifest: Json = self._send("initialize", self._setup)

    @property
    def notices(self) -> list[str]:
        return [params["message"] for name, params in self.requests if name == "notify"]

    def hook(self, name: str, /, **fields: Any) -> Any:
        """Call a hook such as `on_tool_start`. Ids, indexes and the like have defaults."""
        method = name.replace("_", "-")
        given = {camel(field): value for field, value in fields.items()}
        ids = {"sessionId": "session", "runId": "run"}
        return self._send(method, ids | DEFAULTS.get(method, {}) | given)

    def tool(self, name: str, /, **arguments: Any) -> Any:
        """Call one of the plugin's tools. Gives `{content, structuredContent?, isError}`."""
        params = {"sessionId": "session", "name": name, "arguments": arguments}
        return self._send("tools/call", params)

    def command(self, name: str, arguments: str = "") -> Any:
        return self.hook("commands/run", name=name, arguments=arguments)

    def _send(self, method: str, params: Json) -> Any:
        harness = Harness(self._answer, self._setup, params)
        return _over_the_wire(self._plugin.handle(method, _over_the_wire(params), harness))

    def _answer(self, method: str, params: Json) -> Any:
        name, params = method.removeprefix("harness/"), _over_the_wire(params)
        ids = ("sessionId", "runId", "parent")
        self.requests.append((name, {key: params[key] for key in params if key not in ids}))
        match name:
            case "tools?":
                return True
            case "list-tools":
                return [{"name": tool, "description": "", "parameters": {}} for tool in self.tools]
            case "call-tool":
                if (tool := self.tools.get(params["name"])) is None:
                    return {"ok": False, "output": "Permission denied by user"}
                output = tool if isinstance(tool, str) else tool(**params["arguments"])
                return {"ok": True, "output": output}
            case "confirm":
                return self.confirm
            case "get-state":
                return _over_the_wire(self.state.get(params["key"]))
            case "set-state" if params["value"] is None:
                self.state.pop(params["key"], None)
            case "set-state":
                self.state[params["key"]] = params["value"]
        return None


def _over_the_wire(value: Any) -> Any:
    """A copy, by way of JSON, so that a test fails on what the daemon could not be sent."""
    return json.loads(json.dumps(value, allow_nan=False), object_hook=Record)
