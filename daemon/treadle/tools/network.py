"""The proxy and the certificate authorities that a caller's environment names."""

import functools
import ipaddress
import ssl
import urllib.request
from collections.abc import Mapping

import httpx

from treadle.protocol.errors import BadConfig


@functools.lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: httpx.URL, env: Mapping[str, str]) -> str | None:
    """A proxy's loopback is not ours, so a server on this machine is always reached directly."""

    def variable(name: str) -> str:
        return (env.get(name) or env.get(name.upper()) or "").strip()

    proxy = variable(f"{url.scheme}_proxy") or variable("all_proxy")
    if not proxy or is_loopback(url.host):
        return None
    exempt = {"no": variable("no_proxy").replace("*.", ".")}
    if urllib.request.proxy_bypass_environment(url.netloc.decode(), exempt):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def proxied(proxy: str, context: ssl.SSLContext, limits: httpx.Limits) -> httpx.AsyncHTTPTransport:
    try:
        secure = context if proxy.startswith("https:") else None
        through = httpx.Proxy(proxy, ssl_context=secure)
        return httpx.AsyncHTTPTransport(verify=context, proxy=through, limits=limits)
    except ImportError:
        raise BadConfig("A SOCKS proxy needs the `socksio` package.") from None
    except (ValueError, httpx.InvalidURL):
        wrong = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an address such as http://HOST:3128."
        raise BadConfig(wrong) from None


def authorities(env: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The caller's certificate file and folder, as `tls_context` takes them."""
    return env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None


@functools.lru_cache(maxsize=16)
def tls_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if not (file or folder):
        return httpx.create_ssl_context(trust_env=False)
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        wrong = f"Can't read certificates from SSL_CERT_FILE ({file}): {error.strerror}."
        raise BadConfig(wrong) from None
