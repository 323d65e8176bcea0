"""Records that are deferred, pickled and parsed elsewhere are those that one reading gives, in every format."""

import gzip
import io
import json
import pickle
import random
from collections import Counter
from xml.sax.saxutils import escape

import pyarrow as pa
import pytest
from source_files import arrow, delimited, jsonl, parquet, response, tarred, warc_record, zipped, zstd

from calve.transforms.readers import json_document
from calve.transforms.readers.problems import Limits
from calve.transforms.readers.raw import DAMAGED_FILE, Reading, ReadOptions
from calve.transforms.readers.records import file_records

WORDS = ["river", "café", "水", '"', '""', ",", "\t", ";", " ", "\n", "\r\n", "\\", "\\\\", "{", "}", "[", "]", "From "]
HARM = [b'"', b"\n", b"\r", b"\xff", b",", b"\\", b"\0", b'",', b"\n\n", b"[]", b"// remark\n"]


def texts(chance, count=30):
    return ["Some " + "".join(chance.choices(WORDS, k=chance.choice([1, 5, 9, 150]))) for _ in range(count)]


def rows(chance):
    return [{"id": n, "text": text, "more": [{"words": [text[:9]]}]} for n, text in enumerate(texts(chance))]


def harmed(chance, data):
    for _ in range(chance.choice([0, 1, 3])):
        at = chance.randrange(len(data) // 5, len(data) * 4 // 5)
        data = data[:at] + chance.choice(HARM) + data[at + chance.randrange(2) :]
    return data


def a_table(chance):
    separator, end = chance.choice(",;\t|"), chance.choice(["\n", "\r\n"])
    cells = [
        chance.choice([[n, text]] * 9 + [["id", "text"], [n], [], [n, text, 1]]) for n, text in enumerate(texts(chance))
    ]
    data = delimited([["id", "text"], *cells], delimiter=separator, lineterminator=end)
    data = chance.choice([b"", b"A title\n\n"]) + (data.replace(b",", b", ") if chance.random() < 0.3 else data)
    encoding = chance.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "gb18030"])
    return "a.csv", harmed(chance, data) if encoding == "utf-8" else data.decode().encode(encoding), encoding


def an_array(chance):
    deep = json.loads("[" * 20 + "]" * 20)
    items = [chance.choice([row] * 12 + [row["text"], 1, [row], row | {"deep": deep}]) for row in rows(chance)]
    value = chance.choice([items, {"train": rows(chance), "version": 1, "test": rows(chance)}])
    data = json.dumps(value, indent=chance.choice([None, 1]), ensure_ascii=chance.random() < 0.5).encode()
    return "a.json", harmed(chance, data) + chance.choice([b"", b' [{"text": "a"}, {"text": "b"}]']), None


def some_lines(chance):
    return "a.jsonl.zst", zstd(harmed(chance, jsonl(rows(chance)))), None


def a_crawl(chance):
    pages = [response(f"<p>{text}", status=chance.choice([200, 200, 404])) for text in texts(chance)]
    records = [warc_record(page, length=chance.choice([None] * 9 + [20, len(page) + 40])) for page in pages]
    records += [warc_record(text.encode(), "conversion", media_type="text/plain") for text in texts(chance, 5)]
    return "a.warc.gz", harmed(chance, b"".join(gzip.compress(record, mtime=0) for record in records)), None


def a_mailbox(chance):
    letters = [f"From a@b.org Mon Mar  4 09:00:00 2024\nSubject: A\n\n>From {text}\n" for text in texts(chance, 9)]
    return "a.mbox", harmed(chance, "".join(letters).encode()), "utf-8"


def a_wiki(chance):
    site = "<siteinfo><base>https://example.org/w/A</base><namespace key='6'>Datei</namespace></siteinfo>"
    page = "<page><title>A</title><ns>{}</ns><id>7</id><revision><text>[[Datei:a]]{}</text></revision></page>"
    pages = [page.format(chance.choice("001"), escape(text)) for text in texts(chance, 9)]
    return "a.xml", f"<mediawiki>{site}{''.join(pages)}</mediawiki>".encode(), "utf-8"


