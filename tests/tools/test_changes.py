import os
import random
import shutil
import subprocess
import sys

import pytest

from support.model import call
from tools.results import lay_out
from treadle.children import Children
from treadle.tools import tree, watch
from treadle.tools.bench import Workshop


@pytest.fixture(params=["watching", "scanning"])
def workshop(request, monkeypatch):
    """Both ways to find changes: the kernel's word, and the scan that macOS gets."""
    if request.param == "scanning":
        monkeypatch.setattr(watch.Watch, "start", lambda self, root: None)
    return Workshop(Children())


async def armed(workshop, workspace):
    tracker = workshop.tracker(workspace)
    await tracker.arm()
    return tracker


async def kinds(tracker):
    return {name: change.kind for name, change in (await tracker.changes()).items()}


def test_a_run_reports_what_its_tools_and_commands_changed(yolo, model, workspace):
    lay_out(workspace, {".gitignore": "*.log\n.env\n", "same": "x\n"})
    command = "mkdir -p d/e; mv a.txt d/e; echo > out.log; touch same t; rm t"
    model.script([call("bash", command=command), call("write", path=".env", content="")], "Done.")
    assert yolo.run()["changedFiles"] == [".env", "a.txt", "d/e/a.txt"]
    (workspace / "between-runs").touch()
    model.script(call("bash", command="echo more >> d/e/a.txt"), "Done.")
    assert yolo.run()["changedFiles"] == ["d/e/a.txt"]


def test_what_a_job_from_an_earlier_run_changes_is_reported(yolo, model, workspace):
    watcher = "until [ -e go ]; do sleep 0.01; done; echo > built"
    yolo.call("bash", command=watcher, background=True)
    model.script(call("write", path="go", content=""), call("job", id="1"), "Done.")
    assert yolo.run()["changedFiles"] == ["built", "go"]


@pytest.mark.anyio
async def test_results_differ_exactly_when_files_do(workshop, workspace):
    tracker = await armed(workshop, workspace)
    (workspace / "a.txt").write_text("one\ntwo\n")
    first = await tracker.changes()
    (workspace / "a.txt").write_text("one\ntwo\n")
    assert await tracker.changes() == first
    (workspace / "a.txt").write_text("one\nTWO\n")
    (workspace / "b.txt").chmod(0o755)
    second = await tracker.changes()
    assert second["a.txt"] != first["a.txt"]
    candidate = await tracker.candidate(second)
    assert (candidate.files, candidate.additions, candidate.deletions) == (["a.txt", "b.txt"], 2, 1)
    (workspace / "a.txt").write_text("alpha\n")
    assert await kinds(tracker) == {"b.txt": "modified"}


@pytest.mark.anyio
async def test_a_file_noted_before_the_first_scan_counts_from_its_note(workshop, workspace):
    tracker = workshop.tracker(workspace)
    tracker.note(workspace / "a.txt", b"alpha\n")
    tracker.note(workspace / "new", None)
    lay_out(workspace, {"a.txt": "edited\n", "new": ""})
    assert await kinds(tracker) == {"a.txt": "modified", "new": "added"}
    await tracker.arm()
    lay_out(workspace, {"a.txt": "alpha\n", "new": "more\n"})
    assert await kinds(tracker) == {"new": "added"}


@pytest.mark.anyio
async def test_a_change_of_what_is_ignored_holds_at_once(workshop, workspace):
    lay_out(workspace, {".gitignore": "old/\n"})
    (workspace / "old").mkdir()
    tracker = await armed(workshop, workspace)
    lay_out(workspace, {".gitignore": "a.txt\n", "old/new": ""})
    assert await kinds(tracker) == {".gitignore": "modified", "old/new": "added"}


@pytest.mark.anyio
async def test_a_workspace_that_is_replaced_is_followed(workshop, workspace):
    tracker = await armed(workshop, workspace)
    shutil.rmtree(workspace)
    assert await kinds(tracker) == {"a.txt": "deleted", "b.txt": "deleted"}
    lay_out(workspace, {"a.txt": "alpha\n"})
    assert await kinds(tracker) == {"b.txt": "deleted"}


