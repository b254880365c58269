import gzip
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tools.results import error, ok


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.pages.get(self.path, (404, {}, b"Not here."))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Site(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.asked = {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def page(self, path, body=b"", status=200, **headers):
        self.pages[path] = status, {k.replace("_", "-"): v for k, v in headers.items()}, body
        return f"http://{self.host}{path}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def site():
    with Site() as site:
        yield site


def test_html_becomes_markdown(yolo, site):
    html = "<script>x()</script><h1>Café</h1><p><a href='/b'>next</a><img src='data:,xx'></p>"
    url = site.page("/", html.encode("latin-1"), Content_Type="text/html; charset=latin-1")
    assert ok(yolo.call("fetch", url=url)) == f"# Café\n\n[next]({url}b)\n"


def test_a_long_page_comes_in_windows(yolo, site):
    url = site.page("/", b"a" * 30_000 + b"rest")
    assert ok(yolo.call("fetch", url=url)).endswith("of 30004. Continue with offset=30000.]")
    assert ok(yolo.call("fetch", url=url, offset=30_000)) == "rest"
    assert "past the end" in error(yolo.call("fetch", url=url, offset=40_000))


def test_a_page_is_cut_at_the_limit_however_well_it_compresses(yolo, site):
    url = site.page("/", gzip.compress(b"a" * 2**24, 1), Content_Encoding="gzip")
    text = ok(yolo.call("fetch", url=url, offset=5 * 2**20 - 1))
    assert text == "a\n[The page goes on past the limit of 5 MiB.]"


def test_each_host_of_a_redirect_is_approved_before_it_is_reached(client, workspace, site):
    session = client.session(workspace, rules={"allow": [f"fetch({site.host})"]})
    with Site() as other:
        site.page("/2", status=301, Location=other.page("/3", b"arrived"))
        arguments = {"url": site.page("/1", status=302, Location="/2")}
        for decision, reached in (("deny", []), ("allow-always", ["/3"])):
            request = client.send(
                "tools/call", sessionId=session.id, name="fetch", arguments=arguments
            )
            assert session.answer(decision)["rule"] == f"fetch({other.host})"
            assert client.result(request)["isError"] == (decision == "deny")
            assert other.asked == reached
        assert ok(session.call("fetch", **arguments)).startswith("arrived\n[Redirected to")


def test_failures_name_their_cause(yolo, site, workspace):
    causes = {
        f"http://{site.host}/none": "404 Not Found.\nNot here.",
        site.page("/loop", status=302, Location="/loop"): "10 redirects",
        site.page("/file", status=302, Location=(workspace / "a.txt").as_uri()): "Only http",
        site.page("/zip", b"PK\0\0", Content_Type="application/zip"): "application/zip, not text",
        site.page("/bad", b"plain", Content_Encoding="gzip"): "Can't fetch",
        site.page("/twice", Content_Encoding="gzip, gzip"): "not asked for",
        site.page("/hex", b"x", Content_Type="text/plain; charset=hex"): "charset",
        f"http://name@{site.host}/": "user name",
        f"https://{site.host}/": "SSL",
        "http://127.0.0.1:x/": "not a valid URL",
    }
    for url, cause in causes.items():
        assert cause in error(yolo.call("fetch", url=url))


def test_the_callers_proxy_and_authorities_are_used(daemon, workspace, site):
    site.page("http://docs.invalid/", b"through the proxy")
    session = daemon.connect(HTTP_PROXY=site.host).session(workspace, mode="yolo")
    assert ok(session.call("fetch", url="http://docs.invalid/")) == "through the proxy"
    session = daemon.connect(SSL_CERT_FILE=workspace / "none").session(workspace, mode="yolo")
    assert "SSL_CERT_FILE" in error(session.call("fetch", url=f"https://{site.host}/"))


def test_a_dev_server_needs_no_scheme(yolo, site):
    site.page("/", b"up")
    assert ok(yolo.call("fetch", url=site.host)) == "up"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, for a certificate")
def test_https_needs_a_certificate_that_the_caller_trusts(daemon, yolo, workspace):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -out cert.pem -keyout key.pem"
        " -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=workspace, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(workspace / "cert.pem", workspace / "key.pem")
    trusting = daemon.connect(SSL_CERT_FILE=workspace / "cert.pem").session(workspace, mode="yolo")
    with Site(tls) as site:
        site.page("/", b"secure", Content_Length="6")
        url = f"https://{site.host}/"
        assert ok(trusting.call("fetch", url=url)) == "secure"
        assert "CERTIFICATE_VERIFY_FAILED" in error(yolo.call("fetch", url=url))
        assert "mismatch" in error(
            trusting.call("fetch", url=url.replace("127.0.0.1", "localhost"))
        )
