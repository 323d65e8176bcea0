"""Sources that are not local files: Iceberg tables, S3 and the Hugging Face hub."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pytest
from source_files import jsonl, parquet, zipped, zstd

import calve

FILES = {
    "README.md": b"About the set",
    "data/a é.jsonl.zst": zstd(jsonl([{"text": "one"}])),
    "data/b.parquet": parquet([{"text": "two"}]),
    "data/more/c.zip": zipped({"c.txt": b"three"}),
}


def run(project, source, corpus="test", workers=1):
    job = project.write("other.yaml", f"sources: [{{{source}}}]")
    return calve.Corpus(corpus, warehouse=project.warehouse).run(job, workers=workers)


@pytest.mark.slow
def test_an_iceberg_table_at_a_snapshot(project):
    project.records("data/a.jsonl", ["unrelated"])
    project.run()
    catalog = project.iceberg().catalog
    catalog.create_namespace("raw")
    rows = pa.table({"id": [1, 2], "story": ["one", "two"]})
    table = catalog.create_table("raw.pages", rows.schema, f"file://{project.folder}/pages")
    table.append(rows)
    first = table.current_snapshot().snapshot_id
    table.delete("id = 1")
    table.append(pa.table({"id": [3], "story": ["three"]}))
    with table.update_schema() as schema:
        schema.rename_column("story", "body")

    run(project, f"table: raw.pages, at: {first}, fields: {{text: story}}", workers=2)
    query = "SELECT source, source_id, text FROM documents ORDER BY 2"
    assert project.rows(query) == [("raw.pages", "1", "one"), ("raw.pages", "2", "two")]
    assert project.corpus.export("out").manifest["job"]["sources"][0]["snapshot_id"] == str(first)
    run(project, "table: raw.pages")
    assert project.rows(query) == [("raw.pages", "2", "two"), ("raw.pages", "3", "three")]
    assert not run(project, "table: raw.pages").changed
    with pytest.raises(calve.UsageError, match=r"other\.yaml:1: .*Did you mean 'raw\.pages'"):
        run(project, "table: raw.page")


def test_another_corpus_gives_its_valid_documents(project):
    chat = {"messages": [{"role": "user", "content": "hello"}]}
    project.records("data/a.jsonl", [{"text": "kept", "url": "u"}, "gone", chat])
    project.run("drop: text = 'gone'")
    result = run(project, "table: test.documents, at: v1", "second")
    assert result.stages[0].dropped == {"dropped_in_its_corpus": 1}
    query = "SELECT text, url, structure, text_format, {} FROM {}.documents WHERE is_valid ORDER BY 1"
    assert project.rows(query.format("source_id", "second")) == project.rows(query.format("id", "test"))


@pytest.mark.heavy
def test_s3(project, s3_server):
    s3_server.pipe({f"lake/set/{name}": data for name, data in FILES.items()})
    run(project, "path: s3://lake/set/", workers=2)
    assert project.rows("SELECT source, origin, text FROM documents ORDER BY 2") == [
        ("set", "data/a é.jsonl.zst:1", "one"),
        ("set", "data/b.parquet:1", "two"),
        ("set", "data/more/c.zip/c.txt:1", "three"),
    ]
    assert not run(project, "path: s3://lake/set/").changed
    s3_server.pipe("lake/set/data/b.parquet", parquet([{"text": "new"}]))
    run(project, "path: 's3://lake/set/data/*.parquet'")
    assert project.rows("SELECT source, origin, text FROM documents") == [("data", "b.parquet:1", "new")]
    run(project, "path: s3://lake/set/README.md")
    assert project.values("SELECT text FROM documents") == ["About the set"]
    with pytest.raises(calve.UsageError, match="matches no file"):
        run(project, "path: s3://lake/nothing")


class Hub(BaseHTTPRequestHandler):
    """The hub's routes for reading the dataset `team/set`. It turns away the first request to each of its API's."""

    def is_turned_away(self):
        route = urlsplit(self.path).path
        is_first = route.startswith("/api/datasets/team/set") and route not in self.server.asked
        self.server.asked.add(route)
        if is_first:
            self.reply({}, 429)
        return is_first

    def do_GET(self):
        url = urlsplit(self.path)
        path = unquote(url.path)
        if self.is_turned_away():
            return
        if found := re.fullmatch(r"/api/datasets/team/set/tree/main/?(.*)", path):
            below = [entry for entry in self.entries() if entry["path"].startswith(found[1] + "/" * bool(found[1]))]
            is_recursive = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            self.reply([each for each in below if is_recursive or "/" not in each["path"][len(found[1]) + 1 :]])
        elif found := re.fullmatch(r"/datasets/team/set/resolve/main/(.*)", path):
            start, end = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "bytes=0-")).groups()
            self.reply(FILES[found[1]][int(start) : int(end) + 1 if end else None])
        elif path.startswith("/api/datasets/team/set"):
            self.reply({"id": "team/set"})
        else:
            self.reply({}, 404)

    def do_POST(self):
        wanted = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
        if not self.is_turned_away():
            self.reply([entry for entry in self.entries() if entry["path"] in wanted])

    def entries(self):
        files = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in FILES.items()
        ]
        return [*files, *({"type": "directory", "path": name, "oid": "0"} for name in ("data", "data/more"))]

    def reply(self, value, status=200):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        if status == 404:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_the_hugging_face_hub(project):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.asked = set()
        threading.Thread(target=hub.serve_forever, daemon=True).start()

        def start(path):
            arguments = ("run", project.job(), "--input", path, "--workers", 1)
            process = project.start(*arguments, HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}", HF_TOKEN="")
            return process.communicate()[1], process.returncode

        try:
            whole, missing = start("hf://datasets/team/set"), start("hf://datasets/team/other")
        finally:
            hub.shutdown()
    assert whole[1] == 0, whole[0]
    assert project.rows("SELECT source, text FROM documents ORDER BY origin") == [
        ("set", text) for text in ("one", "two", "three")
    ]
    assert missing[1] == 2 and "team/other" in missing[0]
