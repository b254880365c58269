"""Errors that are meant for people: each names its cause and, where there is one, the fix."""

from enum import IntEnum

from pydantic import ValidationError


class Code(IntEnum):
    """JSON-RPC's and LSP's error codes, as treadle uses them."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    NOT_INITIALIZED = -32002
    CANCELLED = -32800
    REQUEST_FAILED = -32803


class Problem(Exception):
    """Becomes a request's error, or a `failed` outcome with `reason`. Never a traceback."""

    code: int = Code.REQUEST_FAILED
    reason: str = "internal"
    retry_after: float | None = None


class InvalidParams(Problem):
    code = Code.INVALID_PARAMS


class BadConfig(Problem):
    reason = "bad-config"


def explain(error: ValidationError) -> str:
    """One line that names each wrong field. It repeats no value, as that could be a key."""
    if (count := error.error_count()) > 10_000:  # pydantic lists them all or none
        return f"{count:,} values are of the wrong type or name."
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:5]:
        where = ".".join(str(part) for part in fault["loc"])
        what = "Unknown name" if fault["type"] == "extra_forbidden" else fault["msg"]
        faults.append(f"{where}: {what}".removeprefix(": ").replace("Value error, ", ""))
    return "; ".join(faults)
