"""A large file that is read in pieces gives just what one task gives: the same bytes, counts and errors."""

import gzip
import io
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import Project, numbered, stored_bytes, wait_for
from lakehouse import read_configuration
from pyiceberg.catalog.sql import SqlCatalog
from source_files import delimited, response, tarred, warc_record, zipped, zstd

import calve
from calve.jobs.engines import pools
from calve.jobs.engines.local import LocalEngine
from calve.jobs.runner import large_files
from calve.jobs.sources import delta
from calve.jobs.tasks import large_files as steps
from calve.jobs.tasks.ingest import IngestTask
from calve.tables import receipts

RECORDS = numbered(40)
LINES = [json.dumps(record | {"text": RECORDS[n % 17 * (n % 3)]["text"]}).encode() for n, record in enumerate(RECORDS)]
PLAIN = b"\n".join(LINES) + b"\n"
ODD = [
    b"",
    b"  ",
    b"// remark",
    b'{"text": "cut',
    b"[1]",
    b'{"text": "\xff"}',
    b'{"text": 1}',
    b'{"n": 50, "text": "x"},',
]
ODD += [json.dumps({"text": "long " * 700, "n": "51"}).encode(), b'\xef\xbb\xbf{"text": "joined", "n": 1.5}']
AWKWARD = b"\r\n".join(line for pair in zip(LINES, ODD * 4, strict=True) for line in pair) + b'\n{"text": "last"}'
MAPPING = "columns: {n: CAST(n AS INT), line: _key, day: day}, where: n IS DISTINCT FROM 7"
MEMBERS = {f"{n}.json": line for n, line in enumerate(LINES)} | {"large.jsonl.zst": zstd(AWKWARD), "empty.txt": b""}
MEMBERS["old.txt"] = "Déjà, la forêt était très épaisse à côté du château où il est né. ".encode("cp1252") * 4


def parquet(rows_in_a_group=3):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([*map(json.loads, LINES), {"text": None}]), file, rows_in_a_group)
    return file.getvalue()


class InProcess(LocalEngine):
    """Has as many workers as it is told, and finishes the last task first."""

    read_whole = False

    def map(self, function, tasks, allocation=None):
        InProcess.read_whole |= any(isinstance(task[1], IngestTask) for task in tasks if isinstance(task, tuple))
        return ((at, function(tasks[at])) for at in reversed(range(len(tasks))))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, small_shards):
    monkeypatch.setattr(large_files, "PIECE_BYTES", 500)


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(pools, "LocalEngine", InProcess)
    monkeypatch.setattr(steps, "_PATIENCE_SECONDS", 0)


def outcome(project, workers, source=""):
    """Files are named by their bytes, so their names stand for the rows, the ids, the order and the shards."""
    InProcess.read_whole = False
    try:
        job = project.job(source=source) if "table:" not in source else project.write("job.yaml", source)
        result = project.corpus.run(job, workers=workers)
        (stage,) = result.stages
    except calve.CalveError as error:
        return str(error)
    finally:
        assert not list(project.warehouse.rglob("scratch-*"))
    (work,) = {
        path.parent
        for path in project.warehouse.rglob("receipts")
        if "other" not in str(path.relative_to(project.warehouse))
    }
    written = {
        receipts.key_of(entry): [
            (each.shard, each.digest) for each in (*own.files, *(t.file for t in own.texts)) if each
        ]
        for entry, own in receipts.stored(work)
    }
    listing = project.rows("SELECT path, records, excluded, reasons FROM source_files")
    listing = [(*row[:3], json.loads(row[3])) for row in listing]
    return written, stage.documents_in, stage.documents_computed, stage.dropped, stage.notes, listing, result.warnings


