"""Seeded chaos through the real daemon, with the invariants checked after every step.

The seed fixes what is done. The timing is the machine's, so two runs of a seed may differ.
"""

import contextlib
import itertools
import random
from collections import Counter

from support.client import RpcError
from support.daemon import alive, eventually
from support.model import KEY, Cut, Pause, Raw, Reasoning, call
from support.replay import assert_all_ended, story

STEPS = 30

PLUGIN = """
import os, time

def on_tool_start(event, harness):
    command = str(event.arguments)
    if "CRASH" in command:
        os._exit(1)
    if "HANG" in command:
        time.sleep(1)

def on_turn_end(event, harness):
    if "BRIDGE" in event.message:
        harness.call_tool("read", {"path": "a.txt"})
"""


class Watcher:
    """One client's view of every session, kept across its reconnections."""

    def __init__(self, daemon):
        self._daemon = daemon
        self._earlier = []
        self.client = None

    def events(self, session):
        current = self.client.events if self.client else []
        return [event for event in self._earlier + current if event["sessionId"] == session]

    def attach(self, sessions):
        if self.client is None:
            self.client = self._daemon.connect(TREADLE_HOOK_TIMEOUT=0.3)
            for session in sessions:
                after = _last(self.events(session))
                self.client.request("session/attach", sessionId=session, afterSeq=after)
        return self.client

    def drop(self):
        if self.client:
            self._earlier += self.client.events
            self.client.close()
            self.client = None


