import errno
import json
import os
from pathlib import Path

import pytest
from exported import AS_CHATS, CHATS, PAIRS, contents, make_corpus, samples
from helpers import numbered
from pyiceberg.table import StaticTable

import calve
from calve.jobs.export import build, folder

TEXTS = "category = 'pretrain'"


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


@pytest.mark.slow
def test_parquet_and_jsonl_hold_the_valid_documents_under_one_digest(shared):
    options = {"where": TEXTS, "columns": ["n", "weight", "day"], "readers": 3}
    parquet, jsonl = (shared.corpus.export(name, format=name, **options) for name in ("parquet", "jsonl"))
    query = f"SELECT id, text, source, url, license, n, weight, day FROM documents WHERE is_valid AND {TEXTS}"
    expected = by_id(shared.corpus.sql(query).to_pylist())
    assert by_id(samples("parquet")) == expected and len(expected) == parquet.documents == 361
    assert by_id(samples("jsonl")) == [row | {"day": row["day"] and row["day"].isoformat()} for row in expected]
    assert calve.verify("parquet").digest == calve.verify("jsonl").digest == parquet.digest == jsonl.digest
    assert samples("jsonl", "index") == [{"sample": n, "id": row["id"]} for n, row in enumerate(samples("jsonl"))]


def test_the_seed_decides_the_order(shared):
    shared.corpus.export("out", seed=7)
    query = "SELECT id FROM documents WHERE is_valid ORDER BY hash_fraction(id, {})"
    assert [row["id"] for row in samples("out")] == shared.values(query.format(7)) != shared.values(query.format(0))


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_chats_and_pairs_have_the_shapes_that_trl_reads(shared, format):
    shared.corpus.export("out", format=format, by="category")
    assert sorted(os.listdir("out/data")) == ["dpo", "pretrain", "sft"]
    for name, expected in (("sft", CHATS), ("dpo", PAIRS)):
        rows = sorted(samples("out", f"data/{name}"), key=lambda row: row["text"])
        assert [{key: row.pop(key) for key in expected[0]} for row in rows] == expected
        assert list(rows[0]) == ["id", "text", "source", "url", "license"]


@pytest.mark.slow
def test_tool_calls_and_labels_survive_every_format(project):
    call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}
    chat = {"messages": [{"role": "user", "content": "Hi"}, call], "tools": [{"name": "f"}], "label": False}
    project.records("data/a.jsonl", [json.dumps(chat), "Plain."])
    project.run(f"sql: {project.write('chats.sql', AS_CHATS)}")
    for format in ("parquet", "jsonl", "mds", "webdataset", "iceberg"):
        assert project.corpus.export(format, format=format).digest == calve.verify(format).digest
    rows = {row["label"]: row for row in samples("jsonl")}
    assert (rows[False]["messages"], rows[False]["tools"]) == (chat["messages"], '[{"name":"f"}]')
    assert (rows[None]["messages"], rows[None]["text"]) == (None, "Plain.")
    assert calve.verify("parquet").digest == calve.verify("jsonl").digest


@pytest.mark.slow
def test_an_iceberg_export_is_one_table_with_no_history(shared, tokenizer, monkeypatch):
    shared.corpus.export("out", format="iceberg", where=TEXTS, readers=2, location=Path("out").resolve())
    table = StaticTable.from_metadata("out/metadata/v1.metadata.json")
    assert by_id(table.scan().to_arrow().to_pylist()) == by_id(samples("out")) and len(table.snapshots()) == 1
    for name in ("relative", "again"):
        shared.corpus.export(name, format="iceberg", tokenizer=tokenizer, where=TEXTS)
    assert contents("relative") == contents("again")
    monkeypatch.chdir("relative")
    assert StaticTable.from_metadata("metadata/v1.metadata.json").scan().to_arrow().to_pylist() == samples(".")


@pytest.mark.slow
def test_files_do_not_depend_on_workers_shards_warehouse_or_later_runs(shared, tokenizer, tmp_path, small_shards):
    options = {"format": "mds", "tokenizer": tokenizer, "readers": 4, "mix": "web=3,code=1", "max_epochs": 2}
    first = shared.corpus.export("first", workers=1, **options)
    other = make_corpus(tmp_path / "other")
    count = "SELECT count(DISTINCT shard) FROM documents"
    assert other.values(count) > shared.values(count)
    other.write("job.yaml", (other.folder / "job.yaml").read_text().replace("300", "100"))
    other.corpus.run(other.folder / "job.yaml", workers=1)
    assert other.corpus.export("second", at="v1", workers=2, **options).digest == first.digest
    assert all(contents(f"first/{part}") == contents(f"second/{part}") for part in ("data", "index"))
    assert other.corpus.reproduce("first").digest == first.digest


def test_shards_are_even_and_a_multiple_of_the_readers(shared, tokenizer):
    small = f"({TEXTS}) AND length(text) < 5000"
    export = shared.corpus.export("out", tokenizer=tokenizer, where=small, readers=3, shard_size="16KB")
    sizes = [shard["tokens"] for shard in export.manifest["folders"][0]["shards"]]
    assert len(sizes) in (6, 9) and max(sizes) <= 1.02 * min(sizes)
    assert sum(sizes) == sum(len(row["input_ids"]) for row in samples("out")) == export.manifest["tokens"]


