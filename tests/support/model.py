"""A Chat Completions server on loopback that plays scripted replies."""

import json
import re
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"
PATIENCE = 30


@dataclass
class Call:
    name: str
    arguments: dict


def call(name, /, **arguments):
    return Call(name, arguments)


@dataclass
class Reasoning:
    text: str


@dataclass
class Usage:
    input: int
    output: int
    cached: int = 0


@dataclass
class Finish:
    reason: str


class Cut:
    """Breaks the connection at this point of a reply."""


@dataclass
class Pause:
    """Holds a reply at this point until `release`, or until the daemon hangs up."""

    reached: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)
    _released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self._released.set()


@dataclass
class Raw:
    """A response exactly as given. `end` is `close` or `abort`."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})
    end: str = "close"


def history_fault(messages):
    """What a strict provider would refuse in a history, or None."""
    owed = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return f"a result answers no open call: {message}"
            owed.remove(message["tool_call_id"])
        elif owed:
            return f"calls have no result: {owed}"
        elif message["role"] == "assistant":
            owed = [call["id"] for call in message.get("tool_calls") or ()]
            if not owed and not message.get("content"):
                return "an assistant message is empty"
    return f"calls have no result: {owed}" if owed else None


class Model:
    """`script` takes a reply for each request, and the last one repeats.

    A reply is a Raw, or one part or a list of parts: a string (streamed word by word), a Call,
    Reasoning, Usage, Finish, Pause or Cut. It may also be a function of the request's body.
    """

    def __init__(self):
        self.requests = []
        self.headers = []
        self.faults = []
        self._replies = ["Done."]
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def env(self):
        return {"TREADLE_MODEL": "openai/test", "OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    def script(self, *replies):
        self._replies = list(replies)

    def next_reply(self, path, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            if path.endswith("/chat/completions") and (fault := history_fault(body["messages"])):
                self.faults.append(fault)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        return reply(body) if callable(reply) else reply

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        """The daemon hangs up on purpose, at a cancel."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.model.next_reply(self.path, body, self.headers)
        if not isinstance(reply, Raw):
            reply = Raw(_chunks(reply if isinstance(reply, list) else [reply]))
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = True
        for chunk in reply.chunks:
            if isinstance(chunk, Cut) or (isinstance(chunk, Pause) and not self._wait(chunk)):
                return
            if not isinstance(chunk, Pause):
                data = chunk.encode() if isinstance(chunk, str) else chunk
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if reply.end == "close":
            self.wfile.write(b"0\r\n\r\n")
            self.close_connection = False

    def _wait(self, pause):
        pause.reached.set()
        while not pause._released.wait(0.005):
            try:
                self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            except BlockingIOError:
                continue
            except ConnectionError:
                pass
            pause.hung_up.set()
            return False
        return True


def _chunks(parts):
    def event(delta, finish=None, **more):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return f"data: {json.dumps({'choices': [choice], **more})}\n\n"

    usage, finish, calls = Usage(100, 10), "stop", 0
    for part in parts:
        match part:
            case str():
                yield from (event({"content": word}) for word in re.findall(r"\S+\s*|\s+", part))
            case Reasoning(text):
                yield event({"reasoning_content": text})
            case Call(name, arguments):
                function = {"name": name, "arguments": json.dumps(arguments)}
                yield event(
                    {"tool_calls": [{"index": calls, "id": f"c{calls}", "function": function}]}
                )
                finish, calls = "tool_calls", calls + 1
            case Usage():
                usage = part
            case Finish(reason):
                finish = reason
            case _:
                yield part
    counts = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }
    yield event({}, finish, usage=counts)
    yield "data: [DONE]\n\n"
