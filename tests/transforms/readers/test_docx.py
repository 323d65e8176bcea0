import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from office_files import LOWERED, RAISED, docx_bytes, docx_members, math, paragraph, run, written_docx, zipped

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


def font(name):
    return f'<w:rFonts w:ascii="{name}"/>'


def style(name, kind="p"):
    return f'<w:{kind}Style w:val="{name}"/>'


def sym(font, code):
    return f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>'


def form(settings, code=""):
    begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{settings}</w:ffData></w:fldChar></w:r>'
    return f"{begin}<w:r><w:instrText>{code}</w:instrText></w:r>{field('end')}"


def control(settings, content):
    return f"<w:sdt><w:sdtPr>{settings}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"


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


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (run("10") + run("-", RAISED) + run("3", RAISED) + run(" H") + run("2", LOWERED) + run("O"), "10⁻³ H₂O"),
        (run("21") + run("st", RAISED) + run(" 2") + run("n+1", RAISED), "21st 2^(n+1)"),
        (run("10") + run("6", '<w:position w:val="8"/>') + run(" up", '<w:position w:val="8"/>'), "10⁶ up"),
        (run("1") + run("1", RAISED) + run("/") + run("2", LOWERED), "1 1/2"),
        (run("50 ") + run("m", font("Symbol")) + run("g ") + run("\uf0b3 6", font("Symbol")), "50 μg ≥ 6"),
        (run("mg", font("Segoe UI Symbol")) + sym("Symbol", "F0B1") + sym("Arial", "D800") + sym("", "x"), "mg±"),
        (run("40", "<w:strike/>") + run("7", "<w:dstrike/>") + run("25", '<w:strike w:val="false"/>'), "25"),
        (run("a", "<w:rPrChange><w:rPr><w:strike/></w:rPr></w:rPrChange>"), "a"),
        (run("a") + run("b", '<w:color w:val="FFFFFF"/>') + run("c", '<w:highlight w:val="black"/>'), "a"),
        (run("a", '<w:color w:val="FFFFFF"/><w:shd w:val="clear" w:fill="000080"/>'), "a"),
        (run("a", '<w:shd w:val="clear" w:fill="000000"/>') + run("b", '<w:highlight w:val="yellow"/>'), "ab"),
        (run("Take ") + run("xs[0]", font("Consolas")) + run(" or ") + run("y", font("Consolas")), "Take `xs[0]` or y"),
        (sym("Wingdings", "F0A8") + sym("Wingdings", "F0FE") + sym("Wingdings 2", "52") + run("☐☒"), "[ ][x][x][ ][x]"),
        (form('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'), "[x]"),
        (form('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'), "[ ]"),
        (form('<w:ddList><w:result w:val="1"/><w:listEntry w:val="A"/><w:listEntry w:val="B"/></w:ddList>'), "B"),
        (run("2") + form("", "EQ \\f(3,4)") + form("", 'SYMBOL 109 \\f "Symbol"'), "2 3/4μ"),
        (control("<w:showingPlcHdr/>", run("Click here")) + control("", run("Oda")), "Oda"),
    ],
)
def test_formatting_and_forms_keep_their_meaning(content, expected):
    assert text_of(f"<w:p>{content}</w:p>") == expected


