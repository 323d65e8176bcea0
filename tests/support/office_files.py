"""Builds small PDF and DOCX files."""

import io
import zipfile
from xml.sax.saxutils import escape

_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    f'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" xmlns:r="{_RELATIONS}" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)
RAISED, LOWERED = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'
IMAGE = b"q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q\n"


def pdf_bytes(pages: list[list[str]]) -> bytes:
    """Up to 45 lines a page, in Windows-1252. An empty line leaves a gap, and a page without lines is an image."""
    return drawn_pdf([body(lines) if lines else IMAGE for lines in pages])


def body(lines, x=72, y=90, size=11, step=14):
    return b"".join(placed(line, x, y + step * number, size) for number, line in enumerate(lines) if line)


def placed(text, x, y, size=11, font=b"F"):
    """Draws text with its baseline `y` points from the top of a Letter page."""
    return b"BT /%s %g Tf %g %g Td <%s> Tj ET\n" % (font, size, x, 792 - y, text.encode("cp1252").hex().encode())


def drawn_pdf(
    contents, *, page=b"/MediaBox [0 0 612 792]", trailer=b"", to_unicode=b"", stream=b"", catalog=b"", more=()
):
    """The fonts are F, Courier and Symbol. `more` are objects, numbered on from those of the pages."""
    kids = b" ".join(b"%d 0 R" % (5 + 2 * number) for number in range(len(contents)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R %s >>" % catalog,
        b"<< /Type /Pages /Kids [%s] /Count %d >>" % (kids, len(contents)),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding %s >>"
        % (b"/ToUnicode 4 0 R" if to_unicode else b""),
        _stream(to_unicode),
    ]
    fonts = b"".join(b"/%s << /Type /Font /Subtype /Type1 /BaseFont /%s >>" % (f, f) for f in (b"Courier", b"Symbol"))
    states = b"/Clear << /ca 0 >> /Marker << /BM /Multiply >>"
    resources = b"/Resources << /Font << /F 3 0 R %s >> /ExtGState << %s >> >>" % (fonts, states)
    for content in contents:
        objects.append(b"<< /Type /Page /Parent 2 0 R %s %s /Contents %d 0 R >>" % (page, resources, len(objects) + 2))
        objects.append(_stream(content, stream))
    objects += more
    data, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    end = b"trailer\n<< /Size %d /Root 1 0 R %s >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, trailer, len(data))
    return data + table + end


def encrypted_pdf():
    """Its keys fit no password, the empty one included."""
    keys = b"/O <%s> /U <%s>" % (b"ab" * 32, b"cd" * 32)
    trailer = b"/ID [<01> <01>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 %s >>" % keys
    return drawn_pdf([body(["Not for you."])], trailer=trailer)


def _stream(content, settings=b""):
    return b"<< /Length %d %s >>\nstream\n%s\nendstream" % (len(content), settings, content)


def docx_bytes(paragraphs: list[str]) -> bytes:
    return written_docx("".join(map(paragraph, paragraphs)))


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def math(name, properties="", **parts):
    """An element of an equation. Each part is text, or XML of more elements."""
    inside = {key: xml if xml.startswith("<") else f"<m:r><m:t>{xml}</m:t></m:r>" for key, xml in parts.items()}
    children = "".join(f"<m:{key}>{xml}</m:{key}>" for key, xml in inside.items())
    return f"<m:{name}><m:{name}Pr>{properties}</m:{name}Pr>{children}</m:{name}>"


def paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{run(text)}</w:p>"


def written_docx(content, **parts):
    """`content` is the XML of the body, and `parts` that of others, such as footnotes='<w:footnote>...'."""
    return zipped(docx_members(content, **parts))


def docx_members(content, **parts):
    kind = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    return {
        "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/word/document.xml" ContentType="{kind}"/></Types>',
        "_rels/.rels": _relations({"officeDocument": "word/document.xml"}),
        "word/document.xml": f"<w:document {_NAMESPACES}><w:body>{content}</w:body></w:document>",
        "word/_rels/document.xml.rels": _relations({name: f"{name}.xml" for name in parts}),
    } | {f"word/{name}.xml": f"<w:{name} {_NAMESPACES}>{xml}</w:{name}>" for name, xml in parts.items()}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return data.getvalue()


def _relations(targets):
    items = (f'<Relationship Id="{k}" Type="{_RELATIONS}/{k}" Target="{target}"/>' for k, target in targets.items())
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(items)}</Relationships>'
