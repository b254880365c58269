"""HTTP clients for model APIs, one for each set of proxy and certificate variables."""

import sys
from collections.abc import Mapping

sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx


class Clients:
    def __init__(self) -> None:
        self._client: httpx.AsyncClient | None = None

    def get(self, url: httpx.URL, env: Mapping[str, str]) -> httpx.AsyncClient:
        if self._client is None:
            self._client = httpx.AsyncClient(
                trust_env=False, limits=httpx.Limits(max_connections=None)
            )
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
