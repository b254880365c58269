"""`script/FILE`: canned replies, for authors of clients and plugins."""

import functools
import re
from dataclasses import dataclass

import anyio
from pydantic import Field, TypeAdapter, ValidationError

from treadle.config.settings import Settings, read_text
from treadle.models.base import AssistantMessage, ModelError, Reply, Request, Sink, ToolCall
from treadle.models.calls import mint_id
from treadle.models.chat import Chat
from treadle.models.codec import BYTES_PER_TOKEN, Counts
from treadle.models.prices import FREE, Described, Facts
from treadle.protocol.base import Json, Params, decode
from treadle.protocol.errors import BadConfig, explain
from treadle.protocol.events import Kind

_WORD = re.compile(r"\S+\s*|\s+")


class Call(Params):
    name: str
    arguments: Json = Field(default_factory=dict)


class Canned(Params):
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = Field(default_factory=list)
    delay: float = Field(default=0, ge=0)


@dataclass
class ScriptModel(Described):
    replies: list[Canned]

    @classmethod
    def load(cls, name: str, settings: Settings) -> "ScriptModel":
        file = name.removeprefix("script/")
        path = settings.workspace / file
        if not path.exists() and (rooted := settings.workspace / f"/{file}").is_file():
            path = rooted  # the one slash in `script/tmp/a.json` serves twice
        try:
            if (text := read_text(path)) is None:
                raise ValueError("there is no such file")
            return cls(name, Facts.of(name, settings, FREE), _parse(text))
        except BadConfig as error:
            raise ModelError("bad-config", str(error)) from None
        except ValueError as error:
            why = explain(error) if isinstance(error, ValidationError) else error
            example = 'A script is a JSON array of replies, such as ["Hello."].'
            raise ModelError(
                "bad-config", f"Can't use the script {path}: {why}. {example}"
            ) from None

    async def reply(self, request: Request, sink: Sink) -> Reply:
        turn = sum(isinstance(message, AssistantMessage) for message in request.messages)
        canned = self.replies[min(turn, len(self.replies) - 1)]
        if turn >= len(self.replies) and canned.calls:
            raise ModelError(
                "bad-config",
                f"{self.name} has run out: its last reply calls a tool. Add a reply after it.",
            )
        kinds: dict[Kind, str] = {"reasoning": canned.reasoning, "text": canned.text}
        words = [(kind, word) for kind, text in kinds.items() for word in _WORD.findall(text)]
        sent = words[: request.max_output]
        for kind, word in sent:
            await sink.tokens(kind, [word])
            await anyio.sleep(canned.delay)
        cut = len(sent) < len(words)
        calls = [ToolCall(id=mint_id(), name=c.name, arguments=c.arguments) for c in canned.calls]
        calls = [] if cut else calls
        read = len(Chat(self.name, "").body(request)) // BYTES_PER_TOKEN
        usage = self.facts.usage(Counts(read, len(sent) + len(calls)))
        return Reply(calls, usage, "length" if cut else "done")


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> list[Canned]:
    replies = decode(text.encode())
    if not isinstance(replies, list) or not replies:
        raise ValueError("it holds no replies")
    return _adapter().validate_python([{"text": r} if isinstance(r, str) else r for r in replies])


@functools.cache
def _adapter() -> TypeAdapter[list[Canned]]:
    return TypeAdapter(list[Canned])
