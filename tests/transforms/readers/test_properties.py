"""Whatever is written is read back, and whatever damage is done is told."""

import bz2
import csv
import gzip
import json
import lzma
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from source_files import (
    arrow,
    delimited,
    jsonl,
    outcomes,
    parquet,
    read,
    response,
    tarred,
    warc_record,
    zipped,
    zstd,
)

from calve.transforms.readers import json_document, json_lines
from calve.transforms.readers.raw import Reading, ReadOptions

texts = st.lists(
    st.text(st.sampled_from('ab é中😀"\\,;\t\n\r{}[]:\u2028'), max_size=30).map("x{}".format), min_size=1, max_size=8
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
packers = st.sampled_from([gzip.compress, zstd, bz2.compress, lzma.compress])
archivers = st.sampled_from([zipped, tarred])


def rows(texts):
    return [{"id": n, "text": text} for n, text in enumerate(texts)]


WRITERS = {
    "a.jsonl": lambda texts: jsonl(rows(texts)),
    "a.json": lambda texts: json.dumps(rows(texts), ensure_ascii=False, indent=1).encode(),
    "keyed.json": lambda texts: json.dumps({f"k{row['id']}": row for row in rows(texts)}).encode(),
    "a.csv": lambda texts: delimited([("id", "text"), *enumerate(texts)]),
    "semicolons.csv": lambda texts: delimited(
        [("id", "text"), *enumerate(texts)], delimiter=";", quoting=csv.QUOTE_ALL
    ),
    "a.tsv": lambda texts: delimited([("text", "id"), *((text, 1) for text in texts)], delimiter="\t"),
    "a.parquet": lambda texts: parquet(rows(texts), row_group_size=3),
    "a.arrow": lambda texts: arrow(rows(texts)),
    "a.warc": lambda texts: b"".join(warc_record(response(text, media_type="text/plain")) for text in texts),
}
names = st.sampled_from(list(WRITERS))


@given(texts, names, st.lists(packers, max_size=1), st.lists(archivers, max_size=2))
def test_texts_come_back_exactly(texts, name, packers, archivers):
    data = WRITERS[name](texts)
    for pack in packers:
        data = pack(data)
    for archive in archivers:
        data, name = archive({name: data}), "archive"
    assert outcomes(data, name) == texts


@pytest.mark.slow
@given(st.lists(st.tuples(st.text(max_size=300), values), max_size=8), st.sampled_from([None, 2]), st.booleans())
def test_a_json_array_reads_alike_through_a_small_window(items, indent, is_ascii):
    records = [{"text": text, "more": more} for text, more in items]
    data = json.dumps(records, indent=indent, ensure_ascii=is_ascii)
    with mock.patch.multiple(json_document, CHUNK_BYTES=7, _LOOK_AHEAD=16):
        assert [record.fields for record in read(data, "a.json")] == records


@given(texts, names, packers | archivers.map(lambda archive: lambda data: archive({"a.jsonl": data})), st.data())
def test_a_packed_file_that_is_cut_short_is_never_taken_for_whole(texts, name, pack, data):
    whole = pack(WRITERS[name](texts))
    is_tar = whole[257:262] == b"ustar"
    cut = data.draw(st.integers(265, len(whole.rstrip(b"\0"))) if is_tar else st.integers(10, len(whole) - 1))
    assert outcomes(whole[:cut], name)[-1] == "damaged_file"


ODD_VALUES = [
    *rb"-0 -0.0 1E400 -1e-400 0.1 1.7976931348623157e308 5e-324 9007199254740993.0 18446744073709551616".split(),
    *rb'01 1. .5 NaN -Infinity true null tru [] {} [1,] {"a":1,"b":2,"a":3}'.split(),
    *rb'"\ud83d\ude00" "\ud83d" "\ude00x" "\u0000\/\b"'.split(),
    *(sign + b"9" * digits for sign in (b"", b"-") for digits in (19, 4300, 4301)),
    *(b"[" * depth + b"]" * depth for depth in (99, 100, 300)),
    *(b'"%s"' % raw for raw in (b"\t", b"\x7f", b"\xff", b"\xed\xa0\xbd", b"\xc0\x80", b"\\x", "é\uffff".encode())),
    b"0." + b"3" * 5000,
]
odd_lines = st.tuples(
    st.sampled_from([b"", b" ", b"\xef\xbb\xbf", b"\x0c"]),
    st.sampled_from(ODD_VALUES) | (values | st.floats()).map(lambda value: json.dumps(value).encode()),
    st.sampled_from([b"", b"\r", b",", b" {}"]),
).map(lambda parts: b'%s{"text": "x", "odd": %s}%s\n' % parts)


@settings(max_examples=30)
@given(st.lists(odd_lines, max_size=20))
def test_the_fast_parser_reads_json_as_the_standard_library_does(lines):
    data = b"".join([*(b'{"text": "x", "odd": %s}\n' % value for value in ODD_VALUES), *lines])

    def records():
        found = json_lines.json_lines_records(iter([data]), Reading(ReadOptions()))
        return [(record.key, record.problem, repr(record.fields)) for record in found]

    fast = records()
    with mock.patch.object(json_lines, "from_json", side_effect=ValueError):
        assert fast == records()
