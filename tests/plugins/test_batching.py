import json

from hypothesis import given
from hypothesis import strategies as st

from treadle.plugins.batcher import Batcher
from treadle.plugins.outbox import Outbox, Update
from treadle.protocol.plugins import OnTurnStart


def test_a_batch_comes_at_the_sixteenth_token_and_counting_starts_afresh():
    batcher = Batcher(16)
    assert batcher.add(["a"] * 15) == []
    assert batcher.add(["b"]) == ["a" * 15 + "b"]
    assert batcher.add(["c"] * 15) == []
    assert batcher.drain() == "c" * 15
    assert batcher.add(["d"]) == []


@given(st.lists(st.lists(st.characters(), max_size=40)), st.integers(-1, 20))
def test_batches_are_full_and_lose_nothing(feeds, size):
    batcher = Batcher(size)
    batches = [batch for tokens in feeds for batch in batcher.add(list(tokens))]
    rest = batcher.drain()
    assert all(len(batch) == max(size, 1) for batch in batches)
    assert len(rest) < max(size, 1)
    assert "".join(batches) + rest == "".join(map("".join, feeds))


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["turn", "text", "take"]))))
def test_merging_keeps_each_sessions_text_and_boundaries_in_order(steps):
    outbox, turns = Outbox(), {"a": [], "b": []}
    sent, received = {"a": "", "b": ""}, {"a": "", "b": ""}

    def take():
        params = json.loads(outbox.take(partial=True)[1])
        received[params["sessionId"]] += params.get("delta", "|")
        assert params.get("partial", "") == received[params["sessionId"]].rpartition("|")[2]

    for number, (session, step) in enumerate(steps):
        if step == "turn":
            turns[session] = []
            sent[session] += "|"
            outbox.put("on-turn-start", OnTurnStart(session_id=session, index=0))
        elif step == "text":
            (told := turns[session]).append(f"{number},")
            sent[session] += told[-1]
            update = Update(session, None, 0, 0, told, len(told) - 1, len(told))
            outbox.put("on-message-update", update)
        elif outbox:
            take()
    while outbox:
        take()
    assert received == sent
