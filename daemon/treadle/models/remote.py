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

_LIMIT = re.compile(
    r"(?i)max_(completion_|output_|new_)?tokens|in the completion|output tokens|in the output"
)
_NUMBER = re.compile(r"\d{4}")
_IMAGES = re.compile(r"(?i)(\b|_)image|\bvision\b|multi-?modal|content must be a string")
_REASONING = re.compile(
    r"(?i)signature|encrypted.content|thinking.? block|required (following|'reasoning') item"
)
_OBJECTIONS = (
    (_IMAGES, without_images, "the images in earlier prompts and tool results"),
    (_REASONING, without_native, "the model's earlier reasoning"),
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
        attempt, may_renew, ceiling = 1, bool(self.provider.key_command), self._ceiling
        headers = await self.headers(False)
        while True:
            draft, sent = self.codec.draft(), self._fitted(request, ceiling)
            post = httpx.Request("POST", self.url, headers=headers, content=self.codec.body(sent))
            failure = await Attempt(draft, sink, self.provider.config).run(self.client, post)
            usage = self.facts.usage(draft.counts) if draft.counts else None
            if failure is None:
                calls, native = draft.calls.whole(cut=draft.stop == "length"), draft.native()
                kept = {self.codec.api: native} if native else None
                return Reply(calls, usage, draft.stop or "done", kept)
            refused = not draft.begun and not usage
            if refused and failure.reason == "auth" and may_renew:
                stale, headers, may_renew = headers, await self.headers(True), False
                if headers != stale:
                    continue
            wait = 0.0
            if refused and (lower := self._lower_limit(failure, sent)):
                ceiling, plan = lower, f"Trying again with replies limited to {lower:,} tokens."
            elif refused and (what := self._leave_out(failure, sent)):
                plan = f"Going on without {what}."
            else:
                wait = self._wait(failure, attempt)
                if not failure.transient or attempt == ATTEMPTS or wait > LONGEST_WAIT:
                    raise self._error(failure, usage)
                attempt += 1
                plan = f"Attempt {attempt} of {ATTEMPTS} in {wait:.1f} s."
            why = f"{self.provider.name}: {failure.words.rstrip('.')}. {plan}"
            request = replace(request, max_output=sink.retry(why, usage))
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

    def _fitted(self, request: Request, ceiling: int) -> Request:
        """What is left of a budget can be far more than a provider accepts as a limit."""
        for plainer in self._plainer:
            request = plainer(request)
        limit, ceiling = request.max_output, self.facts.max_output or ceiling
        binds = limit and not (self.window and limit >= self.window)
        if binds or self.facts.max_output or self.codec.needs_limit:
            limit = min(limit or ceiling, ceiling)
        else:
            limit = None
        return request if limit == request.max_output else replace(request, max_output=limit)

    def _lower_limit(self, failure: Failure, sent: Request) -> int | None:
        """No list has every model's longest reply, so our own guess at it may be refused."""
        limit, words = sent.max_output or 0, self._objection(failure)
        too_high = _LIMIT.search(words) and _NUMBER.search(words)
        if not too_high or limit <= LEAST_CEILING or self.facts.max_output:
            return None
        lower = max(limit // 2, LEAST_CEILING)
        if failure.reason != "context-overflow":  # a full window has room again once compacted
            self._ceiling = lower
        return lower

    def _leave_out(self, failure: Failure, sent: Request) -> str | None:
        """What the provider objects to in the history would make it refuse every later prompt."""
        for words, plainer, what in _OBJECTIONS:
            if words.search(self._objection(failure)) and plainer(sent).messages != [
                *sent.messages
            ]:
                self._plainer += (plainer,)
                return what
        return None

    def _objection(self, failure: Failure) -> str:
        """The words of a refusal of the request itself. Local servers give theirs as a 500."""
        passing = failure.transient and not failure.words.startswith("HTTP 500")
        if passing or failure.reason not in ("provider-error", "context-overflow"):
            return ""
        return " ".join(
            word for word in failure.words.split() if word.strip("`'\".:") != self.codec.model
        )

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
        elif not fix and _IMAGES.search(self._objection(failure)):
            fix = "Send the prompt without its image, or choose another model with --model."
        elif failure.words.startswith(("HTTP 404", "HTTP 3")):
            fix = f"Check the model's name, `{self.codec.model}`, and {provider.source}."
        message = f"{self.where}: {failure.words.rstrip('.')}. {fix}".strip()
        error = ModelError(failure.reason, message, wait)
        error.billed = billed
        return error