def an_archive(chance):
    members = {
        f"day=2/{n}.{chance.choice(['txt', 'html', 'svg', 'bak'])}": t.encode() for n, t in enumerate(texts(chance, 9))
    }
    members |= dict(make(chance)[:2] for make in (some_lines, a_crawl)) | {
        "in.zip": zipped({"a.md": "A"}),
        "a.txt": b"",
    }
    return *chance.choice([("a.zip", zipped(members)), ("a.tar.zst", zstd(tarred(members)))]), "utf-8"


def some_columns(chance):
    table = pa.Table.from_pylist(rows(chance) * 10)
    table = table.append_column("kind", table["text"].dictionary_encode())
    table = table.append_column("raw", pa.array([b"a", b"\xff", b"b"] * 100).view(pa.string()))
    return "a.parquet", parquet(table, row_group_size=chance.choice([200, 1000])), None


def some_batches(chance):
    if chance.random() < 0.5:
        return "a.arrow", arrow(rows(chance), pa.ipc.new_stream), None
    out, table = io.BytesIO(), pa.table({"text": pa.array(texts(chance), pa.string_view())})
    with pa.ipc.new_file(out, table.schema) as writer:
        writer.write(table)
    return "a.arrow", out.getvalue(), None


def read(name, data, options, piece_bytes):
    """The records and the notes, and how many of the records were deferred."""
    cutting, notes, records, count = Reading(options, piece_bytes=piece_bytes), Counter(), [], 0
    for record in file_records(io.BytesIO(data), f"day=1/{name}", cutting):
        own = (
            list(pickle.loads(pickle.dumps(record)).parse(Reading(options, notes, consumed=len(data))))
            if record.parse
            else [record]
        )
        records, count = records + own, count + len(own) * bool(record.parse)
    return records, notes + cutting.notes, count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "trials"),
    {
        a_table: 150,
        an_array: 150,
        some_lines: 20,
        a_crawl: 20,
        a_mailbox: 8,
        a_wiki: 5,
        an_archive: 10,
        some_columns: 4,
        some_batches: 6,
    }.items(),
)
def test_the_same_records(make, trials):
    compared = deferred = total = 0
    for seed in range(trials):
        chance = random.Random(seed)
        name, data, encoding = make(chance)
        limits = Limits(record_bytes=chance.choice([300, 1 << 27]) if make is not a_wiki else 1 << 27)
        options = ReadOptions(encoding=encoding, limits=limits)
        whole, notes, _ = read(name, data, options, 0)
        records, own_notes, count = read(name, data, options, chance.choice([40, 300, 2000]))
        if all(record.problem != DAMAGED_FILE for record in records):  # Or else one task reads the file.
            assert (records, own_notes) == (whole, notes), seed
            compared, deferred, total = compared + 1, deferred + count, total + len(records)
    assert compared > trials / 2 and deferred > total / 3


def test_an_array_that_is_longer_than_the_window(monkeypatch):
    monkeypatch.setattr(json_document, "CHUNK_BYTES", 200)
    monkeypatch.setattr(json_document, "_LOOK_AHEAD", 400)
    for seed in range(30):
        data = json.dumps(rows(random.Random(seed)), ensure_ascii=False).encode()
        records, _, count = read("a.json", data, ReadOptions(), 70)
        assert records == read("a.json", data, ReadOptions(), 0)[0] and len(records) == 30 and count


def test_a_dictionary_is_not_spilled_again_for_every_few_rows():
    data = parquet(pa.table({"text": pa.array([f"Text {n}" for n in range(20_000)]).dictionary_encode()}))
    cut = file_records(io.BytesIO(data), "a.parquet", Reading(ReadOptions(), piece_bytes=1000))
    assert sum(record.size for record in cut) < 5 * len(data)


def test_the_cutter_keeps_to_the_limit_on_expansion():
    data, limits = parquet([{"text": "word " * 200}] * 5000), Limits(record_bytes=5000, expansion=2)
    *spilled, last = file_records(io.BytesIO(data), "a.parquet", Reading(ReadOptions(limits=limits), piece_bytes=1000))
    assert "limit expansion" in last.fields["error"] and sum(record.size for record in spilled) < 20_000
