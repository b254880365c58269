"""A model behind an HTTP API: one streamed attempt, and the rules for trying again."""

import contextlib
import dataclasses
import random
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio
import httpx

from treadle.models import failures, providers
from treadle.models.base import ModelError, Reply, Request, Sink
from treadle.models.codec import Codec, Draft
from treadle.models.failures import Failure
from treadle.models.plain import without_images, without_native
from treadle.models.prices import Described
from treadle.models.providers import Provider
from treadle.models.sse import MAX_STRAY, EventReader
from treadle.protocol.base import decode

ATTEMPTS = 5
LONGEST_WAIT = 60.0
USUAL_OUTPUT = 32_000
LEAST_OUTPUT = 4_000
MAX_STREAM = 256 * 1024 * 1024
USAGE_SECONDS = 5.0  # how long usage may trail a complete reply
DRAIN_SECONDS = 0.1  # how long the end of the body is worth waiting for, to keep the connection

_LIMIT = re.compile(r"max_(completion_|output_|new_)?tokens", re.IGNORECASE)
_IMAGES = re.compile(r"image|vision|multimodal", re.IGNORECASE)
_SIGNATURES = re.compile(r"signature|encrypted.content|thinking.? block", re.IGNORECASE)


@dataclass
class RemoteModel(Described):
    provider: Provider
    codec: Codec
    client: httpx.AsyncClient
    url: httpx.URL
    headers: Callable[[bool], Awaitable[dict[str, str]]]
    """The request's headers. With True, the key is fetched afresh."""
    retry_delay: float
    _ceiling: int = USUAL_OUTPUT
    _plainer: tuple[Callable[[Request], Request], ...] = ()

    async def reply(self, request: Request, sink: Sink) -> Reply:
        attempt, renewed = 1, False
        headers = await self.headers(False)
        while True:
            draft, sent = self.codec.draft(), self._fitted(request)
            failure = await self._attempt(self.codec.body(sent), headers, draft, sink)
            usage = self.facts.usage(draft.counts) if draft.counts else None
            if failure is None:
                native = draft.native()
                calls = draft.calls.whole(cut=draft.stop == "length")
                kept = {self.codec.api: native} if native else None
                return Reply(calls, usage, draft.stop or "done", kept)
            if not draft.begun and not usage:
                if failure.reason == "auth" and self.provider.key_command and not renewed:
                    stale, headers, renewed = headers, await self.headers(True), True
                    if headers != stale:
                        continue
                if self._give_way(failure, sent, sink):
                    continue
            wait = failure.retry_after
            if wait is None:
                wait = min(self.retry_delay * 2 ** (attempt - 1), LONGEST_WAIT) * random.uniform(
                    0.8, 1
                )
            if not failure.transient or attempt == ATTEMPTS or wait > LONGEST_WAIT:
                error = ModelError(failure.reason, self._explain(failure), failure.retry_after)
                error.billed = usage
                raise error
            attempt += 1
            why = f"{failure.words.rstrip('.')}. Attempt {attempt} of {ATTEMPTS} in {wait:.1f} s."
            limit = sink.retry(f"{self.provider.name}: {why}", usage)
            request = dataclasses.replace(request, max_output=limit)
            await anyio.sleep(wait)

    async def served(self) -> list[str]:
        """The names in the provider's list of models, which costs nothing. It need not have one."""
        url = providers.url(self.provider, self.codec.listing)
        timeout = self.provider.config.connect_timeout
        try:
            with anyio.fail_after(timeout):
                response = await self.client.get(url, headers=await self.headers(False))
        except (httpx.HTTPError, TimeoutError) as error:
            failure = Failure("unreachable", str(error) or "timed out", transient=True)
        else:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                return [str(model["id"]) for model in decode(response.content)["data"]]
            failure = failures.from_response(response.status_code, {}, response.content)
            if failure.reason not in ("auth", "quota"):
                return []
        raise ModelError(failure.reason, self._explain(failure))

    @property
    def where(self) -> str:
        return f"{self.provider.name} at {self.url.netloc.decode()}"

    def _fitted(self, request: Request) -> Request:
        """What is left of a budget can be far more than a provider accepts as a limit."""
        for plainer in self._plainer:
            request = plainer(request)
        if not (request.max_output or self.facts.max_output or self.codec.needs_limit):
            return request
        ceiling = self.facts.max_output or self._ceiling
        return dataclasses.replace(request, max_output=min(request.max_output or ceiling, ceiling))

    def _give_way(self, failure: Failure, sent: Request, sink: Sink) -> bool:
        """Drop what the provider objects to, where the session would otherwise be stuck."""
        if failure.reason not in ("provider-error", "context-overflow"):
            return False
        limit = sent.max_output or 0
        if _LIMIT.search(failure.words) and limit > LEAST_OUTPUT and not self.facts.max_output:
            self._ceiling = limit // 2
            return True
        for words, plainer, what in (
            (_IMAGES, without_images, "images"),
            (_SIGNATURES, without_native, "earlier reasoning"),
        ):
            if words.search(failure.words) and plainer(sent).messages != list(sent.messages):
                sink.notice(f"Going on without {what}. {self.provider.name}: {failure.words}")
                self._plainer += (plainer,)
                return True
        return False

    async def _attempt(
        self, body: bytes, headers: dict[str, str], draft: Draft, sink: Sink
    ) -> Failure | None:
        """Fill `draft`. Gives None if that made a complete reply, whatever happened afterwards."""
        config = self.provider.config
        timeout = {"timeout": {"connect": config.connect_timeout}}
        request = httpx.Request("POST", self.url, headers=headers, content=body, extensions=timeout)
        response = None
        try:
            with anyio.move_on_after(config.first_token_timeout) as scope:
                response = await self.client.send(request, stream=True)
                if response.status_code != 200:
                    scope.deadline = anyio.current_time() + USAGE_SECONDS
                    raise await _refusal(response)
                await self._read(response, draft, sink, scope)
            seconds = config.idle_timeout if draft.begun else config.first_token_timeout
            failure = Failure("unreachable", f"nothing came for {seconds:g} s", transient=True)
        except Failure as error:
            return error
        except (httpx.HTTPError, _Broken) as error:
            words = str(error) or type(error).__name__
            if response is None:
                lasting = "CERTIFICATE_VERIFY_FAILED" in words
                failure = Failure("unreachable", words, transient=not lasting)
            else:
                failure = Failure("provider-error", f"the reply broke off: {words}", transient=True)
        finally:
            if response is not None and not response.is_closed:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
        return None if draft.stop else failure

    async def _read(
        self, response: httpx.Response, draft: Draft, sink: Sink, scope: anyio.CancelScope
    ) -> None:
        reader, idle, renew_at = EventReader(), self.provider.config.idle_timeout, 0.0
        async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                if response.num_bytes_downloaded > MAX_STREAM:
                    words = f"the reply is larger than the limit of {MAX_STREAM:,} bytes"
                    raise Failure("provider-error", words, transient=False)
                if draft.ended:
                    continue
                heard = _take(reader, chunk, draft)
                if draft.runs:
                    await _pass_on(draft, sink)
                if draft.ended or draft.stop:
                    left = DRAIN_SECONDS if draft.ended else USAGE_SECONDS
                    scope.deadline = min(scope.deadline, anyio.current_time() + left)
                elif heard and draft.begun and (now := time.monotonic()) > renew_at:
                    # Moving a deadline costs more than reading a token, so it moves in steps.
                    scope.deadline, renew_at = anyio.current_time() + idle * 1.1, now + idle * 0.1
        if not draft.ended:
            _take(reader, None, draft)
            await _pass_on(draft, sink)
        if reader.stray and not draft.stop:
            raise failures.from_response(200, response.headers, bytes(reader.stray))
        if not draft.stop:
            raise _Broken("it has no finish reason" if draft.begun else "it was empty")

    def _explain(self, failure: Failure) -> str:
        provider, wait = self.provider, failure.retry_after
        key = provider.key_variable or f"providers.{provider.name}.api_key_env"
        fixes = {
            "auth": f"Check {'its api_key_command' if provider.key_command else key}.",
            "quota": "Add credit, or choose another model with --model.",
            "rate-limited": f"Try again in {wait:.0f} s." if wait else "Try again later.",
            "context-overflow": "The conversation is too long for the model's context window.",
            "unreachable": f"Check that it is up, {provider.source}, and any proxy variables.",
        }
        fix = fixes.get(failure.reason, "")
        if "CERTIFICATE_VERIFY_FAILED" in failure.words:
            fix = (
                "If it has a private authority, set SSL_CERT_FILE to that authority's certificate."
            )
        elif failure.words.startswith(("HTTP 404", "HTTP 3")):
            fix = f"Check the model's name, `{self.codec.model}`, and {provider.source}."
        return f"{self.where}: {failure.words.rstrip('.')}. {fix}".strip()


class _Broken(Exception):
    """The stream is not a whole reply."""


def _take(reader: EventReader, chunk: bytes | None, draft: Draft) -> bool:
    """Give `draft` the events that `chunk`, or the end, completes. Says whether there were any."""
    try:
        events = reader.finish() if chunk is None else reader.feed(chunk)
        for data in events:
            draft.feed(data)
            if draft.ended:
                break
    except ValueError as error:
        if not draft.stop:
            raise _Broken(str(error)) from None
        draft.ended = True
        return False
    return bool(events)


async def _pass_on(draft: Draft, sink: Sink) -> None:
    runs, draft.runs = draft.runs, []
    for kind, tokens in runs:
        await sink.tokens(kind, tokens)


async def _refusal(response: httpx.Response) -> Failure:
    body = bytearray()
    with anyio.move_on_after(USAGE_SECONDS / 2), contextlib.suppress(httpx.HTTPError):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_STRAY:
                break
    return failures.from_response(response.status_code, response.headers, bytes(body))
