"""A scripted HTTP server on loopback, and the real model layer pointed at it."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field

import anyio

from treadle.children import Children
from treadle.config.schema import Config
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings
from treadle.models.base import Request, UserMessage
from treadle.models.catalog import Models
from treadle.protocol.content import Text, ToolSpec

READ = ToolSpec(
    name="read",
    description="Read a file.",
    input_schema={
        "type": "object",
        "properties": {"path": {"type": "string"}},
        "required": ["path"],
    },
)


def user(text):
    return UserMessage([Text(text=text)])


def request(*messages, **options):
    return Request("Be brief.", [READ], messages or [user("Hello")], "session-1", **options)


def sse(*events, **options):
    """A response in the format of `streams/`. `end` may also be `hang`."""
    data = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return {"chunks": [f"data: {event}\n\n" for event in data]} | options


def refusal(status, message, headers=None, **fields):
    body = json.dumps({"error": {"message": message, **fields}})
    return {"status": status, "headers": headers or {}, "chunks": [body]}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def says(text, **usage):
    return sse(delta(content=text), delta("stop") | {"usage": usage or None}, "[DONE]")


@dataclass
class Seen:
    target: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


@dataclass
class Server:
    """Gives `responses` in turn; the last one repeats. One with `raw` is written as it stands."""

    responses: list = field(default_factory=list)
    seen: list = field(default_factory=list)
    connections: int = 0
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)
    port: int = 0

    @property
    def address(self):
        return f"http://127.0.0.1:{self.port}"

    @contextlib.asynccontextmanager
    async def listening(self, tls=None):
        listener = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        self.port = listener.sockets[0].getsockname()[1]
        try:
            yield self
        finally:
            listener.close()

    async def _serve(self, reader, writer):
        self.connections += 1
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            while await self._answer(reader, writer):
                pass
        self.hung_up.set()
        writer.close()

    async def _answer(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        self.seen.append(Seen(first.split()[1], headers, body))
        response = self.responses[min(len(self.seen), len(self.responses)) - 1]
        if "raw" in response:
            writer.write(response["raw"])
        else:
            fields = response.get("headers", {}) | {"Transfer-Encoding": "chunked"}
            head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
            writer.write(f"HTTP/1.1 {response.get('status', 200)} X\r\n{head}\r\n".encode())
            for chunk in filter(None, map(str.encode, response["chunks"])):
                writer.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                await asyncio.sleep(response.get("pause", 0))
        end = response.get("end", "abort" if "raw" in response else "close")
        if end == "hang":
            await reader.read()
        elif end == "close":
            writer.write(b"0\r\n\r\n")
        return end == "close"


@dataclass
class Heard:
    """A sink that keeps what it is told."""

    text: str = ""
    reasoning: str = ""
    retries: list = field(default_factory=list)
    notices: list = field(default_factory=list)
    next_limit: int | None = None
    spoke: asyncio.Event = field(default_factory=asyncio.Event)

    async def tokens(self, kind, tokens):
        assert tokens and all(tokens)
        setattr(self, kind, getattr(self, kind) + "".join(tokens))
        self.spoke.set()

    def retry(self, why, billed):
        self.text = self.reasoning = ""
        self.retries.append((why, billed))
        return self.next_limit

    def notice(self, message):
        self.notices.append(message)


class Rig:
    def __init__(self, server, workspace, data):
        self.server = server
        self.workspace = workspace
        self.data = data
        self.secrets = Secrets()
        self.models = Models(Children(), self.secrets)
        self.heard = Heard()

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, workspace, data):
        async with Server().listening() as server:
            rig = cls(server, workspace, data)
            serving = asyncio.create_task(rig.models.serve())
            await anyio.sleep(0)
            try:
                yield rig
            finally:
                serving.cancel()
                await asyncio.wait([serving])

    def settings(self, env=None, **config):
        config = Config.model_validate({"retry_delay": 0} | config)
        return Settings(config, self.workspace, env or {}, (self.workspace,), self.data)

    async def open(self, env=None, **config):
        return await self.models.open(self.settings(env, **config), self.heard.notice)

    async def speaking(self, api, *responses, **provider):
        """The model `test/m`, which gives `responses` over `api`."""
        self.server.responses = responses
        provider = {"api": api, "base_url": f"{self.server.address}/v1"} | provider
        return await self.open(model="test/m", providers={"test": provider})

    async def ask(self, model, *messages, **options):
        self.heard.text = self.heard.reasoning = ""
        return await model.reply(request(*messages, **options), self.heard)
