"""Instructions, skills, slash commands and compaction."""

import pytest

from support.client import RpcError, Session, text
from support.docs import block
from support.model import Finish, Raw, Usage, call

OVERFLOW = Raw(['{"error": {"message": "over the maximum context length"}}'], 400, {})


def saved(path, content, style="clean"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if style == "windows":
        content = "\ufeff\n" + content.replace("\n", "\r\n") + "\r\n"
    path.write_bytes(content.encode())


def system(model):
    return model.requests[-1]["messages"][0]["content"]


def test_agents_md_from_the_user_and_from_the_root_down(daemon, client, workspace, model):
    (workspace / ".git").mkdir()
    daemon.write("AGENTS.md", "rule-user")
    saved(workspace.parent / "AGENTS.md", "rule-above")
    saved(workspace / "AGENTS.md", "rule-root\nsecond", "windows")
    saved(workspace / "pkg/agents.md", "rule-pkg")
    client.session(workspace / "pkg").run()
    found = [word for word in system(model).split() if word.startswith("rule-")]
    assert found == ["rule-user", "rule-root", "rule-pkg"] and "rule-root\nsecond" in system(model)


def test_a_clones_agents_md_cannot_link_to_a_private_file(session, workspace, model, tmp_path):
    (tmp_path / "private").write_text("private-words")
    (workspace / "AGENTS.md").symlink_to(tmp_path / "private")
    session.run()
    assert "private-words" not in system(model)
    assert "links outside" in session.client.until("session/notice")["message"]


def test_agents_md_in_utf16_is_named(session, workspace):
    (workspace / "AGENTS.md").write_text("Be brief.", encoding="utf-16")
    assert "AGENTS.md is not UTF-8" in session.run()["message"]


@pytest.mark.parametrize("style", ["clean", "windows"])
def test_a_skill_is_listed_and_read_on_demand(daemon, session, model, style):
    path = daemon.home / "skills/release/SKILL.md"
    saved(
        path, "---\nname: release\ndescription: >-\n  Use when:\n  shipping\n---\nTag it.\n", style
    )
    model.script(call("read", path=str(path)), "Done.")
    assert session.run(onAsk="deny")["denied"] == []
    assert f"release ({path}): Use when: shipping" in system(model) and "Tag it" not in system(
        model
    )
    assert "Tag it." in text(session.client.until("tool/ended")["result"])


@pytest.mark.parametrize("style", ["clean", "windows"])
def test_slash_commands(daemon, session, model, style):
    body = '---\ndescription: "Fix: a bug"\nargument-hint: [file] [why]\n---\n'
    body += "Fix $1: $2 ($ARGUMENTS) for $1.50\n"
    saved(daemon.home / "commands/Fix.MD", body, style)
    listed = {"name": "fix", "description": "Fix: a bug", "argumentHint": "[file] [why]"}
    assert session.request("commands/list") == {"commands": [listed]}
    session.run('/fix $2 "it broke"')
    assert (
        model.requests[0]["messages"][-1]["content"] == 'Fix $2: it broke ($2 "it broke") for $1.50'
    )
    session.run("/usr/bin is full")
    assert model.requests[1]["messages"][-1]["content"] == "/usr/bin is full"


def test_a_missing_argument_ends_with_no_hint_and_no_call(daemon, session, model):
    daemon.write("commands/fix.md", "Fix $1 because $2")
    outcome = session.run("/fix a.py")
    assert (outcome["status"], outcome["reason"]) == (
        "needs-human-check",
        "unsupported-required-args",
    )
    assert [event["method"] for event in session.events] == ["run/started", "run/ended"]
    assert model.requests == []


def summarising(summary, other="Done."):
    return lambda body: other if body.get("tools") else summary


def test_compaction_comes_before_the_window_fills(daemon, workspace, model):
    session = daemon.connect(TREADLE_CONTEXT_TOKENS=6000).session(workspace)
    model.script(["old " * 1500, Usage(3000, 2000)], summarising("SUMMARY"))
    session.run("first")
    outcome = session.run("second")
    sent = [message["content"] for message in model.requests[-1]["messages"][1:]]
    assert "SUMMARY" in sent[0] and sent[-1].endswith("second") and "old old" not in str(sent)
    assert outcome["usage"]["inputTokens"] == 100 * (len(model.requests) - 1)
    late = daemon.connect()
    late.request("session/attach", sessionId=session.id)
    assert late.until("turn/ended")["message"] == "old " * 1500


def test_a_long_run_never_overflows_and_keeps_its_request(daemon, workspace, model):
    for n in range(12):
        (workspace / f"{n}.txt").write_text(f"file {n} " * 500)
    steps = iter([*(call("read", path=f"{n}.txt") for n in range(12)), "Done."])
    model.script(
        lambda body: [next(steps) if body.get("tools") else "SUM", Usage(len(str(body)) // 4, 9)]
    )
    outcome = daemon.connect(TREADLE_CONTEXT_TOKENS=6000).session(workspace).run("the-request")
    assert outcome["status"] == "success"
    assert max(len(str(body)) for body in model.requests) // 4 < 6000
    assert "the-request" in str(model.requests[-1])


def test_compaction_follows_an_overflow_error_once(session, model):
    session.run("first")
    model.script(OVERFLOW, "SUMMARY", "Recovered.")
    assert session.run("second")["reply"] == "Recovered."
    model.script(summarising("SUMMARY", OVERFLOW))
    assert session.run("third")["reason"] == "context-overflow"


@pytest.mark.parametrize("summary", [[" "], ["Half a", Finish("length")]])
def test_only_a_whole_summary_is_swapped_in(session, model, summary):
    model.script(summarising(summary))
    session.run("first")
    session.run("second")
    with pytest.raises(RpcError, match="no whole summary"):
        session.request("session/compact")
    session.run("third")
    assert len(model.requests[-1]["messages"]) == 6


def test_compacting_on_request_and_undoing_across_it(session, model):
    with pytest.raises(RpcError, match="nothing to compact"):
        session.request("session/compact")
    model.script(summarising("SUMMARY"))
    session.run("first")
    second = session.start("second")
    session.wait(second)
    session.request("session/compact")
    session.run("third")
    assert "SUMMARY" in model.requests[-1]["messages"][1]["content"]
    session.request("session/rewind", runId=second)
    session.run("fourth")
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == [
        "first",
        "Done.",
        "fourth",
    ]


def test_the_examples_in_the_docs(daemon, session, model):
    daemon.write("skills/release/SKILL.md", block("docs/configuration.md", "markdown", "release"))
    daemon.write("commands/fix.md", block("docs/configuration.md", "markdown", "$1"))
    session.run('/fix parser.py "drops the last line"')
    assert "Use when asked to cut a release." in system(model)
    assert (
        "In parser.py, find why it drops the last" in model.requests[0]["messages"][-1]["content"]
    )


def test_a_first_prompt_that_overflowed_does_not_fail_the_next(session, model):
    model.script(OVERFLOW, OVERFLOW, summarising("SUMMARY"))
    assert session.run("long " * 5000)["reason"] == "context-overflow"
    assert session.run("short")["status"] == "success"


def test_a_fork_keeps_a_compaction_that_followed_its_run(session, model):
    model.script(summarising("SUMMARY"))
    session.run("first")
    session.request("session/compact")
    Session(session.client, session.request("session/fork")["sessionId"]).run("second")
    assert "SUMMARY" in model.requests[-1]["messages"][1]["content"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("don't won't", "don't|won't"),
        (r'\d+ "two words" it\'s', r"\d+|two words"),
        (r"my\ file.py “curly quotes”", "my file.py|curly quotes"),
        ("'' \"open", '|"open'),
    ],
)
def test_a_commands_arguments_stay_as_typed(daemon, session, model, typed, meant):
    daemon.write("commands/two.md", "$1|$2")
    session.run(f"/two {typed}")
    assert model.requests[-1]["messages"][-1]["content"] == meant
