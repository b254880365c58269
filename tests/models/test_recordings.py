"""Every replay in `streams/` and every recording in `captures/`, through the real daemon."""

import json
from pathlib import Path

import pytest

from support.model import Raw

HERE = Path(__file__).parent
STREAMS = sorted(HERE.glob("streams/*.json"))


def captures(kind):
    paths = sorted(HERE.glob(f"captures/*/*.{kind}.*"))
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.name}"
    )


@pytest.mark.parametrize("path", STREAMS, ids=lambda path: path.stem)
def test_replay(path, model, session):
    replay = json.loads(path.read_bytes())
    expect = replay["expect"]
    model.script(*(Raw(**response) for response in replay["responses"]))
    outcome = session.run()
    assert outcome["status"] == expect["outcome"].replace("completed", "success")
    assert expect["text"] in (None, outcome["reply"])
    assert expect.get("errorContains", "") in outcome.get("message", "")
    ran = {e["callId"] for e in session.client.seen("tool/ended") if not e["result"]["isError"]}
    calls = [e for e in session.client.seen("tool/started") if e["callId"] in ran]
    assert [{"name": e["name"], "arguments": e["arguments"]} for e in calls] == expect["toolCalls"]
    for words in expect.get("nextRequestContains", ()):
        assert words in json.dumps(model.requests[1])


@pytest.fixture
def play(path, daemon, client, model, workspace):
    """Runs a session on the recording's API, against these recordings."""
    api = path.name.partition(".")[0]
    daemon.write("config.toml", f'[providers.recorded]\napi = "{api}"\nbase_url = "{model.url}"')

    def play(*paths, status=200):
        model.script(*(Raw([path.read_bytes()], status) for path in paths))
        return client.session(workspace, model="recorded/m").run()

    return play


def said(path):
    """The recording's text, read in the plainest way."""
    lines = path.read_text().splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    if path.name.startswith("chat"):
        return "".join(c["delta"].get("content") or "" for e in events for c in e["choices"])
    if path.name.startswith("messages"):
        return "".join(event.get("delta", {}).get("text", "") for event in events)
    return "".join(e["text"] for e in events if e["type"] == "response.output_text.done")


@captures("text")
def test_text(path, play):
    outcome = play(path)
    assert (outcome["status"], outcome["reply"]) == ("success", said(path))
    assert outcome["reply"] and outcome["usage"]["inputTokens"] > 20


@captures("length")
def test_length(path, play):
    outcome = play(path)
    assert (outcome["reply"], outcome["usage"]["outputTokens"]) == ("Once upon a time", 4)
    # On Responses, both servers report a reply that was cut as `completed`.
    assert outcome.get("reason") == (None if "responses" in path.name else "output-limit")


@captures("reasoning")
def test_reasoning(path, play, client):
    assert play(path)["reply"] == said(path)
    thought = [e["delta"] for e in client.seen("message/update") if e["kind"] == "reasoning"]
    assert "".join(thought).startswith("The sky is blue")


@captures("tool")
def test_tool(path, play, client, model):
    answer = path.with_name(path.name.replace(".tool.", ".toolresult."))
    outcome = play(path, answer)
    (started,) = client.seen("tool/started")
    assert started["name"] == "read_file" and started["arguments"]["path"].endswith("notes.txt")
    assert (outcome["status"], outcome["reply"], outcome["turns"]) == ("success", said(answer), 2)
    assert json.dumps(model.requests[1]).count(started["callId"]) == 2


@captures("overflow")
def test_overflow(path, play):
    outcome = play(path, status=400)
    assert (outcome["status"], outcome["reason"]) == ("failed", "context-overflow")
    assert "exceeds the available context size" in outcome["message"]


def test_a_session_can_change_api_midway(daemon, client, model, workspace):
    apis = ("messages", "responses", "chat")
    tables = (f'[providers.{api}]\napi = "{api}"\nbase_url = "{model.url}"\n' for api in apis)
    daemon.write("config.toml", "".join(tables))
    session = client.session(workspace)
    for api in apis:
        model.script(Raw([(HERE / f"captures/llama.cpp/{api}.reasoning.sse").read_bytes()]))
        session.request("session/configure", model=f"{api}/m")
        assert session.run()["status"] == "success"
    turns = [m for m in model.requests[-1]["messages"] if m["role"] == "assistant"]
    assert [set(turn) for turn in turns] == [{"role", "content"}] * 2
