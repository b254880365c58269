"""Holds a run, with its tasks, compactions and repairs, to its budget."""

import bisect
import contextlib
from collections.abc import AsyncIterator

import anyio

from treadle.agent.stop import Stop
from treadle.models.base import Model
from treadle.protocol.outcome import Stage, Usage
from treadle.protocol.requests import Budget

LEAST_OUTPUT = 16  # some APIs refuse a lower cap, and no useful reply is shorter
MOST_OUTPUT = 1_000_000


class Allowance:
    """What one model call may spend. It is set aside, so calls side by side can't overspend."""

    def __init__(self, meter: "Meter", model: Model, input_tokens: int) -> None:
        self._meter = meter
        self._model = model
        self.input_tokens = input_tokens
        self.max_output: int | None = None
        self.held = Usage()
        self.spent = Usage()

    def renew(self) -> int | None:
        self.held = Usage()
        self.max_output = self._meter.output_left(self._model, self.input_tokens, "synthesize")
        if self.max_output is not None:
            self.held = self.priced(self.max_output)
        return self.max_output

    def priced(self, output_tokens: int) -> Usage:
        cost = self._model.cost(self.input_tokens, output_tokens)
        return Usage(input_tokens=self.input_tokens, output_tokens=output_tokens, cost_usd=cost)

    def spend(self, usage: Usage) -> None:
        self.spent += usage
        self._meter.spent += usage

    def release(self) -> None:
        self._meter.release(self)


class Meter:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.spent = Usage()
        self.turns = 0
        self.tasks = 0
        """How many child runs share what is left."""
        self._open: set[Allowance] = set()
        self._released = anyio.Event()

    def check_turns(self) -> None:
        if self.budget.turns is not None and self.turns >= self.budget.turns:
            message = f"The budget for turns, {self.budget.turns}, is spent."
            raise Stop.blocked("synthesize", "over-budget", message)

    @contextlib.asynccontextmanager
    async def allow(self, model: Model, input_tokens: int) -> AsyncIterator[Allowance]:
        allowance = Allowance(self, model, input_tokens)
        while True:
            try:
                allowance.renew()
                break
            except Stop:
                if not self._open:
                    raise
            await self._released.wait()  # a sibling may hand back most of what it holds
        self._open.add(allowance)
        try:
            yield allowance
        finally:
            self.release(allowance)

    def release(self, allowance: Allowance) -> None:
        if allowance in self._open:
            self._open.remove(allowance)
            self._released.set()
            self._released = anyio.Event()

    def output_left(self, model: Model, input_tokens: int, stage: Stage) -> int | None:
        """The longest reply that a call of this size can afford, or a Stop. None: any."""
        usd, tokens = self.budget.usd, self.budget.tokens
        if usd is None and tokens is None:
            return None
        taken = sum((allowance.held for allowance in self._open), self.spent)
        left = MOST_OUTPUT
        if tokens is not None:
            left = min(left, tokens - taken.tokens - input_tokens)
            if left < LEAST_OUTPUT:
                needs = f"The next call needs about {input_tokens + LEAST_OUTPUT:,} tokens"
                message = f"{needs}; {max(tokens - taken.tokens, 0):,} of {tokens:,} are left."
                raise Stop.blocked(stage, "over-budget", message, "medium")
        if usd is not None:
            least = model.cost(input_tokens, LEAST_OUTPUT)
            if least is None:
                message = f"No price is known for {model.name}, so dollars can't be capped."
                raise Stop.blocked(stage, "price-unknown", message, "low")
            money = usd - (taken.cost_usd or 0)
            if least > money:
                needs = f"The next call needs about ${least:.4f}"
                message = f"{needs}; ${max(money, 0):.4f} of ${usd:g} is left."
                raise Stop.blocked(stage, "over-budget", message, "medium")
            sizes = range(left + 1)
            left = bisect.bisect(sizes, money, key=lambda n: model.cost(input_tokens, n) or 0) - 1
        share = max(left // max(self.tasks - len(self._open), 1), LEAST_OUTPUT)
        return None if share >= MOST_OUTPUT else share
