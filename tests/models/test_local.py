"""The embedded model, for real: llama.cpp, SmolLM2 and the model hub."""

import asyncio
import json
import os
import shutil
import signal
from pathlib import Path

import httpx
import pytest

from models.rig import user
from support.daemon import alive, eventually
from treadle.models.base import AssistantMessage, ModelError
from treadle.models.local import embedded
from treadle.protocol.content import ToolResult

pytestmark = [pytest.mark.peers, pytest.mark.timeout(900)]

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
NAME = f"local/{REPOSITORY}"
QUESTION = "Read notes.txt and tell me the door code"
NOTES = "The door code is 4821.\n"


@pytest.fixture(scope="session")
def hub():
    """The variables with which the hub is reached, and its cache found, here."""
    import huggingface_hub

    try:
        huggingface_hub.model_info(REPOSITORY)
    except huggingface_hub.errors.HfHubHTTPError as error:
        pytest.skip(f"The hub refuses {REPOSITORY}: HTTP {error.response.status_code}")
    wanted = {
        name: value for name, value in os.environ.items() if embedded.PASSED_ON.fullmatch(name)
    }
    return wanted | {"HF_HOME": huggingface_hub.constants.HF_HOME}


def server_of(rig):
    (server,) = (s for s in rig.models._embedded._servers.values() if s.child)
    return server


def test_a_real_model_reads_a_real_file_through_the_daemon(hub, own_daemon, workspace):
    (workspace / "notes.txt").write_text(NOTES)
    client = own_daemon.connect(**hub, TREADLE_MODEL=NAME)
    client.sock.settimeout(800)
    outcome = client.session(workspace).run(QUESTION)
    assert (outcome["status"], outcome["usage"]["costUsd"]) == ("success", 0)
    assert "4821" in outcome["reply"]
    calls = [(event["name"], event["arguments"]) for event in client.seen("tool/started")]
    assert calls == [("read", {"path": "notes.txt"})]
    assert len(client.seen("message/update")) > 1


@pytest.mark.asyncio
@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
async def test_each_api_against_llama_cpp(hub, rig, api):
    await rig.open(hub, model=NAME, context_tokens=1024)
    ready = server_of(rig).ready
    live = {"api": api, "base_url": f"{ready['address']}/v1", "api_key_env": "KEY"}
    model = await rig.open({"KEY": ready["key"]}, model="live/m", providers={"live": live})
    (call,) = (await rig.ask(model, user(QUESTION))).calls
    assert (call.name, call.arguments) == ("read", {"path": "notes.txt"})
    turn = AssistantMessage("", [(call, ToolResult.of(NOTES))])
    reply = await rig.ask(model, user(QUESTION), turn)
    assert "4821" in rig.heard.text and not reply.calls
    assert 0 < reply.usage.cached_tokens < reply.usage.input_tokens
    cancelled = AssistantMessage("")
    reply = await rig.ask(model, user(QUESTION), turn, cancelled, user("Again"), max_output=16)
    assert 0 < reply.usage.output_tokens <= 16
    with pytest.raises(ModelError) as caught:
        await rig.ask(model, user("word " * 2000))
    assert caught.value.reason == "context-overflow"
    assert rig.heard.retries == []


@pytest.mark.asyncio
async def test_the_server_needs_its_key_and_comes_back_after_a_crash_or_a_rest(
    hub, rig, monkeypatch
):
    model = await rig.open(hub, model=NAME, context_tokens=512)
    assert (model.small, model.window) == (True, 512)
    server = server_of(rig)
    async with httpx.AsyncClient(trust_env=False) as client:
        url = f"{server.ready['address']}/v1/chat/completions"
        assert (await client.post(url, json={})).status_code == 401
    server.child.signal(signal.SIGKILL)
    await server.child.wait()
    assert (await rig.ask(model, max_output=4)).usage.output_tokens
    monkeypatch.setattr(embedded, "IDLE_SECONDS", 0)
    monkeypatch.setattr(embedded, "CHECK_SECONDS", 0.01)
    serving, pid = asyncio.create_task(rig.models.serve()), server.child.pid
    await server.child.wait()
    assert eventually(lambda: not alive(pid))
    assert (await rig.ask(model, max_output=4)).usage.output_tokens
    serving.cancel()