def test_a_document_larger_than_a_shard_gets_its_own(project):
    project.records("data/a.jsonl", [*numbered(30), "word " * 20_000])
    project.run()
    outcome = project.cli("export", "out", "--readers", 4, "--shard-size", "20KB")
    counts = [shard["samples"] for shard in calve.verify("out").manifest["folders"][0]["shards"]]
    assert (sum(counts), counts[3:]) == (31, [1]) and "too large for even shards" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--where", "n < 0"], 1, "No valid document matches"),
        (["--where", "text LIKE 'Page 1.%'", "--readers", 2], 1, "data would have only 1 sample."),
        (["--where", "wieght > 1"], 2, "Did you mean 'weight'"),
        (["--where", "random() < 0.5"], 2, "random"),
        (["--columns", "metdata"], 2, "Did you mean 'metadata'"),
        (["--format", "megatron"], 2, "holds only tokens"),
        (["--sequence-length", 8], 2, "needs a tokenizer"),
        (["--readers", 0], 2, "'readers' has a wrong value"),
        (["--shard-size", "big"], 2, "like 256MB"),
        (["--sign", "nothing.pem"], 2, "Cannot read the key"),
    ],
)
def test_a_mistake_leaves_nothing_behind(shared, arguments, status, message):
    refs = set(shared.iceberg().metadata.refs)
    outcome = shared.cli("export", "out", *arguments)
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert not Path("out").exists() and set(shared.iceberg().metadata.refs) == refs


def test_an_export_overwrites_nothing(shared):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep me")
    first = shared.corpus.export("out")
    assert shared.corpus.export("out") == first
    for name, options in (("mine", {}), ("mine/notes.txt", {}), ("out", {"seed": 2}), ("out", {"at": "v1/ingest"})):
        with pytest.raises(calve.UsageError, match="new or empty folder"):
            shared.corpus.export(name, **options)
    assert os.listdir("mine") == ["notes.txt"] and calve.verify("out") == first


def failing_at_the_third_shard(monkeypatch, error):
    real, calls = build.write_shard, []

    def write_shard(task):
        calls.append(task)
        if len(calls) == 3:
            task.store.write(task.files[0], [b"half"])
            raise error
        return real(task)

    monkeypatch.setattr(build, "write_shard", write_shard)


@pytest.mark.slow
def test_a_stopped_export_is_not_whole_and_resumes(shared, monkeypatch):
    shared.corpus.export("whole", readers=4)
    failing_at_the_third_shard(monkeypatch, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        shared.corpus.export("out", readers=4)
    assert os.listdir("out") == [folder.UNFINISHED]
    written = next(Path("out").rglob("data/part-00000.parquet")).stat().st_mtime_ns
    with monkeypatch.context() as patch:
        patch.setattr("calve.jobs.export.spill.read_file", None)
        shared.corpus.export("out", readers=4)
    assert contents("out") == contents("whole") and Path("out/data/part-00000.parquet").stat().st_mtime_ns == written

    ready = Path("out", folder.UNFINISHED, calve.verify("out").manifest["export_id"], "ready")
    ready.mkdir(parents=True)
    for name in ("index", "manifest.json"):
        Path("out", name).rename(ready / name)
    Path("out/data/part-00000.parquet").write_bytes(b"half")
    with pytest.raises(calve.VerificationError, match=r"manifest\.json is missing"):
        calve.verify("out")
    shared.corpus.export("out", readers=4)
    assert contents("out") == contents("whole")


def test_a_full_disk_is_an_error_and_leaves_no_half(shared, monkeypatch):
    failing_at_the_third_shard(monkeypatch, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(calve.CalveError, match="disk is full"):
        shared.corpus.export("out", readers=5)
    assert not Path("out").exists()


def test_values_that_name_folders_stay_inside(project):
    project.records("data/a.jsonl", [{"text": "A", "k": key} for key in ("../up", "_up", "up", "", None)])
    project.run(source="columns: {k: k}")
    project.corpus.export("out", by=["k"])
    assert sorted(name.partition("-")[0] for name in os.listdir("out/data")) == ["NULL", "up", "up", "up", "x"]


def test_a_job_without_sources_exports_and_null_has_a_folder_of_its_own(project):
    risks = [None, "none", "NULL", "null"]
    project.records("pages.jsonl", [{"text": f"Page {n}", "license": risk} for n, risk in enumerate(risks)])
    job = project.write("job.yaml", "sources: [{path: pages.jsonl, fields: {license: license}}]")
    project.corpus.run(job, workers=1)
    project.write("job.yaml", "exports: {risks: {by: license}}")
    folders = project.corpus.export("out", job=job).manifest["folders"]
    assert len({folder["path"].lower() for folder in folders}) == 4
    assert [row["text"] for row in samples("out", "data/NULL")] == ["Page 0"]
