"""Positions and edits, against a reference that rescans the whole text."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types

from editors import fake
from treadle.rpc.peer import converter
from treadle.server.lsp import text as module
from treadle.server.lsp.text import Text
from treadle.tools.text import plain

PIECES = ["a", "b", "é", "è", "€", "😀", "😁", "\n", "\r\n", "\r", "\f", "\u2028", "\ufeff"]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)
encodings = st.sampled_from(sorted(fake.WIDTHS))


def edit(old, new, encoding="utf-16"):
    return Text(old, encoding).edit(old.encode(), new.encode())


def between(start, end):
    return types.Range(types.Position(*start), types.Position(*end))


@settings(max_examples=200)
@given(texts, encodings, st.data())
def test_changes_land_where_the_editor_made_them(expected, encoding, data):
    with mock.patch.object(module, "CHUNK", 2):
        text = Text(expected, encoding)
        for _ in range(3):
            places = fake.places(expected)
            start, end = sorted(data.draw(st.sampled_from(places)) for _ in range(2))
            ends = (fake.position(expected, n, encoding).values() for n in (start, end))
            text.replace(between(*ends), new := data.draw(texts))
            expected = expected[:start] + new + expected[end:]
            assert bytes(text).decode() == expected
            assert text.size == len(plain(expected.encode()))


@settings(max_examples=200)
@given(texts, texts, texts, texts, encodings)
def test_an_edit_gives_the_new_text(head, old, new, tail, encoding):
    old, new = head + old + tail, head + new + tail
    sent = converter().unstructure(edit(old, new, encoding))
    assert fake.edited(old, sent, encoding) == new


def test_an_edit_is_small_and_never_starts_after_the_last_line():
    assert edit("a😀b\n", "a😁b\n") == types.TextEdit(between((0, 1), (0, 3)), "😁")
    assert edit("a\r\n", "a\r\nb\r\n") == types.TextEdit(between((0, 1), (0, 1)), "\r\nb")


@pytest.mark.parametrize(
    ("place", "expected"),
    [((0, 99), b"ab!\r\ncd"), ((1, 99), b"ab\r\ncd!"), ((9, 0), b"ab\r\ncd!")],
)
def test_a_position_past_an_end_means_that_end(place, expected):
    text = Text("ab\r\ncd", "utf-16")
    text.replace(between(place, place), "!")
    assert bytes(text) == expected


def test_some_editors_count_a_stray_cr_as_a_character():
    text = Text("a\rb\r\nc\n", "utf-8", lf_only=True)
    text.replace(between((0, 3), (0, 4)), "")
    text.replace(between((1, 0), (1, 1)), "C")
    assert bytes(text) == b"a\rb\nC\n"


def test_lines_span_chunks():
    rows = [f"line {n}\n" for n in range(20_000)]
    assert Text("".join(rows), "utf-16").lines(5, 15_000) == "".join(rows[5:15_001])
