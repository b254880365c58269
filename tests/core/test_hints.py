"""Every row of the table of hints, gates, and budgets."""

import random

import pytest

from support.client import RpcError
from support.model import Cut, Finish, Pause, Usage, call

PRICED = '[models."openai/test"]\ninput_usd = 10\noutput_usd = 100\ncontext_tokens = 100000\n'
WRITE = call("write", path="c.txt", content="one\ntwo\n")


def hints(session):
    """They are checked against the guardrails on the way."""
    events, found = session.events, []
    for at, event in enumerate(events):
        if event["method"] == "run/earlyHint":
            hint = event["hint"]
            found.append((hint["stage"], hint["continue"], hint["reason"]))
            assert ("candidate" in hint) == (hint["continue"] and hint["stage"] != "explore")
            if not hint["continue"]:
                outcome = events[at + 1]["outcome"]
                assert (outcome["status"], outcome["stage"]) == ("blocked", hint["stage"])
                assert outcome["reason"] == hint["reason"]
    ends = [event["outcome"] for event in events if event["method"] == "run/ended"]
    assert len(ends) == 1
    assert (ends[0]["status"] == "blocked") == any(not going for _, going, _ in found)
    return found


def test_explore_estimates_the_first_call(daemon, session, model):
    daemon.write("config.toml", PRICED)
    model.script(["Hi.", Usage(5000, 10)])
    session.run()
    first = session.client.until("run/earlyHint")["hint"]
    assert (first["version"], first["reason"], first["confidence"]) == (1, "looks-viable", "medium")
    assert first["estimate"]["costUsd"] == pytest.approx(first["estimate"]["inputTokens"] / 1e5)
    session.run()
    assert 5010 <= session.client.until("run/earlyHint")["hint"]["estimate"]["inputTokens"] < 5030


@pytest.mark.parametrize(
    ("config", "params", "reason"),
    [
        (PRICED, {"budget": {"usd": 0.0001}}, "over-budget"),
        (PRICED + "[budget]\ntokens = 50", {}, "over-budget"),
        ("", {"budget": {"usd": 5}}, "price-unknown"),
        ("context_tokens = 4000", {"prompt": "word " * 9000}, "context-too-large"),
    ],
    ids=["usd", "tokens in config", "no price", "window"],
)
def test_explore_stops_before_anything_is_spent(daemon, session, model, config, params, reason):
    daemon.write("config.toml", config)
    assert session.run(**params)["suggestedAction"]
    assert hints(session) == [("explore", False, reason)]
    assert model.requests == []
    daemon.write("config.toml", "")
    session.run("Small.")
    assert [m["content"] for m in model.requests[0]["messages"][1:]] == ["Small."]


def test_a_verified_run_passes_all_three_stages(session, model):
    model.script(WRITE, "Done.")
    outcome = session.run(verify={"commands": ["test -f c.txt"]})
    ready = "candidate-ready-for-verify"
    assert hints(session)[1:] == [("synthesize", True, ready), ("cascade", True, ready)]
    assert outcome["candidate"] == {"files": ["c.txt"], "additions": 2, "deletions": 0}
    assert outcome["verified"]


@pytest.mark.parametrize(
    ("script", "params", "last"),
    [
        (["No need."], {"verify": {"commands": ["true"]}}, ("synthesize", "no-viable-candidate")),
        ([call("read", path="a.txt")], {}, ("synthesize", "repeating")),
        (
            [call("read", path="a.txt"), call("read", path="b.txt")] * 9,
            {},
            ("synthesize", "repeating"),
        ),
        ([call("read", path="a.txt")], {"budget": {"turns": 2}}, ("synthesize", "over-budget")),
        ([[WRITE, Usage(3000, 10)]], {"budget": {"tokens": 5000}}, ("synthesize", "over-budget")),
        ([["Hm", Pause()]], {"budget": {"seconds": 0.5}}, ("synthesize", "over-budget")),
        (
            [WRITE, "Done."],
            {"verify": {"commands": ["touch ran", "rm c.txt"]}, "rules": {"deny": ["bash(rm *)"]}},
            ("cascade", "permission-denied"),
        ),
        (
            [WRITE, "Done."],
            {"verify": {"commands": ["touch ran", "no-such-linter ."]}},
            ("cascade", "command-not-found"),
        ),
    ],
)
def test_later_stops(session, model, workspace, script, params, last):
    model.script(*script)
    assert not session.run(**params)["verified"]
    assert hints(session)[-1] == (last[0], False, last[1])
    assert not (workspace / "ran").exists()


