"""The shape of `config.toml`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from treadle.protocol.events import Mode
from treadle.protocol.requests import Budget, Effort, Rules


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class ProviderConfig(Table):
    api: Literal["chat", "responses", "messages"] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: str | None = None
    default_model: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    connect_timeout: float = Field(default=10.0, gt=0)
    first_token_timeout: float = Field(default=600.0, gt=0)
    idle_timeout: float = Field(default=300.0, gt=0)


class ModelConfig(Table):
    """Prices are dollars for a million tokens."""

    context_tokens: int | None = Field(default=None, gt=0)
    max_output_tokens: int | None = Field(default=None, gt=0)
    input_usd: float | None = Field(default=None, ge=0)
    output_usd: float | None = Field(default=None, ge=0)
    cached_usd: float | None = Field(default=None, ge=0)
    cache_write_usd: float | None = Field(default=None, ge=0)
    small: bool | None = None
    """Give it the short prompt and the basic tools."""


class PluginConfig(Table):
    enabled: bool = True
    env: list[str] = Field(default_factory=list)
    """Names of variables to pass on, beyond the minimal ones."""
    config: dict[str, Any] = Field(default_factory=dict)


class McpServerConfig(Table):
    enabled: bool = True
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    """Where `command` starts, relative to the workspace."""
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)


class Config(Table):
    model: str | None = None
    mode: Mode = "standard"
    effort: Effort | None = None
    context_tokens: int | None = Field(default=None, gt=0)
    max_turns: int = Field(default=100, gt=0)
    retry_delay: float = Field(default=1.0, ge=0)
    hook_timeout: float = Field(default=10.0, gt=0)
    batch_tokens: int = 16
    rules: Rules = Field(default_factory=Rules)
    budget: Budget = Field(default_factory=Budget)
    providers: dict[str, ProviderConfig] = Field(default_factory=dict)
    models: dict[str, ModelConfig] = Field(default_factory=dict)
    plugins: dict[str, PluginConfig] = Field(default_factory=dict)
    mcp_servers: dict[str, McpServerConfig] = Field(default_factory=dict)
