"""The one table of the native protocol's requests. Dispatch, schema and reference all read it."""

from typing import NamedTuple

from pydantic import BaseModel

from treadle.protocol import requests as r
from treadle.protocol.content import ToolResult
from treadle.protocol.outcome import Outcome


class Method(NamedTuple):
    params: type[BaseModel]
    result: type[BaseModel] | None
    """None: an empty object."""
    summary: str


METHODS: dict[str, Method] = {
    "session/new": Method(r.NewSession, r.SessionRef, "Open a session and attach to it."),
    "session/attach": Method(
        r.Attach, r.Attached, "Replay a session's events, answer, then go on live."
    ),
    "session/detach": Method(r.InSession, None, "Stop receiving a session's events."),
    "session/list": Method(r.ListSessions, r.SessionList, "List the stored sessions."),
    "session/history": Method(r.ReadHistory, r.HistoryPage, "Page back through stored events."),
    "session/fork": Method(
        r.MaybeInRun, r.SessionRef, "Copy a session, up to a run or its last finished one."
    ),
    "session/rewind": Method(
        r.Rewind, r.Rewound, "Put history and files back as before a run, by default the last."
    ),
    "session/configure": Method(
        r.Configure, None, "Change a session. A mode applies at once, a model from the next run."
    ),
    "session/compact": Method(
        r.InSession, None, "Replace the model's history with a summary. The journal keeps it all."
    ),
    "session/delete": Method(r.InSession, None, "Cancel a session's runs and erase it from disk."),
    "run/start": Method(
        r.StartRun, r.RunRef, "Start a run, or queue it. The answer precedes the run's events."
    ),
    "run/wait": Method(r.WaitRun, Outcome, "Wait for a run's outcome."),
    "run/steer": Method(r.Steer, None, "Add a prompt to the run, before its next model call."),
    "run/cancel": Method(r.MaybeInRun, None, "Stop a run, by default the active one."),
    "run/proceed": Method(r.Proceed, None, "Release a run from its gate."),
    "permission/answer": Method(r.Answer, None, "Answer a question. The first answer wins."),
    "tools/list": Method(r.MaybeInSession, r.ToolList, "List the tools, as MCP does."),
    "tools/call": Method(
        r.CallTool, ToolResult, "Call a tool. With no session, what would ask is denied."
    ),
    "models/list": Method(r.MaybeInSession, r.ModelList, "List the known models."),
    "commands/list": Method(r.MaybeInSession, r.CommandList, "List the slash commands."),
    "plugins/list": Method(r.InWorkspace, r.PluginList, "Show plugins and MCP servers."),
    "workspace/trust": Method(r.Trust, r.Trusted, "Show, grant or revoke a workspace's trust."),
    "daemon/doctor": Method(r.InWorkspace, r.Checks, "Check config, model, plugins and journal."),
    "daemon/status": Method(r.Nothing, r.DaemonStatus, "Describe the daemon."),
    "daemon/stop": Method(r.Stop, None, "Take no more runs, and exit when the last has ended."),
}
