"""Turns a run's settings into its model, and says which models there are."""

import contextlib
import functools
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace

import anyio

from treadle.children import Children
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings
from treadle.models import fixes, ollama, providers
from treadle.models.base import Model, ModelError, Reply, Request, Sink
from treadle.models.chat import Chat
from treadle.models.clients import Clients
from treadle.models.codec import Codec
from treadle.models.keys import Keys
from treadle.models.local.embedded import Embedded, Notice
from treadle.models.messages import Messages
from treadle.models.prices import FREE, Described, Facts, Prices
from treadle.models.providers import STARTER, Provider, key_variables
from treadle.models.remote import RemoteModel
from treadle.models.responses import Responses
from treadle.models.script import ScriptModel
from treadle.protocol.base import Json
from treadle.protocol.errors import Problem
from treadle.protocol.requests import Check, ModelInfo, ModelList
from treadle.tools.network import is_loopback

__all__ = ["Models", "key_variables"]

CODECS: dict[str, type[Codec]] = {codec.api: codec for codec in (Chat, Messages, Responses)}
HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",
    "user-agent": "treadle",
}
LISTING_SECONDS = 2.0

_CLOSED = {"openai": re.compile(r"(?i)gpt-\d|o\d"), "anthropic": re.compile(r"(?i)claude-")}
_SECRET_HEADER = re.compile(r"(?i)auth|key|token|secret|cookie")


@dataclass
class LocalModel(Described):
    """Its server may be stopped between two calls, so each call asks for it afresh."""

    running: Callable[[Notice], AbstractAsyncContextManager[Json]]
    connect: Callable[[Json], RemoteModel]

    async def reply(self, request: Request, sink: Sink) -> Reply:
        async with self.running(sink.notice) as server:
            return await self.connect(server).reply(request, sink)


