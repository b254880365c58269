"""Which MCP servers are configured, in `config.toml` or in the usual `mcpServers` JSON."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from pydantic import AliasChoices, ConfigDict, Field, ValidationError

from treadle.config.schema import McpServerConfig, Table
from treadle.config.settings import Settings, read_text
from treadle.protocol.errors import BadConfig, Problem, explain

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")


class JsonServer(McpServerConfig):
    """Other programs read the same file, and each adds names of its own."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    disabled: bool = False


class McpJson(Table):
    model_config = ConfigDict(extra="ignore")

    servers: dict[str, JsonServer] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


def configured(settings: Settings) -> dict[str, McpServerConfig]:
    """By name. The workspace's JSON wins over the user's, and `config.toml` over both."""
    user, *trusted = settings.folders
    servers, in_toml = _read(user / "mcp.json"), settings.config.mcp_servers
    for folder in trusted:
        servers |= _in_workspace(_read(folder / "mcp.json"))
        if in_toml:
            own = tomllib.loads(read_text(folder / "config.toml") or "").get("mcp_servers", ())
            in_toml = in_toml | _in_workspace({n: s for n, s in in_toml.items() if n in own})
    return servers | in_toml


def _in_workspace(servers: Mapping[str, McpServerConfig]) -> dict[str, McpServerConfig]:
    """A trusted workspace's own servers start in it."""
    return {name: it.model_copy(update={"cwd": it.cwd or "."}) for name, it in servers.items()}


def _read(path: Path) -> dict[str, McpServerConfig]:
    if (text := (read_text(path) or "").strip()) in ("", "{}"):
        return {}
    try:
        servers = McpJson.model_validate(json.loads(text)).servers
    except ValidationError as error:
        raise BadConfig(f"{path}: {explain(error)}") from None
    except (ValueError, RecursionError) as error:
        raise BadConfig(f"{path} is not valid JSON: {error}") from None
    return {
        name: server.model_copy(update={"enabled": server.enabled and not server.disabled})
        for name, server in servers.items()
    }


def variables(server: McpServerConfig, env: Mapping[str, str]) -> dict[str, str]:
    """The part of `env` that `server` names."""
    names = (match[1] for match in _VARIABLE.finditer(server.model_dump_json()))
    return {name: env[name] for name in names if name in env}


def expanded(server: McpServerConfig, env: Mapping[str, str]) -> McpServerConfig:
    """With `${NAME}` and `${NAME:-default}` filled in, or a Problem."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in env and match[2] is None:
            raise Problem(f"its config uses ${{{match[1]}}}, which is not set or is a model's key.")
        return env.get(match[1]) or match[2] or ""

    def fill(text: str) -> str:
        return _VARIABLE.sub(value, text)

    if bool(server.command) == bool(server.url):
        raise Problem("its config needs either `command` or `url`.")
    return McpServerConfig(
        command=server.command and fill(server.command),
        args=[fill(word) for word in server.args],
        env={name: fill(text) for name, text in server.env.items()},
        cwd=server.cwd and fill(server.cwd),
        url=server.url and fill(server.url),
        headers={name: fill(text) for name, text in server.headers.items()},
    )
