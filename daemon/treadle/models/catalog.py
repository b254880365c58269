"""Turns a run's settings into its model."""

from collections.abc import Callable

import anyio

from treadle.children import Children
from treadle.config.secrets import Secrets
from treadle.config.settings import Settings
from treadle.models import providers
from treadle.models.base import Model, ModelError
from treadle.models.chat import Chat
from treadle.models.codec import Codec
from treadle.models.http import Clients, httpx
from treadle.models.keys import Keys
from treadle.models.messages import Messages
from treadle.models.prices import Facts, Prices
from treadle.models.providers import key_variables
from treadle.models.remote import RemoteModel
from treadle.models.responses import Responses
from treadle.models.script import ScriptModel
from treadle.protocol.requests import Check, ModelList

__all__ = ["Models", "key_variables"]

CODECS: dict[str, type[Codec]] = {codec.api: codec for codec in (Chat, Messages, Responses)}


class Models:
    def __init__(self, children: Children, secrets: Secrets) -> None:
        self._secrets = secrets
        self._clients = Clients()
        self._keys = Keys(children)
        self._prices = Prices(children)

    async def serve(self) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await self._clients.close()

    def name(self, settings: Settings) -> str | None:
        return providers.chosen(settings)

    async def open(self, settings: Settings, notice: Callable[[str], None]) -> Model:
        name = self.name(settings)
        if name is None:
            raise ModelError(
                "no-model", "No model is set. Run `export ANTHROPIC_API_KEY=YOUR_KEY`."
            )
        first, _, model = name.partition("/")
        if first == "script":
            return ScriptModel.load(name, settings)
        provider = providers.find(first, settings)
        codec = CODECS[provider.api](model, providers.host_of(provider))

        async def headers(fresh: bool) -> dict[str, str]:
            key = await self._keys.get(provider, settings, fresh)
            self._secrets.add([key or ""])
            return {"content-type": "application/json"} | codec.headers(key) | provider.headers

        await headers(False)
        url = httpx.URL(provider.base_url + codec.path)
        client = self._clients.get(url, settings.env)
        facts = Facts.of(name, settings)
        return RemoteModel(
            name, provider, codec, facts, client, url, headers, settings.config.retry_delay
        )

    async def available(self, settings: Settings) -> ModelList:
        return ModelList(current=self.name(settings), models=[])

    async def check(self, settings: Settings) -> list[Check]:
        return []
