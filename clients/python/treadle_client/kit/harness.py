"""The requests that a plugin can make of the daemon."""

from collections.abc import Callable
from typing import Any, Literal

from treadle_client.kit.events import Json, Record

Send = Callable[[str, Json], Any]


class HarnessError(Exception):
    """The daemon refused a request, and says why."""


class CallResult(Record):
    ok: bool
    output: str


class ToolInfo(Record):
    name: str
    description: str
    parameters: Json


class Harness:
    """Bound to the session, run and request that a function serves. Any thread may use it."""

    def __init__(self, send: Send, setup: Json, event: Json, parent: int | None = None) -> None:
        self.cwd: str = setup["cwd"]
        """The workspace."""
        self.config: Json = setup["config"]
        """The table `plugins.NAME.config` of `config.toml`."""
        self.session_id: str | None = event.get("sessionId")
        self.run_id: str | None = event.get("runId")
        self._parent = parent
        self._send = send

    def _ask(self, name: str, /, **params: Any) -> Any:
        ids = {"sessionId": self.session_id, "runId": self.run_id, "parent": self._parent}
        return self._send(f"harness/{name}", ids | params)

    def tools(self) -> bool:
        """Whether tools can be called now."""
        return bool(self._ask("tools?"))

    def list_tools(self) -> list[ToolInfo]:
        return [ToolInfo(tool) for tool in self._ask("list-tools")]

    def call_tool(self, name: str, arguments: Json | None = None) -> CallResult:
        """Under the same rules and guards as the model's calls. A denial is `ok: False`."""
        return CallResult(self._ask("call-tool", name=name, arguments=arguments or {}))

    def replace_message(self, run_id: str | None, index: int, text: str) -> None:
        """Replace a turn's stored text. Its usage stays as billed."""
        self._ask("replace-message", runId=run_id or self.run_id, index=index, text=text)

    def notify(self, message: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self._ask("notify", message=message, level=level)

    def confirm(self, question: str) -> bool:
        """Ask a person. With nobody to ask, the answer is no."""
        return bool(self._ask("confirm", question=question))

    def cancel_run(self, reason: str = "") -> None:
        self._ask("cancel-run", reason=reason)

    def steer(self, prompt: str) -> None:
        """Add a prompt before the run's next model call."""
        self._ask("steer", prompt=prompt)

    def get_state(self, key: str, default: Any = None) -> Any:
        value = self._ask("get-state", key=key)
        return default if value is None else value

    def set_state(self, key: str, value: Any) -> None:
        """Store any JSON for this plugin and workspace. None removes the key."""
        self._ask("set-state", key=key, value=value)
