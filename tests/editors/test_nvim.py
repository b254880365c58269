"""clients/nvim in a real Neovim."""

import os
import random
import re
import signal

import pytest

from editors.fake import span
from editors.neovim import PLUGIN, TRANSCRIPT, Neovim
from support.client import text
from support.daemon import eventually
from support.docs import ROOT, block
from support.model import Cut, Pause, Reasoning, call

pytestmark = pytest.mark.peers

EDIT = call("edit", path="a.txt", old="alpha", new="omega")


@pytest.fixture
def start():
    started = []

    def start(daemon, **options):
        started.append(Neovim(daemon, "a.txt", **options))
        return started[-1]

    yield start
    for nvim in started:
        nvim.quit()


@pytest.fixture
def nvim(start, daemon):
    nvim = start(daemon)
    nvim.until("status", "idle")
    return nvim


def sent(model, index=-1):
    return str(model.requests[index]["messages"])


def test_a_reply_streams_into_the_panel(nvim, model):
    model.script([Reasoning("Hmm."), "One two\n", pause := Pause(), "three \x1b[2J\0%{1+1}."])
    nvim.keys(":Treadle<CR>Count<C-J>on<CR>")
    assert nvim.until("transcript", "One two") == "> Count\n  on\n\nHmm.\n\nOne two\n"
    assert nvim.status.startswith("running · estimate")
    pause.release()
    assert "One two\nthree \x1b[2J\0%{1+1}.\n\nsuccess" in nvim.until("transcript", "success")
    assert nvim.status == "idle · 110 tokens · openai/test"


def test_a_retry_takes_its_text_back(nvim, model):
    model.script([Reasoning("Dropped idea"), "Dropped\ntext ", pause := Pause(), Cut()], "Kept.")
    nvim.command("Treadle ask Go")
    nvim.until("transcript", "Dropped\ntext")
    pause.release()
    transcript = nvim.until("transcript", "success")
    assert transcript.startswith("> Go\n") and "\n\n\n" not in transcript
    assert "Dropped" not in transcript and transcript.count("Kept.") == 1


@pytest.mark.parametrize("keys", [":Treadle ask Why?<CR>", ":Treadle<CR>Why?<CR>"])
def test_sending_a_selection(nvim, model, keys):
    nvim.keys("obravo<CR>charlie<Esc>kV" + keys)
    assert "[a.txt#L2-L2]" in nvim.until("transcript", "success")
    assert "bravo" in sent(model) and "charlie" not in sent(model)


@pytest.mark.parametrize("saved", [b"alpha\n", b"\xef\xbb\xbfalpha\r\n", b"alpha"])
def test_an_edit_to_unsaved_text_is_one_step_of_undo(start, daemon, model, workspace, saved):
    (workspace / "a.txt").write_bytes(saved)
    nvim = start(daemon)
    model.script(call("write", path="a.txt", content="é😀 omega\nmore\n"), "Done.")
    nvim.until("status", "idle")
    nvim.keys("Ié😀 <Esc>:Treadle ask Go<CR>")
    assert "│" not in nvim.until("transcript", "success")
    assert nvim.text() == "é😀 omega\nmore"
    nvim.command("undo")
    assert nvim.text() == "é😀 alpha"
    assert (workspace / "a.txt").read_bytes() == saved


@pytest.mark.parametrize("saved", ["one\r\nt\rwo 😀\nthree\f\n", "é\r\ntwo\r\n", "one\ntwo", ""])
def test_the_daemons_copy_follows_any_typing(start, daemon, workspace, session, saved):
    (workspace / "a.txt").write_bytes(saved.encode())
    nvim = start(daemon)
    nvim.until("status", "idle")
    moves = ["gg", "G", "$", "0", "j", "l"]
    changes = ["x", "dd", "J", "yyp", "dG", "u", "oé", "O", "A😀", "i\r", "D", "\x12", "ddp"]
    changes += [":write\r", ":edit!\r", ":g/x/d\r", ":%s/x/\\r/ge\r", ":sort\r", ":m0\r"]
    choose = random.Random(0).choice
    for _ in range(150):
        for keys in (choose(moves), choose(changes), "Ax" if choose(range(4)) == 0 else "l"):
            nvim.command(f"silent! normal! {keys}")
        nvim.lua("vim.lsp.get_clients()[1]:request_sync('daemon/status', vim.empty_dict())")
        read = text(session.call("read", path="a.txt")).replace("[Empty]", "")
        assert read.removesuffix("\n") == (nvim.text() + "\n").replace("\r\n", "\n")[:-1]


