"""Sound files that use much of what each reader knows."""

import base64
import bz2
import gzip
import io
import json
import lzma
import textwrap
import zipfile
from functools import partial
from html import escape

import xlwt
from fuzzing.mutations import Packed, inside
from generated_documents import generated
from helpers import REAL_DATA, prose
from office_files import IMAGE, RAISED, body, docx_members, drawn_pdf, math, paragraph, placed, run, zipped
from source_files import arrow, delimited, jsonl, parquet, response, tarred, warc_record, zstd

_gzip = partial(gzip.compress, compresslevel=1, mtime=0)
ROWS = [
    {"id": n, "text": f'{prose(n, 1)} "é", 水\n', "url": f"https://example.org/{n}", "a": {"b": [n]}} for n in (1, 2)
]
TABLE = [["id", "text", "fee"], *([n, f'{prose(n, 1)} "é", 水\nEnd', "1,5"] for n in range(4))]
CALL = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
TURNS = [{"role": "user", "content": "Add."}, {"role": "assistant", "content": "2", "weight": 1, "reasoning": "So"}]
TOOLS = [{"name": "add", "input_schema": {"type": "object", "properties": {"a": {"type": "number"}}}}]
PARTS = [{"type": "thinking", "thinking": "So"}, {"type": "text", "text": "Wait"}, {"type": "image_url", "url": "a"}]
CHATS = [
    {
        "messages": [
            TURNS[0],
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "1", "content": "2"},
            TURNS[1],
        ],
        "tools": TOOLS,
    },
    {
        "system": [{"text": "Be brief."}],
        "messages": [
            TURNS[0],
            {
                "role": "assistant",
                "content": [*PARTS, {"type": "tool_use", "id": "1", "name": "add", "input": {"a": 1}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "2"}]},
            TURNS[1],
        ],
    },
    {
        "conversations": [
            {"from": "human", "value": "Add."},
            {"from": "function_call", "value": '<think>So</think>{"name": "add"}'},
        ],
        "label": True,
        "chat_template_kwargs": {"a": 1},
    },
    {"instruction": "Add.", "input": "1, 1", "output": "2", "history": [["Hi.", "Hello."]], "system": "Be brief."},
    {"instruction": "Add.", "instances": [{"input": "1, 1", "output": "2"}]},
    {
        "question": "Which?",
        "choices": {"text": ["one", "two"], "label": ["A", "B"]},
        "answerKey": "B",
        "explanation": "It is B",
    },
    {"question": "Which?", "options": ["A) one", "B) two"], "context": ["A passage."], "answers": {"text": ["two"]}},
    {"question": "Which?", "options": [{"key": "A", "value": "one"}], "a": "one", "b": "two", "answer": "one"},
    {"prompt": TURNS[:1], "response": {"choices": [{"message": TURNS[1]}]}, "kto_tag": 1},
    {"prompt": "Add.", "chosen": TURNS, "rejected": "\n\nHuman: Add.\n\nAssistant: 3"},
    {"input": {"messages": TURNS[:1], "tools": TOOLS}, "preferred_output": TURNS[1:], "non_preferred_output": ["3"]},
]
MARKUP = """<ol reversed start="3" type="i"><li value="7">C<ul><li><input type="checkbox" checked>A</ul></ol>
<table><tr><th colspan="2">B<tr><td rowspan="2">a<td><table><tr><td>1<td>2</table><tr><td><img alt="No"></table>
<p>In 1987<sup><a href="#a">4</a></sup>, <span class="frac"><sup>1</sup>&frasl;<sub>2</sub></span> <del>40</del> H&#50;O
<font face="Symbol">m</font><b class="up" style="font-size: 8pt; vertical-align: super">6</b><code>xs[0]</code></p>
<math display="block"><semantics><mfrac linethickness="0"><msubsup><mo>∑</mo><mi>i</mi><mn>2</mn></msubsup><mtable><mtr>
<mtd><mfenced open="["><msqrt><mover><mi>x</mi><mo>¯</mo></mover></msqrt></mfenced></mtd></mtr></mtable></mfrac>
</semantics></math><math><mmultiscripts><mi>C</mi><mprescripts/><mn>6</mn><mn>14</mn></mmultiscripts></math>
<script type="math/tex; mode=display">a % b\n</script><img class="latex" src="//example.org/png.latex?\\pi%20r"/>
<pre><span class="linenos"> 9</span>if a:\n<span class="line">    b(1)</span></pre>
<!-- c --><svg><text>d</text></svg>"""
POSTS = "".join(f'<div><div>ada<br>Posts: 2</div><div class="post"><p>{prose(n, 3)}</p></div></div>' for n in range(3))
LINKED = json.dumps({"@type": "NewsArticle", "articleBody": f"<p>{prose(1, 4)}</p>"})
PAGE = f"""<!doctype html><html><head><meta charset="utf-8"><meta name="robots" content="noai">
<script type="application/ld+json">{LINKED}</script>
</head><body><nav><a href="/a">Home</a></nav><article><h1>Mill</h1>{MARKUP}{POSTS}</article><aside hidden>Ad</aside>"""
WIKITEXT = """{{Infobox|floors=3}}[[Datei:a.png|thumb|A [[b]]]] The '''mill''' ({{IPA|m}}; {{rare}}) is
{{convert|3|-|5|km2|mi}} from [[Tess|the ''valley'']]<ref name="a">Ames</ref>, {{val|6.02|0.1|e=23|u=kg}} {{frac|1|2}}
{{as of|2008|5|1}} {{chem|NH|4|+}} {{nihongo|rice|米}} <math>x^2</math> &#50;&nbsp;[https://example.org a] <pre>b</pre>
== Steps ==\n# Weigh\n#* 10<sup>3</sup>\n; a : b\n{| class="a"\n|+ c\n! a !! b\n|-\n| colspan="2" | 1 || {{yes}}\n|}"""
ARTICLE = r"""<?xml version="1.0" encoding="utf-8"?><!DOCTYPE article PUBLIC "a" "jats.dtd">
<article xmlns:mml="http://www.w3.org/1998/Math/MathML"><front><article-meta><title-group><article-title>Otters
</article-title></title-group><abstract><p>Nine&ndash;10<xref>2</xref>.</p></abstract></article-meta></front><body><sec>
<label>1</label><title>Results</title><p>In 1987<sup><xref ref-type="bibr">4</xref></sup> <inline-formula><alternatives>
<mml:math><mml:mi>y</mml:mi></mml:math><tex-math>\begin{document}$$x^2$$\end{document}</tex-math></alternatives>
</inline-formula></p><list list-type="order"><list-item><p>Weir</p></list-item></list><disp-formula><graphic/>
</disp-formula><table><tr><td colspan="2" rowspan="1">a</td><td>c</td></tr></table></sec></body></article>"""
RTF = rb"""{\rtf1\ansi\ansicpg1252\deff0\uc1{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}{\f2\fcharset128 Min;}}
{\colortbl;\red0\green0\blue0;\red255\green255\blue255;}{\*\generator A}{\header 1\par}{\pict\bin2 ab}10{\super 6}\par
\trowd\cellx1000\cellx3000\intbl a\cell b\cell\row\trowd\cellx2000 1\cell\row\pard{\deleted 40}{\f1 m}{\cf2 white}
caf\'e9 {\f2\'82\'a0} \u-10179?\u-8704? {\super\chftn}{\footnote\chftn Late.}{\listtext 1.\tab}\ilvl1 A\par
{\field{\*\fldinst SYMBOL 109 \\f "Symbol"}{\fldrslt}}
{\field{\*\fldinst FORMCHECKBOX{\*\formfield\ffres1}}{\fldrslt}}}"""
SUBRIP = "1\r\n00:00:01,000 --> 00:00:03,500\r\n{\\an8}<i>Go</i>\\h<s>4</s> <font color=red>é</font>\r\n\r\n" * 2
WEBVTT = "WEBVTT\n\nNOTE a\n\n00:01.000 --> 00:02.000 align:start\n<v.a Ann>If<00:01.500><c> 2 &lt; 3</c><rt>a</rt>\n"
ROBOTS = b"""# A remark\nUser-agent: GPTBot/1.0\nUser-agent: CCBot\nCrawl-delay: 10
Disallow: /a*b$\nAllow: /a/index.html
\nUser-agent: *\nDisallow: /*?q=%2F/\nDisallow: /caf\xc3\xa9\nSitemap: https://example.org/map.xml\n"""
TDM = b'[{"location": "/a/*", "tdm-reservation": 1, "tdm-policy": "a"}, {"location": "/", "tdm-reservation": 0}]'
LOOKUP = [
    ["id", "name", "share", "count", "day"],
    [1, "Ada", "0,25", "1.200", "2024-03-04"],
    [2, "é", "3", "3", "1/2/2024"],
]
LANGUAGES = b"language,script,min_score,max_sentence_length,stop_words,note\nfr,Latn,65%,1.200,le la,a\nja,Jpan,1,,,\n"


