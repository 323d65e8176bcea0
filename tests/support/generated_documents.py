"""Seeded documents with formulas, tables, lists, code and revisions, each as HTML, DOCX and the text it means."""

import random
from html import escape
from typing import NamedTuple

from helpers import prose
from office_files import LOWERED, RAISED, math, paragraph, run, written_docx

_FIXED = '<w:rFonts w:ascii="Courier New" w:hAnsi="Courier New"/>'
_SPACED = '<w:spacing w:after="200"/>'
_SIDES = ("top", "left", "bottom", "right", "insideH", "insideV")
_NAMES = ["Alder", "Birch", "Cedar", "Hazel", "Larch", "Maple", "Rowan", "Willow"]
_RAISE, _LOWER = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"), str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Piece(NamedTuple):
    html: str
    docx: str
    text: str


class Generated(NamedTuple):
    html: str
    docx: bytes
    text: str


def generated(seed, *, equations=True):
    """LibreOffice sets equations only with a part that is often not installed."""
    rng, lists = random.Random(seed), []
    blocks = []
    for kind in rng.sample(["table", "table", "list", "code", "revision", "numbers", "numbers"], 7):
        blocks.append(_paragraph([_plain(prose(rng.randrange(10**6), 3))]))
        if kind == "table":
            blocks.append(_table(rng))
        elif kind == "list":
            blocks.append(_list(rng, lists))
        elif kind == "code":
            blocks.append(_code(rng))
        elif kind == "revision":
            blocks.append(_paragraph(_revisions(rng)))
        else:
            values = [_value(rng) for _ in range(4)] + [_equation(rng)] * equations
            blocks.append(
                _paragraph([each for value in values for each in (_plain("We found "), value, _plain(". "))][:-1])
            )
    blocks.append(_paragraph([_plain(prose(seed, 3))]))
    html, docx, _ = _joined(blocks)
    numbering = "".join(f'<w:abstractNum w:abstractNumId="{n}">{xml}</w:abstractNum>' for n, xml in enumerate(lists, 1))
    numbering += "".join(
        f'<w:num w:numId="{n + 1}"><w:abstractNumId w:val="{n + 1}"/></w:num>' for n in range(len(lists))
    )
    page = f'<!doctype html><html><head><meta charset="utf-8"></head><body><article>{html}</article></body></html>'
    return Generated(page, written_docx(docx, numbering=numbering), "\n".join(block.text for block in blocks))


def _joined(pieces):
    return Piece(*("".join(each) for each in zip(*pieces, strict=True)))


def _plain(text):
    return Piece(escape(text), run(text), text)


def _paragraph(pieces):
    html, docx, text = _joined(pieces)
    return Piece(f"<p>{html}</p>", f"<w:p><w:pPr>{_SPACED}</w:pPr>{docx}</w:p>", text)


def _raised(text):
    return Piece(f"<sup>{text}</sup>", run(text, RAISED), text.translate(_RAISE))


def _lowered(text):
    return Piece(f"<sub>{text}</sub>", run(text, LOWERED), text.translate(_LOWER))


def _value(rng):
    n, small = str(rng.randrange(2, 999)), str(rng.randrange(2, 13))
    micro = Piece("μ", '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>', "μ")
    fraction = _joined([_plain(n), _raised("3"), _plain("/"), _lowered("4")])._replace(text=f"{n} 3/4")
    choices = [[_plain(f"{n}.{small}")], [_plain("10"), _raised(rng.choice(["", "-"]) + small)], [fraction]]
    choices += [[_plain(f"{n} m"), _raised("2")], [_plain("C"), _lowered(small), _plain("H"), _lowered(n)]]
    return _joined(rng.choice([*choices, [_plain(f"{n} "), micro, _plain("g")]]))


def _equation(rng):
    a, b = (str(rng.randrange(2, 99)) for _ in range(2))
    both = f"<mn>{a}</mn><mn>{b}</mn>"
    html, docx, tex = rng.choice(
        [
            (f"<mfrac>{both}</mfrac>", math("f", num=a, den=b), f"\\frac{{{a}}}{{{b}}}"),
            (f"<msup>{both}</msup>", math("sSup", e=a, sup=b), f"{a}^{{{b}}}"),
            (f"<mroot>{both}</mroot>", math("rad", deg=b, e=a), f"\\sqrt[{b}]{{{a}}}"),
        ]
    )
    return Piece(f"<math>{html}</math>", f"<m:oMath>{docx}</m:oMath>", f"${tex}$")


