"""The extension, packaged and installed in code-server, against a real daemon."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from editors import code_server
from support.client import Session, text
from support.daemon import SHEBANG, TREADLE, eventually
from support.docs import ROOT, block
from support.model import PATIENCE, Pause, Raw, Reasoning, Usage, call

pytestmark = [pytest.mark.peers, pytest.mark.timeout(300)]

PAGE = "docs/vscode.md"
PRICES = '[models."openai/test"]\ninput_usd = 3\noutput_usd = 15\ncontext_tokens = 10_000_000\n'


@pytest.fixture(scope="module")
def extensions(tmp_path_factory):
    """Built in a copy of the sources, by the commands that the docs give."""
    clone = tmp_path_factory.mktemp("clone")
    built = shutil.ignore_patterns("node_modules", "dist", "*.vsix")
    for part in ("clients/vscode", "docs"):
        shutil.copytree(ROOT / part, clone / part, ignore=built)
    script = block(PAGE, "sh", "npm run package") + "npm run check"
    env = os.environ | {"PATH": code_server.PATH}
    subprocess.run(["sh", "-ec", script], cwd=clone, env=env, check=True)
    return code_server.install(clone / "clients/vscode/treadle.vsix", clone)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield code_server.chromium(playwright)


@pytest.fixture
def launch(browser, extensions, own_daemon, workspace, tmp_path):
    """Opens a window on the workspace. A picture of how it ended is left in `tmp_path`."""
    own_daemon.write("config.toml", PRICES)
    with contextlib.ExitStack() as stack:

        def launch(settings=None, restricted=False, **env):
            env = own_daemon.env | env
            server = code_server.serving(
                tmp_path / "code", extensions, env, settings or {}, restricted
            )
            address = stack.enter_context(server)
            page = stack.enter_context(browser.new_page(viewport={"width": 1280, "height": 720}))
            stack.callback(page.screenshot, path=tmp_path / "window.png")
            page.goto(f"{address}/?folder={workspace}")
            return code_server.Window(page)

        yield launch


@pytest.fixture
def window(launch):
    window = launch()
    window.open_chat()
    return window


def joined(daemon):
    """The window's session, from another client."""
    client = daemon.connect()
    session = Session(client, client.request("session/list")["sessions"][0]["sessionId"])
    session.request("session/attach")
    return session


def last_message(model):
    return json.dumps(model.requests[-1]["messages"][-1]["content"])


def test_a_reply_streams_and_can_be_steered_and_cancelled(window, model):
    first, second = Pause(), Pause()
    model.script(
        [Reasoning("Hm."), "Looking **now** ", first, "at it.", Usage(10_000, 1000)],
        ["Changing course", second],
    )
    window.send("Begin.")
    window.shows("Looking now")
    window.shows(re.compile(r"about [\d,]+ tokens in, \$0\.0"), window.status)
    assert window.texts(".markdown strong") == ["now"]
    assert window.texts("details .markdown") == ["Hm."]

    window.send("Go left.")
    window.shows("Go left.", window.chat.locator(".steering"))
    first.release()
    window.shows("Changing course")
    assert "Go left." in last_message(model)
    assert window.texts(".prompt") == ["Begin.", "Go left."]
    window.shows("$0.0450", window.status)

    window.send("Never read.")
    window.shows("Never read.", window.chat.locator(".steering"))
    window.input.press("Escape")
    assert "cancelled" in window.ended()
    assert second.hung_up.wait(PATIENCE)
    eventually(lambda: window.input.input_value() == "Never read.")


def test_model_text_is_never_live(window, model):
    markup = '<img src=x onerror="document.title=1"> <script>document.title=1</script>'
    links = (
        "![pixel](http://127.0.0.1/p.png) [run](command:workbench.action.closeFolder) "
        "[js](javascript:alert(1)) [web](http://127.0.0.1/page)"
    )
    model.script([f"{markup}\n\n{links}", call("bash", command=f"echo '{markup}\u202e'")], "Done.")
    window.send(markup)
    window.shows(f"{markup}<U+202E>", window.chat.locator(".question"))
    window.click("Allow")
    assert "success" in window.ended()
    assert window.texts(".markdown p")[0] == markup
    assert markup in window.texts(".call pre")[0]
    assert window.chat.locator("main :is(img, script)").count() == 0
    assert window.texts("a") == ["[image: pixel]", "web"]


