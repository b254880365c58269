"""What an ACP client sends. Fields that treadle has no use for are skipped, as ACP asks."""

from typing import Literal

from pydantic import Field

from treadle.config.schema import McpServerConfig
from treadle.protocol.base import Json, Shape
from treadle.protocol.content import Block


class FileSystem(Shape):
    read_text_file: bool = False
    write_text_file: bool = False


class SessionCapabilities(Shape):
    notices: Json | None = None


class Capabilities(Shape):
    fs: FileSystem | None = None
    session: SessionCapabilities | None = None


class Initialize(Shape):
    protocol_version: int
    client_capabilities: Capabilities | None = None
    client_info: Json | None = None


class Pair(Shape):
    name: str
    value: str


class McpServer(Shape):
    type: Literal["stdio", "http"] = "stdio"
    name: str
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: list[Pair] = Field(default_factory=list)
    url: str | None = None
    headers: list[Pair] = Field(default_factory=list)

    def config(self) -> McpServerConfig:
        return McpServerConfig(
            command=self.command,
            args=self.args,
            env={pair.name: pair.value for pair in self.env},
            url=self.url,
            headers={pair.name: pair.value for pair in self.headers},
        )


class NewSession(Shape):
    cwd: str
    mcp_servers: list[McpServer] | None = None


class InSession(Shape):
    session_id: str


class OpenSession(NewSession, InSession):
    pass


class ListSessions(Shape):
    cwd: str | None = None
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,9}$")


class Prompt(InSession):
    prompt: list[Block]


class SetMode(InSession):
    mode_id: str


class SetOption(InSession):
    config_id: Literal["mode", "model", "effort"]
    value: str