def _revisions(rng):
    old, new, hidden = (str(rng.randrange(10, 999)) for _ in range(3))
    by = f'w:id="{rng.randrange(10**6)}" w:author="A"'
    deleted = f"<w:del {by}><w:r><w:delText>{old}</w:delText></w:r></w:del><w:ins {by}>{run(new)}</w:ins>"
    return [
        *(_plain("The fee is "), Piece(f"<s>{old}</s>", run(old, "<w:strike/>"), ""), _plain(f"{new} euros for ")),
        *(Piece(f"<del>{old}</del><ins>{new}</ins>", deleted, new), _plain(" days")),
        *(Piece(f"<span hidden>{hidden}</span>", run(hidden, "<w:vanish/>"), ""), _plain(" in the season.")),
    ]


def _table(rng):
    width, is_ruled = rng.randrange(3, 6), rng.random() < 0.5
    align = f'<w:pPr><w:jc w:val="{rng.choice(["left", "center", "right"])}"/></w:pPr>'
    rows = [[(_plain(name), 1) for name in rng.sample(_NAMES, width)]]
    for name in rng.sample(_NAMES, rng.randrange(3, 6)):
        row = [(_plain(name), 1)] + [(_plain("") if rng.random() < 0.25 else _value(rng), 1) for _ in range(width - 1)]
        if not any(cell.text for cell, _ in row[1:]):
            row[-1] = (_value(rng), 1)
        if is_ruled and rng.random() < 0.3:  # Without rules, nothing shows that a short text spans two columns.
            row[1:3] = [(_value(rng), 2)]
        rows.append(row)
    borders = "".join(f'<w:{side} w:val="single" w:sz="4"/>' for side in _SIDES if is_ruled)
    grid = '<w:gridCol w:w="1800"/>' * width
    html, lines = "", []
    docx = f'<w:tblPr><w:tblBorders>{borders}</w:tblBorders><w:tblLayout w:type="fixed"/></w:tblPr>'
    docx += f"<w:tblGrid>{grid}</w:tblGrid>"
    for row in rows:
        html += "<tr>" + "".join(f'<td colspan="{span}">{cell.html}</td>' for cell, span in row) + "</tr>"
        kept = align.replace("<w:jc", "<w:keepNext/><w:jc")
        cells = (f'<w:tcPr><w:gridSpan w:val="{span}"/></w:tcPr><w:p>{kept}{cell.docx}</w:p>' for cell, span in row)
        docx += "<w:tr>" + "".join(f"<w:tc>{cell}</w:tc>" for cell in cells) + "</w:tr>"
        lines.append("".join(cell.text + "\t" * span for cell, span in row).rstrip("\t"))
    return Piece(f"<table>{html}</table>", f"<w:tbl>{docx}</w:tbl><w:p/>", "\n".join(lines))


def _list(rng, lists):
    start = rng.randrange(1, 20)
    lists.append(
        "".join(
            f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{label}"/>'
            f'<w:pPr><w:ind w:left="{720 * (depth + 1)}" w:hanging="{rng.choice([400, 560])}"/></w:pPr></w:lvl>'
            for depth, (style, label) in enumerate([("decimal", "%1."), ("bullet", "•")])
        )
    )
    html, docx, lines = "", "", []
    for number in range(start, start + rng.randrange(2, 5)):
        outer, *inner = (_joined([_plain("Weigh out "), _value(rng)]) for _ in range(rng.randrange(1, 4)))
        html += f"<li>{outer.html}<ul>{''.join(f'<li>{each.html}</li>' for each in inner)}</ul></li>"
        for depth, item in [(0, outer), *((1, each) for each in inner)]:
            place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{len(lists)}"/></w:numPr><w:keepNext/>'
            docx += f"<w:p><w:pPr>{place}</w:pPr>{item.docx}</w:p>"
            lines.append(f"  • {item.text}" if depth else f"{number}. {item.text}")
    return Piece(f'<ol start="{start}">{html}</ol>', docx + paragraph(""), "\n".join(lines))


def _code(rng):
    a, b = rng.randrange(99), rng.randrange(99)
    lines = ["def first(xs):", f"    if xs[{a}] < {b}:", f"        return xs[{b}]  # the last", f"    return 10 ** {a}"]
    docx = "".join(f"<w:p>{run(line, _FIXED)}</w:p>" for line in lines) + paragraph("")
    code = "\n".join(lines)
    return Piece(f"<pre><code>{escape(code)}</code></pre>", docx, f"```\n{code}\n```")
