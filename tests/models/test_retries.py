"""What is retried, what fails at once, and what the failure says."""

import asyncio
import email.utils
import socket
import time

import pytest

from models.rig import Heard, delta, refusal, says, sse, user
from treadle.models.base import AssistantMessage, ModelError, UserMessage
from treadle.models.remote import ATTEMPTS
from treadle.protocol.content import Image

pytestmark = pytest.mark.asyncio

GEMINI_KEY = '[{"error":{"code":400,"message":"Please pass a valid API key"}}]'


async def failure(rig, *responses, api="chat", **provider):
    with pytest.raises(ModelError) as caught:
        await rig.ask(await rig.speaking(api, *responses, **provider))
    return caught.value


@pytest.mark.parametrize(
    ("response", "reason", "words"),
    [
        (refusal(400, "bad tool"), "provider-error", "HTTP 400: bad tool"),
        (refusal(401, "wrong key"), "auth", "wrong key"),
        (refusal(403, "not yours"), "auth", "not yours"),
        ({"status": 400, "chunks": [GEMINI_KEY]}, "auth", "Please pass a valid API key"),
        (refusal(404, "no such model"), "provider-error", "Check the model's name, `m`"),
        (refusal(402, "pay up"), "quota", "pay up"),
        (refusal(429, "spent", code="insufficient_quota"), "quota", "spent"),
        (refusal(400, "Your credit balance is too low"), "quota", "credit"),
        (refusal(429, "later", {"Retry-After": "3600"}), "rate-limited", "3600 s"),
        (refusal(400, "prompt is too long: 9 > 8"), "context-overflow", "9 > 8"),
        (refusal(400, "no", code="context_length_exceeded"), "context-overflow", "window"),
        (refusal(400, "The input token count (9) exceeds the maximum"), "context-overflow", "(9)"),
        ({"status": 413, "chunks": ["<h1>Too large</h1>"]}, "context-overflow", "Too large"),
        (refusal(400, "Provider error", metadata={"raw": "why"}), "provider-error", "error: why"),
        (refusal(307, "", {"Location": "/elsewhere"}), "provider-error", "moved to /elsewhere"),
        (sse({"error": {"code": 401, "message": "inside"}}), "auth", "inside"),
        (refusal(200, "no stream", type="invalid_request_error"), "provider-error", "no stream"),
    ],
)
async def test_fails_at_once(rig, response, reason, words):
    error = await failure(rig, response)
    assert (error.reason, len(rig.server.seen)) == (reason, 1)
    assert words in str(error)