def seeds():
    """By use and name. The name's last part is the file's."""
    sources = _records() | _tables() | _crawls() | _mail() | _documents() | _office() | _pdfs() | _real()
    lookups = {"a.csv": delimited(LOOKUP, delimiter=";"), "a.xlsx": _xlsx(), "languages.csv": LANGUAGES}
    lookups |= {"a.jsonl": jsonl([dict(zip(LOOKUP[0], row, strict=True)) | {"a": [1]} for row in LOOKUP[1:]])}
    lookups |= {"a.parquet": parquet(ROWS)}
    lists = {"a.txt": b"example.org\r\n\xc3\xa9.example.org\n", "a.json": b'[{"domain": "example.org"}, {"domain": 1}]'}
    opt_outs = {"example.org/robots.txt": ROBOTS, "example.org/tdmrep.json": TDM, "a.warc": _site_files()}
    uses = {"source": sources, "lookup": lookups, "list": lists, "opt_outs": opt_outs}
    return {(use, name): node for use, files in uses.items() for name, node in files.items()}


def _records():
    found = {"a.jsonl": jsonl(ROWS), "a.json": json.dumps(ROWS * 3, indent=1).encode()}
    found["keyed.json"] = json.dumps({f"k{row['id']}": row for row in ROWS}, indent=1).encode()
    found["wrapped.json"] = json.dumps({"version": 1, "data": ROWS}).encode()
    found |= {f"chats{n}.jsonl": jsonl(CHATS[n::4]) for n in range(4)}
    found["a.tar.zst"] = inside(zstd, Packed(tarred, {"a=1/b.jsonl": jsonl(ROWS), f"{'c' * 120}.txt": b"A text."}))
    found["a.tar"] = Packed(tarred, {"a.md.bz2": inside(bz2.compress, b"# A"), "é.tex": b"\\documentclass{a}"})
    members = {"a.jsonl.gz": inside(_gzip, jsonl(ROWS)), "b.zip": Packed(zipped, {"c.py": b"a = 1"})}
    found |= {"a.zip": Packed(zipped, members), "a.txt.xz": inside(partial(lzma.compress, preset=0), b"Caf\xe9.")}
    return found | {"bzip2.zip": Packed(partial(zipped, method=zipfile.ZIP_BZIP2), {"a.txt": b"A text."})}


