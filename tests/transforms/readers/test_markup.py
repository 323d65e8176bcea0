"""Books, mail, wikis, articles, notebooks, RTF and subtitles."""

import bz2
import json
from email.message import EmailMessage
from html import escape

import pytest
from source_files import outcomes, read, zipped

HTML = "<p>About 10<sup>6</sup> cells &amp; H<sub>2</sub>O.</p><table><tr><td>a<td>b<td>c<tr><td>1<td><td>3</table>"
TEXT = "About 10⁶ cells & H₂O.\na\tb\tc\n1\t\t3"


def epub(**more):
    package = """<package xmlns="http://www.idpf.org/2007/opf"><manifest>
        <item id="b" href="../text/the%20end.xhtml" media-type="application/xhtml+xml"/>
        <item id="a" href="one.xhtml" media-type="application/xhtml+xml"/>
        <item id="n" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>
        </manifest><spine><itemref idref="n"/><itemref idref="a"/><itemref idref="b"/></spine></package>"""
    files = {
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/a.opf"/></rootfiles></container>',
        "book/a.opf": package,
        "book/nav.xhtml": "<p>Contents",
        "book/style.css": "p {margin: 0}",
        "text/the end.xhtml": "<html><head><title/></head><body><p>Fin, déjà.</p></body></html>",
        "book/one.xhtml": HTML,
    }
    return zipped({name: text.encode() for name, text in (files | more).items()})


def test_epub():
    assert outcomes(epub(), "no name") == [f"{TEXT}\n\nFin, déjà."]
    locked = {"META-INF/encryption.xml": '<encryption><CipherReference URI="book/one.xhtml"/></encryption>'}
    assert outcomes(epub(**locked), "a.epub") == ["encrypted_epub"]
    assert outcomes(epub(**{"book/a.opf": "<package"}), "a.epub") == ["damaged_epub"]


def test_a_spine_that_lists_places_in_a_chapter():
    items = "".join(f'<item id="{n}" href="one.xhtml{at}" media-type="text/html"/>' for n, at in enumerate(("", "#b")))
    package = f'<package>{items}<itemref idref="0"/><itemref idref="1"/></package>'
    assert outcomes(epub(**{"book/a.opf": package}), "a.epub") == [TEXT]


def test_a_books_style_sheet():
    sheet = """/* .a {display: none} */ .up {font-size: .6em; position: relative; top: -0.33em} p > .down, sub {
        vertical-align: sub} .old {text-decoration: line-through}
        @media print {p {display: none}} ::odd {display: none}"""
    page = '<link href="style.css"/><p class="a">10<i class="up">6</i> H<b class="down">2</b>O<sub>3</sub>, '
    page += '<b class="old">40</b>25'
    (text,) = outcomes(epub(**{"book/style.css": sheet, "book/one.xhtml": page}), "a.epub")
    assert text.startswith("10⁶ H₂O₃, 25\n")


def test_mail_whose_html_is_only_a_picture():
    message = letter("The words.")
    del message["Message-ID"]
    message.add_alternative("<img src=a.png>", "html")
    assert outcomes(message.as_bytes(), "no name") == ["Café\n\nThe words."]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("{{val|6.02|e=23|u=kg}} or 5{{e|6}}", "6.02\xd710²³ kg or 5\xd710⁶"),
        ("3{{frac|1|2}} cups in 1914{{ndash}}18{{sfn|Ames|1990}}", "3 1/2 cups in 1914\u201318"),
        ("{{lang|fr|Le mot}} is 10{{rare|3}}5{{rare}} {{rare}}", "Le mot is 10[…]5[…]"),
        (
            "Tess ({{IPAc-en|t|s}}; born 1950) ({{rare}}) paid ${{rare|4}}.{{when|date=May}}",
            "Tess (born 1950) paid $[…].",
        ),
        ("{{as of|2008|5}}, {{chem|NH|4|+}} in {{nihongo|rice|米}}", "As of May 2008, NH₄⁺ in rice (米)"),
        ("{{convert|3|-|5|km2|sqmi}}, {{cvt|5|ft|2|in|m}}, {{cvt|9|C|F|0}}", "3 \u2013 5 km², 5 ft 2 in, 9 °C"),
        ("{{cvt|2|e6acre|ha}}, {{val|1.5|+0.2|-0.1}}", "2 \xd710⁶ acre, 1.5 +0.2 -0.1"),
        ("[[A|An ''open]] title.<ref>In ''Mills</ref> Its ''owner'''s.</tr>", "An open title. Its owner's."),
        ("{|\n| '''1 || {{yes}} || {{rare}}\n|}", "1\tYes\t[…]"),
        ("A.\n== B ==\n=== C ===\nD.\n== Notes ==\n{{reflist}}\n[[de:Mühle]]", "A.\nB\nC\nD."),
    ],
)
def test_wiki_templates(markup, text):
    assert outcomes(dump(page(markup)), "a.xml") == [f"Old Mill\n{text}"]


