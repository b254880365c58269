"""A model behind an HTTP API, and the rules for trying again."""

import contextlib
import random
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import anyio
import httpx

from treadle.models import failures, providers
from treadle.models.attempt import Attempt
from treadle.models.base import ModelError, Reply, Request, Sink
from treadle.models.codec import Codec
from treadle.models.failures import UNTRUSTED, Failure
from treadle.models.plain import without_images, without_native
from treadle.models.prices import Described
from treadle.models.providers import Provider
from treadle.protocol.base import decode
from treadle.protocol.outcome import Usage

ATTEMPTS = 5
LONGEST_WAIT = 60.0
USUAL_OUTPUT = 32_000
LEAST_CEILING = 4_000

_LIMIT = re.compile(r"(?i)max_(completion_|output_|new_)?tokens|in the (completion|output)")
_OBJECTIONS = (
    (re.compile(r"(?i)image|vision|multimodal"), without_images, "images"),
    (re.compile(r"(?i)signature|encrypted.content|thinking.? block"), without_native, "reasoning"),
)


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

    @property
    def where(self) -> str:
        return f"{self.provider.name} at {self.url.netloc.decode()}"

    async def reply(self, request: Request, sink: Sink) -> Reply:
        attempt, may_renew = 1, bool(self.provider.key_command)
        headers = await self.headers(False)
        while True:
            draft, sent = self.codec.draft(), self._fitted(request)
            post = httpx.Request("POST", self.url, headers=headers, content=self.codec.body(sent))
            failure = await Attempt(draft, sink, self.provider.config).run(self.client, post)
            usage = self.facts.usage(draft.counts) if draft.counts else None
            if failure is None:
                calls, native = draft.calls.whole(cut=draft.stop == "length"), draft.native()
                kept = {self.codec.api: native} if native else None
                return Reply(calls, usage, draft.stop or "done", kept)
            if not draft.begun and not usage:
                if failure.reason == "auth" and may_renew:
                    stale, headers, may_renew = headers, await self.headers(True), False
                    if headers != stale:
                        continue
                if self._give_way(failure, sent, sink):
                    continue
            wait = self._wait(failure, attempt)
            if not failure.transient or attempt == ATTEMPTS or wait > LONGEST_WAIT:
                raise self._error(failure, usage)
            attempt += 1
            why = f"{failure.words.rstrip('.')}. Attempt {attempt} of {ATTEMPTS} in {wait:.1f} s."
            request = replace(request, max_output=sink.retry(f"{self.provider.name}: {why}", usage))
            await anyio.sleep(wait)

    async def served(self) -> list[str]:
        """The names in the provider's list of models, which costs nothing. It need not have one."""
        url, headers = providers.url(self.provider, self.codec.listing), await self.headers(False)
        try:
            with anyio.fail_after(self.provider.config.connect_timeout):
                response = await self.client.get(url, headers=headers)
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._error(failures.unreachable(error)) from None
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return [str(model["id"]) for model in decode(response.content)["data"]]
        failure = failures.from_response(response.status_code, {}, response.content)
        if failure.reason in ("auth", "quota"):
            raise self._error(failure)
        return []

    def _wait(self, failure: Failure, attempt: int) -> float:
        if failure.retry_after is not None:
            return failure.retry_after
        return min(self.retry_delay * (1 << attempt - 1), LONGEST_WAIT) * random.uniform(0.8, 1)

    def _fitted(self, request: Request) -> Request:
        """What is left of a budget can be far more than a provider accepts as a limit."""
        for plainer in self._plainer:
            request = plainer(request)
        limit, ceiling = request.max_output, self.facts.max_output or self._ceiling
        binds = limit and not (self.window and limit >= self.window)
        if binds or self.facts.max_output or self.codec.needs_limit:
            limit = min(limit or ceiling, ceiling)
        else:
            limit = None
        return request if limit == request.max_output else replace(request, max_output=limit)

    def _give_way(self, failure: Failure, sent: Request, sink: Sink) -> bool:
        """Drop what the provider objects to, where the session would otherwise be stuck."""
        if failure.reason not in ("provider-error", "context-overflow"):
            return False
        limit = sent.max_output or 0
        if _LIMIT.search(failure.words) and limit > LEAST_CEILING and not self.facts.max_output:
            self._ceiling = limit // 2
            return True
        for words, plainer, what in _OBJECTIONS:
            if words.search(failure.words) and plainer(sent).messages != list(sent.messages):
                sink.notice(f"Going on without {what}. {self.provider.name}: {failure.words}")
                self._plainer += (plainer,)
                return True
        return False

    def _error(self, failure: Failure, billed: Usage | None = None) -> ModelError:
        provider, wait = self.provider, failure.retry_after
        command = provider.key_command and f"providers.{provider.name}.api_key_command"
        key = " or ".join(filter(None, (provider.key_variable, command)))
        fix = {
            "auth": f"Check {key}." if key else f"Set providers.{provider.name}.api_key_env.",
            "quota": "Add credit, or choose another model with --model.",
            "rate-limited": f"Try again in {wait:.0f} s." if wait else "Try again later.",
            "context-overflow": "The conversation is too long for the model's context window.",
            "unreachable": f"Check {provider.source}, that it is up, and any proxy variables.",
        }.get(failure.reason, "")
        if UNTRUSTED in failure.words:
            fix = "If its authority is private, set SSL_CERT_FILE to that authority's certificate."
        elif failure.words.startswith(("HTTP 404", "HTTP 3")):
            fix = f"Check the model's name, `{self.codec.model}`, and {provider.source}."
        message = f"{self.where}: {failure.words.rstrip('.')}. {fix}".strip()
        error = ModelError(failure.reason, message, wait)
        error.billed = billed
        return error
