"""One attempt's text on its way through filters, to the session, and on to observers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from treadle.plugins.batcher import Batcher
from treadle.plugins.outbox import Update
from treadle.plugins.plugin import Plugin
from treadle.plugins.process import Process
from treadle.protocol.events import Kind
from treadle.protocol.plugins import Filtered, OnMessageFilter


@dataclass(frozen=True)
class Attempt:
    session_id: str
    run_id: str | None
    index: int
    number: int
    batch_tokens: int
    show: Callable[[Kind, str], None]
    observers: Sequence[Plugin]


class OpenStream:
    """With no filter, the session gets each token at once, and only observers get batches."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._text = Batcher(attempt.batch_tokens)
        self._told: list[str] = []

    async def feed(self, kind: Kind, tokens: list[str]) -> None:
        self._attempt.show(kind, "".join(tokens))
        if self._attempt.observers and kind == "text":
            for batch in self._text.add(tokens):
                self._tell(batch)

    async def finish(self) -> None:
        self.close()

    def close(self) -> None:
        """The attempt is over, whether whole or not."""
        if rest := self._text.drain():
            self._tell(rest)

    def _tell(self, batch: str) -> None:
        at, told = self._attempt, self._told
        told.append(batch)
        end = len(told)
        update = Update(at.session_id, at.run_id, at.index, at.number, told, end - 1, end)
        for plugin in at.observers:
            plugin.tell("on-message-update", update)


class FilteredStream(OpenStream):
    """Nobody sees text before every filter has."""

    def __init__(self, attempt: Attempt, filters: Sequence[Plugin], seconds: float) -> None:
        super().__init__(attempt)
        self._filters = filters
        self._seconds = seconds
        self._reasoning: Batcher | None = None
        # A filter's next process would not know what this one holds back.
        self._processes: dict[Plugin, Process] = {}

    async def feed(self, kind: Kind, tokens: list[str]) -> None:
        if kind == "reasoning":
            batcher = self._reasoning = self._reasoning or Batcher(self._attempt.batch_tokens)
        else:
            batcher = self._text
            if self._reasoning:
                await self._filter("reasoning", self._reasoning.drain())
        for batch in batcher.add(tokens):
            await self._filter(kind, batch)

    async def finish(self) -> None:
        if self._reasoning:
            await self._filter("reasoning", self._reasoning.drain(), final=True)
        await self._filter("text", self._text.drain(), final=True)
        if not self._reasoning:  # last, or a filter that ignores `kind` would flush text into it
            await self._filter("reasoning", "", final=True)
        self.close()

    def close(self) -> None:
        """Text that the filters have not passed is withheld."""
        while self._processes:
            self._processes.popitem()[1].release()

    async def _filter(self, kind: Kind, text: str, final: bool = False) -> None:
        at = self._attempt
        for plugin in self._filters:
            if not text and not final:
                return
            if (process := self._processes.get(plugin)) is None:
                process = self._processes[plugin] = await plugin.ready()
                process.hold()
            params = OnMessageFilter(
                session_id=at.session_id,
                run_id=at.run_id,
                index=at.index,
                attempt=at.number,
                kind=kind,
                delta=text,
                final=final,
            )
            answer = await plugin.ask(
                "on-message-filter", params, Filtered, self._seconds, process=process
            )
            text = answer.text if answer else text
        if text:
            at.show(kind, text)
            if kind == "text":
                self._tell(text)
