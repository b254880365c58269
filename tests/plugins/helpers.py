"""What the plugin tests share."""

import json
import textwrap

from support.daemon import SHEBANG, eventually


def raw(manifest, body):
    """A plugin with no kit and one thread. `body` defines `handle(method, params)`.

    Its `ask` leaves `parent` out, and puts other messages off until the answer has come.
    """
    return f"""{SHEBANG}
import json, os, sys, time
later = []
def send(**message):
    print(json.dumps({{"jsonrpc": "2.0", **message}}), flush=True)
def read():
    return json.loads(sys.stdin.readline() or sys.exit())
def ask(method, **params):
    send(id=1, method=method, params=params)
    while "method" in (message := read()):
        later.append(message)
    return message.get("result", message.get("error"))
def record(*values):
    with open(f"{{workspace}}/record.jsonl", "a") as file:
        print(json.dumps(values), file=file)
def initialize(params):
    pass
{textwrap.dedent(body)}
while True:
    message = later.pop(0) if later else read()
    if message["method"] == "initialize":
        workspace = message["params"]["cwd"]
        initialize(message["params"])
        send(id=message["id"], result={manifest!r})
    elif message["method"] != "$/cancelRequest":
        result = handle(message["method"], message["params"])
        if "id" in message:
            send(id=message["id"], result=result)
"""


RECORDER = "def handle(method, params): record(method, params)"


def recorded(workspace, last):
    """What a raw plugin gave to `record`, once `last` has come."""

    def complete():
        path = workspace / "record.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        rows = [json.loads(line) for line in lines]
        return rows if any(row[0] == last for row in rows) else None

    return eventually(complete)


def words(count):
    return "".join(f"w{number} " for number in range(count))


def notice(client):
    return client.until("session/notice")["message"]


def notices(client):
    return [event["message"] for event in client.seen("session/notice")]


def shown(client, kind="text"):
    return "".join(e["delta"] for e in client.seen("message/update") if e["kind"] == kind)


def results(client):
    return [event["result"] for event in client.seen("tool/ended")]


def info(client, name):
    (found,) = (it for it in client.request("plugins/list")["plugins"] if it["name"] == name)
    return found
