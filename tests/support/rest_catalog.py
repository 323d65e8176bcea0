"""An Iceberg REST catalog over a SQLite one, which can vend keys and refuse requests as real ones do."""

import json
import os
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from lakehouse import read_configuration
from pyiceberg import exceptions
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import CommitTableRequest

_STATUS = {
    FileNotFoundError: 404,
    exceptions.NoSuchTableError: 404,
    exceptions.NoSuchNamespaceError: 404,
    exceptions.TableAlreadyExistsError: 409,
    exceptions.NamespaceAlreadyExistsError: 409,
    exceptions.CommitFailedException: 409,
    ValueError: 400,
}


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        server, path = self.server, urlsplit(self.path).path.removeprefix("/v1/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.command, path))
        status, answer = server.refuses(self.command, path), None
        if not status:
            try:
                with server.lock:
                    status, answer = 200, self.answer(server.tables, path.split("/"), body)
            except tuple(_STATUS) as error:
                status = _STATUS[type(error)]
        data = json.dumps(answer or {"error": {"message": "No.", "type": "Refusal", "code": status}}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def answer(self, tables, parts, body):
        match self.command, parts:
            case "GET", ["config"]:
                return {"defaults": {}, "overrides": self.server.overrides}
            case "GET", ["namespaces"]:
                return {"namespaces": tables.list_namespaces()}
            case "POST", ["namespaces"]:
                tables.create_namespace(tuple(json.loads(body)["namespace"]))
                return json.loads(body)
            case "DELETE", [_, space]:
                tables.drop_namespace(space)
            case "GET", [_, space, _]:
                return {"identifiers": [{"namespace": [space], "name": name} for _, name in tables.list_tables(space)]}
            case "POST", [_, space, _]:
                new = CreateTableRequest.model_validate({"location": None} | json.loads(body))
                made = tables.create_table(
                    (space, new.name), new.table_schema, None, new.partition_spec, properties=new.properties
                )
                return self.described(made)
            case "GET", [_, space, _, name]:
                return self.described(tables.load_table((space, name)))
            case "POST", [_, space, _, name]:
                change = CommitTableRequest.model_validate_json(body)
                done = tables.commit_table(tables.load_table((space, name)), change.requirements, change.updates)
                return json.loads(done.model_dump_json())
            case "DELETE", [_, space, _, name]:
                tables.drop_table((space, name))
        return {"done": True}

    def described(self, table):
        metadata = json.loads(table.metadata.model_dump_json())
        return self.server.describe({"metadata-location": table.metadata_location, "metadata": metadata})

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


@contextmanager
def rest_catalog(folder, warehouse=None, **storage):
    """It is the catalog `mock`, and `tables` is what it holds.

    Its `refuses(method, path)` may give a status, and its `describe(table)` may add to the answer about a table.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server, pytest.MonkeyPatch.context() as patch:
        warehouse = warehouse or f"file://{folder}/served"
        server.tables = SqlCatalog("served", uri=f"sqlite:///{folder}/served.db", warehouse=warehouse, **storage)
        server.requests, server.overrides, server.lock = [], {}, threading.Lock()
        server.refuses, server.describe = lambda *_: None, lambda table: table
        patch.setenv("PYICEBERG_CATALOG__MOCK__URI", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("PYICEBERG_CATALOG__MOCK__WAREHOUSE", "named")
        read_configuration()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
    read_configuration()


class Vault:
    """Vends keys that are good for one table and a few seconds, and has a proxy of S3 hold requests to them."""

    def __init__(self, proxy, seconds):
        self.seconds, self.tells_expiry, self.keys, self.refused = seconds, True, {}, []
        self.store = {"s3.endpoint": proxy.url, "s3.region": "us-east-1"}
        self._own = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        proxy.admit = self.admit

    def describe(self, table):
        location, key, expiry = table["metadata"]["location"], f"VENDED{len(self.keys)}", time.time() + self.seconds
        self.keys[key] = location.removeprefix("s3:/") + "/", expiry
        keys = {"s3.access-key-id": key, "s3.secret-access-key": "vended-secret", "s3.session-token": "vended-token"}
        keys |= {"s3.session-token-expires-at-ms": str(int(expiry * 1000))} if self.tells_expiry else {}
        return table | {"config": self.store, "storage-credentials": [{"prefix": location, "config": keys}]}

    def admit(self, method, path, headers):
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        headers = {name.lower(): value for name, value in headers.items()}
        key = re.search(r"Credential=(\w+)|$", headers.pop("authorization", ""))[1]
        folder, expiry = self.keys.get(key, (None, 0))
        url = urlsplit(path)
        listed = parse_qs(url.query).get("prefix")
        wanted = f"{url.path.rstrip('/')}/{listed[0]}" if listed else unquote(url.path)
        if url.query.startswith("delete"):  # The objects are named in the body, which is not looked at.
            wanted = folder
        if folder is None or not f"{wanted}/".startswith(folder) or time.time() > expiry:
            self.refused.append((method, path))
            return (400, "ExpiredToken") if folder and time.time() > expiry else (403, "AccessDenied")
        headers.pop("x-amz-security-token")
        request = AWSRequest(method, f"http://{headers['host']}{path}", headers)
        SigV4Auth(Credentials(*self._own), "s3", "us-east-1").add_auth(request)
        return dict(request.headers)
