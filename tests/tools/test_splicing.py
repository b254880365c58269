import re
from codecs import BOM_UTF8

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from treadle.tools.nearest import nearest
from treadle.tools.text import plain, splice

PIECES = [b"a", b"b", b" ", b"\n", b"\xe9", "é".encode()]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join)
mixed = st.lists(st.sampled_from([*PIECES, b"\r\n"]), max_size=8).map(b"".join)


@settings(max_examples=300)
@given(st.sampled_from([b"", BOM_UTF8]), mixed, mixed, mixed, texts)
def test_a_splice_changes_only_its_span(bom, head, old, tail, new):
    result = splice(bom + head + old + tail, [len(plain(head))], plain(old), new)
    assert plain(result) == plain(head) + new + plain(tail)
    assert result.startswith(bom + head)
    assert result.endswith(tail)


@settings(max_examples=300)
@given(texts, texts, texts, st.sampled_from([b"\n", b"\r\n"]))
def test_replacing_all_is_the_same_under_either_ending(text, old, new, ending):
    text = text + old + b"\n" + old
    assume(old)
    starts = [match.start() for match in re.finditer(re.escape(old), text)]
    result = splice(text.replace(b"\n", ending), starts, old, new)
    assert result == text.replace(old, new).replace(b"\n", ending)


@given(texts, texts)
def test_the_nearest_match_is_where_it_is_said_to_be(text, wanted):
    if match := nearest(text, wanted):
        line, found = match
        assert text.split(b"\n", line - 1)[-1].startswith(found)