def test_a_call_that_recurs_amid_progress_is_not_repeating(session, model):
    steps = [
        (call("read", path="a.txt"), call("write", path=f"{n}", content="x")) for n in range(7)
    ]
    model.script(*(step for pair in steps for step in pair), "Done.")
    assert session.run()["status"] == "success"


@pytest.mark.parametrize("seed", range(25))
def test_guardrails_and_caps_hold_for_any_run(daemon, session, model, seed):
    daemon.write("config.toml", PRICED)
    rng = random.Random(seed)

    def reply(body):
        cap = body.get("max_completion_tokens") or body.get("max_tokens") or 10_000
        used = Usage(len(str(body)) // 5, min(cap, rng.randint(1, 400)))
        part = rng.choice([WRITE, WRITE, call("read", path="a.txt"), "Done.", "Done.", Cut()])
        return [part, used, *[Finish("length")] * (used.output == cap)]

    model.script(reply)
    caps = {
        "usd": rng.uniform(0.005, 0.15),
        "tokens": rng.randint(900, 9000),
        "turns": rng.randint(1, 5),
    }
    budget = dict(rng.sample(sorted(caps.items()), rng.randint(0, 3)))
    checks = rng.choice([None, ["true"], ["false"], ["no-such-linter"]])
    outcome = session.run(budget=budget, verify=checks and {"commands": checks})
    hints(session)
    usage = outcome["usage"]
    assert (usage["costUsd"] or 0) <= budget.get("usd", 1e9)
    assert usage["inputTokens"] + usage["outputTokens"] <= budget.get("tokens", 1e9)
    assert outcome["turns"] <= budget.get("turns", 1e9)


def test_output_is_limited_to_what_is_left(daemon, session, model):
    daemon.write("config.toml", PRICED)
    model.script(["Long", Usage(1000, 300), Finish("length")])
    outcome = session.run(budget={"usd": 0.04})
    estimate = session.client.until("run/earlyHint")["hint"]["estimate"]["costUsd"]
    cap = model.requests[0].get("max_completion_tokens") or model.requests[0]["max_tokens"]
    assert cap == pytest.approx((0.04 - estimate) / 1e-4, abs=1)
    assert (outcome["status"], outcome["reason"]) == ("blocked", "over-budget")


def test_a_gate_holds_the_run_until_that_hint_is_released(session, model):
    model.script(WRITE, "Done.")
    run_id = session.start(gate=["explore", "cascade"], verify={"commands": ["touch ran"]})
    first = session.client.until("run/earlyHint", gated=True)
    attached = session.request("session/attach", lastRuns=0)
    assert (attached["state"], attached["gateSeq"], model.requests) == ("waiting", first["seq"], [])
    session.request("run/proceed", seq=first["seq"])
    assert session.client.until("run/earlyHint", gated=True)["hint"]["stage"] == "cascade"
    with pytest.raises(RpcError, match="not waiting at that gate"):
        session.request("run/proceed", seq=first["seq"])
    session.request("run/cancel")
    outcome = session.wait(run_id)
    assert (outcome["status"], outcome["changedFiles"]) == ("cancelled", ["c.txt"])


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"budget": {"usd": -1}}, "budget.usd"),
        ({"budget": {"turns": True}}, "budget.turns"),
        ({"budget": {"dollars": 1}}, "budget.dollars"),
        ({"gate": ["later"]}, "gate"),
        ({"verify": {"commands": []}}, "verify.commands"),
        ({"verify": {"commands": [" "]}}, "verify.commands"),
        ({"outputSchema": {"type": "colour"}}, "outputSchema"),
        ({"outputSchema": {"$ref": "file:///no/such.json"}}, "inside the schema"),
        ({"prompt": " "}, "empty"),
    ],
)
def test_a_bad_order_is_refused_and_leaves_no_trace(session, params, named):
    with pytest.raises(RpcError, match=named) as refused:
        session.start(**params)
    assert refused.value.code == -32602
    assert session.request("session/attach")["lastSeq"] == 0


def test_instructions_that_grew_since_the_last_count_are_in_the_estimate(session, workspace):
    session.run()
    (workspace / "AGENTS.md").write_text("word " * 20_000)
    outcome = session.run(budget={"tokens": 10_000})
    assert (outcome["stage"], outcome["reason"]) == ("explore", "over-budget")
