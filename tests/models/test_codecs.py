"""What each API is sent, and what is made of its replies."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.rig import delta, request, sse, user
from treadle.models import chat
from treadle.models.base import AssistantMessage, ModelError, ToolCall, UserMessage
from treadle.models.calls import mint_id
from treadle.models.catalog import CODECS
from treadle.protocol.content import Image, Text, ToolResult

PICTURE = Image(data="AAAA", mime_type="image/png")
CACHE = {"cache_control": {"type": "ephemeral"}}


def body(api, *messages, host="host", model="m", **options):
    return json.loads(CODECS[api](model, host).body(request(*messages, **options)))


def turn(text="", *results, native=None, name="read"):
    calls = [(ToolCall(id=mint_id(), name=name, arguments={}), result) for result in results]
    return AssistantMessage(text, calls, native)


async def round_trip(rig, api, *events, text=None):
    """The reply, and the body of the request that sends it back."""
    model = await rig.speaking(api, sse(*events))
    reply = await rig.ask(model)
    calls = [(call, ToolResult.of("alpha")) for call in reply.calls]
    stored = json.loads(json.dumps(reply.native))
    await rig.ask(model, user("Hello"), AssistantMessage(text or rig.heard.text, calls, stored))
    return reply, rig.server.seen[-1].body


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
    yield {"type": "content_block_stop", "index": index}


THINKING = {"type": "thinking", "thinking": "", "signature": ""}
ANTHROPIC = [
    {
        "type": "message_start",
        "message": {
            "usage": {
                "input_tokens": 5,
                "cache_read_input_tokens": 100,
                "cache_creation_input_tokens": 20,
                "output_tokens": 1,
            }
        },
    },
    {"type": "ping"},
    *block(
        0,
        THINKING,
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": "s1"},
    ),
    *block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "One. "}),
    *block(2, THINKING, {"type": "signature_delta", "signature": "s2"}),
    *block(3, {"type": "redacted_thinking", "data": "opaque"}),
    *block(4, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Two."}),
    *block(
        5,
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}},
        {"type": "input_json_delta", "partial_json": '{"path":'},
        {"type": "input_json_delta", "partial_json": '"a"}'},
    ),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"output_tokens": 30, "input_tokens": None},
    },
    {"type": "message_stop"},
]


@pytest.mark.asyncio
async def test_messages_replays_thinking_unchanged_and_in_place(rig):
    reply, sent = await round_trip(rig, "messages", *ANTHROPIC)
    assert (rig.heard.reasoning, rig.heard.text) == ("Hm.", "One. Two.")
    assert sent["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Hm.", "signature": "s1"},
        {"type": "text", "text": "One. "},
        {"type": "thinking", "thinking": "", "signature": "s2"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "Two."},
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "a"}},
    ]
    assert sent["messages"][2]["content"][0]["tool_use_id"] == "toolu_1"
    assert (reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.output_tokens) == (
        125,
        100,
        30,
    )
    assert rig.server.seen[0].target == "/v1/messages"
    assert rig.server.seen[0].headers["anthropic-version"] == "2023-06-01"


def item(**fields):
    return {"type": "response.output_item.done", "item": fields}


REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "whole"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read"}
OPENAI = [
    {"type": "response.output_item.added", "item": REASONING | {"encrypted_content": "part"}},
    {"type": "response.reasoning_summary_part.added"},
    {"type": "response.reasoning_summary_text.delta", "delta": "Hm."},
    {"type": "response.reasoning_summary_part.added"},
    {"type": "response.reasoning_summary_text.delta", "delta": "So."},
    item(**REASONING),
    {"type": "response.output_text.delta", "delta": "One. Two."},
    item(type="message", id="msg_1", phase="commentary", content=[{"text": "One. Two."}]),
    {"type": "response.output_item.added", "item": CALL | {"arguments": ""}},
    item(**CALL, arguments='{"path":"a"}'),
    {
        "type": "response.completed",
        "response": {
            "usage": {
                "input_tokens": 9,
                "output_tokens": 4,
                "input_tokens_details": {"cached_tokens": 6},
            }
        },
    },
]


@pytest.mark.asyncio
async def test_responses_sends_back_reasoning_and_phase(rig):
    reply, sent = await round_trip(rig, "responses", *OPENAI)
    assert (rig.heard.reasoning, rig.heard.text) == ("Hm.\n\nSo.", "One. Two.")
    _, reasoning, message, call, result = sent["input"]
    assert reasoning == REASONING
    assert (message["id"], message["phase"]) == ("msg_1", "commentary")
    assert (call["id"], call["arguments"]) == ("fc_1", '{"path":"a"}')
    assert result == {"type": "function_call_output", "call_id": call["call_id"], "output": "alpha"}
    assert (sent["store"], sent["tools"][0]["strict"]) == (False, False)
    assert sent["prompt_cache_key"] == "session-1"
    assert (reply.usage.input_tokens, reply.usage.cached_tokens) == (9, 6)


@pytest.mark.asyncio
@pytest.mark.parametrize(("api", "events"), [("messages", ANTHROPIC), ("responses", OPENAI)])
async def test_text_that_a_plugin_replaced_is_never_sent_back(rig, api, events):
    _, sent = await round_trip(rig, api, *events, text="Filtered")
    assert json.dumps(sent).count("Filtered") == 1
    assert "One." not in json.dumps(sent) and "Two." not in json.dumps(sent)


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("api", "events"), [("messages", ANTHROPIC[:-2]), ("responses", OPENAI[:-1])]
)
async def test_a_stream_without_its_end_is_no_reply(rig, api, events):
    with pytest.raises(ModelError, match="no finish reason"):
        await rig.ask(await rig.speaking(api, sse(*events)))


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("api", "event", "reason"),
    [
        (
            "messages",
            {"type": "error", "error": {"type": "overloaded_error", "message": "Why"}},
            "provider-error",
        ),
        (
            "messages",
            {"type": "error", "error": {"type": "rate_limit_error", "message": "Why"}},
            "rate-limited",
        ),
        ("responses", {"type": "error", "code": "insufficient_quota", "message": "Why"}, "quota"),
        (
            "responses",
            {
                "type": "response.failed",
                "response": {"error": {"code": "context_length_exceeded", "message": "Why"}},
            },
            "context-overflow",
        ),
    ],
)
async def test_errors_inside_a_stream(rig, api, event, reason):
    with pytest.raises(ModelError, match="Why") as caught:
        await rig.ask(await rig.speaking(api, sse(event)))
    assert caught.value.reason == reason


@pytest.mark.asyncio
async def test_responses_cut_in_a_call_gives_that_call_an_error(rig):
    end = {
        "type": "response.incomplete",
        "response": {"incomplete_details": {"reason": "max_output_tokens"}},
    }
    reply, _ = await round_trip(rig, "responses", *OPENAI[:-2], end)
    assert reply.stop == "length"
    assert "output limit" in reply.calls[0].error


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("chat", [delta(refusal="No."), delta("stop")]),
        ("chat", [delta("content_filter: PROHIBITED_CONTENT")]),
        ("messages", [{"type": "message_delta", "delta": {"stop_reason": "refusal"}}]),
        ("responses", [{"type": "response.refusal.delta", "delta": "No."}, OPENAI[-1]]),
    ],
)
async def test_refusals(rig, api, events):
    assert (await rig.ask(await rig.speaking(api, sse(*events)))).stop == "refusal"


@pytest.mark.asyncio
async def test_chat_sends_back_reasoning_details_whole_but_not_the_reasoning_field(rig):
    text, sealed = (
        {"type": "reasoning.text", "index": 0},
        {"type": "reasoning.encrypted", "data": "x"},
    )
    _, sent = await round_trip(
        rig,
        "chat",
        delta(reasoning="a", reasoning_details=[text | {"text": "a", "signature": None}]),
        delta(reasoning="b", reasoning_details=[text | {"text": "b"}]),
        delta(reasoning_details=[text | {"signature": "s"}, sealed, sealed]),
        delta("stop", content="c"),
    )
    details = [text | {"text": "ab", "signature": "s"}, sealed, sealed]
    assert sent["messages"][-1] == {
        "role": "assistant",
        "content": "c",
        "reasoning_details": details,
    }
    assert rig.heard.reasoning == "ab"


def test_chat_gives_each_provider_what_it_insists_on():
    history = user("a"), turn("", ToolResult.of("b")), user("c")
    assert body("chat", *history, host=chat.DEEPSEEK)["messages"][2]["reasoning_content"] == " "
    unthinking = body("chat", host=chat.DEEPSEEK, effort="none")
    assert unthinking["thinking"] == {"type": "disabled"} and "reasoning_effort" not in unthinking
    call = body("chat", *history, host=chat.GEMINI)["messages"][2]["tool_calls"][0]
    assert call["extra_content"]["google"]["thought_signature"]
    mistral = body("chat", *history, host=chat.MISTRAL)
    assert [message["role"] for message in mistral["messages"][3:]] == ["tool", "assistant", "user"]
    assert "stream_options" not in mistral and mistral["prompt_cache_key"]
    assert body("chat", host="api.openai.com", max_output=9)["max_completion_tokens"] == 9
    assert "cache_control" in body("chat", host=chat.OPENROUTER, model="anthropic/claude")
    assert set(body("chat", *history)) == {"model", "stream", "stream_options", "tools", "messages"}


@pytest.mark.asyncio
async def test_mistral_gets_its_thinking_back(rig):
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    events = delta(content=[thinking("a")]), delta(content=[thinking("b")]), delta("stop")
    reply, elsewhere = await round_trip(rig, "chat", *events, text="c")
    assert elsewhere["messages"][-1] == {"role": "assistant", "content": "c"}
    sent = body("chat", user("a"), turn("c", native=reply.native), host=chat.MISTRAL)
    assert sent["messages"][-1]["content"] == [thinking("ab"), {"type": "text", "text": "c"}]


@pytest.mark.asyncio
async def test_a_call_that_groq_finds_invalid_gets_an_error(rig):
    error = {
        "message": "missing properties: 'path'",
        "type": "invalid_request_error",
        "code": "tool_use_failed",
        "failed_generation": '{"name": "read", "arguments": {"file": "a"}}',
    }
    reply, _ = await round_trip(rig, "chat", delta(reasoning="Hm."), {"error": error})
    assert [(call.name, call.arguments) for call in reply.calls] == [("read", {})]
    assert "missing properties: 'path'" in reply.calls[0].error


@pytest.mark.parametrize(
    ("model", "limit", "thinking"),
    [
        ("claude-haiku-4-5", 32_000, {"type": "enabled", "budget_tokens": 20_000}),
        ("claude-sonnet-4-20250514", 4000, {"type": "enabled", "budget_tokens": 3000}),
        ("claude-opus-4-5-20251101", 1000, {"type": "disabled"}),
        ("claude-opus-4-6", 1000, {"type": "adaptive", "display": "summarized"}),
        ("claude-sonnet-5-6", 32_000, {"type": "adaptive", "display": "summarized"}),
    ],
)
def test_each_claude_gets_the_thinking_that_it_takes(model, limit, thinking):
    sent = body("messages", model=model, effort="high", max_output=limit)
    assert sent["thinking"] == thinking
    assert ("output_config" in sent) == (thinking["type"] == "adaptive")


def test_encrypted_reasoning_is_not_asked_of_models_without_any():
    assert "include" in body("responses", model="gpt-6.2-sol")
    assert "include" not in body("responses", model="gpt-4.1")


def test_effort_is_sent_only_when_set():
    assert set(body("messages", max_output=9)) == {
        "model",
        "stream",
        "max_tokens",
        "system",
        "tools",
        "messages",
    }
    assert "reasoning" not in body("responses")
    assert body("chat", effort="high")["reasoning_effort"] == "high"
    assert body("responses", effort="high")["reasoning"] == {"effort": "high", "summary": "auto"}
    assert body("messages", effort="minimal")["output_config"] == {"effort": "low"}
    assert body("messages", effort="none")["thinking"] == {"type": "disabled"}


def test_images_reach_every_api_from_prompts_and_tools():
    history = UserMessage([PICTURE]), turn("", ToolResult(content=[PICTURE]), ToolResult.of("b"))
    url = "data:image/png;base64,AAAA"
    _, prompt, _, first, second, pictures = body("chat", *history)["messages"]
    assert (
        prompt["content"]
        == pictures["content"][1:]
        == [{"type": "image_url", "image_url": {"url": url}}]
    )
    assert (first["role"], second["role"], pictures["role"]) == ("tool", "tool", "user")
    prompt, _, _, result, _ = body("responses", *history)["input"]
    assert (
        prompt["content"]
        == result["output"]
        == [{"type": "input_image", "image_url": url, "detail": "auto"}]
    )
    prompt, _, results = body("messages", *history)["messages"]
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert prompt["content"][0]["source"] == results["content"][0]["content"][0]["source"] == source


TEXT = st.sampled_from(["", " \n", "words", 'a"}]}'])
CONTENT = st.lists(st.builds(Text, text=TEXT) | st.just(PICTURE), max_size=2)
RESULT = st.builds(
    ToolResult, content=CONTENT, is_error=st.just(True), structured_content=st.none()
)
PLACE = st.sampled_from(
    [{"thought": {"type": "thinking"}}, {"text": 5}, {"text": 0}, {"call": True}]
)
NATIVE = st.none() | st.lists(PLACE, max_size=4).map(lambda p: {"messages": {"layout": p}})
TURN = st.builds(
    lambda text, results, native, name: turn(text, *results, native=native, name=name),
    TEXT,
    st.lists(RESULT, max_size=2),
    NATIVE,
    st.sampled_from(["read", "", "made.up<|x|>"]),
)
HISTORY = st.lists(st.builds(UserMessage, CONTENT) | TURN, max_size=4).map(
    lambda messages: [user("first"), *messages, user("last")]
)


@given(HISTORY)
def test_messages_accepts_any_history(history):
    sent = body("messages", *history)
    assert json.dumps(sent).count("cache_control") == 3
    assert sent["messages"][-1]["content"][-1].items() >= CACHE.items()
    awaited = []
    for message in sent["messages"]:
        blocks = message["content"]
        assert blocks and blocks[-1]["type"] != "thinking"
        assert [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"] == awaited
        assert not any(b.get("is_error") and '"image"' in json.dumps(b) for b in blocks)
        awaited = [b["id"] for b in blocks if b["type"] == "tool_use"]
        for part in (*blocks, *(inner for b in blocks for inner in b.get("content", ()))):
            assert part.get("text", "x").strip() and part.get("name", "x").isidentifier()


@given(HISTORY, st.sampled_from(["host", chat.GEMINI, chat.MISTRAL]))
def test_chat_accepts_any_history(history, host):
    awaited, last = [], None
    for message in body("chat", *history, host=host)["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] == awaited.pop(0)
        else:
            assert not awaited
            assert (host, last, message["role"]) != (chat.MISTRAL, "tool", "user")
            awaited = [call["id"] for call in message.get("tool_calls", ())]
        assert message["content"] or message["tool_calls"]
        last = message["role"]


@given(HISTORY)
def test_responses_accepts_any_history(history):
    items = body("responses", *history)["input"]
    calls = [item["call_id"] for item in items if item["type"] == "function_call"]
    assert calls == [item["call_id"] for item in items if item["type"] == "function_call_output"]
    assert all(item["content"] for item in items if item["type"] == "message")


@pytest.mark.parametrize("api", CODECS)
def test_a_message_is_encoded_once(api):
    codec, message = CODECS[api]("m", "host"), turn("a", ToolResult.of("b"))
    assert codec.history([message])[0] is codec.history([user("a"), message])[1]