def test_styles_format_text_too():
    styles = (
        f'<w:style w:styleId="Up"><w:rPr>{RAISED}</w:rPr></w:style>'
        '<w:style w:styleId="Power"><w:basedOn w:val="Up"/></w:style>'
        '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    )
    content = f"<w:p>{run('10')}{run('6', style('Power', 'r'))}</w:p>" + paragraph("No", style("Secret"))
    assert text_of(content, styles=styles) == "10⁶"


def test_a_paragraph_whose_end_is_deleted_runs_on():
    assert text_of(paragraph("One ", "<w:rPr><w:del/></w:rPr>") + paragraph("two") + paragraph("3")) == "One two\n\n3"
    assert text_of(paragraph("Last", "<w:rPr><w:del/></w:rPr>")) == "Last"


@pytest.mark.parametrize(
    ("content", "tex"),
    [
        (math("f", num="a+b", den="2"), r"\frac{a+b}{2}"),
        (math("rad", '<m:degHide m:val="1"/>', deg="", e="49") + math("rad", deg="3", e="8"), r"\sqrt{49}\sqrt[3]{8}"),
        (math("sSup", e="10", sup="−6") + math("sSubSup", e="ab", sub="i", sup="2"), "10^{-6}{ab}_{i}^{2}"),
        (math("nary", '<m:chr m:val="∑"/>', sub="i=1", sup="n", e="i"), r"\sum_{i=1}^{n} i"),
        (math("func", fName="sin", e=math("d", e="x")) + math("acc", e="y"), r"\sin (x)\hat{y}"),
        (math("d", '<m:begChr m:val="{"/><m:endChr m:val=""/>', e="5%"), r"\{5\%"),
        ("<m:m><m:mr><m:e/><m:e><m:r><m:t>1</m:t></m:r></m:e></m:mr></m:m>", r"\begin{matrix} & 1 \end{matrix}"),
        (f"<w:del>{math('f', num='1', den='2')}</w:del>{math('sPre', sub='6', sup='14', e='C')}", "{}_{6}^{14}C"),
    ],
)
def test_equations(content, tex):
    assert text_of(f"<w:p>{run('So ')}<m:oMath>{content}</m:oMath>{run('.')}</w:p>") == f"So ${tex}$."
    assert text_of(f"<w:p><m:oMathPara><m:oMath>{content}</m:oMath></m:oMathPara></w:p>") == f"$${tex}$$"


def test_values_stay_in_their_columns():
    def cell(text, settings=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(text)}</w:tc>"

    rows = [
        cell("") + cell("B") + cell("C"),
        cell("wide", '<w:gridSpan w:val="2"/>') + cell("1", '<w:vMerge w:val="restart"/>'),
        cell("a") + control("<w:showingPlcHdr/>", cell("Enter")) + cell("covered", "<w:vMerge/>"),
        "<w:trPr><w:del/></w:trPr>" + cell("gone"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("2"),
    ]
    content = "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>" + table(["Next", "table"])
    assert text_of(content) == "\tB\tC\nwide\t\t1\na\n\t\t2\n\nNext\ttable"


def test_notes_but_no_headers_or_comments():
    def mark(kind, key, properties=""):
        return f'<w:r><w:rPr>{RAISED}{properties}</w:rPr><w:{kind}Reference w:id="{key}"/></w:r>'

    parts = {name: paragraph(name) for name in ("header", "footer", "comments")}
    for kind in ("footnote", "endnote"):
        parts[f"{kind}s"] = "".join(f'<w:{kind} w:id="{n}">{paragraph(f" {kind} {n}")}</w:{kind}>' for n in (5, 6, 7))
    marks = f"<w:del>{mark('footnote', 5)}</w:del>{mark('footnote', 6)}{mark('footnote', 7, '<w:vanish/>')}"
    text = text_of(f"<w:p>{run('In 1987')}{marks}{mark('endnote', 5)}</w:p>", **parts)
    assert text == "In 1987[1][i]\n\n[1] footnote 6\n\n[i] endnote 5"


def test_code_keeps_its_layout_but_a_typewritten_document_is_no_code():
    code = "".join(f"<w:p>{run(line, font('Courier New'))}</w:p>" for line in ("if a:", "", "    b[0]"))
    assert text_of(paragraph("Run:") + code + paragraph("End")) == "Run:\n\n```\nif a:\n\n    b[0]\n```\n\nEnd"
    assert text_of(code) == "if a:\n\n    b[0]"
    styles = '<w:style w:styleId="S"><w:name w:val="Source Code"/></w:style>'
    assert text_of(paragraph(" x", style("S")), styles=styles) == "```\n x\n```"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("part.html", "<p>10<sup>6</sup> <s>old</s>café</p>"),
        ("part.mht", "Content-Type: text/html; charset=latin-1\nContent-Transfer-Encoding: quoted-printable\n\n"
         "10<sup>6</sup> caf=E9"),
        ("part.rtf", r"{\rtf1\ansi 10{\super 6} caf\'e9}"),
        ("part.txt", "10⁶ café"),
        ("part.docx", docx_bytes(["10⁶ café"])),
    ],
)  # fmt: skip
def test_a_file_that_is_inserted_into_the_body(name, content):
    members = docx_members(paragraph("Before") + '<w:altChunk r:id="aFChunk"/>' + paragraph("After"), aFChunk="")
    members["word/_rels/document.xml.rels"] = members["word/_rels/document.xml.rels"].replace("aFChunk.xml", name)
    assert docx_text(zipped(members | {f"word/{name}": content}), Limits()) == "Before\n\n10⁶ café\n\nAfter"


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
    assert text_of("".join(content), numbering=numbering, styles=styles).split("\n") == [
        *("Article I a", "  I(a) b", "  I(b) c", "    • d"),
        *("Article II e", "  II(a) f", "Article IX g", "", "h"),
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
