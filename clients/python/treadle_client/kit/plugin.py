"""A plugin's file, loaded: finds its functions, and calls the right one for a message. No I/O."""

import os
import sys
import types
from collections.abc import Callable
from typing import Any

from treadle_client.kit.events import EVENTS, Json, MessageUpdate
from treadle_client.kit.harness import Harness
from treadle_client.kit.offers import ToolError, tool_result, tool_spec

Function = Callable[..., Any]


class Plugin:
    def __init__(self, path: str) -> None:
        module = _load(path)
        self._path = path
        self.hooks: dict[str, Function] = {}
        self.tools: dict[str, Function] = {}
        self.commands: dict[str, Function] = {}
        self._deltas: dict[str, tuple[Any, list[str]]] = {}
        for name, value in vars(module).items():
            if not callable(value) or isinstance(value, type):
                continue
            if getattr(value, "treadle_command", None) is True:
                self.commands[value.__name__.replace("_", "-")] = value
            elif isinstance(getattr(value, "treadle_tool", None), dict):
                self.tools[value.__name__] = value
            elif (hook := name.replace("_", "-")) in EVENTS:
                self.hooks[hook] = value
            elif name.startswith("on_") and getattr(value, "__module__", "") == module.__name__:
                # It may be a misspelt guard, which must not go missing quietly.
                known = ", ".join(EVENTS).replace("-", "_")
                raise NameError(f"{name} is not a hook. Rename it, or use one of {known}")

    def manifest(self) -> Json:
        hooks = {*self.hooks} - {"on-initialize"}
        if "on-message-update" in hooks:
            hooks.add("on-turn-end")  # to let go of the turn's text
        return {
            "hooks": [hook for hook in EVENTS if hook in hooks],
            "tools": [tool_spec(function) for function in self.tools.values()],
            "commands": [
                {"name": name, "description": (function.__doc__ or "").strip().partition("\n")[0]}
                for name, function in self.commands.items()
            ],
            "partial": False,
        }

    def handle(self, method: str, params: Json, harness: Harness) -> Any:
        """The result for one of the daemon's messages."""
        if method == "initialize":
            if "on-initialize" in self.hooks:
                self.handle("on-initialize", params, harness)
            elif not (self.hooks or self.tools or self.commands):
                fix = "A .py plugin needs a hook function such as on_tool_start, or a @tool."
                harness.notify(f"{self._path} does nothing. {fix}", "error")
            return self.manifest()
        if method == "tools/call":
            return self._use(self.tools[params["name"]], params["arguments"], harness)
        if method == "commands/run":
            answer = _call(self.commands[params["name"]], params["arguments"], harness)
            return {"reply": answer} if isinstance(answer, str) else answer
        event = EVENTS[method](params)
        if isinstance(event, MessageUpdate):
            self._add_partial(event)
        elif method == "on-turn-end":
            self._deltas.pop(params["sessionId"], None)
            if method not in self.hooks:
                return None
        return _call(self.hooks[method], event, harness)

    def _add_partial(self, event: MessageUpdate) -> None:
        attempt = event.run_id, event.index, event.attempt
        if self._deltas.get(event.session_id, (None,))[0] != attempt:
            self._deltas[event.session_id] = attempt, []
        deltas = self._deltas[event.session_id][1]
        deltas.append(event.delta)
        vars(event).update(deltas=deltas, count=len(deltas))  # beside its fields, not among them

    def _use(self, function: Function, arguments: Json, harness: Harness) -> Json:
        import inspect

        if "harness" in inspect.signature(function).parameters:
            arguments = arguments | {"harness": harness}
        try:
            return tool_result(_call(function, **arguments))
        except ToolError as error:
            return tool_result(str(error), error=True)


def _call(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    if isinstance(result, types.CoroutineType):
        import asyncio

        return asyncio.run(result)
    return result


def _load(path: str) -> types.ModuleType:
    """Under a name of its own, so that a plugin called `json.py` hides nothing."""
    name = f"treadle_plugin_{os.path.splitext(os.path.basename(path))[0]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    if (folder := os.path.dirname(os.path.abspath(path))) not in sys.path:
        sys.path.append(folder)  # for its `_helpers.py`
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(module))
    return module
