"""Early hints: whether the next stage is worth it, said before anything is spent on it."""

from collections.abc import Sequence

from treadle.agent.history import weight
from treadle.agent.run import Run
from treadle.agent.stop import Stop
from treadle.protocol.content import Content
from treadle.protocol.events import EarlyHint
from treadle.protocol.outcome import Estimate, Hint, Stage


async def offer(run: Run, hint: Hint, gates: Sequence[Stage]) -> None:
    """Pass a continuing hint by the plugins, then the clients, who may hold the run at it."""
    if (veto := await run.hooks.early_hint(hint)) is not None:
        raise Stop.blocked(hint.stage, "vetoed", veto)
    event = EarlyHint(hint=hint, gated=hint.stage in gates or None)
    run.host.emit(event)
    if event.gated:
        await run.host.gate(event.seq)


def explore(run: Run, prompt: list[Content]) -> Hint:
    """The hint before the first model call, or a Stop."""
    model, window = run.model, run.model.window
    least = run.preamble + weight(prompt)
    if window is not None and least >= window:
        needs = f"The prompt, instructions and tools need about {least:,} tokens"
        message = f"{needs}, and {model.name} holds {window:,}."
        raise Stop.blocked("explore", "context-too-large", message, "medium")
    tokens = run.used + weight(prompt)
    run.meter.output_left(model, tokens, "explore")
    cost = model.cost(tokens, 0)
    return Hint(
        stage="explore",
        continue_=True,
        reason="looks-viable",
        confidence="low" if cost is None or window is None else "medium",
        estimate=Estimate(input_tokens=tokens, cost_usd=cost),
    )