def letter(body, subtype="plain", **options):
    message = EmailMessage()
    message["From"], message["Subject"], message["Message-ID"] = "a@example.org", "Café", "<1@example.org>"
    message.set_content(body, subtype, **options)
    return message


def test_mail():
    message = letter("About 106 cells")
    message.add_alternative(HTML, "html", cte="base64")
    message.add_attachment("Not this.", filename="a.txt")
    (record,) = read(message.as_bytes(), "no name")
    assert (record.fields["text"], record.name) == (f"Café\n\n{TEXT}", "1@example.org")
    assert record.fields["from"] == "a@example.org"


HEAD = "Received: by a.example.org\nFrom: a@example.org\n"


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (f"{HEAD}Content-Type: text/plain; charset=latin-1\n\n\x93Five\x94 \x80".encode("latin-1"), "“Five” €"),
        (f"{HEAD}Subject: =?gb2312?B?gqA=?=\nContent-Type: text/plain; charset=gb2312\n\n們".encode("gbk"), "偁\n\n們"),
        (f"{HEAD}Content-Type: text/plain; charset=DEFAULT\n\nDéjà vu.", "Déjà vu."),
        (f"{HEAD}Content-Type: multipart/mixed; boundary=A\n\nIts parts were cut out.", "Its parts were cut out."),
        (
            "Content-Type: multipart/mixed; boundary=A\n\n--B\nContent-Transfer-Encoding: base64\n\nSGku\n--B--\n",
            "Hi.",
        ),
        (
            f"{HEAD}Content-Type: multipart/mixed; boundary=A\n\n--A\n\nSee it.\n--A\nContent-Type: message/rfc822\n"
            "Content-Transfer-Encoding: base64\n\nVG86IGEKCkhpLg==\n--A--\n",
            "See it.",
        ),
        (
            f"{HEAD}Content-Type: text/plain; format=flowed; delsp=yes\n\n> A  \n> b \nPay 10 \n00 now.\n-- \nAnn\n",
            "> A b\nPay 1000 now.\n-- \nAnn",
        ),
        (f"{HEAD}Content-Type: text/plain; charset=unicode-1-1-utf-7\n\n+AKM-5 +2AA-", "£5 \ufffd"),
        (f"{HEAD}Date: 1 May 99999999999999999999999 10:00:00\n\nHi.", "damaged_mail"),
    ],
    ids=[
        "latin-1",
        "gb2312",
        "unknown charset",
        "no parts",
        "wrong boundary",
        "encoded message",
        "flowed",
        "utf-7",
        "date",
    ],
)
def test_mail_as_programs_write_it(message, text):
    assert outcomes(message, "no name") == [text]


def test_apples_mail_and_a_text_that_quotes_headers():
    message = f"{HEAD}\nHi.\n"
    assert outcomes(f"{len(message)}  \n{message}<plist></plist>", "1.emlx") == ["Hi."]
    quoting = "Topic: mail\r\n\r\nFrom: a\r\nMessage-ID: b\r\n"
    assert outcomes(quoting, "a.txt") == [quoting]


def test_a_mailbox():
    bodies = ["Dès demain.\n>From the mill.\nFrom here on, no.", "x" * 5000, "Last."]
    letters = [letter(body, charset="latin-1", cte="8bit").as_bytes() for body in bodies]
    box = b"".join(b"From a@example.org Mon Mar  4 09:00:00 2024\n%b\n" % each for each in letters)
    expected = ["Café\n\nDès demain.\nFrom the mill.\nFrom here on, no.", "record_too_large", "Café\n\nLast."]
    assert outcomes(box, "Inbox", record_bytes=2000) == expected


def dump(*pages):
    site = "<siteinfo><base>https://de.example.org/wiki/Start</base><namespace key='6'>Datei</namespace></siteinfo>"
    return f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">{site}{"".join(pages)}</mediawiki>'


def page(*texts, more="<ns>0</ns>"):
    revisions = "".join(f"<revision><id>9</id><text>{escape(text)}</text></revision>" for text in texts)
    return f"<page><title>Old Mill</title>{more}<id>7</id>{revisions}</page>"


