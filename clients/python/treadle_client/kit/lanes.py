"""Runs a session's notifications in order, and everything else side by side, on threads."""

import functools
import queue
import threading
import time
from collections import deque
from collections.abc import Callable

from treadle_client.kit.events import Json

COURTESY = 0.25  # a request lets earlier notifications finish, unless they are this far behind
LAG = 1.0  # updates that have waited this long are merged
MAX_WAITING = 100_000


class Job:
    def __init__(self, method: str, params: Json, msg_id: int | None) -> None:
        self.method = method
        self.params = params
        self.id = msg_id
        """None for a notification."""
        self.session: str | None = params.get("sessionId")
        self.arrived = time.monotonic()


class Lanes:
    def __init__(self, run: Callable[[Job], None]) -> None:
        self._run = run
        self._lanes: dict[str | None, deque[Job]] = {}
        """Each session's unfinished notifications. The first is running."""
        self._changed = threading.Condition()
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle_threads = 0

    def add(self, job: Job) -> None:
        with self._changed:
            if job.id is not None:
                self._start(functools.partial(self._answer, job))
            elif lane := self._lanes.get(job.session):
                lane.append(job)
                if len(lane) > MAX_WAITING:
                    raise SystemExit(f"{lane[0].method} is {MAX_WAITING:,} notifications behind.")
            else:
                self._lanes[job.session] = lane = deque([job])
                self._start(functools.partial(self._observe, job.session, lane))

    def wait(self) -> None:
        """Until every notification has been handled."""
        with self._changed:
            self._changed.wait_for(lambda: not self._lanes)

    def _answer(self, job: Job) -> None:
        with self._changed:
            while (lane := self._lanes.get(job.session)) and lane[0].arrived <= job.arrived:
                if (lane[-1].method, job.method) == ("on-message-update", "on-message-filter"):
                    break  # each batch would wait for the last, and the stream go at its pace
                if not self._changed.wait(lane[0].arrived + COURTESY - time.monotonic()):
                    break
        self._run(job)

    def _observe(self, session: str | None, lane: deque[Job]) -> None:
        while True:
            self._run(lane[0])
            with self._changed:
                lane.popleft()
                self._changed.notify_all()
                if not lane:
                    del self._lanes[session]
                    return
                if time.monotonic() - lane[0].arrived > LAG:
                    _merge_updates(lane)

    def _start(self, work: Callable[[], None]) -> None:
        self._work.put(work)
        if self._idle_threads:
            self._idle_threads -= 1
        else:
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._work.get()()
            with self._changed:
                self._idle_threads += 1


def _merge_updates(lane: deque[Job]) -> None:
    """Make one update of those at the front that belong to one attempt."""
    first, deltas = lane[0], []
    attempt = first.params | {"delta": ""}
    while lane and "delta" in lane[0].params and lane[0].params | {"delta": ""} == attempt:
        deltas.append(lane.popleft().params["delta"])
    if deltas:
        first.params["delta"] = "".join(deltas)
        lane.appendleft(first)