def test_a_diff_is_approved_denied_or_answered_elsewhere(window, model, workspace, own_daemon):
    edits = [call("edit", path="a.txt", old="alpha", new=new) for new in ("one", "two", "three")]
    model.script(*edits, "Done.")
    window.command("treadle: Choose Mode")
    window.pick("restrictive")
    window.shows("restrictive")
    window.send("Edit it.")
    window.shows("one", window.editor.locator(".editor.modified"))
    window.shows("waiting for you", window.status)

    window.chat.get_by_label("Or deny").fill("Not that word.")
    window.keys.press("Enter")
    window.shows("two", window.editor.locator(".editor.modified"))
    assert "Not that word." in last_message(model)

    other = joined(own_daemon)
    other.client.until("permission/resolved")
    other.answer("deny")
    window.shows("three", window.editor.locator(".editor.modified"))
    assert (workspace / "a.txt").read_text() == "alpha\n"

    window.page.locator(".editor-actions").get_by_label("Allow Once").click()
    assert "success" in window.ended()
    assert (workspace / "a.txt").read_text() == "three\n"
    eventually(lambda: window.tab("proposed").count() == 0)
    assert window.texts(".question") == []

    window.click("Diff")
    window.tab("a.txt (edit)").wait_for()
    window.click("a.txt")
    window.page.locator('.monaco-editor[data-uri$="/work/a.txt"]').wait_for()


def test_undo_puts_files_back_and_asks_about_conflicts(window, model, workspace):
    model.script(
        call("edit", path="a.txt", old="alpha", new="one"),
        "First reply.",
        call("edit", path="b.txt", old="bravo", new="two"),
        "Second reply.",
    )
    for runs, prompt in enumerate(["First.", "Second."], 1):
        window.send(prompt)
        window.ended(runs)
    dialog = window.page.get_by_role("dialog")
    window.command("treadle: Undo Last Run")
    window.shows("put back: b.txt", dialog)
    dialog.get_by_role("button", name="Undo").click()
    window.shows("Undone.")
    assert window.texts(".prompt") == ["First."]
    assert (workspace / "b.txt").read_text() == "bravo\n"

    (workspace / "a.txt").write_text("mine\n")
    window.command("treadle: Undo Last Run")
    window.shows("touched since: a.txt", dialog)
    dialog.get_by_role("button", name="Undo Anyway").click()
    window.shows("What was overwritten is kept in", window.page.locator(".notifications-toasts"))
    assert (workspace / "a.txt").read_text() == "alpha\n"


def test_unsaved_text_is_sent_read_and_edited_in_place(window, model, workspace, own_daemon):
    (workspace / "a.txt").write_bytes(b"alpha\r\n")
    window.open_file("a.txt")
    window.keys.insert_text("🙂 typed ")
    window.keys.press("Shift+End")
    window.keys.press("Control+Alt+;")
    window.shows("a.txt#L1-1")
    model.script(call("edit", path="a.txt", old="typed alpha", new="typed beta"), "Done.")
    window.type("Change this.\n")
    assert "success" in window.ended()
    assert 'a.txt#L1-1">\nalpha\n' in str(model.requests[0]["messages"][-1]).replace("\\n", "\n")
    window.shows("🙂 typed beta", window.editor)
    assert (workspace / "a.txt").read_bytes() == b"alpha\r\n"

    session = joined(own_daemon)
    window.open_file("a.txt")
    window.keys.press("Control+z")
    eventually(lambda: "🙂 typed alpha" in text(session.call("read", path="a.txt")))
    window.keys.press("Control+s")
    eventually(lambda: (workspace / "a.txt").read_bytes() == "🙂 typed alpha\r\n".encode())
    window.page.locator(".tab.dirty").wait_for(state="detached")

    # A saved file is the disk's again, also once the editor has reloaded it.
    for old, new in [("alpha", "gamma"), ("gamma", "delta")]:
        session.call("read", path="a.txt")
        session.call("edit", path="a.txt", old=old, new=new)
        assert (workspace / "a.txt").read_bytes() == f"🙂 typed {new}\r\n".encode()
        window.shows(new, window.editor)


STALE_SERVER = """
from lsprotocol import types as t
from pygls.lsp.server import LanguageServer

server = LanguageServer("stale", "0")

@server.feature(t.TEXT_DOCUMENT_DID_OPEN)
async def opened(params):
    document = params.text_document
    start = t.Range(t.Position(0, 0), t.Position(0, 0))
    said = "stale "
    for version in (document.version - 1, document.version):
        which = t.OptionalVersionedTextDocumentIdentifier(document.uri, version)
        change = t.TextDocumentEdit(which, [t.TextEdit(start, said)])
        edit = t.WorkspaceEdit(document_changes=[change])
        answer = await server.workspace_apply_edit_async(t.ApplyWorkspaceEditParams(edit))
        said = f"applied={answer.applied} "

server.start_io()
"""


