"""Server-sent events and call assembly, by example and by property."""

import json
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from models.rig import request, user
from treadle.models import sse
from treadle.models.base import AssistantMessage
from treadle.models.calls import MAX_CALLS, Calls
from treadle.models.catalog import CODECS
from treadle.models.failures import Failure
from treadle.protocol.content import ToolResult


def events_of(*chunks):
    reader = sse.EventReader()
    return [event for chunk in chunks for event in reader.feed(chunk)] + reader.finish()


def pieces(whole, cuts):
    places = sorted({cut % (len(whole) + 1) for cut in cuts})
    return [whole[a:b] for a, b in zip([0, *places], [*places, len(whole)], strict=True)]


CUTS = st.lists(st.integers(0, 500), max_size=12)
LINE = st.text(st.sampled_from("a: \x0b\x0c\x1c\x85\u2028é🧭"), min_size=1, max_size=6)


@given(
    st.lists(st.lists(LINE, min_size=1, max_size=3), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    CUTS,
)
def test_events_survive_any_line_ending_and_any_cuts(events, end, mark, cuts):
    blocks = [[*(f"data: {line}" for line in lines), ": ping", "id: 1", ""] for lines in events]
    stream = mark + "".join(line + end for block in blocks for line in block)
    expected = ["\n".join(lines).encode() for lines in events]
    assert events_of(*pieces(stream.encode(), cuts)) == expected


@given(st.lists(st.sampled_from([b"data:", b"\r", b"\n", b" ", b":", b"x", b"\xff"])), CUTS)
def test_cuts_never_change_what_any_bytes_mean(parts, cuts):
    stream = b"".join(parts)
    assert events_of(*pieces(stream, cuts)) == events_of(stream)


@pytest.mark.parametrize(
    "chunk", [b"x" * 2**20, b"data: " + b"x" * 2**20 + b"\n"], ids=["line", "event"]
)
def test_an_endless_event_is_refused_at_the_limit(chunk):
    reader = sse.EventReader()
    with pytest.raises(sse.EventTooLarge, match="33,554,432 bytes"):
        for _ in range(33):
            reader.feed(chunk)


def assembled(*fragments, cut=False):
    calls = Calls()
    for fragment in fragments:
        calls.add(*fragment)
    return [(call.name, "error" if call.error else call.arguments) for call in calls.whole(cut)]


ARGUMENTS = st.dictionaries(st.sampled_from("ab"), st.text('{}"\\ x', max_size=6), max_size=2)


@given(
    st.lists(st.tuples(st.sampled_from(["read", "bash"]), ARGUMENTS, CUTS), min_size=1, max_size=4),
    st.sampled_from(["right", "zero", "none", "fresh"]),
    st.sampled_from(["first", "every", "none", "same", "numeric", "fresh"]),
    st.booleans(),
)
def test_calls_are_assembled_however_they_are_labelled(calls, indexes, ids, repeats_name):
    assume(not (indexes == "fresh" and repeats_name))  # that is how interleaved calls begin
    calls = [(name, {"n": n} | arguments, cuts) for n, (name, arguments, cuts) in enumerate(calls)]
    fragments = []
    for n, (name, arguments, cuts) in enumerate(calls):
        for k, text in enumerate(filter(None, pieces(json.dumps(arguments), cuts))):
            fresh = len(fragments)
            index = {"right": n, "zero": 0, "none": None, "fresh": fresh}[indexes]
            labels = {"first": "" if k else f"c{n}", "every": f"c{n}", "same": "c", "numeric": n}
            id = (labels | {"none": None, "fresh": f"f{fresh}"})[ids]
            fragments.append((index, id, name if repeats_name or not k else "", text))
    assert assembled(*fragments) == [(name, arguments) for name, arguments, _ in calls]


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([(0, "a", "re", ""), (0, None, "ad", ""), (0, None, "", "{}")], [("read", {})]),
        ([(0, "a", "ls", ""), (0, "b", "ls", "")], [("ls", {}), ("ls", {})]),
        ([(0, "a", "ls", "{}"), (0, "b", "ls", "{}")], [("ls", {}), ("ls", {})]),
        (
            [(0, "a", "ls", '{"a"'), (0, "a", "", ":1}"), (0, "a", "ls", '{"a":1}')],
            [("ls", {"a": 1})],
        ),
        ([(0, "a", "", '{"a"'), (0, None, "ls", ":1}")], [("ls", {"a": 1})]),
        ([(0, "a", "ls", '{"a":'), (1, "b", "ls", "{}")], [("ls", "error"), ("ls", {})]),
        ([(0, "a", "ls", "[1]")], [("ls", "error")]),
        ([(0, "a", "ls", '{"a":1,}')], [("ls", "error")]),
        ([(0, "a", "ls", '{"a":NaN}')], [("ls", "error")]),
        ([(0, "a", "ls", '{"a":' + "[" * 9999)], [("ls", "error")]),
    ],
)
def test_odd_fragments(fragments, expected):
    assert assembled(*fragments) == expected