def compared(project, source="", *, is_cut=True):
    before = project.folder / "before"
    before.mkdir()
    if project.warehouse.exists():
        shutil.copytree(project.warehouse, before, dirs_exist_ok=True)
    expected = outcome(project, 1, source)
    assert InProcess.read_whole
    shutil.rmtree(project.warehouse)
    before.rename(project.warehouse)
    assert outcome(project, 4, source) == expected
    assert InProcess.read_whole != is_cut
    return expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", AWKWARD),
        ("marked.jsonl", b"\xef\xbb\xbf " + AWKWARD),
        ("wide.json", PLAIN.decode().encode("utf-16")),
        ("mac.jsonl", PLAIN.replace(b"\n", b"\r")),
        ("members.jsonl.gz", gzip.compress(AWKWARD[:3001]) + gzip.compress(AWKWARD[3001:])),
        ("frames.jsonl.zst", zstd(PLAIN[:999]) + zstd(PLAIN[999:])),
        ("a.parquet", parquet()),
        ("one_group.parquet", parquet(100)),
        ("a.csv", b"A title\n\n" + delimited([RECORDS[0], *(each.values() for each in RECORDS)])),
        ("a.tar.gz", gzip.compress(tarred(MEMBERS))),
    ],
)
def test_pieces_give_the_same_files_and_counts(project, in_process, name, data):
    project.write(f"data/day=1/{name}", data)
    written, records, *_ = compared(project, MAPPING)
    assert records >= 40 and all(len(files) >= 6 for files in written.values())


@pytest.mark.parametrize(("size", "pack"), [(len(LINES[0]), bytes), (len(LINES[0]) + 1, bytes), (7, gzip.compress)])
@pytest.mark.heavy
def test_a_cut_may_fall_anywhere_in_a_line(project, in_process, monkeypatch, size, pack):
    monkeypatch.setattr(large_files, "PIECE_BYTES", size)
    project.write("data/a.jsonl", pack(AWKWARD))
    assert compared(project, "limits: {record_bytes: 3000}")[3]["record_too_large"] == 4


@pytest.mark.parametrize(
    ("name", "data", "source", "said"),
    [
        ("a.jsonl", PLAIN[:-30], "", "after record 40"),
        ("a.jsonl.gz", gzip.compress(AWKWARD)[:-30], "", "in the middle of its compressed data"),
        ("a.parquet", parquet()[:3000] + b"\xff" * 600 + parquet()[3600:], "", "damaged"),
        ("a.jsonl", AWKWARD, "max_bad_records: 3", "16 bad records of 69"),
        ("a.jsonl", PLAIN + b'{"body": "a", "content": "b"}\n' * 40, "where: n IS DISTINCT FROM 7", "a.jsonl:41: "),
    ],
)
def test_an_error_is_the_same(project, in_process, name, data, source, said):
    project.write(f"data/{name}", data)
    assert said in compared(project, source, is_cut=False)


def test_a_share_of_bad_records_is_judged_on_the_whole_file(project, in_process):
    project.write("data/a.jsonl", AWKWARD)
    assert "a.jsonl:8: invalid_json" in compared(project, "max_bad_records: 0.01")


def test_a_file_may_give_no_row(project, in_process):
    project.write("data/a.jsonl", PLAIN)
    assert "excluded_by_where 40" in compared(project, "where: n < 0")


@pytest.mark.heavy
def test_the_limit_on_expansion_holds_for_the_whole_file(project, in_process):
    project.write("data/.keep", "")
    pq.write_table(pa.table({"text": ["word " * 200] * 400}), "data/a.parquet", 10, compression="zstd")
    assert "limit expansion" in compared(project, "limits: {record_bytes: 5000, expansion: 2}", is_cut=False)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("cut.jsonl", PLAIN[:-30]),
        ("cut.json", json.dumps(RECORDS * 2).encode()[:-30]),
        ("member.zip", zipped(MEMBERS | {"cut.jsonl": LINES[0][:-9]})),
        ("ragged.csv", b"text,n\n" + b"a line of text,1\nshort\n" * 200 + b"short"),
    ],
)
@pytest.mark.heavy
def test_what_may_be_damaged_is_read_by_one_task(project, in_process, name, data):
    project.write(f"data/{name}", data)
    assert compared(project, "salvage: true", is_cut=False)[1] >= 40


@pytest.mark.heavy
def test_the_limit_on_expansion_holds_for_members_together(project, in_process):
    project.write("data/a.tar", tarred({f"{n}.txt.gz": gzip.compress(b"word " * 900) for n in range(40)}))
    assert "limit expansion" in compared(project, "limits: {record_bytes: 5000, expansion: 2}", is_cut=False)


def test_one_document_is_left_to_one_task(project, in_process):
    project.write("data/a.txt", b"Some words.\n" * 500)
    assert compared(project, is_cut=False)[1] == 1


