"""Times the built-in tools through a real daemon: `python tests/bench/tools.py [FILES]`.

Search and change tracking run in a tree of FILES files (default 100,000), beside bare ripgrep.
"""

import subprocess
import sys
import tempfile
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.bench import milliseconds
from support.daemon import Daemon
from support.model import Model, call

RG = str(Path(sys.executable).with_name("rg"))


def build(root, files):
    for number in range(files):
        folder = root / f"p{number // 1000}" / f"m{number // 20}"
        if number % 20 == 0:
            folder.mkdir(parents=True)
        (folder / f"f{number}.py").write_text(f"def f{number}():\n    return 1\n" * 10)
    (root / ".gitignore").write_text("*.log\n")


class Report:
    """Prints a row's median, and the longest that another client waited for a reply meanwhile."""

    def __init__(self, daemon):
        self._other = daemon.connect()

    def __call__(self, name, action, times=7):
        done, waits = threading.Event(), [0]

        def ask():
            while not done.wait(0.005):
                waits.append(milliseconds(lambda: self._other.request("daemon/status"), 1))

        thread = threading.Thread(target=ask)
        thread.start()
        median = milliseconds(action, times)
        done.set()
        thread.join()
        print(f"{name:<44}{median:>9.1f} ms{max(waits):>9.1f} ms", flush=True)


def tool(session, name, fails=False, **arguments):
    def action():
        result = session.call(name, **arguments)
        assert result["isError"] == fails, result

    return action


def ripgrep(root, *arguments):
    argv = [RG, "--hidden", "--no-require-git", *arguments, "."]
    return lambda: subprocess.run(argv, cwd=root, capture_output=True, check=True)


def file_rows(report, session, root):
    report("read", tool(session, "read", path=".gitignore"), 200)
    report("edit", tool(session, "edit", path=".gitignore", old="*.log", new="\n*.log"), 200)
    report("bash: cat", tool(session, "bash", command="cat .gitignore"), 200)
    flood = "head -c 150000000 /dev/zero"
    report("bash: 150 MB of output", tool(session, "bash", command=flood), 3)
    for megabytes, ending in ((1, "\n"), (10, "\n"), (10, "\r\n")):
        lines = (f"    value_{n} = compute({n}, option=True)" for n in range(megabytes * 22_000))
        (root / "big.log").write_text(ending.join([*lines, "end"]))
        size = f"{megabytes} MB{', CRLF' * (len(ending) > 1)}"
        report(f"read, {size}", tool(session, "read", path="big.log", offset=20_000))
        report(f"edit, {size}", tool(session, "edit", path="big.log", old="end", new="x\nend"))
        near = "value_20000 = compute(20000, option=False)\nvalue_20001 = compute()"
        report(
            f"failed edit, {size}", tool(session, "edit", True, path="big.log", old=near, new="")
        )


def tree_rows(report, session, root, model):
    report("grep", tool(session, "grep", pattern=r"f777\("))
    report("  ripgrep", ripgrep(root, "-n", r"f777\("))
    report("glob, a few files", tool(session, "glob", pattern="**/f77*.py"))
    report("  ripgrep", ripgrep(root, "--files", "--glob", "**/f77*.py"))
    report("glob, every file", tool(session, "glob", pattern="**/*.py"))
    report("  ripgrep", ripgrep(root, "--files", "--glob", "**/*.py"))

    def run(command, changed):
        model.script(call("bash", command=command), "Done.")
        assert len(session.run()["changedFiles"]) == changed

    model.script("Done.")
    session.run()
    report("run without a tool call", session.run)
    model.script(call("write", path="p0/new", content=""), "Done.")
    report("run that only writes, the first", session.run, 1)
    report("run with a command, the first", lambda: run("true", 0), 1)
    report("run with a command that changes a file", lambda: run("echo >> p0/m0/f0.py", 1))
    report("run with a command that adds a file", lambda: run("echo > p0/m1/new$$", 1))


def main(files):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "tree"
        build(root, files)
        daemon, model = Daemon(root.parent), Model()
        try:
            session = daemon.connect(**model.env).session(root, mode="yolo")
            report = Report(daemon)
            print(f"{'':<44}{'median':>12}{'others wait':>12}")
            file_rows(report, session, root)
            tree_rows(report, session, root, model)
        finally:
            daemon.stop()
            model.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
