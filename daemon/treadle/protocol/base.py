"""What every protocol model shares: camelCase names on the wire, and one JSON codec."""

import itertools
import os
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from pydantic_core import from_json, to_json

Json = dict[str, Any]

MAX_NESTING = 100
"""For a model's JSON. `decode` takes 200 levels, and the events that hold it add a few."""
MAX_VALUES = 1_000_000
"""In one message. Parsed, a value takes some hundred bytes, however few it took on the wire."""

_STRING_OR_MARK = re.compile(rb'(?s)"(?:[^"\\]++|\\.)*+"?|([,\[{])')
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


class Shape(BaseModel):
    """Something the daemon sends. Readers skip fields that they don't know."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )


class Params(Shape):
    """Something a caller sends. A misspelt field is refused, since it might have been a cap."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def optional(description: str | None = None, **constraints: Any) -> Any:
    """A field that is left off the wire when it is None."""
    return Field(None, description=description, exclude_if=_is_none, **constraints)


def _is_none(value: object) -> bool:
    return value is None


def encode(value: object) -> bytes:
    return to_json(value)


def decode(data: bytes) -> Any:
    """Parse JSON or raise ValueError. Half a surrogate pair, legal in JSON, becomes U+FFFD."""
    if len(data) > MAX_VALUES and _crowded(data):
        raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} values")
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError:
        if not _SURROGATE.search(data):
            raise
        whole = _ESCAPES.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)
        return from_json(whole, allow_inf_nan=False)


def _crowded(data: bytes) -> bool:
    if sum(map(data.count, b",[{")) <= MAX_VALUES:  # even with those inside strings
        return False
    marks = (match for match in _STRING_OR_MARK.finditer(data) if match.lastindex)
    return any(itertools.islice(marks, MAX_VALUES, None))


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not (nests := [node for node in level if isinstance(node, dict | list)]):
            return False
        level = [n for nest in nests for n in (nest.values() if isinstance(nest, dict) else nest)]
    return True


def new_id() -> str:
    return os.urandom(6).hex()
