"""Which provider and model a run gets, at which address, and where its key comes from."""

import functools
import importlib.util
import re
from dataclasses import dataclass, field

import httpx

from treadle.config.schema import ProviderConfig
from treadle.config.settings import Settings
from treadle.models.base import ModelError

STARTER = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
PRESET = "its address"


@dataclass(frozen=True)
class Preset:
    base_url: str
    key_variable: str | None
    default_model: str | None
    api: str = "chat"


PRESETS = {
    "anthropic": Preset(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-sonnet-5-6", "messages"
    ),
    "openai": Preset("https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol", "responses"),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-3.8-flash",
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "anthropic/claude-sonnet-5.6"
    ),
    "deepseek": Preset("https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-v4-pro"),
    "mistral": Preset("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-3-5"),
    "groq": Preset("https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
    "nvidia": Preset(
        "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", "nvidia/nemotron-3-super-120b-a12b"
    ),
    "ollama": Preset("http://127.0.0.1:11434/v1", None, None),
}
_ADDRESS_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "chat"),
    "anthropic": ("ANTHROPIC_BASE_URL", "messages"),
}
# treadle sends none of these to a provider, but they are keys all the same.
_OTHER_KEYS = {"ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "HF_TOKEN"}
_KEY_VARIABLES = frozenset(
    {p.key_variable for p in PRESETS.values() if p.key_variable} | _OTHER_KEYS
)
_UNSET = ProviderConfig.model_construct()


@dataclass(frozen=True)
class Provider:
    """An address, and the only places from which a key for it may come."""

    name: str
    api: str
    base_url: str
    source: str
    """Where the address is set, for messages."""
    config: ProviderConfig
    key_variable: str | None = None
    key_command: str | None = None
    needs_key: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    default_model: str | None = None

    def has_key(self, settings: Settings) -> bool:
        return bool(self.key_command or settings.env.get(self.key_variable or "", "").strip())


def key_variables(settings: Settings) -> frozenset[str]:
    """Every variable that may hold a provider's key."""
    providers = settings.config.providers.values()
    return _KEY_VARIABLES.union(config.api_key_env for config in providers if config.api_key_env)


def names(settings: Settings) -> list[str]:
    added = (name for name, config in settings.config.providers.items() if _address(config))
    return list(dict.fromkeys([*PRESETS, *added]))


def _address(config: ProviderConfig) -> str:
    return (config.base_url or "").strip().rstrip("/")


def find(name: str, settings: Settings) -> Provider:
    """A key never goes to an address from another source, which could be somebody else's."""
    config = settings.config.providers.get(name, _UNSET)
    preset = PRESETS.get(name) or Preset("", None, None)
    variable, api = _ADDRESS_VARIABLES.get(name, ("", ""))
    provider = functools.partial(
        Provider,
        name=name,
        config=config,
        default_model=config.default_model or preset.default_model,
    )
    if address := settings.env.get(variable, "").strip():
        return provider(
            api=api if config.base_url else config.api or api,
            base_url=address.rstrip("/"),
            source=variable,
            key_variable=preset.key_variable,
        )
    address = _address(config) or preset.base_url
    if not address:
        raise ModelError(
            "bad-config",
            f"No provider is named `{name}`. Use one of {', '.join(PRESETS)}, local or script, "
            f'or add to config.toml:\n\n[providers.{name}]\nbase_url = "https://HOST/v1"\n'
            'api_key_env = "VARIABLE"',
        )
    usual = address == preset.base_url
    key_variable = config.api_key_env or (preset.key_variable if usual else None)
    return provider(
        api=config.api or (preset.api if usual else api or "chat"),
        base_url=address,
        source=f"providers.{name}.base_url" if config.base_url else PRESET,
        key_variable=key_variable,
        key_command=config.api_key_command,
        needs_key=bool(key_variable),
        headers=config.headers,
    )


def headers(provider: Provider) -> dict[str, str]:
    """Those from config."""
    for name, value in provider.headers.items():
        if not re.fullmatch(r"[\w-]+\n[ -~]*", f"{name}\n{value}", re.ASCII):
            wrong = f"providers.{provider.name}.headers: {name!r} must be one line of ASCII."
            raise ModelError("bad-config", wrong)
    return {name.lower(): value.strip() for name, value in provider.headers.items()}


def embedded(address: str) -> Provider:
    """A slow processor can take an hour over a long prompt."""
    config = ProviderConfig(first_token_timeout=3600)
    return Provider("local", "chat", f"{address}/v1", "local-model.log", config)


def url(provider: Provider, path: str) -> httpx.URL:
    if found := _url(provider.base_url, path):
        return found
    example = "such as http://127.0.0.1:8080/v1"
    raise ModelError(
        "bad-config", f"{provider.source} must be an http or https address, {example}."
    )


@functools.lru_cache(maxsize=256)
def _url(address: str, path: str) -> httpx.URL | None:
    """People paste an address with or without the start of `path`, or all of it, or a query."""
    try:
        base = httpx.URL(address)
    except (httpx.InvalidURL, ValueError):
        return None
    if base.scheme not in ("http", "https") or not base.host or not 0 <= (base.port or 0) < 2**16:
        return None
    root = re.sub("/(chat/completions|responses|messages)$", "", base.path.rstrip("/"))
    return base.copy_with(
        path=(root.removesuffix("/v1") if path.startswith("/v1") else root) + path
    )


def origin(provider: Provider) -> str:
    """The address without any part that could be secret."""
    found = _url(provider.base_url, "/")
    return f"{found.scheme}://{found.host}/" if found else ""


def chosen(settings: Settings) -> str | None:
    """`provider/model`: as set, else that of the first provider with a key, else embedded."""
    wanted = (settings.config.model or "").strip()
    first, slash, rest = wanted.partition("/")
    if first not in settings.config.providers:
        first = first.lower()
    if slash:
        return f"{first}/{rest}"
    for name in names(settings):
        if first in ("", name):
            provider = find(name, settings)
            if provider.default_model and (first or provider.has_key(settings)):
                return f"{name}/{provider.default_model}"
    return STARTER if first == "local" or (not first and has_local_extra()) else wanted or None


def has_local_extra() -> bool:
    return all(map(importlib.util.find_spec, ("xllamacpp", "huggingface_hub", "gguf")))
