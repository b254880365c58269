"""Asks Ollama for a model's window, since it drops what does not fit and reports no error."""

import contextlib

import anyio
import httpx

from treadle.models.remote import RemoteModel
from treadle.protocol.base import decode, encode

PORT = 11434
ENOUGH = 32_000
SMALL_WINDOW = (
    "Ollama gives this model a window of only {:,} tokens, so the context will be compacted often. "
    "Raise it in Ollama's settings, or with `OLLAMA_CONTEXT_LENGTH=64000 ollama serve`."
)


def runs(model: RemoteModel) -> bool:
    """Whether somebody's own Ollama runs it, and not Ollama's cloud."""
    ollama = model.provider.name == "ollama" or model.url.port == PORT
    return ollama and model.url.host != "ollama.com" and not model.codec.model.endswith("cloud")


async def window(model: RemoteModel) -> int | None:
    """Only a loaded model has one. If this fails, the first call will say why."""
    root = model.url.path.rpartition("/v1/")[0]
    name, headers = model.codec.model, await model.headers(False)
    timeout = httpx.Timeout(None, connect=model.provider.config.connect_timeout)

    async def ask(method: str, path: str, body: bytes | None = None) -> bytes:
        url = model.url.copy_with(path=root + path)
        sent = model.client.request(method, url, headers=headers, content=body, timeout=timeout)
        return (await sent).content

    async def loaded() -> int | None:
        names = (name.lower(), f"{name.lower()}:latest")
        models = decode(await ask("GET", "/api/ps"))["models"]
        return next((int(m["context_length"]) for m in models if m["name"].lower() in names), None)

    with (
        anyio.move_on_after(model.provider.config.first_token_timeout),
        contextlib.suppress(httpx.HTTPError, ValueError, LookupError, TypeError),
    ):
        if not (tokens := await loaded()):
            await ask("POST", "/api/generate", encode({"model": name}))  # no prompt: it only loads
        return tokens or await loaded()
    return None
