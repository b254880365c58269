"""The native protocol: a handler for each row of the table of methods."""

import math

from treadle.protocol import requests as r
from treadle.protocol.base import Json, decode
from treadle.protocol.content import ToolResult
from treadle.protocol.methods import METHODS
from treadle.protocol.outcome import Outcome
from treadle.rpc.peer import Peer
from treadle.server.connection import Connection
from treadle.server.doctor import examine
from treadle.server.lsp.peer import LanguagePeer
from treadle.sessions.entry import Entry
from treadle.sessions.journal import END
from treadle.sessions.registry import check_prompt, workspace_at

LINGER = 1.0
"""Seconds for which requests are still answered after a client has closed its output."""
DONE: Json = {}


async def serve(connection: Connection) -> None:
    peer = LanguagePeer(connection)
    native = Native(connection, peer)
    for name, method in METHODS.items():
        peer.on(name, getattr(native, name.replace("/", "_")), method.params)
    peer.on_end = connection.cancel_tied_runs
    await peer.serve(LINGER)


class Native:
    def __init__(self, connection: Connection, peer: Peer) -> None:
        self._connection = connection
        self._peer = peer
        self._registry = connection.registry
        self._services = connection.registry.services

    def deliver(self, entry: Entry) -> None:
        self._peer.notify_encoded(entry.method.encode(), entry.params)

    def session_new(self, params: r.NewSession) -> r.SessionRef:
        session = self._registry.create(params.cwd, params)
        self._connection.join(session, self.deliver)
        return r.SessionRef(session_id=session.id)

    async def session_attach(self, params: r.Attach) -> r.Attached:
        session, after = self._registry.get(params.session_id), params.after_seq
        if params.last_runs == 0:
            after = session.feed.seq
        elif params.last_runs is not None:
            runs = self._services.journal.last_runs(session.row, params.last_runs)
            after = max(after, runs[0].first_seq - 1 if runs else session.feed.seq)
        await self._connection.follow(session, self.deliver, after)
        model, mode = self._connection.model_and_mode(session)
        return r.Attached(
            last_seq=session.feed.last_public,
            state=session.state,
            model=model,
            mode=mode,
            active_run_id=session.running().id if session.runs else None,
            pending_permissions=session.approvals.pending,
            gate_seq=session.active.gate_seq if session.active else None,
            cwd=str(session.workspace),
            title=session.row.title,
            usage=session.row.usage,
        )

    def session_detach(self, params: r.InSession) -> Json:
        self._connection.unfollow(params.session_id)
        return DONE

    def session_list(self, params: r.ListSessions) -> bytes:
        return self._registry.listing(params.cwd, params.limit)

    def session_history(self, params: r.ReadHistory) -> r.HistoryPage:
        session = self._registry.get(params.session_id)
        session.feed.flush()
        before = END if params.before_seq is None else params.before_seq
        rows = self._services.journal.events_before(session.row, before, params.limit)
        events = [r.Notification(method=row.method, params=decode(row.params)) for row in rows]
        more = bool(rows and self._services.journal.events_before(session.row, rows[-1].seq, 1))
        return r.HistoryPage(events=events[::-1], more=more)

    async def session_fork(self, params: r.MaybeInRun) -> r.SessionRef:
        fork = await self._registry.fork(self._registry.get(params.session_id), params.run_id)
        return r.SessionRef(session_id=fork.id)

    async def session_rewind(self, params: r.Rewind) -> r.Rewound:
        session = self._registry.get(params.session_id)
        return await self._registry.rewind(session, self._connection.caller, params)

    def session_configure(self, params: r.Configure) -> Json:
        self._registry.configure(params)
        return DONE

    async def session_compact(self, params: r.InSession) -> Json:
        await self._registry.compact(self._registry.get(params.session_id), self._connection.caller)
        return DONE

    async def session_delete(self, params: r.InSession) -> Json:
        await self._registry.delete(self._registry.get(params.session_id))
        self._connection.unfollow(params.session_id)
        return DONE

    def run_start(self, params: r.StartRun) -> r.RunRef:
        return r.RunRef(run_id=self._connection.start(params))

    async def run_wait(self, params: r.WaitRun) -> Outcome:
        return await self._connection.wait(self._registry.get(params.session_id), params.run_id)

    def run_steer(self, params: r.Steer) -> Json:
        check_prompt(params.prompt)
        self._registry.get(params.session_id).running().steer(params.prompt)
        return DONE

    def run_cancel(self, params: r.MaybeInRun) -> Json:
        self._registry.get(params.session_id).cancel(params.run_id)
        return DONE

    def run_proceed(self, params: r.Proceed) -> Json:
        self._registry.get(params.session_id).running().proceed(params.seq)
        return DONE

    def permission_answer(self, params: r.Answer) -> Json:
        approvals = self._registry.get(params.session_id).approvals
        approvals.answer(params.permission_id, params.decision, params.message)
        return DONE

    async def tools_list(self, params: r.MaybeInSession) -> r.ToolList:
        session = self._connection.session(params.session_id)
        return r.ToolList(tools=await self._connection.tools(session))

    async def tools_call(self, params: r.CallTool) -> ToolResult:
        session = self._connection.session(params.session_id)
        return await self._connection.call_tool(session, params.name, params.arguments)

    async def models_list(self, params: r.MaybeInSession) -> r.ModelList:
        return await self._connection.models(self._connection.session(params.session_id))

    async def commands_list(self, params: r.MaybeInSession) -> r.CommandList:
        session = self._connection.session(params.session_id)
        return r.CommandList(commands=await self._connection.commands(session))

    async def plugins_list(self, params: r.InWorkspace) -> r.PluginList:
        workspace = workspace_at(self._connection.workspace(params.cwd))
        settings, env = self._services.settle(workspace, self._connection.caller)
        return r.PluginList(plugins=await self._services.plugins.describe(settings, env))

    def workspace_trust(self, params: r.Trust) -> r.Trusted:
        workspace = workspace_at(self._connection.workspace(params.cwd))
        store = self._services.source.trust
        if params.action == "grant":
            store.grant(workspace, params.digest)
        elif params.action == "revoke":
            store.revoke(workspace)
        return store.show(workspace)

    async def daemon_doctor(self, params: r.InWorkspace) -> r.Checks:
        workspace = workspace_at(self._connection.workspace(params.cwd))
        return r.Checks(checks=await examine(self._services, workspace, self._connection.caller))

    def daemon_status(self, _: r.Nothing) -> r.DaemonStatus:
        return self._connection.daemon.status()

    def daemon_stop(self, params: r.Stop) -> Json:
        self._connection.daemon.stop(0 if params.force else math.inf)
        return DONE
