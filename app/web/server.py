"""Serves a `Site` to this machine's own browser: not to its other users, nor to a page that the browser has open."""

import re
import secrets
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from calve.catalog.errors import UsageError
from calve.web.pages import content_policy
from calve.web.site import Site

LOOPBACK = "127.0.0.1"
# Any port, for SSH tunnels. A page that has pointed its own name at this machine sends that name.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)


class SiteServer(ThreadingHTTPServer):
    def __init__(self, site: Site, port: int) -> None:
        self.site = site
        # In the path, since a cookie would go to every other port of this machine.
        self.secret = secrets.token_urlsafe(24)
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            raise UsageError(f"Cannot listen on port {port}: {error}. Choose another, or 0 for any.") from None

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/{self.secret}/"


@contextmanager
def serving(site: Site, port: int) -> Iterator[str]:
    with SiteServer(site, port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: SiteServer

    def do_GET(self) -> None:
        url, hosts = urlsplit(self.path), self.headers.get_all("Host", [])
        is_foreign = self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        secret, slash, page = url.path.removeprefix("/").partition("/")
        if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]) or (is_foreign and (page or url.query)):
            return self._send(403, "This page answers only to localhost, and not to other sites.")
        if not slash or not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return self._send(403, "Open the whole address that calve ui printed.")
        try:
            status, page = self.server.site.answer(slash + page, dict(parse_qsl(url.query)))
        except Exception:
            traceback.print_exc()
            status, page = 500, "Something went wrong. The terminal that runs calve ui says what."
        return self._send(status, page)

    def _send(self, status: int, page: str) -> None:
        body = page.encode()
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": f"{content_policy(is_live=True)}; frame-ancestors 'none'",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
        try:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:  # The reader has gone to another page.
            pass

    def log_message(self, format: str, *arguments: Any) -> None:
        """Addresses hold queries and documents' names, so they are not logged."""
