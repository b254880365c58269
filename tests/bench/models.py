"""What the model layer alone costs, against a server on loopback in another process.

    python tests/bench/models.py

It needs `openssl`, for a certificate.
"""

import asyncio
import json
import multiprocessing
import socket
import ssl
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import uvloop

from treadle.children import Children
from treadle.config.schema import Config
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings
from treadle.models.base import AssistantMessage, Request, ToolCall, UserMessage
from treadle.models.catalog import Models
from treadle.protocol.content import Text, ToolResult


def events(*values):
    data = [f"data: {json.dumps(value)}\n\n".encode() for value in values]
    return b"".join(b"%x\r\n%s\r\n" % (len(event), event) for event in data)


def chat(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    about = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return about | {"choices": [choice]}


def fragment(**function):
    return chat({"tool_calls": [{"index": 0, "function": function}]})


# For each kind of stream: how it opens, one token, and how it closes.
STREAMS = {
    "chat": (b"", events(chat({"content": "word "})), events(chat({}, "stop"))),
    "messages": (
        events({"type": "content_block_start", "index": 0, "content_block": {"type": "text"}}),
        events(
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": "word "},
            }
        ),
        events({"type": "message_stop"}),
    ),
    "responses": (
        b"",
        events({"type": "response.output_text.delta", "item_id": "msg_1", "delta": "word "}),
        events({"type": "response.completed", "response": {}}),
    ),
    "argument": (
        events(fragment(name="write", arguments='{"content": "')),
        events(fragment(arguments="0123456789" * 2)),
        events(fragment(arguments='"}'), chat({}, "tool_calls")),
    ),
}


async def answer(reader, writer):
    """The model's name is the order: `KIND TOKENS PAUSE`."""
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = int(head.lower().partition(b"content-length: ")[2].split()[0])
            kind, tokens, pause = (await reader.readexactly(length))[:99].split(b'"')[3].split()
            opening, token, closing = STREAMS[kind.decode()]
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + opening)
            for _ in range(int(tokens) if float(pause) else 0):
                await asyncio.sleep(float(pause))
                writer.write(token)
            writer.write(token * (0 if float(pause) else int(tokens)) + closing + b"0\r\n\r\n")
    except (OSError, EOFError):
        writer.close()


def serve(plain, secure, folder):
    async def both():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        await asyncio.start_server(answer, sock=plain, backlog=1024)
        await (
            await asyncio.start_server(answer, sock=secure, ssl=tls, backlog=1024)
        ).serve_forever()

    uvloop.run(both())


class Sink:
    async def tokens(self, kind, tokens):
        pass


async def cpu(work, repeats=3):
    """The median, in seconds."""
    spent = []
    for _ in range(repeats):
        start = time.process_time()
        await work()
        spent.append(time.process_time() - start)
    return statistics.median(spent)


def history(megabytes):
    call = ToolCall(id="a" * 9, name="read", arguments={"path": "a"})
    return [
        AssistantMessage("", [(call, ToolResult.of("line\n" * 1000))])
        for _ in range(200 * megabytes)
    ]


async def measure(address, folder):
    models = Models(Children(), Secrets())
    providers = {
        api: {"api": api, "base_url": address} for api in ("chat", "messages", "responses")
    }

    def settings(api, order):
        config = Config(model=f"{api}/{order}", providers=providers)
        return Settings(
            config, folder, {"SSL_CERT_FILE": str(folder / "cert.pem")}, (folder,), folder
        )

    async def row(label, order, units=1, streams=1, past=(), repeats=3):
        model = await models.open(
            settings(order.split()[0].replace("argument", "chat"), order), print
        )
        request = Request("", [], [UserMessage([Text(text="Go.")]), *past], "bench")

        def work():
            return asyncio.gather(*(model.reply(request, Sink()) for _ in range(streams)))

        print(f"  {label:44}{await cpu(work, repeats) / units / streams * 1e6:10.1f} µs")

    warm = settings("chat", "m")
    print(f"  {'open':44}{await cpu(lambda: models.open(warm, print), 999) * 1e6:10.1f} µs")
    await row("a one-token call", "chat 1 0", repeats=199)
    for size in (1, 10):
        await row(f"a call with {size} MB of history", "chat 1 0", past=history(size), repeats=19)
    for api in providers:
        await row(f"a flooded token, {api}", f"{api} 50000 0", 50_000)
    for streams in (32, 500):
        await row(f"a paced token, {streams} streams", "chat 50 0.01", 50, streams)
    for size in (1, 10):
        pieces = 50_000 * size
        await row(f"a piece of a {size} MB argument", f"argument {pieces} 0", pieces)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = (
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -out cert.pem -keyout key.pem"
        )
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command.split() + names, cwd=folder, check=True, capture_output=True)
        sockets = {scheme: socket.create_server(("127.0.0.1", 0)) for scheme in ("http", "https")}
        server = multiprocessing.Process(
            target=serve, args=(*sockets.values(), folder), daemon=True
        )
        server.start()
        for scheme, listening in sockets.items():
            print(f"CPU over {scheme}")
            uvloop.run(measure(f"{scheme}://127.0.0.1:{listening.getsockname()[1]}", folder))


if __name__ == "__main__":
    main()