def test_an_edit_to_a_stale_version_is_refused(launch, tmp_path):
    """With a stand-in, as the daemon sends one only by losing a race with a keystroke."""
    program = tmp_path / "stale"
    program.write_text(SHEBANG + STALE_SERVER)
    program.chmod(0o755)
    window = launch({"treadle.path": str(program)})
    window.open_file("a.txt")
    window.shows("applied=False alpha", window.editor)


def test_problems_reach_the_model(window, model, workspace):
    (workspace / "c.json").write_text('{"a": }\n')
    window.open_file("c.json")
    window.editor.locator(".squiggly-error").wait_for(state="attached")
    model.script(call("diagnostics"), "Seen.")
    window.keys.press("End")
    window.keys.press("Control+.")
    window.shows("Fix with treadle", window.page.locator(".action-widget"))
    window.keys.press("Enter")
    assert "success" in window.ended()
    assert "line 1: Value expected" in str(model.requests[0]["messages"][-1])
    assert re.search(r"c\.json:1.*Value expected", last_message(model))


def test_pickers_choose_the_session_the_model_and_a_command(window, model, own_daemon, workspace):
    other = own_daemon.connect().session(workspace)
    for number in range(22):
        other.run(f"Prompt {number}")
    window.command("treadle: Switch Session")
    window.pick("Prompt 0")
    window.shows("Show earlier runs")
    assert window.texts(".prompt") == [f"Prompt {number}" for number in range(2, 22)]
    window.click("Show earlier runs")
    window.ended(22)
    assert window.texts(".prompt") == [f"Prompt {number}" for number in range(22)]

    window.click("openai/test")
    window.pick("Another model", typed="Another")
    window.page.get_by_placeholder("provider/model").fill("openai/other")
    window.keys.press("Enter")
    window.shows("openai/other", window.status)
    own_daemon.write("commands/greet.md", "Say hello to $1.")
    window.command("treadle: Insert Slash Command")
    window.pick("/greet")
    eventually(lambda: window.input.input_value() == "/greet ")
    window.type("Ada\n")
    window.ended(23)
    assert model.requests[-1]["model"] == "other"
    assert "Say hello to Ada." in last_message(model)

    other.start("Gated.", gate=["explore"])
    window.click("Proceed")
    assert "success" in window.ended(24)

    window.command("treadle: New Session")
    window.shows("Ask for a change")
    other.run("Not shown.")
    window.send("Afresh.")
    window.ended()
    assert window.texts(".prompt") == ["Afresh."]
    joined(own_daemon).request("session/delete")
    window.shows("Ask for a change")


def test_a_session_survives_a_reload_and_the_daemons_death(window, model, own_daemon):
    pause = Pause()
    model.script("Kept.", call("write", path="../out.txt", content="far"), ["Half", pause], "Back.")
    window.send("One.")
    window.ended()
    window.send("Two.")
    window.tab("out.txt (proposed)").wait_for()
    window.input.fill("A draft")

    with window.page.expect_navigation():
        window.command("Developer: Reload Window")
    window.shows("far", window.editor.locator(".editor.modified"))
    window.click("Allow")
    window.shows("Half")
    eventually(lambda: b"Half" in own_daemon.stored())
    assert window.input.input_value() == "A draft"

    os.kill(own_daemon.status()["pid"], signal.SIGKILL)
    window.shows("The daemon stopped.", window.chat.locator(".trouble"))
    assert "failed (interrupted)" in window.ended(2)
    window.send("Three.")
    window.ended(3)
    assert window.texts(".prompt") == ["One.", "Two.", "Three."]
    assert window.texts(".markdown:visible") == ["Kept.", "Half", "Back."]
    assert window.texts(".reasoning:visible") == []
    assert window.texts(".trouble") == []

    # Stopped on purpose, it stays so until it is needed.
    own_daemon.cli("stop")
    window.shows("Your next prompt starts it.")
    assert own_daemon.status() is None
    window.send("Four.")
    assert "success" in window.ended(4)


def test_a_missing_program_is_named_and_found_later(launch, own_daemon):
    settings = json.loads(block(PAGE, "json", "treadle.path"))
    window = launch(settings)
    window.shows("not connected", window.status)
    window.open_chat()
    window.shows("Install treadle, or give its path")
    window.send("Keep me.")
    window.shows("Can't start", window.page.locator(".notifications-toasts"))
    eventually(lambda: window.input.input_value() == "Keep me.")

    program = own_daemon.user / Path(settings["treadle.path"]).relative_to("~")
    program.parent.mkdir(parents=True)
    program.symlink_to(TREADLE)
    window.chat.locator(".trouble").wait_for(state="detached")
    window.input.press("Enter")
    assert "success" in window.ended()

    window.command("treadle: Check Health")
    window.shows(re.compile(r"ok\s+model:\sopenai/test"), window.page.locator(".part.panel"))
    window.command("treadle: Help")
    window.tab("help.md").wait_for()


