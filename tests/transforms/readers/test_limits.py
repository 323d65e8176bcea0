"""Small files that ask for much memory."""

import io
import json
import signal
import tracemalloc
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from office_files import drawn_pdf
from source_files import ends_by, jsonl, numbers, outcomes, parquet, read

from calve.catalog.errors import CalveError
from calve.transforms.readers import memory_cap
from calve.transforms.readers.problems import BadRecord, Limits

SMALL = {"record_bytes": 4 << 20}


def repeated(value, times):
    return pa.table({"text": pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), [value])})


def as_arrow(table):
    with pa.ipc.new_file(out := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return out.getvalue()


def as_parquet(table):
    pq.write_table(table, out := io.BytesIO(), store_schema=False, dictionary_pagesize_limit=1 << 30)
    return out.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("write", [as_parquet, as_arrow])
@pytest.mark.parametrize(("size", "limit"), [(3 << 20, "record_bytes"), (20_000, "expansion")])
def test_one_value_in_many_rows(write, size, limit):
    last = read(write(repeated("a" * size, 20_000)), expansion=10, **SMALL)[-1]
    assert last.problem == "damaged_file" and limit in last.fields["error"]
    assert outcomes(parquet([{"text": "next"}])) == ["next"]


def test_a_large_row_costs_only_itself():
    rows = [{"text": "one"}, {"text": "a" * 5000}, {"text": "two"}]
    assert outcomes(parquet(rows), record_bytes=1000) == ["one", "record_too_large", "two"]


@pytest.mark.slow
def test_a_pdf_whose_page_unpacks_to_too_much():
    packer = zlib.compressobj(1)
    content = b"".join(packer.compress(b" " * (1 << 20)) for _ in range(400)) + packer.flush()
    data = drawn_pdf([zlib.compress(content).hex().encode()], stream=b"/Filter [/AHx /Fl /Fl]")
    assert outcomes(data, "a.pdf", **SMALL) == ["record_too_large"]


@pytest.mark.slow
@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_every_compression_in_a_zip_streams(method):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.txt", "small")
        archive.writestr("b.txt", b"a" * (100 << 20) if method == zipfile.ZIP_BZIP2 else b"a" * (10 << 20))
    tracemalloc.start()
    found = outcomes(out.getvalue(), **SMALL)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ["small", "record_too_large"] and peak < 60 << 20


@pytest.mark.slow
def test_too_many_values_in_a_record():
    rows = [{"text": "," * 1_100_000}, {"text": "chart", "points": [[]] * 550_000}, {"text": "last"}]
    expected = [rows[0]["text"], "record_too_large", "last"]
    assert outcomes(jsonl(rows), "a.jsonl", **SMALL) == expected
    assert outcomes("text,b\nfirst\n" + "," * 1_100_000 + "x\nlast\n", "a.csv", **SMALL)[1:] == expected[1:]
    rows[1]["points"] *= 4
    assert outcomes(json.dumps(rows), "a.json", record_bytes=16 << 20) == expected


@pytest.mark.slow
def test_a_crash_is_the_files_fault_and_a_kill_is_not():
    with pytest.raises(BadRecord, match="crashed"):
        memory_cap.call_capped(ends_by, b"%d" % signal.SIGSEGV, Limits())
    with pytest.raises(CalveError, match="status -9"):
        memory_cap.call_capped(ends_by, b"%d" % signal.SIGKILL, Limits())


def test_a_file_that_is_left_half_read_does_not_show_in_the_next():
    first = memory_cap.read_capped(numbers, io.BytesIO(b"123"), Limits())
    assert next(first) == 1
    assert list(memory_cap.read_capped(numbers, io.BytesIO(b"45"), Limits())) == [4, 5]
    first.close()
    assert list(memory_cap.read_capped(numbers, io.BytesIO(b"67"), Limits())) == [6, 7]
