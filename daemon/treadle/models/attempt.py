"""One request to a model, and the reading of its stream."""

import asyncio
import contextlib
import math
from dataclasses import replace

import anyio
import anyio.lowlevel
import httpx

from treadle.config.schema import ProviderConfig
from treadle.models import failures
from treadle.models.base import Sink
from treadle.models.codec import BYTES_PER_TOKEN, Draft
from treadle.models.failures import Failure
from treadle.models.sse import MAX_STRAY, EventReader

MAX_STREAM = 256 * 1024 * 1024
TRAILING_SECONDS = 5.0  # for the usage after a complete reply, or the body of a refusal
DRAIN_SECONDS = 0.1  # for the end of the body, without which the connection can't be used again


class Deadline:
    """Cancels `scope` when time is up. Moving anyio's own costs more than reading a token does."""

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._timer_due = math.inf

    @property
    def left(self) -> float:
        return self._due - self._loop.time()

    def allow(self, seconds: float) -> None:
        self._due = self._loop.time() + seconds
        if self._due < self._timer_due:
            self.disarm()
            self._timer, self._timer_due = self._loop.call_later(seconds, self._check), self._due

    def disarm(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, math.inf

    def _check(self) -> None:
        self.disarm()
        if self.left > 0:
            self.allow(self.left)
        else:
            self.scope.cancel()


class Attempt:
    def __init__(self, draft: Draft, sink: Sink, config: ProviderConfig) -> None:
        self._draft = draft
        self._sink = sink
        self._config = config
        self._reader = EventReader()
        self._deadline = Deadline()
        self._said = 0

    async def run(self, client: httpx.AsyncClient, request: httpx.Request) -> Failure | None:
        """Fill the draft. Gives None if that made a complete reply, whatever happened after it."""
        request.extensions["timeout"] = {"connect": self._config.connect_timeout}
        response = None
        try:
            with self._deadline.scope:
                self._deadline.allow(self._config.first_token_timeout)
                response = await client.send(request, stream=True)
                if response.status_code != 200:
                    raise await _refusal(response)
                await self._read(response)
            failure = None if self._draft.stop else self._unfinished()
        except Failure as error:
            failure = error
        except httpx.HTTPError as error:
            failure = failures.unreachable(error) if response is None else failures.broken(error)
        finally:
            self._deadline.disarm()
            if response is not None and not response.is_closed:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
            # The last tokens go out, or a cancelled socket closes, before the turn is stored.
            await anyio.lowlevel.cancel_shielded_checkpoint()
        if self._draft.stop:
            return None
        self._count_unreported()
        return failure

    def _count_unreported(self) -> None:
        """A stream that breaks off has reported its input at most, but its output is billed too."""
        if counts := self._draft.counts:
            arguments = (part for call in self._draft.calls.partial for part in call.parts)
            guess = (self._said + sum(map(len, arguments))) // BYTES_PER_TOKEN
            self._draft.counts = replace(counts, output=max(counts.output, guess))

    async def _read(self, response: httpx.Response) -> None:
        draft, deadline = self._draft, self._deadline
        async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                if response.num_bytes_downloaded > MAX_STREAM:
                    words = f"the reply is larger than the limit of {MAX_STREAM:,} bytes"
                    raise Failure("provider-error", words, transient=False)
                if draft.ended or not self._take(chunk):
                    continue
                await self._pass_on()
                if draft.ended or draft.stop:
                    deadline.allow(DRAIN_SECONDS if draft.ended else TRAILING_SECONDS)
                elif draft.begun:
                    deadline.allow(self._config.idle_timeout)
        if not draft.ended and self._take(None):
            await self._pass_on()

    def _take(self, chunk: bytes | None) -> bool:
        """Give the draft the events that `chunk`, or the end, completes, if there are any."""
        draft = self._draft
        try:
            events = self._reader.finish() if chunk is None else self._reader.feed(chunk)
            for data in events:
                draft.feed(data)
                if draft.ended:
                    break
        except (Failure, ValueError) as error:
            if not draft.stop:
                raise error if isinstance(error, Failure) else failures.broken(error) from None
            draft.ended = True
            return True
        return bool(events)

    async def _pass_on(self) -> None:
        runs, self._draft.runs = self._draft.runs, []
        for kind, tokens in runs:
            self._deadline.allow(math.inf)  # a slow filter is not the provider's silence
            self._said += sum(map(len, tokens))
            await self._sink.tokens(kind, tokens)

    def _unfinished(self) -> Failure:
        begun = self._draft.begun
        if self._deadline.scope.cancelled_caught:
            timer = "idle_timeout" if begun else "first_token_timeout"
            return failures.unreachable(
                f"nothing came for {getattr(self._config, timer):g} s (its {timer})"
            )
        if self._reader.stray:
            return failures.from_response(200, {}, bytes(self._reader.stray))
        return failures.broken("it has no finish reason" if begun else "it was empty")


async def _refusal(response: httpx.Response) -> Failure:
    body = bytearray()
    with anyio.move_on_after(TRAILING_SECONDS), contextlib.suppress(httpx.HTTPError):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_STRAY:
                break
    return failures.from_response(response.status_code, response.headers, bytes(body))