def _tables():
    def printed(parts):
        return delimited([list(parts), [part.decode(errors="replace") for part in parts.values()]])

    return {
        "a.csv": b"A title\n\n" + delimited(TABLE),
        "no name": b"sep=;\n" + delimited(TABLE, delimiter=";"),
        "a.tsv": delimited(TABLE, delimiter="\t", lineterminator="\n"),
        "chats.csv": Packed(printed, {"messages": repr(TURNS).encode(), "tools": json.dumps(TOOLS).encode()}),
        "a.parquet": parquet(ROWS, compression="none"),
        "a.arrow": arrow(ROWS),
    }


def _exchange(url, content, *headers, **options):
    """A WARC record, whose length stays true when its response changes."""

    def dated(block):
        return warc_record(block, url=url).replace(b"\r\n", b"\r\nWARC-Date: 2024-03-04T09:00:00Z\r\n", 1)

    return inside(dated, inside(lambda data: response(data, *headers, **options), content))


def _joined(*parts):
    return Packed(lambda parts: b"".join(parts.values()), dict(enumerate(parts)))


def _crawls():
    def chunked(data):
        return b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data)

    url, page = "https://example.org/a", b'<meta charset="utf-8"><p>Caf\xc3\xa9.</p>'
    codings = "Content-Encoding: gzip", "Transfer-Encoding: chunked", "X-Robots-Tag: noai"
    records = (
        _exchange(url, inside(chunked, inside(_gzip, page)), *codings),
        _exchange(url, b"Caf\xe9.", media_type="text/plain; charset=latin-1"),
        _exchange(url, page, "TDM-Reservation: 1"),
    )
    block = response(page)
    arc = b"filedesc://a.arc 0.0.0.0 20240304090000 text/plain 2\n1\n\n"
    arc += b"%b 192.0.2.1 20240304090000 text/html %d\n%b\n" % (url.encode(), len(block), block)
    wet = warc_record(b"a: b", "warcinfo") + warc_record(b"A text.", "conversion", media_type="text/plain")
    members = _joined(*(inside(_gzip, each) for each in records))
    return {"a.warc": _joined(*records), "a.warc.gz": members, "a.wet": wet, "a.arc": arc}


