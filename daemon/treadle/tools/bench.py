"""What tools keep between calls: a workshop for the daemon, and a bench in it for each session."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from treadle.children import Children
from treadle.tools.changes import Tracker
from treadle.tools.output import Output
from treadle.tools.process import Process
from treadle.tools.tree import Tree

MAX_JOBS = 16
TREE_IDLE_SECONDS = 1800
MAX_IDLE_TREES = 8


class Job:
    """A command that runs on after its call, until all in its process group have ended."""

    def __init__(self, command: str, process: Process, output: Output) -> None:
        self.command = command
        self.output = output
        self.status: int | None = None
        self.started = anyio.current_time()
        self.ended = anyio.Event()
        self._process = process
        self._scope = anyio.CancelScope()

    async def watch(self) -> None:
        try:
            with self._scope:
                self.status = await self._process.wait()
                while self._process.child.signal(0):  # no event tells of a group's end
                    await anyio.sleep(0.25)
        finally:
            await self._process.stop()
            self.output.finish()
            self.ended.set()

    async def kill(self) -> None:
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self.ended.wait()


class Bench:
    def __init__(self, workshop: "Workshop", left: float | None) -> None:
        self.workshop = workshop
        self._away = (left, time.time()) if left else None
        self.seen: defaultdict[tuple[str, ...], dict[Path, int | None]] = defaultdict(dict)
        """Fingerprints of files as last read, by chain: a plugin's read is not the model's."""
        self.jobs: dict[str, Job] = {}
        self._ids = itertools.count(1)

    @property
    def running(self) -> int:
        return sum(not job.ended.is_set() for job in self.jobs.values())

    @property
    def busy(self) -> bool:
        return self.running > 0

    def changed_while_away(self, path: Path) -> bool:
        """For a session that comes back from storage, and no longer knows what it had read."""
        try:
            return self._away is not None and self._away[0] < path.stat().st_mtime < self._away[1]
        except OSError:
            return False

    def adopt(self, job: Job) -> str:
        """Take over a job, and give its id."""
        ended = [name for name, old in self.jobs.items() if old.ended.is_set()]
        for name in ended[:-MAX_JOBS]:
            del self.jobs[name]
        self.jobs[name := str(next(self._ids))] = job
        self.workshop.watch(job)
        return name

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as tasks:
                for job in self.jobs.values():
                    tasks.start_soon(job.kill)


class Workshop:
    def __init__(self, children: Children) -> None:
        self.children = children
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        self._trees: dict[Path, Tree] = {}
        self._tasks: TaskGroup | None = None

    async def serve(self) -> None:
        """Own the jobs, and forget idle workspaces, until cancelled."""
        async with anyio.create_task_group() as self._tasks:
            while True:
                await anyio.sleep(60)
                self._forget_trees()

    def bench(self, left: float | None = None) -> Bench:
        """`left` is when a stored session was last in use."""
        return Bench(self, left)

    def tracker(self, workspace: Path) -> Tracker:
        return Tracker(workspace, self._tree, self.children)

    def lock(self, path: Path) -> anyio.Lock:
        """One for each real path, whichever session asks, and in whatever letter case."""
        return self._locks.setdefault(str(path).casefold(), anyio.Lock())

    def watch(self, job: Job) -> None:
        self._start(job.watch)

    def _start(self, work: Callable[..., Coroutine[Any, Any, object]], *arguments: object) -> None:
        assert self._tasks, "the workshop is not being served"
        self._tasks.start_soon(work, *arguments)

    def _tree(self, workspace: Path) -> Tree:
        if workspace not in self._trees:
            self._forget_trees()
            self._trees[workspace] = Tree(workspace)
        return self._trees[workspace]

    def _forget_trees(self) -> None:
        idle = [tree for tree in self._trees.values() if not tree.followers]
        idle.sort(key=lambda tree: tree.used, reverse=True)
        for rank, tree in enumerate(idle):
            if rank >= MAX_IDLE_TREES or time.monotonic() - tree.used > TREE_IDLE_SECONDS:
                del self._trees[tree.root]
                self._start(anyio.to_thread.run_sync, tree.close)
