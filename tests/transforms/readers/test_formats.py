"""Each format, as people save it."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from source_files import arrow, jsonl, outcomes, parquet, read, tarred, workbook, zipped, zstd

from calve.transforms.readers import compressed

ROWS = [{"text": "one é"}, {"text": "two"}]
TEXTS = ["one é", "two"]
ARRAY = json.dumps(ROWS, ensure_ascii=False, indent=2)
TABLE = "id,text\n1,one é\n2,two\n"


@pytest.mark.parametrize(
    "data",
    [
        jsonl(ROWS),
        ARRAY.encode(),
        TABLE.encode(),
        parquet(ROWS),
        arrow(ROWS),
        arrow(ROWS, pa.ipc.new_stream),
        workbook(Sheet=[["text"], ["one é"], ["two"]]),
    ],
    ids=["jsonl", "json", "csv", "parquet", "arrow", "arrow-stream", "xlsx"],
)
@pytest.mark.parametrize(
    "pack",
    [
        bytes,
        gzip.compress,
        zstd,
        bz2.compress,
        lzma.compress,
        lambda d: zipped({"a": d}),
        lambda d: zstd(tarred({"a": d})),
    ],
    ids=["plain", "gz", "zst", "bz2", "xz", "zip", "tar.zst"],
)
def test_content_tells_format_and_packing(data, pack):
    assert outcomes(pack(data)) == TEXTS


@pytest.mark.parametrize(("name", "text"), [("a.jsonl", jsonl(ROWS).decode()), ("a.json", ARRAY), ("A.CSV", TABLE)])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\n\n"])
def test_encodings_and_line_ends(name, text, encoding, line_end):
    assert outcomes(text.replace("\n", line_end).encode(encoding), name) == TEXTS


def test_a_given_encoding_wins_over_detection():
    assert outcomes("text\nПривет\n".encode("koi8-r"), "a.csv", encoding="koi8-r") == ["Привет"]
    assert outcomes("<p>Привет".encode("koi8-r"), "a.html", encoding="koi8-r") == ["<p>Привет"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Le café est très bon à Noël, n\u2019est-ce pas?"),
        ("cp1251", "Добрый день, сегодня паром не ходит из-за тумана."),
        ("shift_jis", "今日は霧のため、渡し船は運航しません。"),
    ],
)
def test_older_encodings(encoding, text):
    plain = "The ferry runs. " * (20_000 if encoding == "cp1252" else 1)
    assert outcomes(f"{plain}{text}".encode(encoding), "a.txt") == [plain + text]
    assert outcomes(f"text\n{plain}\n{text}\n".encode(encoding), "a.csv") == [plain, text]
    line = json.dumps({"text": text}, ensure_ascii=False).encode(encoding)
    assert (outcomes(line, "a.jsonl"), outcomes(line, "a.jsonl", encoding=encoding)) == (["invalid_utf8"], [text])


def test_a_damaged_byte_costs_one_json_record():
    data = '{"text": "добрый день '.encode() + b'\xff"}\n' + jsonl(ROWS)
    assert outcomes(data, "a.jsonl") == ["invalid_utf8", *TEXTS]


@pytest.mark.parametrize("pack", [gzip.compress, zstd, bz2.compress, lzma.compress])
def test_several_members_or_frames(pack):
    assert outcomes(pack(jsonl(ROWS)[:9]) + pack(b"") + pack(jsonl(ROWS)[9:])) == TEXTS


def test_zstd_with_a_long_window():
    packer = compressed.zstd.ZstdCompressor(options={compressed.zstd.CompressionParameter.window_log: 30})
    assert outcomes(packer.compress(jsonl(ROWS)) + packer.flush()) == TEXTS


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        ARRAY,
        ARRAY.replace("}\n]", "},\n]"),
        f"```json\n{ARRAY}\n```",
        f"// exported today\n{jsonl(ROWS).decode()}",
        jsonl(ROWS).decode().replace("}", "},"),
        "[\n" + jsonl(ROWS).decode().replace("}", "},", 1) + "]",
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps(TEXTS),
        json.dumps({"version": 1, "about": {"by": "x"}, "data": ROWS}, indent=1),
        json.dumps({"train": ROWS[:1], "test": ROWS[1:]}, indent=1),
    ],
)
def test_json_layouts(name, text):
    assert outcomes(text, name) == TEXTS


def test_an_object_of_records_names_them_by_its_keys():
    records = read(json.dumps({"a": ROWS[0], "text": ROWS[1], "c": None, "d": ROWS[0]}), "a.json")
    assert [(record.name, record.problem) for record in records] == [
        ("a", None),
        ("text", None),
        ("c", "invalid_json"),
        ("d", None),
    ]


def test_one_record_with_lists_is_not_a_wrapper():
    assert outcomes(json.dumps({"spans": [{"at": 1}, {"at": 2}], "text": "whole"}), "a.json") == ["whole"]


def test_a_bad_item_of_an_array_does_not_end_it():
    text = '[{"text": "one é"}, {"text": oops, "a": "]"}, 7, ' + "[" * 5000 + "]" * 5000 + ', {"text": "two"}]'
    assert outcomes(text, "a.json") == ["one é", "invalid_json", "invalid_json", "nested_too_deeply", "two"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_a_50_mb_record(name):
    text = "wörd " * 10_000_000
    rows = [ROWS[0], {"text": text}, ROWS[1]]
    data = {"a.jsonl": jsonl, "a.json": lambda _: json.dumps(rows, ensure_ascii=False)}.get(name)
    assert outcomes(data(rows) if data else f"text\none é\n{text}\ntwo\n", name) == ["one é", text, "two"]


@pytest.mark.parametrize(
    "text",
    [
        "id;text\n1;one é\n2;two\n",
        "id\ttext\n1\tone é\n2\ttwo\n",
        "sep=|\nid|text\n1|one é\n2|two\n",
        'id, text\n1, "one é"\n2, two\n',
        "id,text,\n1,one é,\n,,\n2,two,\n",
        "Reviews, 2020\nExported by;someone\n\nid;text;stars\n1;one é;5\nid;text;stars\n2;two\n",
        "Reviews,,\n,,\nid, text ,stars\n1,one é,5\n2,two,3",
        "text\none é\ntwo\n",
    ],
)
def test_csv_dialects(text):
    assert outcomes(text, "a.csv") == TEXTS


def test_a_csv_from_a_markdown_code_block():
    assert outcomes(f"```csv\n{TABLE}```\n", "a.csv") == TEXTS


def test_csv_cells():
    (record,) = read('"",Text,n,n\n0,"a, ""b""\r\nc\0",,007\n', "a.csv")
    assert record.fields == {"column_1": "0", "Text": 'a, "b"\r\nc\0', "n": None, "n_4": "007"}
    assert outcomes("text\nwith, commas\nand, more\n", "a.csv") == ["with, commas", "and, more"]
    assert outcomes('id\ttext\n1\t"Hi," she said\n2\t"open\n3\tx\n', "a.tsv") == ['"Hi," she said', '"open', "x"]


def test_a_bad_csv_row_costs_only_itself():
    records = read('id,text\n1,"open\n2,two\n3,too,many\n4,"four\nlines"\n5,five\n', "a.csv")
    assert [(record.key, record.problem, record.fields["text"]) for record in records] == [
        ("2", "invalid_csv", '1,"open'),
        ("3", None, "two"),
        ("4", "invalid_csv", "3,too,many"),
        ("5", None, "four\nlines"),
        ("7", None, "five"),
    ]


def test_spreadsheets():
    day = datetime.date(2020, 1, 2)
    data = workbook(
        Notes=[["About", "this"], ["a", "b"]], Empty=[], Data=[["Title"], [], ["ID", "Text", "On"], [12, "x", day]]
    )
    assert [(record.key, record.problem, record.fields) for record in read(data, "a.xlsx")] == [
        ("Notes!2", "sheet_without_text", {}),
        ("Data!4", None, {"ID": 12, "Text": "x", "On": day}),
    ]


def test_a_parquet_row_that_python_cannot_hold_costs_only_itself():
    texts = pa.array([b"one", b"\xff", b"two"]).view(pa.string())
    assert outcomes(parquet(pa.table({"text": texts}))) == ["one", "invalid_utf8", "two"]


@pytest.mark.heavy
def test_more_than_2_gib_of_text_in_a_parquet_column(tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 2200, pa.int32()), ["x" * 2**20])
    pq.write_table(
        pa.table({"text": column}), tmp_path / "a.parquet", store_schema=False, dictionary_pagesize_limit=2**22
    )
    code = """if True:
        import pathlib
        from calve.transforms.readers.records import read_records
        from calve.transforms.readers.raw import Limits, ReadOptions
        records = read_records(pathlib.Path("a.parquet"), ReadOptions(limits=Limits(expansion=10**6)))
        print(sum(len(record.fields["text"]) for record in records))"""
    assert int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) == 2200 * 2**20


@pytest.mark.parametrize(
    ("name", "data", "text_format"),
    [
        ("a.txt", "Plain, with a comma.\n", "text"),
        ("a.txt", '{"quoted": words} start this note', "text"),
        ("notes", "No suffix.", "text"),
        ("a.md", "# Title\n", "markdown"),
        ("a.tex", "\\section{A}", "latex"),
        ("paper", "\\documentclass{article}", "latex"),
        ("a.PY", "def f():\n    pass\n", "code"),
        ("Makefile", "all:\n", "code"),
        ("a.htm", "<p>Fragment", "html"),
        ("a.txt", "<!DOCTYPE html><p>Page", "html"),
    ],
)
def test_whole_files(name, data, text_format):
    (record,) = read(gzip.compress(data.encode()), f"folder/{name}.gz")
    assert (record.fields, record.text_format, record.name) == ({"text": data}, text_format, f"folder/{name}.gz")


def test_a_given_format_wins_over_the_name():
    assert outcomes(jsonl(ROWS), "a.jsonl", format="text") == [jsonl(ROWS).decode()]
    assert outcomes("text\nx\n", "a.dat", format="csv") == ["x"]


def test_files_that_are_no_documents():
    assert outcomes(b"\x89PNG\r\n\x1a\n" + bytes(100), "a.png") == ["unsupported_file"]
    assert outcomes(b"\x89PNG\r\n\x1a\n" + bytes(100), "a.png", format="code") == ["unsupported_file"]
    assert outcomes(zipped({"[Content_Types].xml": b"<a/>"}), "a.pptx") == ["unsupported_file"]
    assert outcomes(b"", "a.parquet") == outcomes(gzip.compress(b""), "a.txt.gz") == []


def test_archives_name_their_members_and_leave_out_strays():
    inner = tarred({"./b/é.txt": b"deep", "../../up.txt": b"up", "._é.txt": b"\0\5"})
    data = zipped({"a.jsonl": jsonl(ROWS), "__MACOSX/a": b"x", "x/.DS_Store": b"x", "in.tgz": gzip.compress(inner)})
    assert [f"{record.path}:{record.key}" for record in read(data, "all.zip")] == [
        "all.zip/a.jsonl:1",
        "all.zip/a.jsonl:2",
        "all.zip/in.tgz/b/é.txt:1",
        "all.zip/in.tgz/../../up.txt:1",
    ]


def test_limits():
    long = [ROWS[0], {"text": "x" * 3000}, ROWS[1]]
    assert outcomes(jsonl(long), "a.jsonl", record_bytes=1000) == ["one é", "record_too_large", "two"]
    assert outcomes("text\none é\n" + "x" * 3000 + "\ntwo", "a.csv", record_bytes=1000)[1:] == [
        "record_too_large",
        "two",
    ]
    assert outcomes("x" * 3000, "a.txt", record_bytes=1000) == ["record_too_large"]
    assert outcomes('{"text": "a", "b": [[1]]}\n{"text": "b", "b": [1]}', nesting=2) == ["nested_too_deeply", "b"]
    nested = zipped({"a.zip": zipped({"a.txt": b"deep"})})
    assert outcomes(nested, archive_depth=2) == ["deep"]
    assert "archive_depth: 1" in read(nested, archive_depth=1)[0].fields["error"]


@pytest.mark.parametrize("pack", [gzip.compress, zstd, lambda data: zipped({"a.jsonl": data, "b.jsonl": data})])
def test_a_bomb_is_refused_early(pack):
    (record,) = read(pack(b"x" * 20_000_000), "a.jsonl", record_bytes=1 << 19, expansion=10)
    assert record.problem == "damaged_file" and "expansion: 10" in record.fields["error"]


@pytest.mark.slow
def test_one_far_off_cell_does_not_take_all_memory():
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1000000"] = "text", "far"
    book.save(out)
    assert outcomes(out.getvalue(), "a.xlsx") == ["damaged_file"]
    del book.active["XFD1000000"]
    book.active["ZZ100000"] = "nearer"
    book.save(out := io.BytesIO())
    assert "record_bytes allows" in read(out.getvalue(), "a.xlsx")[0].fields["error"]


def test_json_lines_need_no_other_reader():
    code = "import sys, calve.jobs.tasks.chain, calve.jobs.tasks.ingest; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "resiliparse", "w3lib", "pypdfium2", "calve.transforms.readers.memory_cap"} & set(loaded)
