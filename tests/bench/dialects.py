"""Times ACP, MCP, WebSocket and SSE beside the native socket. Run it as a script, on Linux.

CPU is the daemon's own, so the Python clients here and a busy machine count for little in it.
"""

import contextlib
import functools
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.remove(str(Path(__file__).parent))  # or this file would hide the tests' `dialects`

from dialects.remote import Listening, Remote
from support.bench import cpu_seconds, milliseconds, rig, stream

RUNS = {
    "a new session and a one-token run": (1, 0, 101),
    "a token, of 1,000 at 1,000 a second": (1000, 1000, 3),
    "a token, of a flood of 20,000": (20_000, 0, 5),
    "a token, of a flood of 200,000": (200_000, 0, 1),
}


def main(daemon, web, websocket):
    cwd, pid = str(daemon.cwd), web.process.pid
    native, remote = daemon.connect(), Remote(websocket)
    acp, mcp = daemon.connect("acp"), daemon.connect("mcp")
    acp.request("initialize", protocolVersion=1)
    mcp.request("initialize", protocolVersion="2025-11-25")

    def through_acp(prompt):
        id = acp.request("session/new", cwd=cwd, mcpServers=[])["sessionId"]
        result = acp.request(
            "session/prompt", sessionId=id, prompt=[{"type": "text", "text": prompt}]
        )
        return result["_meta"]["treadle"]["outcome"]

    def through_mcp(prompt):
        result = mcp.request("tools/call", name="run_agent", arguments={"prompt": prompt})
        return result["structuredContent"]

    ways = {
        "native": lambda prompt: native.session(cwd).run(prompt),
        "ACP": through_acp,
        "MCP run_agent": through_mcp,
        "WebSocket": lambda prompt: remote.session(cwd).run(prompt),
        "POST /agent/chat": lambda prompt: web.chat(prompt=prompt)[-1]["outcome"],
    }

    def run(way, tokens, rate):
        assert len(way(stream(tokens, rate))["reply"].split()) == tokens

    def row(name, work, times, per=1):
        before = cpu_seconds(pid)
        wall = milliseconds(work, times) * 1e3
        cpu = (cpu_seconds(pid) - before) * 1e6 / times
        print(f"{name:58}{wall / per:10.1f}{cpu / per:10.1f}", flush=True)
        for client in (native, remote, acp):
            client.events.clear()

    print(f"{'microseconds':58}{'wall':>10}{'CPU':>10}")
    for what, (tokens, rate, times) in RUNS.items():
        for name, way in ways.items():
            row(f"{what}: {name}", functools.partial(run, way, tokens, rate), times, tokens)
    last = acp.request("session/list", cwd=cwd)["sessions"][0]["sessionId"]
    load = functools.partial(acp.request, "session/load", sessionId=last, cwd=cwd)
    row("session/load of 200,000 tokens: ACP", load, 5)
    (daemon.cwd / "a.txt").write_text("line\n" * 800)
    read = {"name": "read", "arguments": {"path": "a.txt"}}
    for name, client in {"native": native, "MCP": mcp, "WebSocket": remote}.items():
        row(f"a read of 4 KB: {name}", functools.partial(client.request, "tools/call", **read), 501)


if __name__ == "__main__":
    with rig() as daemon, contextlib.closing(Listening(daemon)) as web, web.socket() as websocket:
        main(daemon, web, websocket)