def test_a_clean_buffer_reloads_and_new_errors_reach_the_model(nvim, model, workspace):
    nvim.lua("""
        local function lint()
          local bad = vim.fn.getline(1) == "omega" and { lnum = 0, col = 0, message = "too late" }
          vim.diagnostic.set(vim.api.nvim_create_namespace("lint"), 0, { bad or nil })
        end
        vim.api.nvim_create_autocmd("BufReadPost", { callback = lint })
        lint()
    """)
    model.script(EDIT, "Done.")
    nvim.command("Treadle ask Go")
    nvim.until("transcript", "changed a.txt")
    assert (nvim.text(), (workspace / "a.txt").read_text()) == ("omega", "omega\n")
    assert "a.txt:1: error: too late" in sent(model)
    nvim.command("Treadle undo")
    nvim.until("transcript", "Undone. Restored a.txt")
    assert nvim.text() == "alpha"


def test_quick_edits_to_a_reloading_buffer_all_land(nvim, model, workspace):
    model.script(
        [call("edit", path="a.txt", old="alpha", new=f"{n} alpha") for n in range(50)], "OK"
    )
    nvim.command("Treadle ask Go")
    nvim.until("transcript", "success")
    expected = " ".join(map(str, range(50))) + " alpha"
    assert (nvim.text(), (workspace / "a.txt").read_text()) == (expected, expected + "\n")


def test_an_edit_to_the_text_before_a_reload_is_refused(nvim, workspace):
    document = {"uri": (workspace / "a.txt").as_uri(), "version": 1}
    assert nvim.lua("return require('treadle.changes').find(...)", document) == 1
    (workspace / "a.txt").write_text("reloaded\n")
    change = {"textDocument": document, "edits": [{"range": span(0), "newText": "late "}]}
    apply = "return require('treadle.documents').apply(nil, ..., { client_id = 1 })"
    assert not nvim.lua(apply, {"edit": {"documentChanges": [change]}})["applied"]
    assert nvim.text() == "reloaded"


@pytest.mark.parametrize("rename", ["file c.txt", "saveas c.txt"])
def test_a_renamed_buffer_speaks_only_for_its_new_file(nvim, session, rename):
    nvim.command("normal! Ityped ")
    nvim.command(rename)
    nvim.command("normal! Imore ")
    eventually(lambda: text(session.call("read", path="c.txt")) == "more typed alpha\n")
    assert text(session.call("read", path="a.txt")) == "alpha\n"
    assert "Edited" in text(session.call("edit", path="c.txt", old="more", new="less"))
    assert nvim.text("0") == "less typed alpha"


@pytest.mark.parametrize("how", ["reset", "wipe"])
def test_diagnostics_of_a_file_that_is_not_loaded_come_and_go(nvim, session, how):
    nvim.lua("""
        local found = { { lnum = 0, col = 0, message = "misspelt" } }
        vim.diagnostic.set(vim.api.nvim_create_namespace("lint"), vim.fn.bufadd("b.txt"), found)
    """)
    eventually(lambda: text(session.call("diagnostics")) == "b.txt:1: error: misspelt")
    nvim.command("lua vim.diagnostic.reset()" if how == "reset" else "bwipeout b.txt")
    eventually(lambda: "no problems" in text(session.call("diagnostics")))


@pytest.mark.parametrize("shown", ["before", "after"])
def test_releasing_a_run_from_its_gate(nvim, session, model, shown):
    def show():
        nvim.pick("First")
        nvim.command("Treadle sessions")
        nvim.until("transcript", "success")

    session.run("First")
    if shown == "before":
        show()
    run = session.start(gate=["explore"])
    session.client.until("run/earlyHint", gated=True)
    if shown == "after":
        show()
    nvim.until("status", "waiting · estimate")
    nvim.until("transcript", "Paused")
    nvim.keys(":Treadle<CR>y<CR>")
    assert session.wait(run)["status"] == "success"
    nvim.until("status", "idle")


def test_a_replaced_stream_leaves_the_rest_as_it_was(nvim):
    nvim.lua("""
        local transcript = require("treadle.transcript")
        transcript.buffer()
        transcript.add("first", "TreadlePrompt")
        transcript.stream("a", "old\\nwords", "TreadleDim")
        transcript.add("notice", "TreadleWarning")
        transcript.stream("a", "more", "TreadleDim")
    """)
    nvim.until("transcript", "more")
    nvim.lua("require('treadle.transcript').replace('a', 'new', 'TreadleDim')")
    assert nvim.transcript == "first\n\nnew\nnotice"
    marks = nvim.lua(f"return vim.api.nvim_buf_get_extmarks({TRANSCRIPT}, -1, 0, -1, {{}})")
    assert [row for _, row, _ in marks] == [0, 2, 3]


