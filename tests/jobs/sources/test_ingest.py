import datetime
import gzip
import hashlib
import json
import uuid
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import numbered
from hypothesis import given
from hypothesis import strategies as st
from source_files import zstd

import calve
from calve.tables import identity
from calve.tables.columns import NO_ROW
from calve.tables.identity import NAMESPACE, FileIds


def lines(*texts):
    return "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts).encode()


def test_files_as_they_come(project):
    files = {
        "plain.jsonl": lines("plain") + b"\n  \n" + lines("no newline").rstrip(),
        "members.jsonl.gz": gzip.compress(lines("gz 1")) + gzip.compress(lines("gz 2")),
        "deep/frames.jsonl.zst": zstd(lines("zst 1")) + zstd(lines("zst 2")),
        "misnamed.jsonl": gzip.compress(lines("misnamed")),
        "part-0001": lines("no suffix"),
        "windows.jsonl": b"\xef\xbb\xbf" + lines("bom é").replace(b"\n", b"\r\n"),
        "wide.jsonl": lines("utf-16 é").decode().encode("utf-16"),
        "odd.jsonl": b'{"text": "half \\ud83d nul \\u0000 \xe2\x80\xa8"}\n',
        "other.jsonl": b'{"Content": "content"}\n',
        "empty.jsonl": b"",
        ".DS_Store": b"\0\1",
    }
    for name, data in files.items():
        project.write(f"data/{name}", data)
    pq.write_table(pa.table({"contents": ["parquet"]}), "data/table.parquet")
    assert project.run().stages[0].documents_out == 13
    assert set(project.values("SELECT text FROM documents")) == {
        *("plain", "no newline", "gz 1", "gz 2", "zst 1", "zst 2", "misnamed", "no suffix", "bom é", "utf-16 é"),
        *("half \ufffd nul \0 \u2028", "content", "parquet"),
    }
    assert project.values("SELECT origin FROM documents WHERE text IN ('no newline', 'zst 2') ORDER BY 1") == [
        "deep/frames.jsonl.zst:2",
        "plain.jsonl:4",
    ]


def test_bad_records_become_dropped_rows(project):
    bad = [b'{"text": "cut', b"[1]", b'{"title": "x"}', b'{"text": null}', b'{"text": {"a": 1}}', b"[" * 100_000]
    project.write("data/a.jsonl", lines("good") + b"\n".join(bad) + b"\n" + lines("also good"))
    (ingest,) = project.run().stages
    assert (ingest.documents_in, ingest.documents_out) == (8, 2)
    query = "SELECT origin, filter_stage, filter_reason, text[:20] FROM documents WHERE NOT is_valid ORDER BY origin"
    assert project.rows(query) == [
        ("a.jsonl:2", "ingest", "invalid_json", '{"text": "cut'),
        ("a.jsonl:3", "ingest", "invalid_json", "[1]"),
        ("a.jsonl:4", "ingest", "missing_text", ""),
        ("a.jsonl:5", "ingest", "missing_text", ""),
        ("a.jsonl:6", "ingest", "text_not_a_string", ""),
        ("a.jsonl:7", "ingest", "nested_too_deeply", "[" * 20),
    ]
    assert project.values("SELECT metadata FROM documents WHERE origin = 'a.jsonl:6'") == ['{"text":{"a":1}}']


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl.gz", gzip.compress), ("a.jsonl.zst", zstd)])
def test_a_truncated_file_fails_the_run(project, name, pack):
    project.write(f"data/{name}", pack(lines(*map(str, range(1000))))[:-20])
    with pytest.raises(calve.CalveError, match=f"Cannot read .*{name}"):
        project.run()


def test_raw_fields_never_overwrite_reserved_columns(project):
    raw = {"source": "wire", "metadata": {"a": [1]}, "is_valid": False, "license": "?", "score": float("nan")}
    project.records("data/a.jsonl", [{"id": 2**70, "url": "https://example.org/", "text": "t", **raw}])
    project.run()
    (row,) = project.everything()
    assert (row["source"], row["source_id"], row["url"]) == ("docs", str(2**70), "https://example.org/")
    assert (row["is_valid"], row["license"]) == (True, None)
    assert json.loads(row["metadata"]) == raw | {"score": None}


