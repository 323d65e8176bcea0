import textwrap

import pytest
from helpers import ROOT, prose
from office_files import IMAGE, body, drawn_pdf, encrypted_pdf, pdf_bytes, placed
from services import program

from calve.transforms.readers.docx import docx_text
from calve.transforms.readers.pdf import pdf_text
from calve.transforms.readers.problems import BadRecord, Limits

PAGES = [textwrap.wrap(prose(n, 20), 80) for n in range(5)]


def text_of(contents, **options):
    return pdf_text(drawn_pdf(contents, **options), Limits()).text


def words(pages):
    return [word for lines in pages for line in lines for word in line.split()]


def reason(data, **limits):
    with pytest.raises(BadRecord) as caught:
        pdf_text(data, Limits(**limits))
    return caught.value.reason


def test_lines_and_paragraphs():
    lines = ["A café’s lease is for one under-", "standing year.", "", "It may be renewed."]
    assert pdf_text(pdf_bytes([lines]), Limits()).text == "\n".join(lines)


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize(
    "furniture",
    [
        lambda n: placed("Acme lease", 72, 40) + placed(f"Page {n} of 9", 280, 750),
        lambda n: placed(f"- {n + 16} -", 300, 750),
        lambda n: placed(["i", "ii", "iii", "iv", "v"][n - 1], 300, 750),
        lambda n: placed(f"Acme lease {n}" if n % 2 else f"{n} The parties", 72, 40),
        lambda n: placed("Acme", 72, 30) + placed("Confidential", 72, 44) + placed(f"ACME-{n + 700:06}", 480, 750),
        lambda n: placed(f"Lease, {n}", 72, 40) if n > 1 else b"",
    ],
)
def test_headers_and_page_numbers_are_left_out(furniture, count):
    contents = [furniture(n) + body(lines) for n, lines in enumerate(PAGES[:count], 1)]
    assert text_of(contents).split() == words(PAGES[:count])


@pytest.mark.parametrize("top", ["Article {}", "{}. Payment", "Chapter {}", "COUNT {}", "Finding {}", "§ {}", "{}."])
def test_headings_that_keep_step_with_the_pages_stay(top):
    pages = [[top.format(n), "", *lines] for n, lines in enumerate(PAGES, 1)]
    assert text_of(list(map(body, pages))).split() == words(pages)


@pytest.mark.parametrize(
    ("says", "y", "size"),
    [
        (["The motion is DENIED.", "The motion is GRANTED.", "The motion is DENIED."], 700, 11),
        (["IT IS SO ORDERED."] * 3, 730, 11),
        (["/s/ Ann Cole, Judge"] * 2, 700, 11),
        (["Rent due: $1,500"] * 3, 700, 11),
        (["$500", "$501"], 700, 11),
        (["1 Id.", "2 Id.", "3 Id.", "4 Id."], 730, 8),
        (["1 Id. at 7", "2 Id. at 9", "3 Id. at 2"], 716, 8),
        (["IN THE SUPREME COURT"] * 3, 84, 11),
        (["The jury finds:"] * 3, 67, 11),
        (["I", "II", "III"], 84, 11),
        (["", "We reverse."], 70, 9),
    ],
)
def test_what_an_author_says_in_one_place_on_each_page_stays(says, y, size):
    pages = list(zip(says, PAGES, strict=False))
    contents = [placed(said, 72, y, size) + body(lines, y=120) + placed("Acme, Inc.", 72, 762) for said, lines in pages]
    assert text_of(contents).split() == words([said, *lines] if y < 120 else [*lines, said] for said, lines in pages)


@pytest.mark.parametrize(
    "furniture",
    [
        lambda n: placed("AMES v. BOYD", 72, 110) + placed(str(n), 500, 110),
        lambda n: placed("Opinion of the Court", 250, 110, 9) + placed(str(n), 300, 690),
        lambda n: placed("Acme, Inc.", 72, 67) + placed("Execution copy", 72, 81) + placed(f"Lease, Page {n}", 72, 700),
    ],
)
def test_furniture_within_wide_margins_is_left_out(furniture):
    assert text_of([furniture(n) + body(lines, y=150) for n, lines in enumerate(PAGES, 1)]).split() == words(PAGES)


