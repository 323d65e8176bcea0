import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from office_files import docx_bytes, docx_members, paragraph, run, written_docx, zipped

from calve.transforms.readers.docx import docx_text
from calve.transforms.readers.problems import BadRecord, Limits


def text_of(content, **parts):
    return docx_text(written_docx(content, **parts), Limits())


def reason(data, **limits):
    with pytest.raises(BadRecord) as caught:
        docx_text(data, Limits(**limits))
    return caught.value.reason


def field(step):
    return f'<w:r><w:fldChar w:fldCharType="{step}"/></w:r>'


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in cells) + "</w:tbl>"


def item(text, number=1, level=0):
    return paragraph(text, f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>')


def level(depth, style, text):
    settings = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/>'
    return f'<w:lvl w:ilvl="{depth}">{settings}</w:lvl>'


def test_paragraphs():
    assert docx_text(docx_bytes(["A & B <é>", "", "  Indented"]), Limits()) == "A & B <é>\n\n  Indented"
    assert text_of("") == ""


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ("<w:r><w:tab/><w:br/><w:noBreakHyphen/><w:softHyphen/></w:r>", "a\t\n-z"),
        (f"<w:ins>{run('new')}</w:ins><w:del>{run('old')}</w:del><w:moveFrom>{run('gone')}</w:moveFrom>", "anewz"),
        ("<w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>", "az"),
        ('<w:r><w:rPr><w:vanish w:val="0"/></w:rPr><w:t>seen</w:t></w:r>', "aseenz"),
        (f"<w:hyperlink>{run('link')}</w:hyperlink>", "alinkz"),
        (f"{field('begin')}{run('REF x')}{field('separate')}{run('4.1')}{field('end')}", "a4.1z"),
        (
            f"<w:r><mc:AlternateContent><mc:Choice><w:txbxContent>{paragraph('box')}</w:txbxContent></mc:Choice>"
            f"<mc:Fallback>{paragraph('box')}</mc:Fallback></mc:AlternateContent></w:r>",
            "az\n\nbox",
        ),
    ],
)
def test_the_text_is_what_word_shows(middle, expected):
    assert text_of(f"<w:p>{run('a')}{middle}{run('z')}</w:p>") == expected


def test_tables_and_notes_but_no_headers_or_comments():
    parts = {name: paragraph(name) for name in ("header", "footer", "comments", "footnotes", "endnotes")}
    text = text_of(paragraph("Prices") + table(["Item", "Note", "Cost"], ["Rye", "", "4"]), **parts)
    assert text == "Prices\n\nItem\tNote\tCost\nRye\t\t4\n\nfootnotes\n\nendnotes"


def test_automatic_numbers():
    levels = level(0, "upperRoman", "Article %1") + level(1, "lowerLetter", "%1(%2)") + level(2, "bullet", "o")
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="7">{levels}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{n}"><w:abstractNumId w:val="7"/>{extra}</w:num>' for n, extra in ((1, ""), (2, restart))
    )
    styles = (
        '<w:style w:styleId="Base"><w:basedOn w:val="Head"/><w:numPr><w:numId w:val="1"/></w:numPr></w:style>'
        '<w:style w:styleId="Head"><w:basedOn w:val="Base"/></w:style>'
    )
    content = [item("a"), item("b", level=1), item("c", level=1), item("d", level=2)]
    content += [paragraph("e", '<w:pStyle w:val="Head"/>'), item("f", level=1), item("g", 2), item("h", 0)]
    assert text_of("".join(content), numbering=numbering, styles=styles).split("\n\n") == [
        *("Article I a", "I(a) b", "I(b) c", "• d"),
        *("Article II e", "II(a) f", "Article IX g", "h"),
    ]


def test_reasons():
    ole, members = b"\xd0\xcf\x11\xe0", docx_members(paragraph("Hello"))
    assert reason(ole + "EncryptedPackage".encode("utf-16-le")) == "encrypted_docx"
    assert reason(written_docx("<w:p><w:r><w:drawing/></w:r></w:p>", image="")) == "image_only_docx"
    assert reason(docx_bytes(["x" * 100_000]), record_bytes=50_000) == "record_too_large"
    assert reason(written_docx("<w:sdt>" * 101 + "</w:sdt>" * 101)) == "nested_too_deeply"
    entities = '<!DOCTYPE d [<!ENTITY a "aaaa">]><document><p><r><t>&a;</t></r></p></document>'
    for data in (
        *(b"", ole, zipped(members)[:-40], zipped({"a.txt": "a"}), zipped(members, zipfile.ZIP_BZIP2)),
        *(zipped(members | {"word/document.xml": xml}) for xml in (entities, "<workbook/>", "<document><p>")),
    ):
        assert reason(data) == "damaged_docx"


@given(st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=4))
def test_damage_gives_the_text_or_a_reason(edits):
    data = bytearray(docx_bytes(["One", "Two"]))
    for share, byte in edits:
        data[int(share * len(data))] = byte
    try:
        assert docx_text(bytes(data), Limits()) == "One\n\nTwo"
    except BadRecord as error:
        assert error.reason in ("damaged_docx", "encrypted_docx", "record_too_large")
