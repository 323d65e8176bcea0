"""Every file of the real data ingests, with the counts that other readers find."""

import io
import json
import re

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from warcio.archiveiterator import ArchiveIterator


def independent_count(path):
    """Records, and documents among them."""
    name = path.name.removesuffix(".gz").removesuffix(".zst")
    if name.endswith(".parquet"):
        return [pq.read_metadata(path).num_rows] * 2
    data = pa.input_stream(path).read()
    if name.endswith(".warc.txt"):  # Its lengths are wrong, so WARC libraries cannot read it.
        return [data.count(b"WARC/1.0\n"), data.count(b"WARC-Type: conversion")]
    if re.search(r"\.(warc|wet|wat|arc)$", name):
        verdicts = list(map(is_document, ArchiveIterator(io.BytesIO(data), arc2warc=True)))
        return [len(verdicts), sum(verdicts)]
    if name.endswith(".csv"):
        options = pyarrow.csv.ParseOptions(newlines_in_values=True)
        return [pyarrow.csv.read_csv(path, parse_options=options).num_rows] * 2
    if name.endswith((".json", ".jsonl")):
        try:
            return [len(json.loads(data))] * 2
        except ValueError:
            return [len(list(map(json.loads, data.splitlines())))] * 2
    return [1, 1]


def is_document(record):
    headers = record.http_headers or record.rec_headers
    is_text = headers.get_header("Content-Type", "").startswith(("text/html", "text/plain"))
    is_log = (record.rec_headers.get_header("WARC-Target-URI") or "").startswith("metadata:")
    return record.rec_type in ("response", "resource", "conversion") and is_text and not is_log


def test_counts_agree_with_independent_readers(project, real_data):
    folders = [real_data / name for name in ("web", "html", "formats", "domains")]
    project.corpus.run(project.job(), inputs=folders, workers=2)
    files = [(folder, path) for folder in folders for path in folder.rglob("*") if path.is_file()]
    expected = {(folder.name, str(path.relative_to(folder))): independent_count(path) for folder, path in files}
    query = """SELECT source, path, records, count(id) FROM source_files LEFT JOIN (
        SELECT id, source, regexp_replace(origin, ':[^:]*$', '') AS path FROM documents WHERE is_valid AND text <> ''
    ) USING (source, path) GROUP BY ALL"""
    assert {(source, path): counts for source, path, *counts in project.rows(query)} == expected
