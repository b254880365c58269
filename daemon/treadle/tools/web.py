"""Gets one page as text, within limits, asking again at each host that it is redirected to."""

import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import anyio
import httpx
from anyio import to_thread

from treadle.children import import_env
from treadle.permissions.access import Access
from treadle.protocol.errors import BadConfig
from treadle.tools import markdown
from treadle.tools.base import ToolContext, ToolError
from treadle.tools.network import authorities, is_loopback, proxied, proxy_for, tls_context
from treadle.tools.process import Process
from treadle.tools.text import is_binary

MAX_BYTES = 5 * 2**20
MAX_REDIRECTS = 10
MAX_ERROR_TEXT = 1000
TIMEOUT = 30

_HEADERS = {
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip",
    "User-Agent": "treadle",
}


@dataclass(frozen=True)
class Page:
    url: httpx.URL
    text: str
    cut: bool


def address(text: str, base: httpx.URL | None = None) -> httpx.URL:
    """In the one spelling that is both judged and requested."""
    try:
        url = base.join(text) if base else httpx.URL(text)
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"That is not a valid URL: {error}") from None
    named = re.fullmatch(rb"[\w.-]+|[0-9a-fA-F:.]+", url.raw_host)
    if url.scheme not in ("http", "https") or not named or not 0 <= (url.port or 0) < 2**16:
        raise ToolError(f"Only http and https URLs with a valid host can be fetched, not {url}")
    if url.userinfo:
        raise ToolError("A URL can't hold a user name or password.")
    return url.copy_with(fragment=None)


def typed_address(text: str) -> httpx.URL:
    """With no scheme it is HTTPS, except on this machine, where a dev server has no certificate."""
    if re.match(r"\w+://", text):
        return address(text)
    secure = address(f"https://{text}")
    return address(f"http://{text}") if is_loopback(secure.host) else secure


async def get(url: httpx.URL, context: ToolContext) -> Page:
    permitted = {url.netloc}
    for _ in range(MAX_REDIRECTS + 1):
        response, body = await _request(url, context)
        if not response.has_redirect_location:
            return await _page(url, response, body, context)
        source, url = url, address(response.headers["Location"], url)
        access = Access("fetch", "fetch", str(url))
        if url.netloc not in permitted or context.policy.judge(access).action == "deny":
            await context.permit(access, f"Fetch {url}, redirected from {source.netloc.decode()}")
            permitted.add(url.netloc)
    raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects, at {url}")


async def _request(url: httpx.URL, context: ToolContext) -> tuple[httpx.Response, bytearray]:
    """It uses a bare transport, which keeps no cookies and follows no redirects."""
    timeouts = {"timeout": httpx.Timeout(TIMEOUT).as_dict()}
    request = httpx.Request("GET", url, headers=_HEADERS, extensions=timeouts)
    body = bytearray()
    try:
        with anyio.fail_after(TIMEOUT):
            async with await to_thread.run_sync(_transport, url, context) as transport:
                response = await transport.handle_async_request(request)
                if response.has_redirect_location:
                    return response, body
                # Stronger or stacked compression could fill the memory from one chunk.
                coding = response.headers.get("Content-Encoding", "").lower()
                if "," in coding or coding in ("br", "zstd"):
                    raise ToolError(f"{url} came in an encoding that was not asked for: {coding}.")
                async for chunk in response.aiter_bytes():
                    body += chunk[: MAX_BYTES + 1 - len(body)]
                    if len(body) > MAX_BYTES:
                        break
    except (TimeoutError, httpx.TimeoutException):
        raise ToolError(f"{url} did not answer in full within {TIMEOUT} s.") from None
    except (httpx.HTTPError, BadConfig, OSError, UnicodeError) as error:
        raise ToolError(f"Can't fetch {url}: {str(error) or type(error).__name__}") from None
    return response, body


def _transport(url: httpx.URL, context: ToolContext) -> httpx.AsyncHTTPTransport:
    env = context.env
    tls = tls_context(*authorities(env))
    proxy = proxy_for(url, env)
    return proxied(proxy, tls, httpx.Limits()) if proxy else httpx.AsyncHTTPTransport(verify=tls)


async def _page(
    url: httpx.URL, response: httpx.Response, body: bytearray, context: ToolContext
) -> Page:
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    try:
        text = body[:MAX_BYTES].decode(response.encoding or "utf-8", "replace")
    except (LookupError, UnicodeError):
        raise ToolError(f"{url} names a charset that is not one: {response.encoding}.") from None
    data = text.removeprefix("\ufeff").encode(errors="replace")
    if response.is_success and (is_binary(data) or kind == "application/pdf"):
        raise ToolError(f"{url} is {kind or 'binary'}, not text. Download it with bash.")
    if kind in ("text/html", "application/xhtml+xml"):
        data = await _to_markdown(data, url, context)
    text = data.decode(errors="replace")
    if not response.is_success:
        said = context.secrets.redact(text)[:MAX_ERROR_TEXT]
        raise ToolError(
            f"{url} answered {response.status_code} {response.reason_phrase}.\n{said}".strip()
        )
    return Page(url, text, cut=len(body) > MAX_BYTES)


async def _to_markdown(html: bytes, url: httpx.URL, context: ToolContext) -> bytes:
    result = bytearray()

    def receive(data: bytes) -> None:
        result.extend(data[: 2 * MAX_BYTES - len(result)])

    with tempfile.TemporaryFile() as source:
        source.write(html)
        source.seek(0)
        argv = [sys.executable, "-P", markdown.__file__, str(url)]
        children = context.bench.workshop.children
        process = Process(children, argv, Path("/"), import_env(), receive, source.fileno())
    if await process.finish(TIMEOUT) != 0:
        raise ToolError(f"{url} could not be turned into Markdown. Download it with bash.")
    return bytes(result)
