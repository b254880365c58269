"""One session's way to an ACP client: its `session/update` notifications, and its paths."""

import os
from pathlib import Path

from treadle.protocol.base import Json, encode, new_id
from treadle.protocol.events import Kind, Level
from treadle.server.acp.client import Client
from treadle.sessions.session import Session

CHUNKS: dict[Kind, str] = {"text": "agent_message_chunk", "reasoning": "agent_thought_chunk"}


class Outlet:
    def __init__(self, client: Client, session: Session, cwd: str) -> None:
        self.client = client
        self.session = session
        self._cwd = cwd
        self.live = False
        """False while history is replayed."""
        self.prompted: set[str] = set()
        """The runs that this client started, until it is shown their end."""

    def send(self, kind: str, /, **fields: object) -> None:
        self.client.wire.send(self._encode({"sessionUpdate": kind, **fields}))

    def _encode(self, update: Json) -> bytes:
        params = {"sessionId": self.session.id, "update": update}
        return encode({"jsonrpc": "2.0", "method": "session/update", "params": params})

    def template(self, kind: Kind, message_id: str) -> bytes:
        """A chunk's whole message with `%b` for its text, so a token costs one small encoding."""
        content = {"type": "text", "text": None}
        update = {"sessionUpdate": CHUNKS[kind], "messageId": message_id, "content": content}
        return self._encode(update).replace(b'"text":null', b'"text":%b')

    def say(self, text: str, kind: Kind = "text") -> None:
        """treadle's own words, as a message apart from the model's."""
        self.send(CHUNKS[kind], messageId=new_id(), content=text_block(f"\n\n{text}\n\n"))

    def notice(self, level: Level, message: str) -> None:
        if not self.client.shows_notices:
            self.say(quoted(message))
        elif message.strip():
            title, _, rest = message.strip().partition("\n")
            self.send("notice", severity=level, title=title, description=rest.strip() or None)

    def path(self, name: str | Path) -> str:
        """Absolute, and under the editor's own name for the workspace, which may be a link."""
        workspace = self.session.workspace
        path = Path(os.path.normpath(workspace / name))
        inside = path.is_relative_to(workspace)
        return str(self._cwd / path.relative_to(workspace) if inside else path)


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def quoted(message: str) -> str:
    return "> " + f"treadle: {message}".replace("\n", "\n> ")