def test_a_call_cut_before_its_arguments_is_not_run_without_them():
    fragments = (0, "a", "ls", ""), (1, "b", "ls", "")
    assert assembled(*fragments, cut=True) == [("ls", {}), ("ls", "error")]


def test_calls_have_a_limit():
    with pytest.raises(ValueError, match="1,000"):
        assembled(*((n, None, "ls", "{}") for n in range(MAX_CALLS + 1)))


CALL = {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}
WELL_FORMED = {
    "chat": [
        {
            "choices": [
                {"delta": {"content": "a", "reasoning_content": "b", "extra_content": {"a": 1}}}
            ]
        },
        {"choices": [{"delta": {"reasoning_details": [{"type": "t", "text": "a", "index": 0}]}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "a", "function": CALL}]}}]},
        {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1}},
    ],
    "messages": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": "a"},
        },
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "a"}},
        {
            "type": "content_block_start",
            "index": 2,
            "content_block": {"type": "tool_use", "name": "a"},
        },
        {
            "type": "content_block_delta",
            "index": 2,
            "delta": {"type": "input_json_delta", "partial_json": "{}"},
        },
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ],
    "responses": [
        {
            "type": "response.output_item.done",
            "item": {"type": "reasoning", "encrypted_content": "a"},
        },
        {"type": "response.output_text.delta", "delta": "a"},
        {"type": "response.output_item.done", "item": {"type": "message", "phase": "commentary"}},
        {"type": "response.output_item.added", "item": CALL},
        {"type": "response.output_item.done", "item": CALL},
        {"type": "response.completed", "response": {"usage": {"input_tokens": 1}}},
    ],
}


def mutants(value):
    """Every copy of `value` with one part missing or of another type."""
    yield from (None, 0, -1, 1e308, True, "", "x", [], [1], {}, {"a": 1})
    if isinstance(value, dict):
        for key in value:
            yield {name: part for name, part in value.items() if name != key}
            yield from (value | {key: mutant} for mutant in mutants(value[key]))
    elif isinstance(value, list):
        yield from ([mutant] for mutant in mutants(value[0]))


@pytest.mark.parametrize("api", CODECS)
def test_a_malformed_event_is_a_failure_or_a_reply_that_can_be_sent_back(api):
    codec, events, survived = CODECS[api]("m", "host"), WELL_FORMED[api], 0
    for n, event in enumerate(events):
        for mutant in mutants(event):
            draft = codec.draft()
            try:
                for sent in (*events[:n], mutant, *events[n + 1 :]):
                    draft.feed(json.dumps(sent).encode())
            except (Failure, ValueError):
                continue
            text = "".join(token for _, tokens in draft.runs for token in tokens)
            calls = [(call, ToolResult.of("ok")) for call in draft.calls.whole(False)]
            assert all(re.fullmatch("[a-zA-Z0-9]{9}", call.id) for call, _ in calls)
            turn = AssistantMessage(text, calls, {api: draft.native()})
            assert json.loads(codec.body(request(user("a"), turn)))["model"] == "m"
            survived += 1
    assert survived > 50