def _site_files():
    return _joined(
        _exchange("https://example.org:8443/robots.txt", b"", "Location: //www.example.org/robots.txt", status=301),
        _exchange("https://www.example.org/robots.txt", ROBOTS, media_type="text/plain"),
        _exchange("https://example.org/.well-known/tdmrep.json", TDM, media_type="application/json"),
    )


def _mail():
    head = b"""From: "A, B" <a@example.org>\nTo: c@example.org, D: e@example.org;\nMessage-ID: <1@example.org>
Subject: =?utf-8?q?Caf=C3=A9?=\nDate: Mon, 4 Mar 2024 09:00:00 +0100\nContent-Type: multipart/mixed; boundary="A"\n
--A\nContent-Type: multipart/alternative; boundary=B\n\n--B\nContent-Type: text/plain\n\nPlain.
--B\nContent-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: base64\n\n"""
    rest = b"""--B--\n--A\nContent-Type: message/rfc822\n\nContent-Type: text/plain; charset=latin-1; format=flowed
Content-Transfer-Encoding: quoted-printable\n\n> A=E9 \n> b\n>From c\n--A
Content-Disposition: attachment; filename*=utf-8''a.txt\n\nNo.\n--A--\n"""
    letter = _joined(head, inside(base64.encodebytes, b"<p>10<sup>6</sup></p>"), rest)
    plain = b"From a@example.org Mon Mar  4 09:00:00 2024\nSubject: A\nContent-Type: text/plain; charset=utf-8\n\nHi.\n"
    return {"a.eml": letter, "a.mbox": plain * 2, "a.emlx": inside(lambda data: b"%d\n%b" % (len(data), data), letter)}


def _documents():
    site = """<?xml version="1.0" encoding="utf-8"?><mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">
    <siteinfo><base>https://example.org/wiki/A</base><namespace key="6">Datei</namespace></siteinfo><page>
    <title>Mill</title><ns>0</ns><id>7</id><revision><text>Old.</text></revision><revision><text>"""
    markup = inside(lambda data: escape(data.decode(errors="replace")).encode(), WIKITEXT.encode())
    outputs = [{"text": ["10%\r\x1b[1m3\n"]}, {"ename": "E", "evalue": "3"}]
    outputs += [{"data": {"text/plain": ["<a.B object>"], "text/html": ["<p>4</p>"]}}]
    cells = [{"cell_type": "heading", "level": 2, "source": "Use"}, {"cell_type": "code", "source": ["a\n"]}]
    cells[1]["outputs"] = outputs
    cells += [{"cell_type": "markdown", "source": ["![](data:image/png;base64,iVBOR)"]}]
    book = {
        "META-INF/container.xml": '<?xml version="1.0" encoding="utf-8"?><a><rootfile full-path="b/a.opf"/></a>',
        "META-INF/encryption.xml": '<encryption><CipherReference URI="b/font.otf"/></encryption>',
        "b/a.opf": '<package><item id="1" href="1.xhtml#a" media-type="text/html"/><itemref idref="1"/></package>',
        "b/a.css": "/* a */ p > .up, sub:not(.a) {font-size: .6em; position: relative; top: -1em} @media a {p {b: c}}",
        "b/1.xhtml": f'<link href="a.css"/><style>li {{display: none}}</style><div>{MARKUP}</div>',
    }
    return {
        "a.html": PAGE.encode(),
        "tangled.html": inside(lambda page: page + b"<div>" * 1100, PAGE.encode()),
        "generated.html": generated(1).html.encode(),
        "wiki.xml": _joined(site.encode(), markup, b"</text></revision></page></mediawiki>"),
        "a.nxml": ARTICLE.encode(),
        "a.ipynb": json.dumps({"cells": cells}).encode(),
        "a.epub": _zip(book),
        "a.rtf": RTF,
        "a.srt": SUBRIP.encode(),
        "a.vtt": WEBVTT.encode(),
    }


