"""The invariants of a session's events."""

from collections import Counter


def story(events):
    """The events with neighbouring deltas merged, which is all that two views may differ in."""
    seqs = [event["seq"] for event in events]
    assert seqs == sorted(set(seqs)), "seq must rise strictly"
    merged = []
    for event in events:
        if "delta" in event and merged and _thread(merged[-1]) == _thread(event):
            event = {**event, "delta": merged.pop()["delta"] + event["delta"]}
        merged.append(event)
    return merged


def _thread(event):
    return {name: value for name, value in event.items() if name not in ("seq", "delta")}


def assert_all_ended(events):
    """Whatever started has ended, once, and each turn's message is the text that was streamed."""
    pairs = [
        ("run/started", "run/ended", ("runId",)),
        ("turn/started", "turn/ended", ("runId", "index")),
        ("tool/started", "tool/ended", ("callId",)),
        ("permission/requested", "permission/resolved", ("permissionId",)),
    ]
    for opening, closing, names in pairs:
        started, ended = (
            Counter(tuple(e[name] for name in names) for e in events if e["method"] == method)
            for method in (opening, closing)
        )
        assert started == ended and set(ended.values()) <= {1}, (opening, started, ended)
    texts, over = {}, set()
    for event in events:
        turn = event.get("runId"), event.get("index")
        if event["method"] not in ("session/rewound", "message/replaced"):
            assert event.get("runId") not in over, f"{event} follows its run's end"
        match event:
            case {"method": "message/update", "kind": "text"}:
                texts[turn] = texts.get(turn, "") + event["delta"]
            case {"method": "message/replaced", "kind": "text"}:
                texts[turn] = event["text"]
            case {"method": "turn/ended"}:
                assert event["message"] == texts.get(turn, "")
            case {"method": "run/ended"}:
                over.add(event["runId"])
