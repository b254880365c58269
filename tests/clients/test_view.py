"""What reaches the terminal: safe text, diffs, questions and streamed Markdown."""

import re
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle.protocol.events import Mode
from treadle.protocol.outcome import Outcome, Stage, Status, Usage
from treadle.protocol.requests import Effort
from treadle_client.chat import markdown
from treadle_client.chat.markdown import MarkdownStream, draw
from treadle_client.chat.transcript import Transcript
from treadle_client.cli import arguments
from treadle_client.cli.follow import EXIT_STATUSES
from treadle_client.messages import Messages
from treadle_client.view.diff import diff
from treadle_client.view.questions import Question
from treadle_client.view.text import paint, quoted, table

OUR_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
TRICKS = ["\x1b[2J", "\x1b]0;x\x07", "\x9b1A", "\r", "\b", "\u202e", "&#13;", "&#x202e;", "\x01"]
TRICKS += ["<http://a/%1B%5B2J>", "[a](http://b/\x1b)", "![\x1b](c)", "[red]", "[/x]", "`", "\n"]
BLOCKS = ["# Title", "some *text*\nmore", "- a\n- b", "1. one\n\n2. two", "> quote", "---"]
BLOCKS += [
    "```py\nx = 1\n\ny = 2\n```",
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "Title\n===",
    "    code",
]


def streamed(pieces, width=80):
    stream, rows = MarkdownStream(colour=False), []
    for piece in pieces:
        stream.feed(piece)
        rows += stream.settle(width)
    return rows + stream.settle(width, final=True)


def pieces_of(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@given(st.lists(st.sampled_from(TRICKS) | st.text(max_size=4)).map("".join))
def test_no_text_can_act_on_the_terminal(text):
    lines = [("red", text), *quoted(text), *table([[text, "b"]]), *diff("", text)]
    assert not ACTIVE.search(paint(lines, colour=False))
    assert not ACTIVE.search("".join(streamed([text])))
    assert not ACTIVE.search(OUR_COLOURS.sub("", "".join(draw(text, 80, colour=True))))


@pytest.mark.parametrize(
    "text", ["[red]x[/red] [/y] :smile:", "Vec<T> and <div>", "<script>", "[1]: http://a.example"]
)
def test_markup_of_other_kinds_stays_text(text):
    assert draw(text, 80, colour=False) == [text]


@pytest.mark.parametrize(
    "text", ["|a|b|\n|-|-|\n|`x|y`|last|", "> " * 30 + "last", "- " * 15 + "last"]
)
def test_no_word_is_dropped(text):
    assert "last" in "".join(draw(text, 80, colour=False))


def test_a_link_shows_where_it_leads():
    assert draw("[bank](http://other.example)", 80, False) == ["bank (http://other.example)"]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(BLOCKS), max_size=6).map("\n\n".join), st.integers(1, 30))
def test_a_streamed_reply_looks_like_a_whole_one(text, size):
    assert streamed(pieces_of(text, size)) == draw(text, 80, colour=False)


def numbered(form, count=1200):
    return "".join(form.format(f"w{number}w") for number in range(count))


LONG = {
    "paragraphs": numbered("{} text\n\n"),
    "one line": numbered("{} text "),
    "list": numbered("- {} text\n"),
    "table": "| a | b |\n|---|---|\n" + numbered("| {} | x |\n"),
    "code": "```\n" + numbered("**{}**\n") + "```\n",
    "one line of code": "```\n" + numbered("**{}** ") + "\n```\n",
    "code in a list": "- a\n  - b\n    ```\n" + numbered("    **{}**\n") + "    ```\n",
}


@pytest.mark.parametrize("kind", LONG)
def test_a_long_block_is_drawn_once_in_bounded_parts(kind, monkeypatch):
    sizes = []
    monkeypatch.setattr(
        markdown, "draw", lambda text, *a: sizes.append(len(text)) or draw(text, *a)
    )
    text = LONG[kind] + "\n\n**end**"
    rows = streamed(pieces_of(text, 1000))
    shown = "\n".join(rows)
    assert re.findall(r"w(\d+)w", shown) == [str(number) for number in range(1200)]
    assert shown.count("**") == (2400 if "code" in kind else 0)
    assert rows[-1] == "end"
    assert max(sizes) <= markdown.MAX_OPEN
    assert sum(sizes) < 1.1 * len(text)