def _zip(members):
    return Packed(zipped, {name: part.encode() if isinstance(part, str) else part for name, part in members.items()})


def _office():
    def field(code, settings=""):
        begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{settings}</w:ffData></w:fldChar></w:r>'
        return f'{begin}<w:r><w:instrText>{code}</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'

    equation = math("nary", '<m:chr m:val="∑"/>', sub="i", e=math("d", e=math("m", mr=math("acc", e="x"))))
    runs = field("EQ \\f(3,4)") + field("", '<w:ddList><w:result w:val="0"/><w:listEntry w:val="A"/></w:ddList>')
    runs += f'<w:sdt><w:sdtPr><w:showingPlcHdr w:val="0"/></w:sdtPr>{run("a", RAISED)}</w:sdt>'
    runs += f'<w:r><w:footnoteReference w:id="2"/><w:txbxContent>{paragraph("Box")}</w:txbxContent></w:r>'
    styles = '<w:style w:styleId="A"><w:name w:val="Code"/><w:basedOn w:val="A"/><w:position w:val="8"/></w:style>'
    members = docx_members(
        f'<w:p>{runs}<m:oMath>{equation}</m:oMath></w:p><w:altChunk r:id="aFChunk"/>'
        + paragraph("b", '<w:pStyle w:val="A"/>'),
        styles=styles,
        footnotes=f'<w:footnote w:id="2">{paragraph("Note")}</w:footnote>',
        settings='<w:footnotePr><w:numFmt w:val="chicago"/><w:numStart w:val="3"/></w:footnotePr>',
        aFChunk="<p>Inserted</p>",
    )
    members["word/document.xml"] = '<?xml version="1.0" encoding="utf-8"?>' + members["word/document.xml"]
    with zipfile.ZipFile(io.BytesIO(generated(1).docx)) as archive:
        long = _zip({name: archive.read(name) for name in archive.namelist()})
    return {"a.docx": _zip(members), "generated.docx": long, "a.xlsx": _xlsx(), "a.ods": _ods(), "a.xls": _xls()}