class Models:
    """One for each daemon. It owns the connections, the price cache and the embedded model."""

    def __init__(self, children: Children, secrets: Secrets) -> None:
        self._secrets = secrets
        self._clients = Clients()
        self._keys = Keys(children)
        self._prices = Prices(children)
        self._embedded = Embedded(children)

    async def serve(self) -> None:
        """Runs for the daemon's life, and cleans up when cancelled."""
        try:
            await self._embedded.serve()
        finally:
            with anyio.CancelScope(shield=True):
                await self._clients.close()

    def name(self, settings: Settings) -> str | None:
        """The `provider/model` that a run would use."""
        return providers.chosen(settings)

    async def open(self, settings: Settings, notice: Notice) -> Model:
        """The run's model, or ModelError. `notice` hears of a download's progress."""
        name = self._named(settings)
        if name.startswith("script/"):
            return ScriptModel.load(name, settings)
        if name.startswith("local/"):
            return await self._local(name, settings, notice)
        model = await self._hosted(name, settings)
        if ollama.runs(model) and (window := await ollama.window(model)):
            model.facts = replace(model.facts, window=min(window, model.window or window))
            if window < ollama.ENOUGH:
                notice(ollama.SMALL_WINDOW.format(window))
        return model

    async def available(self, settings: Settings) -> ModelList:
        """The models of providers that are ready, and each other provider's default."""
        found = [providers.find(name, settings) for name in providers.names(settings)]
        ready = [p for p in found if p.has_key(settings) or not p.needs_key]
        keyed = [(p.name, providers.origin(p)) for p in found if p.needs_key]
        known = await self._prices.listed(keyed, settings.data)
        names = [*settings.config.models]
        names += [f"{p.name}/{p.default_model}" for p in found if p.default_model]
        names += [name for p in ready for name in known if name.startswith(f"{p.name}/")]
        current = self.name(settings)

        async def ask(provider: Provider) -> None:
            names.extend(f"{provider.name}/{id}" for id in await self._served(provider, settings))

        async with anyio.create_task_group() as group:
            for provider in ready:
                # Ollama has no key to show that it is in use, so it is asked only once it is named.
                named = (current or "").startswith(f"{provider.name}/")
                if not provider.needs_key and (named or provider.source != providers.PRESET):
                    group.start_soon(ask, provider)
        usable = {p.name for p in ready} | {"script"}
        usable |= {"local"} if providers.has_local_extra() else set()
        listed = dict.fromkeys(filter(None, [current, *sorted(names), STARTER]))
        models = [_info(name, name.partition("/")[0] in usable, settings, known) for name in listed]
        return ModelList(current=current, models=sorted(models, key=lambda info: not info.ready))

    async def check(self, settings: Settings) -> list[Check]:
        """Whether a run could start. It spends no money, and downloads and loads nothing."""
        checks = []
        try:
            name = self._named(settings)
            if name.startswith("local/"):
                detail = f"{name}, embedded; the first run fetches it if need be"
                return [Check(name="model", ok=True, detail=detail)]
            model: Model = (
                ScriptModel.load(name, settings)
                if name.startswith("script/")
                else await self._hosted(name, settings)
            )
            window = f"a window of {model.window:,} tokens" if model.window else "window unknown"
            price = "price unknown" if model.cost(0, 0) is None else "price known"
            checks.append(Check(name="model", ok=True, detail=f"{name}, {window}, {price}"))
            if isinstance(model, RemoteModel):
                await model.served()
                checks.append(Check(name="provider", ok=True, detail=f"{model.where} answers"))
        except Problem as error:
            detail = self._secrets.redact(str(error))
            checks.append(Check(name="provider" if checks else "model", ok=False, detail=detail))
        return checks

    def _named(self, settings: Settings) -> str:
        if (name := self.name(settings)) is None:
            raise ModelError("no-model", fixes.no_model(settings))
        if not name.partition("/")[2] or name.startswith("/") or not name.isprintable():
            fix = "Write it as provider/model. `treadle models` lists some."
            raise ModelError("bad-config", f"{name!r} is not a model's name. {fix}")
        if name.startswith("local/") and not providers.has_local_extra():
            fix = fixes.install_local(settings)
            raise ModelError("no-model", f"{name} needs the `local` extra. Run:\n\n    {fix}")
        return name

    async def _hosted(self, name: str, settings: Settings) -> RemoteModel:
        provider = providers.find(name.partition("/")[0], settings)
        key = functools.partial(self._keys.get, provider, settings)
        remote = self._remote(name, provider, settings, key)
        await remote.headers(False)
        remote.facts = Facts.of(name, settings, await self._known(remote, settings))
        return remote

    async def _known(self, model: RemoteModel, settings: Settings) -> Json | None:
        """Prices go by address. Elsewhere, a vendor's closed model is taken to be at its price."""
        provider, name = model.provider, model.codec.model
        if ollama.runs(model):
            return FREE
        vendor = next((vendor for vendor, names in _CLOSED.items() if names.match(name)), "")
        if is_loopback(model.url.host) and not vendor:
            return None
        return await self._prices.model(vendor, providers.origin(provider), name, settings.data)

    async def _local(self, name: str, settings: Settings, notice: Notice) -> LocalModel:
        running = functools.partial(self._embedded.running, name, settings)
        async with running(notice) as server:
            facts = Facts.of(name, settings, FREE | server)
            facts = replace(facts, window=server["window"])

        def connect(server: Json) -> RemoteModel:
            async def key(fresh: bool) -> str:
                return str(server["key"])

            remote = self._remote(name, providers.embedded(server["address"]), settings, key)
            remote.facts = facts
            return remote

        return LocalModel(name, facts, running, connect)

    def _remote(
        self,
        name: str,
        provider: Provider,
        settings: Settings,
        key: Callable[[bool], Awaitable[str | None]],
    ) -> RemoteModel:
        api = CODECS[provider.api]
        url = providers.url(provider, api.path)
        own = providers.headers(provider)
        private = (value for header, value in own.items() if _SECRET_HEADER.search(header))
        self._secrets.add([url.password, *(value.rpartition(" ")[2] for value in private)])

        async def headers(fresh: bool) -> dict[str, str]:
            self._secrets.add([found := await key(fresh) or ""])
            return HEADERS | api.headers(found) | own

        codec = api(name.partition("/")[2], url.host)
        client = self._clients.get(url, settings.env)
        delay = settings.config.retry_delay
        return RemoteModel(name, Facts(), provider, codec, client, url, headers, delay)

    async def _served(self, provider: Provider, settings: Settings) -> list[str]:
        with anyio.move_on_after(LISTING_SECONDS), contextlib.suppress(Problem):
            key = functools.partial(self._keys.get, provider, settings)
            return await self._remote(provider.name, provider, settings, key).served()
        return []


def _info(name: str, ready: bool, settings: Settings, known: dict[str, Json]) -> ModelInfo:
    free = name.startswith(("local/", "script/"))
    facts = Facts.of(name, settings, FREE if free else known.get(name))
    rates = facts.rates() or {}
    return ModelInfo(
        id=name,
        ready=ready,
        context_tokens=facts.window,
        input_usd=rates.get("input_usd"),
        output_usd=rates.get("output_usd"),
    )