def test_footnotes_stay():
    notes = [f"{n} {prose(n + 9, 1)}" for n in range(1, 6)]
    contents = [body(lines) + placed(note, 72, 720, 8) for lines, note in zip(PAGES, notes, strict=True)]
    assert text_of(contents).split() == words([*lines, note] for lines, note in zip(PAGES, notes, strict=True))


def test_copies_of_one_page_are_not_furniture():
    assert text_of([body(PAGES[0])] * 3).split() == words([PAGES[0]] * 3)


def test_one_page_keeps_its_title_unless_the_pdf_calls_it_an_artifact():
    title, rest = placed("Acme lease", 72, 50), body(PAGES[0])
    assert text_of([title + rest + placed("1", 300, 750)]).split() == ["Acme", "lease", *words(PAGES[:1])]
    assert text_of([b"/Artifact BMC %s EMC %s" % (title, rest)]).split() == words(PAGES[:1])
    assert text_of([b"/Artifact BMC %s EMC" % rest]).split() == words(PAGES[:1])


def test_reading_order():
    left, right = (textwrap.wrap(prose(n), 35) for n in (1, 2))
    assert text_of([body(left) + body(right, x=320)]).split() == words([left, right])
    assert text_of([body(PAGES[1], y=450) + body(PAGES[0])]).split() == words(PAGES[:2])


def test_a_turned_page():
    contents = [b"0 1 -1 0 792 0 cm " + placed("Acme lease", 72, 40) + body(lines) for lines in PAGES]
    assert text_of(contents, page=b"/MediaBox [0 0 792 612] /Rotate 90").split() == words(PAGES)


@pytest.mark.parametrize(("units", "expected"), [(b"D83DDE00", "😀"), (b"D83D", "\ufffd"), (b"00660069", "fi")])
def test_a_font_may_map_a_glyph_to_anything(units, expected):
    mapping = b"1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfchar <2A> <%s> endbfchar" % units
    assert text_of([body(["a * b", "next"])], to_unicode=mapping) == f"a {expected} b\nnext"


def test_arabic_runs_from_right_to_left():
    glyphs = b"<31> <0627> <32> <0644> <33> <0633> <34> <06440627> <35> <0645>"
    mapping = b"1 begincodespacerange <00> <FF> endcodespacerange 5 beginbfchar %s endbfchar" % glyphs
    assert text_of([body(["54321"])], to_unicode=mapping) == "السلام"


def test_reasons():
    assert reason(pdf_bytes([[], []])) == "image_only_pdf"
    assert reason(drawn_pdf([IMAGE + placed(f"Page {n}", 300, 750) for n in (1, 2)])) == "image_only_pdf"
    assert reason(encrypted_pdf()) == "encrypted_pdf"
    assert reason(b"") == reason(b"%PDF-1.7 and no more") == "damaged_pdf"
    assert reason(pdf_bytes(PAGES), record_bytes=2000) == "record_too_large"


def test_a_cut_off_file_never_gives_part_of_its_text():
    data = pdf_bytes(PAGES)
    for size in range(0, len(data), 211):
        try:
            assert pdf_text(data[:size], Limits()).text.split() == words(PAGES)
        except BadRecord as error:
            assert error.reason == "damaged_pdf"


@pytest.mark.heavy
def test_files_from_libreoffice(tmp_path, monkeypatch):
    program("soffice")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from office_text import LAYOUTS, convert, flat_odt

    paragraphs = [prose(n) for n in range(40)] + ["Утро. Ελλάδα."]
    sources = [tmp_path / f"{n}.fodt" for n in range(len(LAYOUTS))]
    for source, layout in zip(sources, LAYOUTS.values(), strict=True):
        source.write_text(flat_odt(paragraphs, layout), encoding="utf-8")
    for kind, read in (("pdf", lambda *given: pdf_text(*given).text), ("docx", docx_text)):
        convert(sources, kind, tmp_path)
        for source in sources:
            assert read(source.with_suffix(f".{kind}").read_bytes(), Limits()).split() == words([paragraphs])
