"""Keeps provider keys out of children's environments, events and logs."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from pydantic import BaseModel

MARK = "[redacted]"
SHORTEST = 12  # anything shorter is a placeholder such as "ollama", and may well be a word
OPENING = 3  # characters of a key that tell nothing, as in "sk-"

M = TypeVar("M", bound=BaseModel)


class Secrets:
    """The keys that the daemon has been shown since it started. They are held only in memory."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def add(self, values: Iterable[str]) -> None:
        if new := {v for value in values if len(v := value.strip()) >= SHORTEST} - self._values:
            self._values |= new | {json.dumps(value)[1:-1] for value in new}
            longest_first = sorted(self._values, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def found_in(self, text: str) -> bool:
        return any(value in text for value in self._values)

    def redact(self, text: str) -> str:
        return self._pattern.sub(MARK, text) if self._pattern and self.found_in(text) else text

    def clean(self, model: M) -> M:
        """`model`, or a copy with every key in it redacted."""
        if self._values and self.found_in(text := model.model_dump_json()):
            return model.model_validate_json(self.redact(text))
        return model

    def split(self, text: str) -> tuple[str, str]:
        """For streams: the part that is safe to show, and an end that may be a key's beginning."""
        text = self.redact(text)
        cut = len(text)
        for value in self._values:
            start = max(len(text) - len(value), 0)
            while (start := text.find(value[0], start, cut)) >= 0:
                if value.startswith(text[start:]):
                    cut = start
                start += 1
        return text[:cut], text[cut:]

    def scrub(self, env: Mapping[str, str], names: frozenset[str]) -> dict[str, str]:
        """Learn the keys in the variables `names`, and give `env` without them or any copy."""
        self.add(env[name] for name in names if name in env)
        return {
            name: value
            for name, value in env.items()
            if name not in names and value not in self._values
        }


class Redactor:
    """For a model's tokens. Words often end as a key begins, so an opening is not held back."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, text: str) -> str:
        shown = self._held[:OPENING]
        safe, self._held = self._secrets.split(self._held + text)
        return (safe + self._held[:OPENING]).removeprefix(shown)

    def rest(self) -> str:
        return self._held[OPENING:]
