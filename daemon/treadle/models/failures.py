"""Sorts what went wrong with one attempt: why, in the provider's words, and whether to retry."""

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Mapping

from treadle.protocol.base import decode, encode

MAX_WORDS = 600
UNTRUSTED = "CERTIFICATE_VERIFY_FAILED"

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|prompt is too long|request_too_large"
    r"|maximum (prompt|model) length|input (is too long|token count.*exceeds)"
    r"|reduce the length of the messages|exceeded model token limit"
)
_QUOTA = re.compile(
    r"insufficient[ _](quota|balance|credits)|credit balance|billing_error"
    r"|perdayper|models-per-day|api usage limits"
)
_AUTH = re.compile(
    r"authentication_error|permission_error|invalid_api_key|valid api key|key not valid"
)
_RATE = re.compile(r"rate[ _]limit")
_WAIT = re.compile(r'(?:"retrydelay":"|(?:retry|try again) in )(\d{1,9}(?:\.\d+)?)s')
_REFUSED = re.compile(r'"(invalid_request_error|not_found_error|invalid_prompt|\w+_violation)"')


class Failure(Exception):
    """One attempt's failure. `reason` is one of the `failed` outcome's."""

    def __init__(
        self, reason: str, words: str, *, transient: bool, retry_after: float | None = None
    ) -> None:
        super().__init__(words)
        self.reason = reason
        self.words = words
        self.transient = transient
        self.retry_after = retry_after


def unreachable(cause: object) -> Failure:
    words = str(cause) or "it timed out"
    return Failure("unreachable", words, transient=UNTRUSTED not in words)


def broken(cause: object) -> Failure:
    return Failure("provider-error", f"the reply broke off: {cause}", transient=True)


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    try:
        error = decode(body.strip().removeprefix(b"error:"))
    except ValueError:
        error = body.decode(errors="replace")
    failure = from_error(error, None if status == 200 else status)
    if 300 <= status < 400:
        failure.words = f"HTTP {status}: the address has moved to {headers.get('location')}"
    elif status != 200:
        failure.words = f"HTTP {status}: {failure.words}".removesuffix(": ")
    if (seconds := _retry_after(headers)) is not None:
        failure.retry_after = seconds
    return failure


def from_error(error: object, status: int | None = None) -> Failure:
    """`error` is a response's body or an event. Inside a stream, only it can give a status."""
    while isinstance(error, list) and len(error) == 1:
        error = error[0]
    if isinstance(error, dict) and error.get("error"):
        error = error["error"] if isinstance(error["error"], dict) else error
    if (
        status is None
        and isinstance(error, dict)
        and re.fullmatch(r"[45]\d\d", str(error.get("code")))
    ):
        status = int(error["code"])
    words, whole = _words(error), encode(error).decode().lower()[: 8 * MAX_WORDS]
    if status == 402 or _QUOTA.search(whole):
        return Failure("quota", words, transient=False)
    if status == 429 or (status is None and _RATE.search(whole)):
        wait = _WAIT.search(whole)  # Gemini sends no header, and inside a stream nobody can
        seconds = float(wait[1]) if wait else None
        return Failure("rate-limited", words, transient=True, retry_after=seconds)
    if status in (401, 403) or _AUTH.search(whole):
        return Failure("auth", words, transient=False)
    if status == 413 or _OVERFLOW.search(whole):
        return Failure("context-overflow", words, transient=False)
    transient = status >= 500 or status in (408, 409) if status else not _REFUSED.search(whole)
    return Failure("provider-error", words, transient=transient)


def _words(error: object) -> str:
    if isinstance(error, dict):
        detail = error.get("metadata")  # a gateway puts the real provider's words there
        raw = detail.get("raw") if isinstance(detail, dict) else None
        error = error.get("message") or error.get("error") or error.get("detail") or error
        error = f"{error}: {raw}" if raw else error
    words = (error if isinstance(error, str) else encode(error).decode()).split()
    text = " ".join(words)
    # Cut between words, since half of an echoed key would escape redaction.
    return text if len(text) <= MAX_WORDS else text[:MAX_WORDS].rpartition(" ")[0] + " …"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return max(seconds, 0)
    with contextlib.suppress(ValueError, OverflowError):
        moment = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
        return max(moment.timestamp() - time.time(), 0)
    return None