@pytest.mark.asyncio
async def test_a_first_run_shows_progress_and_later_ones_need_no_hub(hub, rig):
    env = hub | {"HF_HOME": str(rig.workspace / "hub")}
    try:
        await rig.open(env, model=NAME, context_tokens=512)
        assert all(message.startswith("Downloading ") for message in rig.heard.notices)
        assert f"Downloading {REPOSITORY} (0.7 GB) [{'#' * 20}] 100%" in rig.heard.notices
        rig.heard.notices.clear()
        await rig.open(env | {"HF_HUB_OFFLINE": "1"}, model=NAME, context_tokens=768)
        assert rig.heard.notices == []
        next(Path(env["HF_HOME"]).rglob("*.gguf")).rename(rig.workspace / "my model.gguf")
        model = await rig.open(model="local/my model.gguf")
        assert model.window == 8192
        assert (await rig.ask(model, user(QUESTION))).calls
    finally:
        shutil.rmtree(rig.workspace)


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("source", "content", "reason", "words"),
    [
        ("none.gguf", None, "bad-config", "no model file"),
        ("a.gguf", b"<html>", "bad-config", "not a GGUF file"),
        ("a.gguf", b"GGUF\3\0\0\0", "bad-config", "can't load"),
        ("./", None, "bad-config", "not a model's folder"),
        ("smol", None, "bad-config", "OWNER/REPOSITORY"),
        ("owner/name", None, "unreachable", "Can't download owner/name"),
    ],
)
async def test_a_model_that_cannot_be_served(rig, source, content, reason, words):
    if content:
        (rig.workspace / source).write_bytes(content)
    with pytest.raises(ModelError, match=words) as caught:
        await rig.open(
            {"HF_HOME": str(rig.workspace), "HF_HUB_OFFLINE": "1"}, model=f"local/{source}"
        )
    assert caught.value.reason == reason


@pytest.mark.asyncio
async def test_a_gguf_repository_on_a_stand_in_hub(rig):
    """It serves a file that is no model, which is enough to show which one was fetched."""
    files = [{"rfilename": f"m-{kind}.gguf"} for kind in ("Q8_0", "Q4_K_M")]
    listing = json.dumps({"id": "o/r", "sha": "a" * 40, "siblings": files})
    fields = f"X-Repo-Commit: {'a' * 40}\r\nETag: e\r\nContent-Length: 4\r\nConnection: close"
    head = f"HTTP/1.1 200 OK\r\n{fields}\r\n\r\n"
    rig.server.responses = [
        {"chunks": [listing]},
        {"raw": head.encode()},
        {"raw": head.encode() + b"junk"},
    ]
    env = {
        "HF_HOME": str(rig.workspace),
        "HF_ENDPOINT": rig.server.address,
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    with pytest.raises(ModelError, match=r"m-Q4_K_M\.gguf is not a GGUF file"):
        await rig.open(env, model="local/o/r")


def test_which_file_of_a_repository_is_chosen():
    from treadle.models.local.report import Unusable
    from treadle.models.local.weights import choose

    shards = [f"big/m-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)]
    files = ["README.md", "mmproj-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", *shards]
    assert choose(files, "") == ["m-Q4_K_M.gguf"]
    assert choose(files, "q8_0") == shards
    assert choose(["model.safetensors"], "") == []
    with pytest.raises(Unusable, match="There are: big/"):
        choose(files, "Q2")


@pytest.mark.asyncio
async def test_cancel_stops_a_download(rig):
    rig.server.responses = [{"chunks": [], "end": "hang"}]
    env = {"HF_HOME": str(rig.workspace), "HF_ENDPOINT": rig.server.address}
    opening = asyncio.create_task(rig.open(env, model="local/o/r"))
    await asyncio.to_thread(eventually, lambda: rig.server.seen)
    pid = server_of(rig).child.pid
    opening.cancel()
    await asyncio.wait([opening])
    assert opening.cancelled() and not alive(pid)