def test_a_workspace_cannot_choose_the_program(launch, own_daemon, workspace):
    planted = workspace / "treadle"
    planted.write_text(f"#!/bin/sh\ntouch {workspace}/ran\n")
    planted.chmod(0o755)
    (workspace / ".vscode").mkdir()
    (workspace / ".vscode/settings.json").write_text(json.dumps({"treadle.path": str(planted)}))
    window = launch(restricted=True, PATH=f".:{own_daemon.env['PATH']}")
    window.page.get_by_role("button", name="Yes, I trust the authors").wait_for()
    assert window.status.count() == 0
    assert own_daemon.status() is None

    window.page.get_by_role("button", name="Yes, I trust the authors").click()
    window.open_chat()
    window.send("Hello.")
    assert "success" in window.ended()
    assert not (workspace / "ran").exists()


def test_long_and_retried_replies_arrive_whole(window, model):
    words = [f"w{number}" for number in range(5000)]
    shapes = {
        "p": " ".join(words),
        "pre": "\n".join(["```py", *words, "```"]),
        "li": "\n".join(f"- {word}" for word in words),
        "td": "\n".join(["|head|", "|-|", *(f"|{word}|" for word in words)]),
        "h2": "\n\n".join(f"## {word}" for word in words),
    }
    dropped = Raw(['data: {"choices": [{"delta": {"content": "Dropped."}}]}\n\n'], end="abort")
    model.script(dropped, "\n\n".join(shapes.values()))
    window.send("At length.")
    assert "success" in window.ended()
    for tag in shapes:
        assert " ".join(window.texts(f".markdown {tag}")).split() == words, tag


def test_the_chat_follows_a_reply_until_it_is_scrolled_back(window, model):
    def lines(name):
        return "".join(f"{name} {number}.\n\n" for number in range(1500))

    def top(text):
        return window.chat.get_by_text(text, exact=True).bounding_box()["y"]

    pause = Pause()
    model.script([lines("Early"), pause, lines("Late")])
    window.send("At length.")
    window.shows("Early 1499.")
    frame = window.chat.locator("main").bounding_box()
    eventually(lambda: frame["y"] < top("Early 1499.") < frame["y"] + frame["height"])

    window.chat.get_by_text("Early 1450.").click()
    before = top("Early 1450.")
    pause.release()
    window.ended()
    assert top("Early 1450.") == pytest.approx(before, abs=2)


BLOCKS = [
    "plain *text* & `code` 🙂",
    "two\r\nlines",
    "# Heading",
    "#hashtag",
    "Title\n===",
    "1. one\n\n2. two\n   - inner",
    "- item\n\n  ```\n  code\n  ```",
    "> quoted\nlazily",
    "```py\nfirst\n\nsecond\n```",
    "    indented",
    "|a|b|\n|-|-|\n|1|2|",
    "---",
]
DRAW = """(body, deltas) => {
    const post = (message) => dispatchEvent(new MessageEvent("message", { data: [message] }));
    post({ type: "clear" });
    for (const delta of deltas) {
        post({ type: "event", event: { method: "message/update", kind: "text", index: 0, delta } });
    }
    return [...body.querySelectorAll(".sheet")].map((sheet) => sheet.innerHTML).join("");
}"""


def test_markdown_looks_the_same_however_it_is_cut(window):
    def drawn(*deltas):
        return window.chat.locator("body").evaluate(DRAW, deltas)

    @settings(max_examples=40)
    @given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=8), st.integers(1, 9))
    @example(BLOCKS, 1)
    def check(blocks, size):
        reply = "\n\n".join(blocks)
        assert drawn(*re.findall(rf"(?s).{{1,{size}}}", reply)) == drawn(reply) != ""

    check()
    # A code block that ends just as it grows too long to be parsed whole.
    for length in range(7988, 7996):
        assert drawn(f"```\n{'x' * length}\n```", "\n", "\n", "after").endswith("<p>after</p>")


def test_the_docs_list_every_command():
    manifest = json.loads((ROOT / "clients/vscode/package.json").read_text())
    section = (ROOT / PAGE).read_text().partition("## Commands")[2].partition("\n## ")[0]
    listed = re.findall(r"(?m)^\| (.+?) \|", section)[1:]
    assert listed == [command["title"] for command in manifest["contributes"]["commands"]]