def _xlsx():
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationships><Relationship Id="1" Type="{kinds}/{{}}" Target="{{}}"/></Relationships>'.format
    rich = '<r><t>10_x0020_</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>6</t></r>'
    rows = '<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="inlineStr"><is><t>fee</t></is></c></row>'
    rows += '<row r="2"><c r="A2" t="s"><v>1</v></c><c r="B2" s="1"><v>7</v></c><c s="2"><v>45000.5</v></c></row>'
    styles = '<fonts><font/><font><strike/></font></fonts><cellXfs><xf fontId="0"/><xf fontId="1"/><xf numFmtId="14"/>'
    members = {
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{kinds}"><sheets><sheet name="A" r:id="1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link("worksheet", "worksheets/a.xml"),
        "xl/sharedStrings.xml": f"<sst><si><t>text</t></si><si>{rich}</si></sst>",
        "xl/styles.xml": f"<styleSheet>{styles}</cellXfs></styleSheet>",
        "xl/worksheets/a.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    return _zip(members)


def _ods():
    names = ("office", "style", "table", "text")
    spaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in names)
    row = """<table:table-row table:number-rows-repeated="1"><table:table-cell table:number-columns-repeated="1"
    office:value-type="string"><text:p>{}</text:p></table:table-cell></table:table-row>""".format
    rows = row("text") + row('10<text:span text:style-name="a">6</text:span><text:s text:c="2"/>b')
    content = f"""<office:document-content {spaces}><style:style style:name="a"><style:text-properties
    style:text-position="super 58%"/></style:style><table:table table:name="A"><table:table-column
    table:number-columns-repeated="2"/>{rows}</table:table></office:document-content>"""
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return _zip({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def _xls():
    book, out = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("A")
    sheet.write(0, 0, "text")
    sheet.write_rich_text(1, 0, ["10", ("6", xlwt.easyfont("escapement superscript"))])
    book.save(out)
    return out.getvalue()


def _pdfs():
    def pages(parts):
        return drawn_pdf(list(parts.values()))

    def form(parts):
        return drawn_pdf([parts["content"]], page=parts["page"], catalog=catalog, more=[parts[n] for n in range(4)])

    lines = textwrap.wrap(prose(1, 3), 35)
    columns = placed("The Mill", 72, 30) + body(lines) + body(lines, x=320) + placed("1", 300, 770)
    numbered = b"".join(placed(str(n + 1), 40, 90 + 14 * n) for n in range(len(lines))) + columns
    marks = b"BT /F 10 Tf 72 500 Td (1987) Tj /F 7 Tf 4 Ts (2) Tj 0 Ts [(Z) -110 (\xa8) 443 (u)] TJ ET\n"
    marks += placed("2 A note.", 72, 720, 8) + placed("if a:", 72, 400, font=b"Courier") + placed("• Item", 72, 420)
    marks += placed("3", 102, 96, 7) + b"0.5 w 101 694.5 m 107 694.5 l S\n" + placed("4", 102, 104, 7)
    grid = b"".join(
        b"70 %d m 270 %d l S\n%d 600 m %d 660 l S\n" % (y, y, x, x) for x, y in ((70, 600), (170, 630), (270, 660))
    )
    cells = b"".join(placed(f"{x}.5", x, y) for x in (80, 180, 300) for y in (150, 180, 200, 215))
    covered = b"q 1 0 0 1 0 0 cm 0 0 600 700 re W n /Marker gs 1 1 0 rg 79 575 45 14 re f Q 179 575 30 14 re f\n"
    catalog, place = b"/AcroForm << /Fields [7 0 R 8 0 R] >>", b"/Rect [98 688 145 702]"
    annotations = (
        b"/Widget /FT /Tx /T (a) /V <FEFF00E9>",
        b"/Widget /FT /Ch /T (b) /Opt [(c) (d)] /V (d)",
        b"/StrikeOut /QuadPoints [99 702 144 702 99 688 144 688]",
        b"/FreeText /Contents (A note) /DA (/F 9 Tf)",
    )
    parts = {n: b"<< /Type /Annot /Subtype %b %b >>" % (each, place) for n, each in enumerate(annotations)}
    parts |= {"content": IMAGE + placed("Name of it:", 72, 100), "page": b"/MediaBox [0 0 612 792] /Rotate 0"}
    parts["page"] += b" /Annots [7 0 R 8 0 R 9 0 R 10 0 R]"
    return {
        "columns.pdf": Packed(pages, {0: numbered, 1: columns, 2: columns}),
        "marks.pdf": Packed(pages, {0: marks}),
        "tables.pdf": Packed(pages, {0: grid + cells + covered}),
        "form.pdf": Packed(form, parts),
    }


def _real():
    """The starts of real files, since a whole one would take the time of many trials."""
    found = {}
    for path in sorted((REAL_DATA / "formats").glob("*/*")):
        if path.suffix != ".parquet":
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            end = data.find(b"\nWARC/1." if b"WARC/1." in data[:20] else b"\n", 20_000) + 1 or None
            found[f"real/{path.name}"] = inside(_gzip, data[:end]) if path.suffix == ".gz" else data[:end]
    return found