@pytest.mark.anyio
async def test_more_events_than_the_kernel_queues_lose_nothing(workshop, workspace):
    tracker = await armed(workshop, workspace)
    for _ in range(10_000):
        os.utime(workspace / "a.txt")
        os.utime(workspace / "b.txt")
    (workspace / "late").touch()
    assert await kinds(tracker) == {"late": "added"}


@pytest.mark.anyio
@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
async def test_git_supplies_the_old_lines_of_a_file_that_was_not_copied(
    workshop, workspace, monkeypatch
):
    monkeypatch.setattr(tree, "MAX_COPIES", 0)
    lay_out(workspace, {"f": "1\n2\n3\n"})
    for arguments in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *arguments], cwd=workspace, check=True)
    tracker = await armed(workshop, workspace)
    lay_out(workspace, {"f": "1\n3\n4\n5\n"})
    (workspace / "a.txt").unlink()
    candidate = await tracker.candidate(await tracker.changes())
    assert (candidate.files, candidate.additions, candidate.deletions) == (["a.txt", "f"], 2, 2)


@pytest.mark.anyio
async def test_past_the_limit_only_noted_files_count(workshop, workspace, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ENTRIES", 1)
    tracker = await armed(workshop, workspace)
    tracker.note(workspace / "a.txt", b"alpha\n")
    lay_out(workspace, {"a.txt": "", "b.txt": ""})
    assert await kinds(tracker) == {"a.txt": "modified"}
    assert not tracker.complete


@pytest.mark.anyio
@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always Unicode")
async def test_odd_entries_stop_nothing(workshop, workspace):
    (workspace / "closed").mkdir(0)
    (workspace / ".gitignore").write_bytes(b"\xef\xbb\xbf*.o\r\n[z-a\n{\n")
    tracker = await armed(workshop, workspace)
    os.mkfifo(workspace / "pipe")
    (workspace / "loop").symlink_to("loop")
    lay_out(workspace, {os.fsdecode(b"caf\xe9/a\nb"): "", "a.o": ""})
    assert await kinds(tracker) == {"caf\ufffd/a\nb": "added", "loop": "added"}
    (workspace / "closed").chmod(0o700)


def test_workspaces_stay_right_when_more_are_used_than_are_kept(client, model, workspace):
    for number in [*range(11), 0]:
        lay_out(workspace, {f"{number}/f": ""})
        model.script(call("bash", command="echo > f"), "Done.")
        assert client.session(workspace / str(number), mode="yolo").run()["changedFiles"] == ["f"]


def snapshot(root):
    files = (path for path in root.rglob("*") if path.is_file())
    names = {str(path.relative_to(root)): path for path in files}
    return {name: path.read_text() for name, path in names.items() if "skip" not in name}


def disturb(root, choices):
    one, other = (
        root.joinpath(*choices.choices(["a", "b", "c", "skip"], k=choices.randint(1, 3)))
        for _ in range(2)
    )
    try:
        match choices.choice(["write", "write", "move", "remove", "mkdir"]):
            case "write":
                lay_out(one.parent, {one.name: "x" * choices.randrange(1000)})
            case "move":
                one.rename(other)
            case "remove":
                shutil.rmtree(one) if one.is_dir() else one.unlink()
            case "mkdir":
                one.mkdir(parents=True)
    except OSError:
        pass  # many random steps make no sense, such as a file inside a file


@pytest.mark.anyio
@pytest.mark.parametrize("seed", range(5))
async def test_overlapping_runs_agree_with_whole_snapshots(workshop, workspace, seed):
    lay_out(workspace, {".gitignore": "skip\n"})
    choices, runs = random.Random(seed), []
    for _ in range(40):
        runs.append((await armed(workshop, workspace), snapshot(workspace)))
        for _ in range(choices.randrange(12)):
            disturb(workspace, choices)
        tracker, old = choices.choice(runs)
        new = snapshot(workspace)
        assert await kinds(tracker) == {
            name: "added" if name not in old else "modified" if name in new else "deleted"
            for name in old | new
            if old.get(name) != new.get(name)
        }
