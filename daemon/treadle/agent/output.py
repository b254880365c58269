"""Holds a run's last reply to the caller's JSON Schema."""

import itertools
import re
from typing import Any

from treadle.protocol.base import MAX_NESTING, Json, decode, encode, too_deep
from treadle.protocol.errors import InvalidParams

_FENCED = re.compile(r"(?ms)^```\w*[ \t]*\r?\n(.*?)^```")


class OutputSchema:
    def __init__(self, schema: Json) -> None:
        import jsonschema_rs

        def refuse(uri: str) -> Any:
            raise ValueError("a $ref must point inside the schema")

        try:
            self._validator = jsonschema_rs.validator_for(schema, retriever=refuse)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            why = str(error).partition("\n")[0]
            raise InvalidParams(f"outputSchema is not a valid JSON Schema: {why}") from None
        self.instruction = (
            "Your final reply must be one JSON value and nothing else, valid against this schema:\n"
            + encode(schema).decode()
        )

    def parse(self, reply: str) -> Any:
        """The reply's value, or a ValueError that says what is wrong."""
        fenced = _FENCED.findall(reply)
        try:
            value = decode((fenced[-1] if fenced else reply).encode())
        except ValueError as error:
            raise ValueError(f"The reply is not JSON: {error}.") from None
        if too_deep(value):
            raise ValueError(f"The reply is nested more than {MAX_NESTING} levels deep.")
        errors = itertools.islice(self._validator.iter_errors(value), 5)
        if faults := [f"/{'/'.join(map(str, e.instance_path))}: {e.message[:300]}" for e in errors]:
            raise ValueError(f"The reply does not match the schema: {'; '.join(faults)}.")
        return value
