"""A child process that answers one question from genai-prices' data, as JSON on stdout.

`[provider, address, model]` as its argument asks for one model, and a list of `[provider, address]`
for all of theirs.
"""

import json
import re
import sys
from datetime import UTC, time
from typing import Any

from genai_prices import types
from genai_prices.data import providers

RATES = {
    "input_usd": "input_mtok",
    "output_usd": "output_mtok",
    "cached_usd": "cache_read_mtok",
    "cache_write_usd": "cache_write_mtok",
}
NOT_FOR_CHAT = re.compile("audio|embed|guard|image|live|ocr|orpheus|realtime|transcribe|tts")


def seller(name: str, address: str) -> types.Provider | None:
    """Whoever owns the address, or else the named provider."""
    by_address = (p for p in providers if re.match(p.api_pattern, address))
    return next(by_address, None) or next((p for p in providers if p.id == name), None)


def describe(model: types.ModelInfo) -> dict[str, Any]:
    prices = model.prices
    if isinstance(prices, types.ModelPrice):
        prices = [types.ConditionalPrice(prices=prices)]
    periods = [when(price.constraint) | {"rates": rates(price.prices)} for price in prices]
    return {"window": model.context_window, "periods": periods}


def when(constraint: object) -> dict[str, Any]:
    if isinstance(constraint, types.StartDateConstraint):
        return {"since": constraint.start_date.isoformat()}
    if isinstance(constraint, types.TimeOfDateConstraint):
        return {"hours": [clock(constraint.start_time), clock(constraint.end_time)]}
    return {}


def clock(moment: time) -> str:
    offset = moment.utcoffset() or UTC.utcoffset(None)
    minutes = (moment.hour * 60 + moment.minute - int(offset.total_seconds()) // 60) % (24 * 60)
    return f"{minutes // 60:02}:{minutes % 60:02}"


def rates(price: types.ModelPrice) -> dict[str, list[tuple[int, float]]]:
    found = {}
    for ours, theirs in RATES.items():
        rate = getattr(price, theirs)
        if isinstance(rate, types.TieredPrices):
            found[ours] = [(0, float(rate.base)), *((t.start, float(t.price)) for t in rate.tiers)]
        elif rate is not None:
            found[ours] = [(0, float(rate))]
    return found


def answer(question: list[Any]) -> dict[str, Any]:
    if question and isinstance(question[0], str):
        provider = seller(*question[:2])
        model = provider and provider.find_model(question[2], all_providers=providers)
        return describe(model) if model else {}
    return {
        f"{name}/{model.id}": describe(model)
        for name, address in question
        if (provider := seller("", address))
        for model in provider.models
        if model.context_window and not model.deprecated and not NOT_FOR_CHAT.search(model.id)
    }


if __name__ == "__main__":
    json.dump(answer(json.loads(sys.argv[1])), sys.stdout)