def test_a_crawl_goes_on_after_damaged_records(project, in_process):
    members = [gzip.compress(warc_record(response(f"<p>{each['text']}"), url=each["id"])) for each in RECORDS]
    members[7] = members[7][:60] + b"\xff" * 9 + members[7][69:]
    project.write("data/a.warc.gz", b"".join(members))
    assert compared(project)[3] == {"damaged_warc_record": 1}


def test_a_delta_table_keeps_its_partitions_and_deleted_rows(project, in_process, monkeypatch):
    deltalake.write_deltalake(
        project.folder / "data", pa.Table.from_pylist([each | {"day": 1} for each in RECORDS]), partition_by=["day"]
    )
    made, deleted = delta.DeltaFile, pa.array([0, 17, 39]).buffers()[1].to_pybytes()
    monkeypatch.setattr(delta, "DeltaFile", lambda file, partition, _, size: made(file, partition, deleted, size))
    assert compared(project, MAPPING)[3] == {"deleted_in_its_table": 3, "excluded_by_where": 1}


@pytest.mark.slow
@pytest.mark.parametrize("table", ["raw.pages", pytest.param("other.documents", marks=pytest.mark.heavy)])
def test_a_file_of_an_iceberg_table(project, in_process, monkeypatch, table):
    project.records("data/a.jsonl", RECORDS)
    with monkeypatch.context() as patch:
        patch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 1 << 20)
        other = calve.Corpus("other", warehouse=project.warehouse)
        other.run(project.write("other.yaml", "sources: [{path: data}]"), workers=1)
    catalog = SqlCatalog("calve", uri=f"sqlite:///{project.warehouse}/catalog.db")
    catalog.create_namespace("raw")
    rows = pa.Table.from_pylist(RECORDS)
    catalog.create_table("raw.pages", rows.schema, f"file://{project.folder}/pages").append(rows)
    assert compared(project, f"sources: [{{name: docs, table: {table}}}]")[1] == 40


class InThreads(LocalEngine):
    def map(self, function, tasks, allocation=None):
        with ThreadPoolExecutor(self.workers) as threads:
            yield from enumerate(threads.map(function, tasks))


def overlapping(monkeypatch):
    """The cutter cannot end until five pieces are parsed. Returns the pieces, as they are parsed."""
    parsed, spill, parse = [], steps._spill, steps.parse_piece

    def slowly(file, number, records):
        wait_for(lambda: number < 5 or len(parsed) >= 5, 20)
        spill(file, number, records)

    monkeypatch.setattr(pools, "LocalEngine", InThreads)
    monkeypatch.setattr(steps, "_spill", slowly)
    monkeypatch.setattr(steps, "parse_piece", lambda *given: (parse(*given), parsed.append(given[1]))[0])
    return parsed


def test_pieces_are_parsed_while_the_file_is_being_cut(project, monkeypatch):
    project.write("data/a.jsonl.gz", gzip.compress(AWKWARD))
    expected = outcome(project, 1)
    shutil.rmtree(project.warehouse)
    parsed = overlapping(monkeypatch)
    monkeypatch.setattr("calve.jobs.runner.ingest.ingest", None)  # No file may be left to one task.
    assert outcome(project, 3) == expected
    assert len(set(parsed)) == len(parsed) >= 5


@pytest.mark.heavy
def test_from_a_bucket_into_a_bucket(project, s3_server, monkeypatch):
    s3_server.pipe("lake/large/a.zip", zipped(MEMBERS | {"a.parquet": parquet(100)}))
    job = project.write("job.yaml", "sources: [{name: docs, path: 's3://lake/large/'}]")
    project.corpus.run(job, workers=1)
    settings = {"URI": f"sqlite:///{project.folder}/lake.db", "WAREHOUSE": "s3://lake/cut", "S3__REGION": "us-east-1"}
    names = {"ENDPOINT": "ENDPOINT_URL", "ACCESS_KEY_ID": "ACCESS_KEY_ID", "SECRET_ACCESS_KEY": "SECRET_ACCESS_KEY"}
    query = "SELECT * FROM documents ORDER BY id"
    with monkeypatch.context() as patch:
        for key, value in (settings | {f"S3__{key}": os.environ[f"AWS_{name}"] for key, name in names.items()}).items():
            patch.setenv(f"PYICEBERG_CATALOG__CUT__{key}", value)
        read_configuration()
        patch.setattr("calve.jobs.runner.ingest.ingest", None)
        calve.Corpus("in_processes", catalog="cut").run(job, workers=2)
        overlapping(patch)
        calve.Corpus("overlapped", catalog="cut").run(job, workers=2)
        found = [calve.Corpus(name, catalog="cut").sql(query).to_pylist() for name in ("in_processes", "overlapped")]
    read_configuration()
    assert found == [project.corpus.sql(query).to_pylist()] * 2
    assert not [path for path in s3_server.find("lake/cut") if "scratch-" in path]