def test_a_wiki_dump():
    markup = """{{Infobox|floors=3}}[[Datei:a.png|thumb|A picture]]
The '''mill''' is {{convert|5|km|mi}} from [[Tess Valley|the valley]]<ref>Ames 1990</ref> and
grinds 10<sup>3</sup> sacks, or <math>x^2</math>.

== Steps ==
# Weigh
#* gently
# Grind
{| class="wikitable"
! a !! b !! c
|-
| 1 || || 3
|}
[[Category:Mills]]"""
    pages = page("Old.", markup), page("x", more="<ns>1</ns>"), page("x", more="<ns>0</ns><redirect/>")
    data = bz2.compress(dump(*pages).encode())
    assert outcomes(data, "a.xml.bz2") == [
        "Old Mill\nThe mill is 5 km from the valley and grinds 10³ sacks, or $x^2$.\nSteps\n"
        "1. Weigh\n  • gently\n2. Grind\na\tb\tc\n1\t\t3",
        "wiki_other_namespace",
        "wiki_redirect",
    ]
    record = read(data, "a.xml.bz2")[0]
    assert (record.name, record.fields["url"]) == ("7", "https://de.example.org/wiki/Old_Mill")
    assert outcomes(dump(page("Whole."), page("Cut."))[:-40], "a.xml") == ["Old Mill\nWhole.", "damaged_file"]


def test_jats():
    article = r"""<?xml version="1.0"?><!DOCTYPE article PUBLIC "-//NLM//DTD JATS" "jats.dtd">
    <article xmlns:mml="http://www.w3.org/1998/Math/MathML"><front><journal-meta>Journal</journal-meta><article-meta>
    <title-group><article-title>Otters</article-title></title-group>
    <abstract><p>Nine&ndash;10<xref>2</xref> &agr;.</p></abstract>
    </article-meta></front><body><sec><label>1</label><title>Results</title>
    <p>In 1987<sup><xref ref-type="bibr">4</xref></sup>, 10<sup>6</sup> had <inline-formula><alternatives>
    <mml:math><mml:mi>y</mml:mi></mml:math><tex-math>\documentclass{a}\begin{document}$$x^2$$\end{document}</tex-math>
    </alternatives></inline-formula>.</p>
    <list list-type="alpha-lower"><list-item><p>Weir</p></list-item></list>
    <table-wrap><table><tr><td colspan="2">a</td><td>c</td></tr></table></table-wrap></sec></body>
    <back><ref-list><ref>Ames</ref></ref-list></back></article>"""
    expected = "Otters\nNine\u201310[2] &agr;.\n1 Results\nIn 1987[4], 10⁶ had $x^2$.\na. Weir\na\t\tc"
    assert outcomes(article, "a.xml") == [expected]
    assert outcomes(article[:-20], "a.nxml") == ["damaged_jats"]


def test_a_formula_that_is_only_a_picture_leaves_a_gap():
    body = "<p>So <inline-formula><inline-graphic/></inline-formula> holds.<media><caption>Click</caption></media></p>"
    assert outcomes(f"<article><body>{body}</body></article>", "a.nxml") == ["So […] holds."]


def test_an_old_notebook_with_an_error():
    outputs = [{"text": "[<matplotlib.lines.Line2D at 0x7f>]"}, {"ename": "KeyError", "evalue": "3"}]
    cells = [{"cell_type": "heading", "level": 2, "source": "Use"}, {"cell_type": "code", "outputs": outputs}]
    assert outcomes(json.dumps({"worksheets": [{"cells": cells}]}), "a.ipynb") == ["## Use\n\n```\nKeyError: 3\n```"]


def test_a_notebook():
    picture = {"data": {"image/png": "iVBOR", "text/plain": ["<Figure>"]}}
    rich = {"data": {"text/markdown": "**Four**", "text/plain": "<IPython.core.display.Markdown object>"}}
    cells = [
        {"cell_type": "markdown", "source": ["# Levels\n", "![](data:image/png;base64,iVBOR)"]},
        {"cell_type": "code", "source": "if x:\n    print(x)", "outputs": [{"text": ["10%\r3\n"]}, picture, rich]},
    ]
    expected = "# Levels\n![]()\n\n```\nif x:\n    print(x)\n```\n\n```\n3\n```\n\n**Four**"
    assert outcomes(json.dumps({"cells": cells}), "a.ipynb", format="code") == [expected]
    assert outcomes("[1]", "a.ipynb") == ["damaged_notebook"]


