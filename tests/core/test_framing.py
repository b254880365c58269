import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.protocol.base import decode
from treadle.rpc.framing import Framing, FramingError

bodies = st.lists(st.text().map(lambda text: json.dumps({"a": text}, ensure_ascii=False).encode()))


def pieces(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


@given(bodies, st.sampled_from(["headers", "lines"]), st.lists(st.integers(0, 9999)), st.booleans())
def test_messages_survive_any_cutting(messages, style, cuts, bom):
    data = b"\xef\xbb\xbf" * bom + b"".join(map(Framing(style).frame, messages))
    reader = Framing()
    assert [body for piece in pieces(data, cuts) for body in reader.feed(piece)] == messages


@given(st.lists(st.binary() | st.sampled_from([b"Content-Length: ", b"5", b"\r\n", b"\n"])))
def test_noise_gives_bounded_messages_or_a_framing_error(chunks):
    reader = Framing(limit=20)
    try:
        assert all(len(body) <= 20 for chunk in chunks for body in reader.feed(chunk))
    except FramingError as error:
        assert "limit" in str(error) or "Content-Length" in str(error)


def test_headers_in_any_case_and_order():
    data = b"content-type: x\r\ncontent-length:2\r\n\r\n{}CONTENT-LENGTH: 2\n\n[]"
    assert list(Framing().feed(data)) == [b"{}", b"[]"]


def test_an_oversized_message_is_refused_from_its_header():
    with pytest.raises(FramingError, match="67,108,864"):
        list(Framing().feed(b"Content-Length: 99999999999\r\n\r\n"))


def test_half_a_surrogate_pair_becomes_a_replacement_character():
    assert decode(rb'["\ud83e", "\ud83e\udded", "\\ud83e"]') == ["\ufffd", "🧭", "\\ud83e"]
