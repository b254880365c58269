"""Whether a buffer is modified, against an editor that simply knows."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol.types import TextDocumentContentChangeWholeDocument as Whole

from treadle.server.lsp.buffer import Buffer, Disk
from treadle.server.lsp.text import Text

STEPS = ["type", "revert", "save", "save elsewhere", "reload", "command", "look"]


@settings(max_examples=300)
@given(steps=st.lists(st.sampled_from(STEPS), max_size=15))
def test_it_agrees_with_the_editors_own_flag(tmp_path_factory, steps):
    path = tmp_path_factory.getbasetemp() / "buffer.txt"
    fresh = ("x" * number + "\n" for number in itertools.count(1))
    path.write_text(shown := next(fresh))
    loaded, buffer = shown, Buffer("uri", Disk(path), 1, Text(shown, "utf-16"))
    for step in [*steps, "look"]:
        match step:
            case "type":
                buffer.change(Whole(shown := next(fresh)))
            case "revert":
                buffer.change(Whole(shown := loaded))
            case "reload":
                buffer.change(Whole(loaded := (shown := path.read_text())))
            case "save":
                path.write_text(loaded := shown)
                buffer.saved()
            case "save elsewhere":
                buffer.saved()
            case "command":
                path.write_text(next(fresh))
            case "look":
                assert buffer.modified() == (shown != loaded)
