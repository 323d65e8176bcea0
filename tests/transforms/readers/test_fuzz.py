"""A slice of tests/support/fuzz.py, and files of the kinds that it has found."""

import json
import os
import subprocess
import sys
import textwrap
from collections import Counter

import pytest
from fuzz import fuzz
from fuzzing.mutations import built
from fuzzing.seeds import seeds
from fuzzing.watching import LOG
from helpers import ROOT
from office_files import IMAGE, drawn_pdf, paragraph, placed, written_docx, zipped
from source_files import jsonl, outcomes, parquet, read, response, warc_record

from calve.catalog.errors import Place, UsageError
from calve.transforms.readers.cells import decoded
from calve.transforms.readers.lookups import read_list, read_lookup
from calve.transforms.readers.mapping import FieldMapping, map_records

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the caps")


@needs_linux
def test_changed_files_give_rows_or_reasons():
    found = fuzz(400, only="^(?!.*real/)", seconds=120)
    assert not found["failed"] and not found["hidden"]
    assert all(len(found["passed"][outcome]) > 10 for outcome in ("rows", "bad records", "clear error"))


@needs_linux
def test_the_fuzzer_notices(tmp_path):
    script = """
        from contextlib import suppress
        from fuzzing.watching import BadRecord, Noted, watched

        hiding = "try: [][0]\\nexcept IndexError: BadRecord('damaged', '')"
        for code, seconds in [("{}[0]", 60), ("bytearray(2 << 30)", 60), (hiding, 60), ("while True: pass", 0.05)]:
            with suppress(Noted), watched(seconds):
                exec(code, {"__name__": "calve.reader", "BadRecord": BadRecord})
    """
    environment = os.environ | {LOG: str(tmp_path / "log"), "PYTHONPATH": str(ROOT / "tests" / "support")}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], env=environment, check=True)
    notes = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert [(kind, what.partition(" at ")[0]) for kind, what in notes] == [
        ("failed", "KeyError"),
        ("failed", "MemoryError"),
        ("hidden", "IndexError"),
        ("failed", "over the cap on time"),
    ]


@pytest.fixture(scope="module")
def changed():
    """Gives one of the fuzzer's sound files with a change in one part, or with a new part."""
    sound = seeds()

    def change(name, part, old, new):
        file = sound["source", name]
        assert old is None or old in file.parts[part]
        data = new if old is None else file.parts[part].replace(old, new)
        return built(file._replace(parts=file.parts | {part: data}))

    return change


def errors(data, name):
    return [(record.problem, record.fields.get("error")) for record in read(data, name)]


def test_a_page_that_is_cut_off_at_a_meta_tag(changed):
    page = "<p>Café</p><META"
    assert outcomes(page, "a.html") == outcomes(warc_record(response(page)), "a.warc") == [page]
    assert outcomes(changed("a.epub", "b/1.xhtml", None, page.encode()), "a.epub") == ["Café"]


@pytest.mark.parametrize("encoding", [b"gbk", b"unknown", b"idna"])
def test_xml_in_an_encoding_that_its_parser_lacks(changed, encoding):
    assert outcomes(changed("wiki.xml", 0, b"utf-8", encoding), "a.xml") == ["damaged_file"]
    assert outcomes(changed("a.epub", "META-INF/container.xml", b"utf-8", encoding), "a.epub") == ["damaged_epub"]


def test_a_zip_member_without_a_name():
    assert outcomes(zipped({"": "One", "b.txt": "Two"}), "a.zip") == ["One", "Two"]


def test_damage_is_told_in_words(changed):
    assert errors(changed("a.epub", "b/a.opf", b'idref="1"', b'idref="2"'), "a.epub") == [
        ("damaged_epub", "its spine has a chapter that its manifest does not describe")
    ]
    assert errors('{"cells": [{"cell_type": "code", "outputs": [1]}]}', "a.ipynb") == [
        ("damaged_notebook", "its field 'outputs' holds the wrong kind of value")
    ]
    ((_, error),) = errors(changed("a.xlsx", "xl/worksheets/a.xml", b"<v>1<", b"<v>x<"), "a.xlsx")
    assert error.endswith("it is damaged: a count or a position is no whole number")
    assert outcomes(f"<article><body>{'<p>' * 900}a{'</p>' * 900}</body></article>", "a.nxml") == ["nested_too_deeply"]


def test_what_is_only_odd_is_read(changed):
    assert outcomes('{"cells": [{"cell_type": "code", "source": "a", "outputs": null}]}', "a.ipynb") == ["```\na\n```"]
    stray = "<w:p><w:r><w:rPr><w:sdt/><w:tc/></w:rPr><w:t>One</w:t></w:r></w:p>"
    assert outcomes(written_docx(stray + paragraph("Two")), "a.docx") == ["One\n\nTwo"]
    assert "In 1987[4]" in outcomes(changed("a.epub", "b/a.opf", b"<itemref", b"<item/><itemref"), "a.epub")[0]


@pytest.mark.parametrize("labels", [5, [["A"], ["B"]]])
def test_options_whose_labels_are_no_texts(labels):
    record = {"question": "Q", "choices": {"text": ["a", "b"], "label": labels}, "answer": "A"}
    (row,) = map_records(read(jsonl([record]), "a.jsonl"), FieldMapping(), Counter())
    assert row["filter_reason"] == "invalid_chat"