@pytest.mark.parametrize("kind", LONG)
def test_a_burst_is_shown_whole_and_only_its_end_is_drawn(kind, monkeypatch):
    sizes = []
    monkeypatch.setattr(markdown, "MAX_BURST", 1000)
    monkeypatch.setattr(
        markdown, "draw", lambda text, *a: sizes.append(len(text)) or draw(text, *a)
    )
    rows = streamed([LONG[kind] + "\n\n**end**"])
    assert re.findall(r"w(\d+)w", "\n".join(rows)) == [str(number) for number in range(1200)]
    assert rows[-1] == "end"
    assert sum(sizes) < 1000 + 2 * markdown.MAX_OPEN


def told(*events):
    view = Transcript(lambda: 80, colour=False)
    for method, fields in events:
        view.see(method, {"runId": "r", "index": 0, "kind": "text"} | fields)
    view.end_reply()
    return [row for row in view.take_rows() if row], view.status()


def turn_ended(usd):
    return "turn/ended", {"model": "m", "context": None, "usage": {"costUsd": usd}}


def test_a_replacement_is_told_apart_and_costs_no_other_turn_its_text():
    first, replaced = (
        ("message/update", {"delta": "Rude."}),
        ("message/replaced", {"text": "Kind."}),
    )
    second = "message/update", {"index": 1, "delta": "Next."}
    assert told(first, replaced)[0] == ["Kind."]
    late = told(first, turn_ended(None), replaced)[0]
    assert late == ["Rude.", "The text above was withdrawn.", "Kind."]
    later = told(first, turn_ended(None), second, replaced)[0]
    assert later == ["Rude.", "Next.", "An earlier reply was replaced.", "Kind."]


def test_the_cost_includes_what_is_in_no_turn():
    outcome = Outcome(status="success", usage=Usage(cost_usd=3.0)).model_dump()
    assert told(turn_ended(1), ("run/ended", {"outcome": outcome}), turn_ended(2))[1] == "m · $5.00"


FILES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n", "d\x0ce\n"]), max_size=25)


@given(FILES, FILES)
def test_a_diff_turns_the_old_text_into_the_new(old, new):
    rest, built = list(old), []
    for _, line in diff("".join(old), "".join(new)):
        if line.startswith("@@"):
            while len(built) < int(line.split()[2]) - 1:
                built.append(rest.pop(0))
            continue
        if line[0] in " -":
            assert rest.pop(0) == line[1:] + "\n"
        if line[0] in " +":
            built.append(line[1:] + "\n")
    assert built + rest == new


def test_line_endings_show_only_when_they_change():
    assert list(diff("a\r\nb\r\n", "a\r\nc\r\n")) == list(diff("a\nb\n", "a\nc\n"))
    assert "-a␍\n+a\n" in paint(diff("a\r\n", "a\n"), colour=False)


def asking(title, **arguments):
    event = {"sessionId": "s", "permissionId": "p", "rule": ""}
    return Question(event | {"title": title, "arguments": arguments})


def test_a_question_shows_what_its_title_leaves_out():
    command = "echo " + "x" * 500 + "\ntouch hidden"
    shown = paint(asking("bash echo xx…", command=command).lines(), colour=False)
    assert "x" * 500 in shown
    assert "touch hidden" in shown
    assert len(list(asking("bash ls -l", command="ls -l").lines())) == 1


@pytest.mark.parametrize(
    ("typed", "decision"),
    [(" Y\n", "allow-once"), ("a", "allow-always"), ("no", "deny"), ("yes, but not there", "deny")],
)
def test_only_a_plain_yes_allows(typed, decision):
    assert asking("bash ls").typed(typed)[1]["decision"] == decision
    assert asking("bash ls").typed("\n") is None


@given(st.lists(st.text(), min_size=1, max_size=4), st.integers(1, 50))
def test_messages_survive_any_split(texts, size):
    messages = Messages()
    data = b"".join(messages.request("m", {"text": text})[1] for text in texts)
    got = [message for piece in pieces_of(data, size) for message in messages.feed(piece)]
    assert [message["params"]["text"] for message in got] == texts


def test_the_command_line_offers_the_protocols_choices():
    offered = (arguments.MODES, arguments.EFFORTS, arguments.STAGES, set(EXIT_STATUSES))
    assert offered == (get_args(Mode), get_args(Effort), get_args(Stage), set(get_args(Status)))
