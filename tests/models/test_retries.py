"""What is retried, what fails at once, and what the failure says."""

import asyncio
import email.utils
import socket
import time

import pytest

from models.rig import Heard, delta, refusal, says, sse, user
from treadle.models.base import AssistantMessage, ModelError, ToolCall, UserMessage
from treadle.models.remote import ATTEMPTS
from treadle.protocol.content import Image, ToolResult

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
        (refusal(429, "later", details=[{"retryDelay": "90s"}]), "rate-limited", "90 s"),
        (sse({"error": "Rate limit reached. Try again in 75.2s."}), "rate-limited", "in 75 s"),
        (refusal(429, "spent", quotaId="GenerateRequestsPerDayPerProject"), "quota", "spent"),
        (refusal(400, "You have reached your specified API usage limits"), "quota", "reached"),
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
        (sse(delta("function_call_filter: MALFORMED_FUNCTION_CALL")), "provider-error", "MALF"),
        (sse({"error": {"code": "tool_use_failed", "message": "No"}}), "provider-error", "No"),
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


async def test_output_that_was_never_reported_is_billed_too(rig):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 7, "output_tokens": 1}}}
    text = {"type": "text", "text": "word" * 100}
    said = {"type": "content_block_start", "index": 0, "content_block": text}
    billed = (await failure(rig, sse(start, said), api="messages")).billed
    assert (billed.input_tokens, billed.output_tokens) == (7, 100)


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
    too_high = refusal(400, "max_tokens is too large: this model supports at most 16384")
    model = await rig.speaking("chat", too_high, says("a"))
    rig.heard.next_limit = 900_000
    for _ in range(2):
        await rig.ask(model, max_output=900_000)
    assert [seen.body["max_tokens"] for seen in rig.server.seen] == [32_000, 16_000, 16_000]
    assert "limited to 16,000 tokens" in rig.heard.retries[0][0]


async def test_a_limit_lowered_for_a_full_window_does_not_outlast_the_call(rig):
    full = refusal(400, "input length and `max_tokens` exceed context limit: 199759 + 32000")
    model = await rig.speaking("messages", full)
    for _ in range(2):
        with pytest.raises(ModelError, match="too long"):
            await rig.ask(model)
    assert [seen.body["max_tokens"] for seen in rig.server.seen] == [32_000, 16_000, 8000, 4000] * 2


PICTURE = Image(data="AAAA", mime_type="image/png")
READ_PICTURE = AssistantMessage(
    "", [(ToolCall(id="a" * 9, name="read", arguments={}), ToolResult(content=[PICTURE]))]
)


@pytest.mark.parametrize(
    "response",
    [
        refusal(400, "messages[3].content must be a string"),
        refusal(400, "unknown variant `image_url`, expected `text`"),
        refusal(404, "No endpoints found that support image input"),
        refusal(500, "image input is not supported"),
    ],
)
async def test_a_model_that_cannot_see_is_told_of_the_image_that_it_read(rig, response):
    model = await rig.speaking("chat", response, says("a"))
    for _ in range(2):
        await rig.ask(model, user("a"), READ_PICTURE)
    assert [b"AAAA" in seen.raw for seen in rig.server.seen] == [True, False, False]
    assert "image was left out" in rig.server.seen[-1].body["messages"][-1]["content"]
    assert "Going on without the images" in rig.heard.retries[0][0]


async def test_a_prompt_is_never_answered_without_its_image(rig):
    model = await rig.speaking("chat", *[refusal(400, "Image input is not enabled")] * 2, says("a"))
    with pytest.raises(ModelError, match="Send the prompt without its image"):
        await rig.ask(model, UserMessage([PICTURE]))
    assert len(rig.server.seen) == 1
    await rig.ask(model, UserMessage([PICTURE]), user("Never mind"))
    assert rig.heard.text == "a"


@pytest.mark.parametrize(
    "response",
    [
        refusal(400, "Unknown revision"),
        refusal(400, "Unsupported parameter: 'max_tokens'"),
        refusal(503, "The image service is restarting"),
    ],
)
async def test_other_errors_leave_the_request_as_it_is(rig, response):
    rig.heard.next_limit = 9000
    with pytest.raises(ModelError):
        await rig.ask(
            await rig.speaking("chat", response), user("a"), READ_PICTURE, max_output=9000
        )
    assert len({seen.raw for seen in rig.server.seen}) == 1


async def test_refused_signatures_are_dropped(rig):
    turn = AssistantMessage("a", native={"chat": {"extra_content": "stale"}})
    model = await rig.speaking("chat", refusal(400, "Invalid signature"))
    with pytest.raises(ModelError, match="Invalid signature"):
        await rig.ask(model, user("a"), turn, user("b"))
    assert [b"stale" in seen.raw for seen in rig.server.seen] == [True, False]
