"""What a model costs and how much it can read, from config or else from genai-prices.

That library's data is too heavy for the daemon, so a child process (`lookup`) answers each question
once, and the answer is kept on disk until the library changes.
"""

import functools
import hashlib
import importlib.metadata
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio

from treadle.children import Children
from treadle.config.schema import ModelConfig
from treadle.config.settings import Settings
from treadle.models.codec import Counts
from treadle.models.spawn import spawn_module
from treadle.protocol.base import Json, decode, encode
from treadle.protocol.outcome import Usage

LOOKUP_SECONDS = 60.0
RATES = ("input_usd", "output_usd", "cached_usd", "cache_write_usd")
FREE: Json = {"periods": [{"rates": {"input_usd": [[0, 0.0]], "output_usd": [[0, 0.0]]}}]}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Facts:
    """All that is known of a model without calling it."""

    window: int | None = None
    max_output: int | None = None
    small: bool = False
    periods: list[Json] = field(default_factory=list)
    """The last that applies now wins. Each rate is a list of `[from input size, dollars]`."""
    overrides: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, settings: Settings, known: Json | None = None) -> "Facts":
        known = known or {}
        config = settings.config.models.get(name) or _NOTHING
        return cls(
            settings.config.context_tokens or config.context_tokens or known.get("window"),
            config.max_output_tokens,
            known.get("small", False) if config.small is None else config.small,
            known.get("periods", []),
            {rate: usd for rate in RATES if (usd := getattr(config, rate)) is not None},
        )

    def rates(self, input_tokens: int = 0) -> dict[str, float] | None:
        """Dollars for a million tokens of each kind, in a call that reads this many."""
        listed: Json = next((p["rates"] for p in reversed(self.periods) if _applies(p)), {})
        rates = {
            rate: next(usd for start, usd in reversed(tiers) if input_tokens > start or not start)
            for rate, tiers in listed.items()
            # List prices for the cache say nothing of somebody who pays another price for input.
            if rate == "output_usd" or "input_usd" not in self.overrides
        } | self.overrides
        if "input_usd" not in rates or "output_usd" not in rates:
            return None
        return dict.fromkeys(RATES, rates["input_usd"]) | rates

    def most(self, input_tokens: int, output_tokens: int) -> float | None:
        if (rates := self.rates(input_tokens)) is None:
            return None
        dearest = max(rates["input_usd"], rates["cache_write_usd"])
        return (input_tokens * dearest + output_tokens * rates["output_usd"]) / 1e6

    def usage(self, counts: Counts) -> Usage:
        cached = min(counts.cached, counts.input)
        written = min(counts.written, counts.input - cached)
        tokens = (counts.input - cached - written, counts.output, cached, written)
        cost = counts.usd
        if (cost is None or self.overrides) and (rates := self.rates(counts.input)):
            cost = sum(n * rates[rate] for n, rate in zip(tokens, RATES, strict=True)) / 1e6
        return Usage(
            input_tokens=counts.input,
            output_tokens=counts.output,
            cached_tokens=cached,
            cost_usd=cost,
        )


@dataclass
class Described:
    """The part of the `Model` port that `Facts` answer."""

    name: str
    facts: Facts

    @property
    def window(self) -> int | None:
        return self.facts.window

    @property
    def small(self) -> bool:
        return self.facts.small

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return self.facts.most(input_tokens, output_tokens)


_NOTHING = ModelConfig.model_construct()


def _applies(period: Json) -> bool:
    now = datetime.now(UTC)
    if hours := period.get("hours"):
        (start, end), time = hours, f"{now:%H:%M}"
        return bool(start <= time < end if start <= end else not end <= time < start)
    return bool(period.get("since", "") <= now.date().isoformat())


class Prices:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._answers: dict[bytes, Any] = {}
        self._lock = anyio.Lock()

    async def model(self, provider: str, address: str, model: str, data: Path) -> Json | None:
        """The model's window and price periods, if the library lists it."""
        return await self._ask([provider, address, model], data) or None

    async def listed(self, providers: list[tuple[str, str]], data: Path) -> dict[str, Json]:
        """The same for every current model of these providers, by `provider/model`."""
        return await self._ask(providers, data)

    async def _ask(self, question: list[Any], data: Path) -> Json:
        asked = encode(question)
        if asked not in self._answers:
            path = data / "prices" / f"{_version()}-{hashlib.sha256(asked).hexdigest()[:32]}.json"
            async with self._lock:
                try:
                    self._answers[asked] = await self._read(path, asked)
                except (OSError, ValueError) as error:
                    log.warning("Prices are unknown, since the look-up failed: %s", error)
                    return {}
        return dict(self._answers[asked])

    async def _read(self, path: Path, asked: bytes) -> Any:
        try:
            return decode(path.read_bytes())
        except (OSError, ValueError):
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            child = spawn_module(self._children, "lookup", [asked.decode()], {}, file.fileno())
        try:
            with anyio.fail_after(LOOKUP_SECONDS):
                await child.wait()
        finally:
            await child.stop()
        return decode(path.read_bytes())


@functools.cache
def _version() -> str:
    return f"{importlib.metadata.version('genai-prices')}-{importlib.metadata.version('treadle')}"
