"""HTTP clients that honour the proxy and certificate variables of the caller, not the daemon."""

import functools
from collections.abc import Mapping

import httpx

from treadle.models.transport import IDLE_SECONDS, Transport
from treadle.tools.network import authorities, proxied, proxy_for, tls_context

_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)


class Clients:
    """One client for each proxy and set of authorities, so that runs share warm connections."""

    def __init__(self) -> None:
        self._clients: dict[tuple[str | None, ...], httpx.AsyncClient] = {}

    def get(self, url: httpx.URL, env: Mapping[str, str]) -> httpx.AsyncClient:
        proxy = proxy_for(url, env)
        trusted = authorities(env)
        if (key := (proxy, *trusted)) not in self._clients:
            context = functools.partial(tls_context, *trusted)
            transport = proxied(proxy, context(), _LIMITS) if proxy else Transport(context)
            self._clients[key] = httpx.AsyncClient(transport=transport, trust_env=False)
        return self._clients[key]

    async def close(self) -> None:
        for client in list(self._clients.values()):
            await client.aclose()
