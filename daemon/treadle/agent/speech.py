"""One model call's tokens, on their way through the plugins to the clients."""

from treadle.agent.history import BYTES_PER_TOKEN
from treadle.agent.meter import Allowance
from treadle.agent.run import Run
from treadle.config.secrets import Redactor
from treadle.models.base import ModelError, Reply, Request
from treadle.protocol.events import Kind, MessageReplaced, MessageUpdate
from treadle.protocol.outcome import Usage


class Listener:
    """A model's Sink that bills what it hears, even if the call is cut off."""

    def __init__(self, run: Run, allowance: Allowance) -> None:
        self._run = run
        self._allowance = allowance
        self.heard: dict[Kind, list[str]] = {"text": [], "reasoning": []}
        self.last = Usage()
        """The latest attempt's usage."""

    async def ask(self, request: Request) -> Reply:
        try:
            reply = await self._run.model.reply(request, self)
        except BaseException as error:
            self._bill(error.billed if isinstance(error, ModelError) else None)
            raise
        arguments = sum(len(str(call.arguments)) for call in reply.calls)
        self._bill(reply.usage or self._guess(arguments))
        return reply

    async def tokens(self, kind: Kind, tokens: list[str]) -> None:
        self.heard[kind] += tokens

    def retry(self, why: str, billed: Usage | None) -> int | None:
        self._bill(billed)
        self.heard = {"text": [], "reasoning": []}
        self.drop()
        limit = self._allowance.renew()
        self._run.notice(why, "warning")
        return limit

    def drop(self) -> None:
        """Retract what was shown."""

    def notice(self, message: str) -> None:
        self._run.notice(message)

    def _guess(self, more: int = 0) -> Usage:
        length = more + sum(len(token) for tokens in self.heard.values() for token in tokens)
        return self._allowance.priced(round(length / BYTES_PER_TOKEN))

    def _bill(self, usage: Usage | None) -> None:
        """A provider that had begun to answer charges for it, whether or not it says so."""
        if usage is None and not any(self.heard.values()):
            return
        self.last = usage or self._guess()
        self._allowance.spend(self.last)
        self._run.progress.usage += self.last


class Speech(Listener):
    """A Listener for a turn, whose text is shown."""

    def __init__(self, run: Run, allowance: Allowance, index: int) -> None:
        super().__init__(run, allowance)
        self._index = index
        self._attempt = 0
        self._shown: dict[Kind, list[str]] = {}
        self._redactors: dict[Kind, Redactor] = {}
        self._stream = run.hooks.stream(index, 0, self._show)

    async def tokens(self, kind: Kind, tokens: list[str]) -> None:
        self.heard[kind] += tokens
        await self._stream.feed(kind, tokens)

    def _show(self, kind: Kind, text: str) -> None:
        if kind not in self._redactors:
            self._redactors[kind] = Redactor(self._run.toolbox.secrets)
        self._emit(kind, self._redactors[kind].feed(text))

    def _emit(self, kind: Kind, text: str) -> None:
        if text:
            self._shown.setdefault(kind, []).append(text)
            self._run.host.emit(MessageUpdate(index=self._index, kind=kind, delta=text))

    def drop(self) -> None:
        for kind in self._shown:
            self._run.host.emit(MessageReplaced(index=self._index, kind=kind, text=""))
        self._shown, self._redactors = {}, {}
        self._attempt += 1
        self._stream = self._run.hooks.stream(self._index, self._attempt, self._show)

    async def finish(self) -> None:
        await self._stream.finish()
        for kind, redactor in self._redactors.items():
            self._emit(kind, redactor.rest())

    @property
    def reasoning_filtered(self) -> bool:
        return "".join(self._shown.get("reasoning", ())) != "".join(self.heard["reasoning"])
