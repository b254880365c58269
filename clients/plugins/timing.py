"""Says how long each turn took and what it cost."""

import time

from treadle_client.kit import Harness, TurnEnd, TurnStart

started: dict[str, float] = {}


def on_turn_start(event: TurnStart, harness: Harness) -> None:
    started[event.session_id] = time.monotonic()


def on_turn_end(event: TurnEnd, harness: Harness) -> None:
    seconds = time.monotonic() - started.pop(event.session_id)
    usage = event.usage
    tokens = f"{usage.input_tokens} tokens in, {usage.output_tokens} out"
    cost = "price unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    harness.notify(f"Turn {event.index + 1} took {seconds:.1f} s: {tokens}, {cost}")