class Simulation:
    def __init__(self, seed, daemon, model, workspace):
        self.tally = Counter()
        self._rng = random.Random(seed)
        self._replies = random.Random(~seed)
        self._daemon = daemon
        self._workspace = workspace
        self._marks = itertools.count()
        self._typed = []
        (workspace / "shared.txt").write_text("top\n")
        daemon.write("plugins/moody.py", PLUGIN)
        model.script(self._reply)
        with contextlib.closing(daemon.connect()) as client:
            self._sessions = [client.session(workspace, mode=m).id for m in ("yolo", "standard")]
        self._watchers = [Watcher(daemon) for _ in range(3)]
        self._judge = Watcher(daemon)

    def run(self):
        weights = {
            self._prompt: 20,
            self._wait: 20,
            self._answer: 10,
            self._cancel: 8,
            self._steer: 5,
            self._rewind: 6,
            self._compact: 2,
            self._type: 4,
            self._call: 4,
            self._drop: 8,
            self._kill: 1,
        }
        for step in self._rng.choices(list(weights), list(weights.values()), k=STEPS):
            watcher, session = self._rng.choice(self._watchers), self._rng.choice(self._sessions)
            # A watcher reads only on its own steps, so the others are frozen meanwhile.
            try:
                step(watcher, session)
                self.tally[step.__name__.strip("_")] += 1
            except RpcError as refusal:
                assert refusal.code in (-32602, -32803), refusal
            self._check()
        self._finish()
        return self.tally

    # The model

    def _reply(self, body):
        rng, mark = self._replies, next(self._marks)
        if not body.get("tools"):
            return "A summary."
        once = f"echo {mark} >> ran.log"
        replies = {
            "text": lambda: [Reasoning("Hm."), "Some words, é 🧭. " * rng.randint(1, 40)],
            "bridge": lambda: "BRIDGE",
            "read": lambda: ["Reading. ", call("read", path="a.txt"), call("glob", pattern="*")],
            "edit": lambda: [
                call("read", path="shared.txt"),
                call("edit", path="shared.txt", old="top\n", new=f"top\nmodel {mark}\n"),
            ],
            "bash": lambda: call("bash", command=f"{once}; echo out"),
            "slow bash": lambda: call("bash", command=f"{once}; echo $$ >> pids.log; sleep 0.3"),
            "task": lambda: [call("task", prompt="Part."), call("task", prompt="Other part.")],
            "plugin crash": lambda: call("bash", command="echo CRASH >> unguarded.log"),
            "plugin hang": lambda: call("bash", command="echo HANG >> unguarded.log"),
            "stream cut": lambda: ["Half a ", call("bash", command="touch cut.log"), Cut()],
            "stream stall": lambda: ["Thinking ", Pause()],
            "server error": lambda: Raw([f"overloaded, {KEY}"], 500, {}),
        }
        (kind,) = rng.choices(list(replies), [24, 3, 8, 8, 8, 3, 2, 2, 1, 5, 4, 3])
        self.tally[f"model: {kind}"] += 1
        return replies[kind]()

    # The steps

    def _ask(self, watcher, method, session, **params):
        return watcher.attach(self._sessions).request(method, sessionId=session, **params)

    def _state(self, session):
        client = self._judge.attach(self._sessions)
        client.request("session/detach", sessionId=session)
        after = _last(self._judge.events(session))
        return client.request("session/attach", sessionId=session, afterSeq=after)

    def _prompt(self, watcher, session):
        tied = self._rng.random() < 0.2
        self._ask(watcher, "run/start", session, prompt="Go.", cancelOnDisconnect=tied)

    def _wait(self, watcher, session):
        """Let the session get on, for a while that the seed picks."""
        for _ in range(self._rng.randint(1, 60)):
            if self._state(session)["state"] != "running":
                break

    def _answer(self, watcher, session):
        decision = self._rng.choice(["allow-once", "allow-always", "deny"])
        for question in self._state(session)["pendingPermissions"]:
            id = question["permissionId"]
            self._ask(watcher, "permission/answer", session, permissionId=id, decision=decision)

    def _cancel(self, watcher, session):
        self._ask(watcher, "run/cancel", session)

    def _steer(self, watcher, session):
        self._ask(watcher, "run/steer", session, prompt="Also this.")

    def _rewind(self, watcher, session):
        self._settle()
        self._ask(watcher, "session/rewind", session)

    def _compact(self, watcher, session):
        self._ask(watcher, "session/compact", session)

    def _type(self, watcher, session):
        """The user's own edit, made between runs."""
        self._settle()
        self._typed.append(f"user {next(self._marks)}")
        with open(self._workspace / "shared.txt", "a") as file:
            print(self._typed[-1], file=file)

    def _call(self, watcher, session):
        arguments = {"command": f"echo {next(self._marks)} >> ran.log"}
        client = watcher.attach(self._sessions)
        client.send("tools/call", sessionId=session, name="bash", arguments=arguments)

    def _drop(self, watcher, session):
        watcher.drop()

    def _kill(self, watcher, session):
        self._daemon.kill()
        for each in (*self._watchers, self._judge):
            each.drop()

    def _settle(self):
        def idle(session):
            state = self._state(session)
            for question in state["pendingPermissions"]:
                with contextlib.suppress(RpcError):
                    id = question["permissionId"]
                    self._ask(
                        self._judge, "permission/answer", session, permissionId=id, decision="deny"
                    )
            self._ask(self._judge, "run/cancel", session)
            return state["state"] == "idle"

        for session in self._sessions:
            eventually(lambda session=session: idle(session))

    # The invariants

    def _check(self):
        for session in self._sessions:
            self._state(session)
            ends = Counter(
                (event["method"], event.get("runId"), event.get("index"), event.get("callId"))
                for event in story(self._judge.events(session))
                if event["method"].endswith(("/started", "/ended"))
            )
            assert set(ends.values()) <= {1}, "something started or ended twice"
        ran = self._lines("ran.log")
        assert len(ran) == len(set(ran)), "a command ran twice"
        assert not self._lines("unguarded.log"), "a call got past a guard that failed"
        assert not (self._workspace / "cut.log").exists(), "a cut reply's call ran"
        assert set(self._typed) <= set(self._lines("shared.txt")), "the user's edit was lost"

    def _finish(self):
        for watcher in self._watchers:
            watcher.drop()
        judge = self._judge.attach(self._sessions)
        eventually(lambda: self._settle() or judge.request("daemon/status")["connections"] == 1)
        for session in self._sessions:
            eventually(lambda session=session: self._quiet(session))
        replay = Watcher(self._daemon)
        for watcher in (replay, *self._watchers):
            watcher.attach(self._sessions)
        for session in self._sessions:
            truth = replay.events(session)
            for watcher in self._watchers:
                seen = [e for e in story(watcher.events(session)) if e["seq"] <= _last(truth)]
                assert _lasting(seen) == _lasting(truth), "a client and the journal disagree"
                assert_all_ended(_without_late_calls(seen))
            for event in truth:
                if event["method"] == "run/ended":
                    assert event["outcome"].get("reason") != "internal", event
                    self.tally[f"outcome: {event['outcome']['status']}"] += 1
                    self.tally["interrupted"] += event["outcome"].get("reason") == "interrupted"
        eventually(lambda: not any(map(alive, self._lines("pids.log"))))
        self._check()
        for session in self._sessions:
            assert KEY not in str(replay.events(session))
            replay.client.request("session/delete", sessionId=session)

    def _quiet(self, session):
        self._settle()
        counts = Counter(event["method"] for event in self._judge.events(session))
        return counts["tool/started"] == counts["tool/ended"]

    def _lines(self, name):
        path = self._workspace / name
        return path.read_text().splitlines() if path.exists() else []


def _last(events):
    return events[-1]["seq"] if events else 0


def _lasting(events):
    """A crash may take the last deltas from the journal, and nothing else."""
    return [event for event in events if "delta" not in event]


def _without_late_calls(events):
    """Without a call that a plugin has only just begun, after the last run."""
    ended = {event["callId"] for event in events if event["method"] == "tool/ended"}
    return [
        e for e in events if e.get("origin") != "plugin" or "runId" in e or e["callId"] in ended
    ]
