import inspect
import subprocess
import sys
import threading
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest

from treadle.protocol.plugins import HOOKS
from treadle_client.kit import lanes, tool
from treadle_client.kit.events import EVENTS
from treadle_client.kit.offers import tool_spec
from treadle_client.kit.scaffold import new_plugin
from treadle_client.kit.testing import FakeHarness


def test_it_imports_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import treadle_client.kit.__main__;"
        "print({n.split('.')[0] for n in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert found.stdout == "{'treadle_client'}\n"


@pytest.mark.parametrize("hook", [name for name in HOOKS if name.startswith("on-")])
def test_its_event_types_have_the_protocols_fields(hook):
    assert all(
        any(name in inspect.get_annotations(kind) for kind in EVENTS[hook].__mro__)
        or hasattr(EVENTS[hook], name)
        for name in HOOKS[hook].params.model_fields
    )


def test_types_become_a_schema():
    class Place(TypedDict):
        x: float
        label: NotRequired[str]

    @tool(read_only=True)
    def plot(places: list[Place], harness, kind: Annotated[Literal["dot"], "How."] = "dot"):
        """Draw."""

    place = {
        "type": "object",
        "properties": {"x": {"type": "number"}, "label": {"type": "string"}},
        "required": ["x"],
        "additionalProperties": False,
    }
    spec = tool_spec(plot)
    assert (spec["description"], spec["annotations"]) == ("Draw.", {"readOnlyHint": True})
    assert spec["inputSchema"]["required"] == ["places"]
    assert spec["inputSchema"]["properties"] == {
        "places": {"type": "array", "items": place},
        "kind": {"type": "string", "enum": ["dot"], "description": "How."},
    }


def test_a_type_that_is_not_json_is_named():
    def hash_it(data: bytes): ...

    with pytest.raises(TypeError, match=r"hash_it, parameter data: .*bytes.* is not JSON"):
        tool_spec(tool(hash_it))


def test_the_fake_harness_plays_tools_questions_and_async_hooks(tmp_path):
    (path := tmp_path / "p.py").write_text(
        "async def on_prompt(event, harness):\n"
        "    harness.notify(harness.call_tool('read', {'path': event.prompt}).output)\n"
        "    return [harness.call_tool('bash').ok, harness.confirm('?'), harness.config]\n"
    )
    fake = FakeHarness(path, tools={"read": lambda path: path * 2}, confirm=True, config={"a": 1})
    assert fake.hook("on_prompt", prompt="x") == [False, True, {"a": 1}]
    assert fake.notices == ["xx"]


def test_updates_merge_only_behind_a_slow_observer(monkeypatch):
    def deltas_seen():
        seen, go = [], threading.Event()
        runner = lanes.Lanes(lambda job: go.wait() and seen.append(job.params.get("delta", "|")))
        for step in "|ab|cd":
            params = {} if step == "|" else {"delta": step}
            runner.add(lanes.Job("hook", params, None))
        go.set()
        runner.wait()
        return seen

    assert deltas_seen() == list("|ab|cd")
    monkeypatch.setattr(lanes, "LAG", -1)
    assert deltas_seen() == ["|", "ab", "|", "cd"]


def test_a_filter_does_not_wait_for_its_own_plugins_updates(monkeypatch):
    monkeypatch.setattr(lanes, "COURTESY", 600)
    filtered = threading.Event()
    runner = lanes.Lanes(lambda job: filtered.set() if job.id else filtered.wait())
    runner.add(lanes.Job("on-message-update", {}, None))
    runner.add(lanes.Job("on-message-filter", {}, 1))
    assert filtered.wait(30)


@pytest.mark.parametrize("name", ["", "../up", "_hidden", "a b", "TAKEN"])
def test_a_new_plugin_needs_a_fit_and_free_name(tmp_path, name):
    (tmp_path / "taken.sh").touch()
    with pytest.raises(ValueError):
        new_plugin(name, tmp_path)


def test_a_new_plugin_works(tmp_path):
    fake = FakeHarness(new_plugin("my-own", tmp_path / "plugins"))
    assert "ask" in fake.hook("on_tool_start", tool="bash", commands=[["npm", "publish"]])
    assert fake.tool("my_own_runs").content[0].text == "0"