def test_rtf():
    data = r"""{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}{\f1\fcharset2{\*\panose 05}Symbol;}{\f2\fcharset204 Cyr;}}
{\*\generator Word}{\header Page 1\par}\f0 About 10{\super 6} cells & H\sub 2\nosupersub O.\par
\trowd\intbl a\cell b\cell c\cell\row\intbl 1\cell\cell 3\cell\row\pard
{\deleted 40}25 {\f1 m}g {\v hidden}caf\'e9 {\f2\'e4\'e0} \u-10179?\u-8704?
 1987{\super\chftn}{\footnote{\super\chftn} Late.}\par}"""
    assert outcomes(data, "a.doc") == [f"{TEXT}\n25 μg café да \U0001f600 1987[1]\n[1] Late."]
    wide = r"\trowd\cellx1000\cellx3005\cellx4000 a\cell b\cell c\cell\row"
    narrow = r"\trowd\cellx1000\cellx2000\cellx3000\cellx4000 1\cell 2\cell 3\cell 4\cell\row\pard"
    box = r"{\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt Boxed.}}{\shprslt Boxed.}}"
    assert outcomes(rf"{{\rtf1{wide}{narrow}{box}}}", "a.rtf") == ["a\tb\t\tc\n1\t2\t3\t4\nBoxed."]
    assert outcomes("} a", "a.rtf") == ["missing_text"]
    assert outcomes(data[:-1], "a.rtf") == ["damaged_rtf"]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (r"A {\cf2 white }{\cf1\highlight1 blacked out }{\cf1 black} word", "A black word"),
        (r"{\cf2\chcbpat1 Shaded}\par\pard\cbpat1\cf2 On black\par\pard Gone\plain  Back", "Shaded\nOn black\nBack"),
        (r"\trowd\clcbpat1\cellx900\pard\intbl\cf2 Head\cell\row", "Head"),
        (r"{\*\background{\shp}}\cf2 On a picture", "On a picture"),
        (
            r"\u9746? Yes {\field{\*\fldinst FORMCHECKBOX {\*\formfield{\ffres25\ffdefres0}}}{\fldrslt}} No",
            "[x] Yes [ ] No",
        ),
        (r'5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f1}}g, \f1 m\plain m', "5 μg, μm"),
        (r'{\field{\*\fldinst{HYPERLINK "a"}}{\fldrslt A link}} {\i0\*\cs7 in a style}', "A link in a style"),
        (r"\mac caf\'8e {\f2\'96}", "café \u2013"),
        (r"{\listtext 1.\tab}A\par{\listtext\pard a.\tab}\pard\ilvl1 B\par\pard\tab C\tab\par", "1. A\n  a. B\nC"),
        (r"if x:\par     y\par a\tab\tab c", "if x:\n    y\na\t\tc"),
    ],
)
def test_what_rtf_shows(body, text):
    colours = r"{\colortbl;\red0\green0\blue0;\red255\green255\blue255;}"
    fonts = r"\deff0{\fonttbl{\f0 Arial;}{\f1 Symbol;}{\f2 OpenSymbol;}}"
    assert outcomes(rf"{{\rtf1{fonts}{colours}{body}}}", "a.rtf") == [text]


def test_subtitles_with_struck_text_and_readings():
    cue = r"{Y:i}<s>40</s>25\hkm\N<ruby>米<rt>こめ</rt></ruby>"
    assert outcomes(f"1\n00:00:01,000 --> 00:00:03,500\n{cue}", "a.srt") == ["25 km 米"]


@pytest.mark.parametrize(
    "text",
    [
        "1\r\n00:00:01,000 --> 00:00:03,500\r\nAnn: If 2 < 3,\r\n<i>go.</i>"
        "\r\n\r\n2\r\n00:00:04,000 --> 00:00:05,000\r\n42\r\n",
        "WEBVTT\n\nNOTE no\n\nfirst\n00:01.000 --> 00:03.500 align:start\n<v Ann>If 2 &lt; 3, go."
        "\n\n00:04.000 --> 00:05.000\n42",
        "WEBVTT\n\n00:01.000 --> 00:02.000\n \nAnn: If<00:01.500><c> 2 &lt; 3, go.</c>"
        "\n\n00:02.000 --> 00:03.000\nAnn: If 2 &lt; 3, go.\n42",
    ],
    ids=["srt", "vtt", "rolling"],
)
def test_subtitles(text):
    assert outcomes(text, "a.txt") == ["Ann: If 2 < 3, go.\n42"]