def test_field_mapping(project):
    records = [
        {"title": "A", "body": "one", "meta": {"link": "u", "x": 1}, "date": "2020-01-02", "year": 1990, "pages": 2},
        {"title": "B", "body": "two", "date": "soon", "year": 1990.5, "pages": "3"},
        {"title": "C", "body": "old", "year": 1900},
        {"title": "D", "body": "undated"},
    ]
    project.records("data/a.jsonl", records)
    (ingest,) = project.run(
        source="""fields: {text: "title || ': ' || body", url: meta.link, source_id: "_file || '#' || _key"},
            columns: {decided: CAST(date AS DATE), pages: CAST(pages AS INT)}, where: year >= 1950, license: CC0-1.0"""
    ).stages
    assert project.rows("SELECT text, url, source_id, decided, pages, license, metadata FROM documents ORDER BY 1") == [
        ("A: one", "u", "a.jsonl#1", datetime.date(2020, 1, 2), 2, "CC0-1.0", '{"meta":{"x":1},"year":1990}'),
        ("B: two", None, "a.jsonl#2", None, 3, "CC0-1.0", '{"date":"soon","year":1990.5}'),
    ]
    assert (ingest.documents_in, ingest.dropped) == (4, {"excluded_by_where": 2})
    assert ingest.notes == {"failed casts to decided in docs": 1, NO_ROW + "excluded_by_where": 2}
    assert project.rows("SELECT path, records, excluded FROM source_files") == [("a.jsonl", 4, 2)]


def test_parquet_types_reach_columns_and_metadata(project):
    when = pa.array([1_000_000_001], pa.timestamp("ns"))
    table = {"text": [b"bytes"], "when": when, "also": when, "tags": [["a", "b"]], "blob": [b"\xff"], "id": [7]}
    project.write("data/.keep", "")
    pq.write_table(pa.table(table), "data/a.parquet")
    project.run(source="columns: {made: '\"when\"', tags: tags}")
    assert project.rows("SELECT text, source_id, made, tags, metadata FROM documents") == [
        (
            "bytes",
            "7",
            datetime.datetime(1970, 1, 1, 0, 0, 1),
            ["a", "b"],
            '{"also":"1970-01-01T00:00:01","blob":"/w=="}',
        )
    ]


def test_a_source_without_a_text_field_lists_its_fields(project):
    project.records("data/a.jsonl", [{"headline": "a", "story": "b"}])
    with pytest.raises(calve.UsageError, match="headline, story"):
        project.run()


def test_no_records_publish_nothing(project):
    project.write("data/a.jsonl", "")
    with pytest.raises(calve.CalveError, match="nothing to curate"):
        project.run()


@pytest.mark.slow
def test_inputs_are_sources_and_calves_own_folders_are_not(project):
    project.records("data/2024/a.jsonl", ["a"])
    project.records("data/2025/b.jsonl", ["b"])
    job = project.job()
    project.corpus.run(job, inputs=["data/*/a.*", "data/2025/", "data/2025/b.jsonl"], workers=1)
    assert project.rows("SELECT source, origin FROM documents ORDER BY 1") == [
        ("2025", "b.jsonl:1"),
        ("b.jsonl", "b.jsonl:1"),
        ("data", "2024/a.jsonl:1"),
    ]
    project.corpus.export("out")
    project.corpus.run(job, inputs=".", workers=1)
    assert project.values("SELECT origin FROM documents ORDER BY 1") == [
        "data/2024/a.jsonl:1",
        "data/2025/b.jsonl:1",
        "job.yaml:1",
    ]


def test_one_big_file_makes_many_shards_and_many_tiny_files_few(project, small_shards):
    project.records("data/big.jsonl", numbered(60))
    for n in range(20):
        project.records(f"data/tiny{n}.jsonl", [str(n)])
    project.run()
    counts = dict(project.rows("SELECT origin[:3], count(DISTINCT shard) FROM documents GROUP BY 1"))
    assert counts["big"] >= 5 and counts["tin"] <= 2


def test_inserting_a_line_changes_no_other_id(project):
    project.records("data/a.jsonl", ["a", "b", "a"])
    project.run()
    project.records("data/a.jsonl", ["new", "a", "b", "a"])
    project.run()
    before, after = (set(project.rows("SELECT id, text FROM documents", at)) for at in ("v1", "v2"))
    assert len(before) == 3 and before < after


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=6), max_size=12))
def test_ids_are_uuid5_of_source_file_hash_and_occurrence(batches):
    ids, seen = FileIds("source", "é.jsonl"), []
    for batch in batches:
        keys, expected = [hashlib.sha256(text.encode()).hexdigest() for text in batch], []
        for key in keys:
            expected.append(str(uuid.uuid5(NAMESPACE, "\0".join(["source", "é.jsonl", key, str(seen.count(key))]))))
            seen.append(key)
        with mock.patch.object(identity, "_MOST_RECENT", 7):
            assert ids.assign(keys) == expected