def test_a_very_long_line_is_broken_between_words(nvim, model):
    model.script(reply := "é😀 word " * 2000 + "😀" * 3000)
    nvim.command("Treadle ask Go")
    transcript = nvim.until("transcript", "success")
    assert reply in transcript.replace("\n", "") and transcript.count("word") == 2000
    assert max(len(line.encode()) for line in transcript.split("\n")) < 2100


def test_a_code_action_runs_in_the_panel(nvim, model):
    nvim.lua("""
        local found = { { lnum = 0, col = 0, message = "misspelt" } }
        vim.diagnostic.set(vim.api.nvim_create_namespace("lint"), 0, found)
    """)
    nvim.pick("Fix “misspelt”")
    nvim.keys("gra")
    assert "Fix the problem at a.txt:1.\n  misspelt" in nvim.until("transcript", "success")


def test_approving_from_the_diff(nvim, model, workspace):
    model.script(EDIT, "Done.")
    nvim.command("Treadle mode restrictive")
    nvim.until("status", "restrictive")
    nvim.keys(":Treadle<CR>Go<CR>")
    nvim.until("transcript", "  -alpha\n  +omega")
    assert nvim.status.startswith("waiting")
    nvim.keys("d<CR>")
    eventually(lambda: len(nvim.api.tabpages) == 2)
    sides = [(w.options["diff"], w.buffer[:]) for w in nvim.api.current.tabpage.windows]
    assert sides == [(True, ["alpha"]), (True, ["omega"])]
    nvim.keys("gy")
    nvim.until("transcript", "success")
    assert (len(nvim.api.tabpages), (workspace / "a.txt").read_text()) == (1, "omega\n")


def test_other_words_than_yes_deny_and_reach_the_model(nvim, model, workspace):
    model.script(call("bash", command="touch made"), "Done.")
    nvim.keys(":Treadle<CR>Go<CR>")
    nvim.until("transcript", "? ")
    nvim.keys("yes, but later<CR>")
    assert "Denied" in nvim.until("transcript", "success")
    assert "yes, but later" in sent(model) and not (workspace / "made").exists()


def test_steering_and_cancelling(nvim, model):
    model.script([first := Pause(), call("read", path="a.txt")], [second := Pause(), "Never."])
    nvim.keys(":Treadle<CR>Go<CR>")
    first.reached.wait()
    nvim.keys("Be brief<CR>")
    nvim.until("transcript", "Steering")
    first.release()
    second.reached.wait()
    assert "Be brief" in sent(model)
    nvim.keys("<Esc>:Treadle cancel<CR>")
    assert "> Be brief" in nvim.until("transcript", "cancelled")


def test_undo_asks_before_it_overwrites(nvim, model, workspace):
    model.script(EDIT, "Done.")
    nvim.command("Treadle ask Go")
    nvim.until("transcript", "success")
    (workspace / "a.txt").write_text("mine\n")
    nvim.pick("Undo anyway")
    nvim.command("Treadle undo")
    nvim.until("said", "overwritten is kept")
    assert (workspace / "a.txt").read_text() == "alpha\n"


def test_pickers(nvim, model):
    for prompt in ("First", "Second"):
        nvim.command("Treadle new")
        nvim.command(f"Treadle ask {prompt}")
        nvim.until("transcript", f"> {prompt}\n\nDone.\n\nsuccess")
    nvim.pick("First")
    nvim.command("Treadle sessions")
    assert "Second" not in nvim.until("transcript", "First")
    nvim.pick("anthropic/")
    nvim.command("Treadle model")
    nvim.until("status", "anthropic/")


def test_a_new_neovim_finds_the_session_and_its_question(start, daemon, model, workspace):
    model.script(call("bash", command="touch made"), "Done.")
    first = Neovim(daemon, "a.txt")
    first.command("Treadle ask Go")
    before = first.until("transcript", "Always")
    first.quit()
    second = start(daemon)
    second.command("Treadle")
    assert second.until("transcript", "Always") == before
    second.keys("y<CR>")
    second.until("transcript", "changed made")


def test_it_reconnects_when_the_daemon_dies(start, own_daemon, model):
    model.script(["Half ", Pause()], call("read", path="a.txt"), "Done.")
    nvim = start(own_daemon)
    nvim.keys("Ityped <Esc>:Treadle ask Go<CR>")
    nvim.until("transcript", "Half")
    os.kill(own_daemon.status()["pid"], signal.SIGKILL)
    nvim.until("said", "The daemon stopped. Reconnecting.")
    assert nvim.until("transcript", "failed (interrupted)").count("> Go") == 1
    nvim.command("Treadle ask Again")
    nvim.until("transcript", "success")
    assert "typed alpha" in sent(model)
    assert nvim.said == "treadle: The daemon stopped. Reconnecting.\n"


