"""A journal's article in JATS, as PubMed Central has them: its title, abstract, body, appendices and notes."""

import re
from collections.abc import Iterator
from html import escape
from html.entities import html5
from xml.etree import ElementTree

from calve.transforms import notation
from calve.transforms.html.extractors import document_text
from calve.transforms.readers.problems import XML_ERRORS, BadRecord, Limits

_META = "front/article-meta"
_PARTS = (f"{_META}/title-group", f"{_META}/abstract", "body", "floats-group", "back")
_UNREAD = ("ref-list", "object-id", "alt-title", "graphic", "inline-graphic", "media")
_BLOCKS = """
    abstract ack app article-title boxed-text caption def-item disp-formula disp-quote fig fn sec speech statement
    subtitle table-wrap table-wrap-foot title verse-line
"""
_AS_HTML = {"list-item": "li", "preformat": "pre", "code": "pre", "monospace": "code", "strike": "del", "break": "br"}
_AS_HTML |= dict.fromkeys(_BLOCKS.split(), "div")
_AS_HTML |= {name: name for name in ("p", "sub", "sup", "table", "thead", "tbody", "tfoot", "tr", "th", "td")}
_NUMBERING = {"order": "1", "alpha-lower": "a", "alpha-upper": "A", "roman-lower": "i", "roman-upper": "I"}
_MATHML = "{http://www.w3.org/1998/Math/MathML}"


def jats_text(data: bytes, limits: Limits) -> str:
    parser = ElementTree.XMLParser()
    named = (name.decode() for name in re.findall(rb"&(\w{1,30};)", data))  # Its DTD names most as HTML does.
    parser.entity.update({name[:-1]: html5.get(name, f"&{name}") for name in named})
    try:
        articles = ElementTree.fromstring(data, parser).iter("article")
    except XML_ERRORS as error:
        raise BadRecord("damaged_jats", str(error)) from None
    try:
        return document_text("".join(_html(part) for each in articles for at in _PARTS for part in each.iterfind(at)))
    except RecursionError:
        raise BadRecord("nested_too_deeply", "the XML is hundreds of levels deep") from None


def _html(element: ElementTree.Element) -> str:
    name, kind = element.tag, element.get("ref-type")
    if name in _UNREAD:
        return ""
    if name == "alternatives":
        return next(filter(None, map(_html, sorted(element, key=lambda each: each.tag != "tex-math"))), "")
    if name == "tex-math":  # Publishers wrap each in a whole document.
        tex = (element.text or "").rpartition(r"\begin{document}")[2].partition(r"\end{document}")[0]
        return escape(notation.formula(tex.strip().strip("$")))
    is_raised_link = name in ("sup", "xref") and element.find("xref" if name == "sup" else "sup") is not None
    if is_raised_link or kind in ("fn", "table-fn"):
        return escape(notation.footnote_mark("".join(element.itertext())))
    inside = "".join(_content(element))
    if name in ("disp-formula", "inline-formula") and _is_only_a_picture(element):
        inside += "[…]"
    if name == "list":
        style = _NUMBERING.get(element.get("list-type", ""))
        return f"<ol type={style}>{inside}</ol>" if style else f"<ul>{inside}</ul>"
    tag = name.removeprefix(_MATHML) if name.startswith(_MATHML) else _AS_HTML.get(name)
    attributes = "".join(f' {key}="{escape(value)}"' for key, value in element.items() if key.isalpha() and key != "id")
    return f"<{tag}{attributes}>{inside}" + f"</{tag}>" * (tag != "br") if tag else inside + " " * (name == "label")


def _is_only_a_picture(formula: ElementTree.Element) -> bool:
    parts = [each for each in formula.iter() if each.tag not in ("label", "object-id")]
    return not any(f"{each.text or ''}{(each is not formula and each.tail) or ''}".strip() for each in parts)


def _content(element: ElementTree.Element) -> Iterator[str]:
    yield escape(element.text or "")
    if len(element) > 1 and element[0].tag == "label" and element[1].tag in ("title", "p"):  # They share a line.
        element[1].text = f"{''.join(element[0].itertext())} {element[1].text or ''}"
        del element[0]
    before = element.text or ""
    for child in element:
        is_joined = child.tag == "xref" and before[-1:].isalnum() and (child.text or "")[:1].isdigit()
        yield escape(notation.footnote_mark("".join(child.itertext()))) if is_joined else _html(child)
        yield escape(before := child.tail or "")