def test_lookups_with_values_that_are_no_texts(project):
    with pytest.raises(UsageError, match="'domain' should have one text or number in each row"):
        read_list(project.write("a.json", '[{"domain": ["example.org"]}]'))
    languages = [{"language": "fr", "script": "Latn", "min_score": 1, "stop_words": ["le"]}]
    with pytest.raises(UsageError, match="'stop_words' should have one text"):
        read_lookup(project.write("a.jsonl", jsonl(languages)), Place("job.yaml"))
    not_utf8 = parquet([{"name": "qqq"}], compression="none", write_statistics=False).replace(b"qqq", b"\xff" * 3)
    with pytest.raises(UsageError, match="Cannot read"):
        read_lookup(project.write("a.parquet", not_utf8), Place("job.yaml"))


# Each of those that follow takes many times as long if its work grows with the square of its size.


def test_marks_that_open_and_never_close(changed):
    assert outcomes(f"WEBVTT\n\n00:01.000 --> 00:02.000\n{'<v.' * 100_000}", "a.vtt") == ["<v." * 100_000]
    assert outcomes(f"<article><body><tex-math>{'%' * 300_000}</tex-math></body></article>", "a.nxml") == [
        f"${'%' * 300_000}$"
    ]
    assert decoded(cell := "[" + "\\'" * 100_000) == cell
    for opening in (b"/* ", b"@", b"a"):
        sheet = b"p {display: none}" + opening * 300_000
        (text,) = outcomes(changed("a.epub", "b/a.css", None, sheet), "a.epub")
        assert "if a:" in text and "1987" not in text


@pytest.mark.slow
def test_a_chapter_with_many_styled_words(changed):
    page = b"<style>b {vertical-align: super}</style>" * 500 + b"10<b>6</b> " * 15_000
    assert outcomes(changed("a.epub", "b/1.xhtml", None, page), "a.epub") == [("10⁶ " * 15_000).strip()]


@pytest.mark.slow
def test_a_chapter_that_is_nested_deeply(changed):
    page = b"<style>b {vertical-align: super}</style>10<b>6</b>" + b"<div>" * 100_000 + b"End"
    assert outcomes(changed("a.epub", "b/1.xhtml", None, page), "a.epub") == ["10⁶\nEnd"]


@pytest.mark.slow
def test_mail_with_very_long_headers():
    to = "a@example.org, " * 50_000 + "b@example.org"
    (record,) = read(f"To: {to}\nContent-Type: text/html{'; a=b' * 100_000}\n\n<p>Hi.", "a.eml")
    assert (record.fields["text"], record.fields["to"]) == ("Hi.", to)


@pytest.mark.slow
def test_an_arc_header_without_an_end():
    assert outcomes(b"filedesc://a.arc" + b" 20240304090000" * 17_000, "a.arc") == ["damaged_file"]


@pytest.mark.slow
def test_a_warc_record_that_swallows_many():
    last = warc_record(b"a" * (60 << 20), "metadata")
    data = warc_record(b"a", length=100 << 20) + warc_record(b"a", "request") * 5000 + last
    assert Counter(outcomes(data, "a.warc")) == {"damaged_warc_record": 1, "warc_request": 5000, "warc_metadata": 1}


@pytest.mark.slow
def test_a_page_that_is_painted_over_thousands_of_times():
    covered = placed("Brennholt", 100, 100) + b"99 688 60 14 re f "
    assert outcomes(drawn_pdf([IMAGE * 10_000 + covered + placed("Ask", 72, 200)]), "a.pdf") == ["Ask"]


@pytest.mark.slow
def test_rtf_with_many_edges_of_cells():
    assert outcomes(rb"{\rtf1\trowd" + rb"\cellx9" * 20_000 + rb" a\cell\row" * 1000 + b"}", "a.rtf") == [
        "\n".join("a" * 1000)
    ]


@pytest.mark.slow
def test_many_bad_items_late_in_an_array():
    data = b'[{"text": "' + b"a" * (4 << 20) + b'"}' + b",x" * 20_000 + b"]"
    assert Counter(record.problem for record in read(data, "a.json")) == {None: 1, "invalid_json": 20_000}


@pytest.mark.slow
def test_a_lookup_with_many_columns(project):
    header = "language,script,min_score,stop_words" + ",a," * 8000
    assert read_lookup(project.write("a.csv", f"{header}\nfr,Latn,1,le\n"), Place("job.yaml")).num_columns == 8004
    with pytest.raises(UsageError, match="has 20,001 columns"):
        read_lookup(project.write("b.csv", "a," * 20_000 + "b\n"), Place("job.yaml"))


def test_every_line_of_a_csv_opens_a_quote():
    data = b"id,text\n" + b"1,Sound.\n" * 50 + b'x","y\n' * 20_000 + b'2,"Two\nlines."\n3,Last.\n'
    found = outcomes(data, "a.csv")
    assert len(found) == 20_052 and found[-2:] == ["Two\nlines.", "Last."]
