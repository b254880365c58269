"""The Agent Client Protocol, version 1: treadle's sessions, for Zed, JetBrains and others."""

import anyio

from treadle.server.acp.agent import Agent
from treadle.server.acp.client import Client
from treadle.server.connection import Connection
from treadle.server.native import LINGER


async def serve(connection: Connection) -> None:
    async with anyio.create_task_group() as tasks:
        client = Client(connection.wire, tasks)
        Agent(connection, client).register()
        await client.serve(LINGER)
        tasks.cancel_scope.cancel()
