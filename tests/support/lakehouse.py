"""infra/lakehouse.py's services for tests, and a proxy that counts and spoils the requests to its S3."""

import http.client
import os
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "infra" / "lakehouse.py"


@dataclass
class Lakehouse:
    folder: Path
    environment: dict = field(default_factory=dict)

    def command(self, *arguments):
        command = [sys.executable, SCRIPT, *arguments, "--folder", self.folder]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        self.environment |= dict(shlex.split(line)[1].split("=", 1) for line in lines)

    def trino(self, sql):
        """Through Trino's own client alone."""
        import trino

        with trino.dbapi.connect(host=self.environment["CALVE_TRINO"], user="test") as link:
            return list(map(tuple, link.cursor().execute(sql).fetchall()))

    def s3(self):
        import s3fs

        names = {"key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY", "endpoint_url": "AWS_ENDPOINT_URL"}
        return s3fs.S3FileSystem(
            **{key: self.environment[name] for key, name in names.items()}, use_listings_cache=False
        )


@contextmanager
def running_lakehouse(folder, *services):
    lake = Lakehouse(folder)
    try:
        lake.command("up", *(f"--only={name}" for name in services))
        yield lake
    finally:
        with suppress(OSError):  # It would take half a minute to save what nobody needs.
            os.kill(int((folder / "s3.pid").read_text()), signal.SIGKILL)
        lake.command("down")


def read_configuration():
    """PyIceberg reads it once, when it is imported."""
    import pyiceberg.catalog

    pyiceberg.catalog._ENV_CONFIG = pyiceberg.catalog.Config()


@contextmanager
def s3_proxy(upstream):
    """Its `fails(method, path)` decides which requests get a 503, and `requests` lists them all.

    If it gives "unsent" or "unanswered", the connection is dropped instead, before or after the store has acted.
    Its `admit(method, path, headers)` gives the headers to send on, or the status and the code of a refusal.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with closing(http.client.HTTPConnection(upstream.removeprefix("http://"))) as self.link:
                super().handle()

        def relay(self):
            proxy.requests.append((self.command, self.path))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers["Transfer-Encoding"] == "chunked" and not body.endswith(b"0\r\n\r\n"):
                size = self.rfile.readline()
                body += size + self.rfile.read(int(size, 16) + 2)
            status, headers, answer = 503, [("Content-Length", "0")], b""
            admitted = proxy.admit(self.command, self.path, dict(self.headers))
            failure = not isinstance(admitted, tuple) and proxy.fails(self.command, self.path)
            if isinstance(admitted, tuple):
                status, code = admitted
                answer = b"" if self.command == "HEAD" else f"<Error><Code>{code}</Code></Error>".encode()
                headers = [("Content-Length", str(len(answer)))]
            elif not failure or failure == "unanswered":
                self.link.request(self.command, self.path, body, admitted)
                reply = self.link.getresponse()
                answer, status = reply.read(), reply.status
                length = reply.getheader("Content-Length", "0") if self.command == "HEAD" else str(len(answer))
                headers = [
                    each for each in reply.getheaders() if each[0] not in ("Transfer-Encoding", "Content-Length")
                ]
                headers.append(("Content-Length", length))
            if failure in ("unsent", "unanswered"):
                self.close_connection = True
                return
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 128

    with Proxy(("127.0.0.1", 0), Handler) as proxy:
        proxy.requests, proxy.fails, proxy.url = [], lambda *_: False, f"http://127.0.0.1:{proxy.server_port}"
        proxy.admit = lambda method, path, headers: headers
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