@pytest.mark.parametrize(
    ("response", "reason", "words"),
    [
        (refusal(500, "oops"), "provider-error", "oops"),
        (refusal(529, "Overloaded"), "provider-error", "Overloaded"),
        (refusal(429, "slow", {"Retry-After": "nan"}), "rate-limited", "slow"),
        (sse(), "provider-error", "it was empty"),
        (sse("[DONE]"), "provider-error", "it was empty"),
        (sse(delta(content="a"), end="abort"), "provider-error", "broke off"),
        (sse(delta(content="a"), "{cut", delta("stop")), "provider-error", "broke off"),
        (sse(delta(content="a"), delta("error"), "[DONE]"), "provider-error", "reason error"),
        ({"chunks": ["<p>Sign in to Wi-Fi</p>"]}, "provider-error", "Sign in to Wi-Fi"),
        ({"raw": b"SSH-2.0-OpenSSH\r\n"}, "unreachable", "not HTTP"),
        ({"raw": b"HTTP/1.1 200 OK\r\nx: " + b"a" * 2**20}, "unreachable", "too long"),
        ({"raw": b""}, "unreachable", "closed the connection"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_is_retried_and_then_fails(rig, response, reason, words):
    error = await failure(rig, response)
    assert (error.reason, len(rig.heard.retries)) == (reason, ATTEMPTS - 1)
    assert words in str(error)


async def test_retry_after_may_be_a_date(rig):
    date = email.utils.formatdate(time.time() + 1000, usegmt=True)
    error = await failure(rig, refusal(429, "later", {"Retry-After": date}))
    assert 900 < error.retry_after <= 1000


async def test_a_closed_port_names_the_address_and_its_setting(rig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        error = await failure(rig, base_url=f"http://me:password@{address}", connect_timeout=0.2)
    assert error.reason == "unreachable"
    assert address in str(error) and "providers.test.base_url" in str(error)
    assert "password" not in str(error)


async def test_a_dropped_attempt_is_billed_and_the_next_gets_what_is_left(rig):
    cut = sse(delta(content="void") | {"usage": {"prompt_tokens": 7, "completion_tokens": 1}})
    rig.heard.next_limit = 50
    await rig.ask(await rig.speaking("chat", cut, says("whole")), max_output=100)
    assert rig.heard.text == "whole"
    assert [billed.tokens for _, billed in rig.heard.retries] == [8]
    assert [seen.body["max_tokens"] for seen in rig.server.seen] == [100, 50]


@pytest.mark.parametrize(
    "response",
    [
        sse(delta(content="a"), delta("stop"), end="abort"),
        sse(delta(content="a"), "[DONE]", end="hang"),
        sse(delta(content="a"), delta("stop"), {"error": "too late"}),
        sse(delta(content="a"), "[DONE]", delta(content="b")),
        {"chunks": ['data: {"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}']},
        {"raw": b"HTTP/1.0 200 OK\r\n\r\n" + "".join(says("a")["chunks"]).encode()},
        {
            "raw": b"HTTP/1.1 103 X\r\n\r\nHTTP/1.1 200 OK\r\n\r\n"
            + "".join(says("a")["chunks"]).encode()
        },
    ],
)
async def test_a_complete_reply_stands_whatever_follows(rig, response):
    await rig.ask(await rig.speaking("chat", response))
    assert (rig.heard.text, len(rig.server.seen)) == ("a", 1)


async def test_the_first_token_has_its_own_timeout(rig):
    slow = sse(delta(role="assistant"), delta("stop", content="a"), pause=0.1)
    slow["chunks"].insert(0, ": thinking\n\n")
    await rig.ask(await rig.speaking("chat", slow, idle_timeout=0.01))
    assert (rig.heard.text, rig.heard.retries) == ("a", [])


@pytest.mark.parametrize(
    ("events", "timeout"), [([], "first_token_timeout"), ([delta(content="a")], "idle_timeout")]
)
async def test_silence_times_out(rig, events, timeout):
    error = await failure(rig, sse(*events, end="hang"), **{timeout: 0.02})
    assert (error.reason, len(rig.heard.retries)) == ("unreachable", ATTEMPTS - 1)
    assert "0.02 s" in str(error) and timeout in str(error)


async def test_a_slow_sink_is_not_the_providers_silence(rig):
    class Slow(Heard):
        async def tokens(self, kind, tokens):
            await asyncio.sleep(0.2)
            await super().tokens(kind, tokens)

    rig.heard = Slow()
    reply = sse(delta(content="a"), delta("stop"), delta(content="b"), "[DONE]", pause=0.01)
    await rig.ask(await rig.speaking("chat", reply, idle_timeout=0.1))
    assert (rig.heard.text, rig.heard.retries) == ("ab", [])


async def test_cancel_closes_the_connection(rig):
    model = await rig.speaking("chat", sse(delta(content="a"), end="hang"))
    asking = asyncio.create_task(rig.ask(model))
    await rig.heard.spoke.wait()
    asking.cancel()
    await rig.server.hung_up.wait()
    assert asking.cancelled()


async def test_one_connection_serves_many_runs(rig):
    for _ in range(3):
        await rig.ask(await rig.speaking("chat", says("a")))
    assert (len(rig.server.seen), rig.server.connections) == (3, 1)


async def test_a_connection_closed_as_idle_is_replaced_without_a_retry(rig):
    model = await rig.speaking("chat", says("a"), {"raw": b""}, says("b"))
    await rig.ask(model)
    await rig.ask(model)
    assert (rig.heard.text, rig.heard.retries, rig.server.connections) == ("b", [], 2)


async def test_a_flood_arrives_whole(rig):
    words = [f"w{n} " for n in range(20_000)]
    flood = sse(*(delta(content=word) for word in words), "[DONE]")
    await rig.ask(await rig.speaking("chat", {"chunks": ["".join(flood["chunks"])]}))
    assert rig.heard.text == "".join(words)


async def test_a_budget_above_the_models_output_limit_is_lowered(rig):
    too_high = refusal(400, "max_tokens is too large")
    await rig.ask(await rig.speaking("chat", too_high, says("a")), max_output=900_000)
    assert [seen.body["max_tokens"] for seen in rig.server.seen] == [32_000, 16_000]


async def test_a_model_that_cannot_see_goes_on_without_images(rig):
    model = await rig.speaking("chat", refusal(400, "image input is not supported"), says("a"))
    for _ in range(2):
        await rig.ask(model, UserMessage([Image(data="AAAA", mime_type="image/png")]))
    assert [b"AAAA" in seen.raw for seen in rig.server.seen] == [True, False, False]
    assert rig.heard.notices[0].startswith("Going on without images.")


async def test_refused_signatures_are_dropped(rig):
    turn = AssistantMessage("a", native={"chat": {"extra_content": "stale"}})
    model = await rig.speaking("chat", refusal(400, "Invalid signature"))
    with pytest.raises(ModelError, match="Invalid signature"):
        await rig.ask(model, user("a"), turn, user("b"))
    assert [b"stale" in seen.raw for seen in rig.server.seen] == [True, False]
