"""Who may come in over TCP: whoever has the token, from no web page but those that were named."""

import hmac
import os
import re
import secrets
from collections.abc import MutableMapping
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from treadle.config.secrets import Secrets
from treadle.protocol.errors import Problem

_TOKEN = re.compile(r"[-\w.~+/=]{16,}", re.ASCII)
_UNSPOOFABLE_HOST = re.compile(r"(localhost|[0-9.]+|\[[0-9a-f:]+\])(:[0-9]+)?")
_ROUTES = "treadle serves WebSocket at / and POST /agent/chat."


class Door:
    def __init__(self, env: MutableMapping[str, str], file: Path, known: Secrets) -> None:
        """Takes the token out of `env`, and has it redacted wherever it might turn up."""
        given = env.pop("TREADLE_TOKEN", "").strip()
        self.source = "TREADLE_TOKEN" if given else str(file)
        token = given or _stored(file)
        if not _TOKEN.fullmatch(token):
            fix = "Use 16 or more letters and digits, or remove it to have one made."
            raise Problem(f"The token in {self.source} is too short or has odd characters. {fix}")
        known.add([token])
        self._token = token.encode()
        named = env.get("TREADLE_ORIGINS", "").lower().replace(",", " ").split()
        self._origins = {origin.rstrip("/") for origin in named}

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._origin_is_fine(request):
            return refusal(403, "Web pages are refused unless TREADLE_ORIGINS names their origin.")
        if request.method == hdrs.METH_OPTIONS:  # a browser's preflight carries no token
            allowed = "Authorization, Content-Type, Last-Event-ID"
            return web.Response(status=204, headers={hdrs.ACCESS_CONTROL_ALLOW_HEADERS: allowed})
        if not hmac.compare_digest(_offered(request).encode(errors="replace"), self._token):
            response = refusal(401, "Send the daemon's token as `Authorization: Bearer TOKEN`.")
            response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
            return response
        if unrouted := request.match_info.http_exception:
            response = refusal(unrouted.status, _ROUTES)
            if hdrs.ALLOW in unrouted.headers:
                response.headers[hdrs.ALLOW] = unrouted.headers[hdrs.ALLOW]
            return response
        return await handler(request)

    def _origin_is_fine(self, request: web.Request) -> bool:
        """Some libraries send our own address. Under a DNS name, that could be anybody's page."""
        origin, host = request.headers.get(hdrs.ORIGIN), request.headers.get(hdrs.HOST, "")
        ours = origin == f"http://{host}" and _UNSPOOFABLE_HOST.fullmatch(host) is not None
        return origin is None or origin in self._origins or ours

    async def allow_origin(self, request: web.Request, response: web.StreamResponse) -> None:
        if (origin := request.headers.get(hdrs.ORIGIN, "")) in self._origins:
            response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message}}, status=status)


def _offered(request: web.Request) -> str:
    """A browser's WebSocket can set no header but its subprotocols. URLs end up in logs."""
    match request.headers.get(hdrs.AUTHORIZATION, "").split():
        case [scheme, token] if scheme.lower() == "bearer":
            return token
    protocols = request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, "").replace(",", " ").split()
    return next((name[7:] for name in protocols if name.startswith("bearer.")), "")


def _stored(file: Path) -> str:
    try:
        with open(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as stream:
            os.fchmod(stream.fileno(), 0o600)
            if not (token := stream.read().decode("utf-8-sig", "replace").strip()):
                token = secrets.token_hex(32)
                stream.write(f"{token}\n".encode())
            return token
    except OSError as error:
        raise Problem(f"Can't keep the token in {file}: {error.strerror}.") from None