def test_a_daemon_that_was_stopped_stays_so_until_it_is_needed(start, own_daemon):
    nvim = start(own_daemon)
    nvim.command("Treadle ask First")
    nvim.until("transcript", "success")
    own_daemon.cli("stop")
    nvim.until("said", "The daemon was stopped.")
    assert (nvim.status, own_daemon.status()) == ("not connected", None)
    nvim.command("Treadle ask Second")
    assert nvim.until("transcript", "success", 2).count("> First") == 1


def test_typing_while_it_is_away_does_not_stop_the_sharing(start, own_daemon, workspace):
    nvim = start(own_daemon)
    nvim.until("status", "idle")
    own_daemon.cli("stop")
    nvim.until("said", "The daemon was stopped.")
    nvim.command("normal! Ityped ")
    nvim.command("write | Treadle close")
    nvim.lua("require('treadle').start()")
    nvim.until("status", "idle")
    (workspace / "a.txt").write_text("one\ntwo\n")
    nvim.command("checktime")
    nvim.command("normal! Gothree")
    session = own_daemon.connect().session(workspace)
    eventually(lambda: text(session.call("read", path="a.txt")) == "one\ntwo\nthree\n")
    nvim.command("bdelete!")
    eventually(lambda: text(session.call("read", path="a.txt")) == "one\ntwo\n")


@pytest.mark.parametrize(("program", "why"), [("absent", "not found"), ("false", "did not start")])
def test_without_a_daemon_it_says_so_and_keeps_the_prompt(start, daemon, program, why):
    nvim = start(daemon, config=f"{PLUGIN}; vim.g.treadle = {{ cmd = {{ '{program}' }} }}")
    nvim.keys(":Treadle<CR>")
    nvim.until("said", why)
    nvim.keys("Keep me<CR>")
    eventually(lambda: nvim.status == "not connected" and nvim.text("0") == "Keep me")
    nvim.lua("vim.g.treadle = {}")
    nvim.keys("<CR>")
    assert "> Keep me" in nvim.until("transcript", "success")


def test_words_that_only_begin_like_a_subcommand_do_nothing(nvim):
    nvim.command("Treadle undo the rename")
    assert "Try :Treadle ask undo the rename" in nvim.said


def test_the_panel_follows_the_reply_unless_the_user_reads_above(nvim, model):
    model.script(["line\n" * 100, pause := Pause(), "more\n" * 100])
    nvim.command("Treadle ask Go")
    nvim.until("transcript", "line", 100)
    window = nvim.lua(f"return vim.fn.bufwinid({TRANSCRIPT})")
    assert nvim.api.call("line", ".", window) > 100
    nvim.api.call("win_gotoid", window)
    nvim.command("5")
    pause.release()
    nvim.until("transcript", "success")
    assert nvim.api.call("line", ".", window) == 5


def test_health(nvim):
    nvim.command("checkhealth treadle")
    eventually(lambda: "Connected through" in nvim.text("0"))
    assert "ERROR" not in nvim.text("0")


def test_help_covers_every_subcommand(nvim, tmp_path):
    (tmp_path / "doc").mkdir()
    manual = (ROOT / "clients/nvim/doc/treadle.txt").read_text()
    (tmp_path / "doc/treadle.txt").write_text(manual)
    nvim.command(f"set runtimepath+={tmp_path} | helptags {tmp_path}/doc")
    nvim.command("help treadle-settings")
    documented = set(re.findall(r"(?m)^:(?:\[range\])?Treadle (\w+)", manual))
    assert documented == set(nvim.api.call("getcompletion", "Treadle ", "cmdline"))


def test_the_documented_setup(start, daemon):
    config = block("docs/editors.md", "lua", "runtimepath").replace("~/src/treadle", str(ROOT))
    nvim = start(daemon, config=config)
    nvim.keys("\\tGo<CR>")
    nvim.until("transcript", "success")
    line = nvim.lua("return vim.api.nvim_eval_statusline(vim.go.statusline, {maxwidth=200}).str")
    assert "idle · 110 tokens" in line


def test_neovims_own_client_with_no_plugin(start, daemon, model):
    model.script(call("write", path="a.txt", content="typed alpha\nmore\n"), "Done.")
    nvim = start(daemon, config=block("docs/editors.md", "lua", "vim.lsp.enable"))
    eventually(lambda: nvim.lua("return #vim.lsp.get_clients({ bufnr = 0 })"))
    nvim.pick("Do what this says")
    nvim.keys("Ityped <Esc>gra")
    nvim.until("said", "Changed: a.txt")
    assert nvim.text() == "typed alpha\nmore"