def test_a_piece_that_was_changed_is_not_unpickled(project, in_process, monkeypatch):
    spill = steps._spill
    monkeypatch.setattr(steps, "_spill", lambda file, number, _: spill(replace(file, secret=b""), number, []))
    project.write("data/a.jsonl.gz", gzip.compress(AWKWARD))
    assert compared(project, is_cut=False)[1] == 69


def test_a_full_disk_for_scratch_files_leaves_it_to_one_task(project, in_process, monkeypatch):
    monkeypatch.setattr(steps, "_put", lambda *_: Path("/dev/full").write_bytes(b"x"))
    project.write("data/a.jsonl.gz", gzip.compress(AWKWARD))
    assert compared(project, is_cut=False)[1] == 69


@pytest.mark.heavy
def test_several_files_are_cut_together_and_one_may_fail(project, in_process, monkeypatch):
    monkeypatch.setattr(large_files, "_MOST_SHARES", 0.01)
    for name, data in {
        "a.jsonl": PLAIN,
        "b.jsonl": PLAIN[:-30],
        "c.jsonl.zst": zstd(AWKWARD),
        "d.parquet": parquet(),
    }.items():
        project.write(f"data/{name}", data)
    written, write = set(), steps.write_shard
    monkeypatch.setattr(steps, "write_shard", lambda task, *rest: written.add(task.files[0].name) or write(task, *rest))
    compared(project, "salvage: true", is_cut=False)
    assert written == {"a.jsonl", "c.jsonl.zst", "d.parquet"}


def test_files_that_keep_the_workers_busy_are_not_cut(project, in_process, monkeypatch):
    monkeypatch.setattr(steps, "in_place", None)
    for name in "abcd":
        project.write(f"data/{name}.jsonl", PLAIN)
    assert project.run(workers=4).stages[0].documents_in == 160


@pytest.mark.slow
def test_purged_documents_stay_out_and_stored_texts_are_not_doubled(project, in_process):
    project.write("data/a.jsonl", AWKWARD)
    project.run()
    project.corpus.purge(where="source_id IN ('3', '20') OR origin = 'a.jsonl:8'", yes=True)
    project.write("data/a.jsonl", AWKWARD + b"\n" + PLAIN)
    assert compared(project)[3]["purged"] > 20


class Fatal:
    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


@pytest.mark.heavy
def test_a_killed_worker_leaves_no_scratch_and_the_next_run_is_whole(project, monkeypatch):
    project.write("data/a.jsonl.zst", zstd(AWKWARD))
    with monkeypatch.context() as patch:
        patch.setattr(large_files, "write_part", Fatal())
        assert "a worker was killed" in outcome(project, 2)
    other = Project(project.folder / "other")
    other.write("data/a.jsonl.zst", zstd(AWKWARD))
    assert outcome(project, 2) == outcome(other, 1)
    assert not project.run(workers=2).changed


@pytest.mark.parametrize(("command", "step"), [("gc", "write_part"), ("purge", "write_part"), ("purge", "parse_piece")])
def test_the_scratch_files_of_a_killed_run_do_not_outlive(project, in_process, monkeypatch, command, step):
    project.records("data/a.jsonl", ["published", "kept"])
    project.run()
    project.write("data/b.jsonl.gz", gzip.compress(b'{"text": "only in scratch"}\n' + AWKWARD))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("calve.jobs.engines.exchanging.remove_folder", lambda _: None)
        patch.setattr(large_files, step, lambda *_: 1 / 0)
        project.run(workers=4)
    assert b"only in scratch" in stored_bytes(project.warehouse)
    project.corpus.gc(yes=True) if command == "gc" else project.corpus.purge(where="text = 'published'", yes=True)
    assert b"only in scratch" not in stored_bytes(project.warehouse)
