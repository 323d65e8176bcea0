"""The articles of a MediaWiki XML dump."""

import re
from collections.abc import Iterator
from functools import partial
from html import escape
from typing import Any
from xml.etree import ElementTree

from calve.transforms import notation
from calve.transforms.extras import require
from calve.transforms.html.extractors import document_text
from calve.transforms.readers.chunks import Chunks, sound
from calve.transforms.readers.part import Part
from calve.transforms.readers.problems import XML_ERRORS, BadFile
from calve.transforms.readers.raw import RawRecord, Reading, deferred, skipped
from calve.transforms.readers.wiki_templates import UNKNOWN, template_html

_UNSEEN_NAMESPACES = ("6", "14")  # Files and categories.
_UNSEEN_TAGS = ("ref", "references", "gallery", "imagemap", "timeline", "templatestyles", "includeonly")
_CODE_TAGS = ("syntaxhighlight", "source", "pre")
_EMPHASIS = re.compile(r"(?<!')''([^'\n]++')''(?=s\b)|'{5}(?!')|'{2,3}(?!')")
_STRAY_MARKUP = re.compile(r"__[A-Z]+__|</?(?:t[rdh]|table|div|span|p|br|li|center|small|font|ref)\b[^<>]{0,200}>")
_OTHER_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z-]+)?:.+")
_EMPTIED = re.compile(
    r" \([ ,;\x00]*+\)|(?<= \()[ ,;\x00]++|(?<=[^ ,;\x00])[ ,;]*+\x00[ ,;\x00]*+(?=\))|(?<=\w) ++(?=, )"
)
_GAP = re.compile(
    r"(?<=[\d$£€])\x00++|(?<=[\w,;] )\x00++|(?<!\x00)\x00++(?=\d|[ ,]{1,2}[a-z])|(?<=>)\x00++(?=</t[dh]>)"
)
_HEADING = re.compile(r"(<h([1-6])>.*?</h\2>)")
_LIST_MARKS = re.compile(r"[*#:;]{0,20}")
_CAPTION = re.compile(r"^\|\+", re.MULTILINE)


def wiki_records(part: Part, reading: Reading) -> Iterator[RawRecord]:
    _library()
    unseen, site, number = {"file", "image", "category"}, "", 0
    for element in _elements(part.chunks, reading):
        if element.tag.endswith("siteinfo"):
            names = (each for each in element.iterfind(".//{*}namespace") if each.get("key") in _UNSEEN_NAMESPACES)
            unseen = unseen | {each.text.lower() for each in names if each.text}
            site = element.findtext("{*}base", "").rpartition("/")[0]
            continue
        key, title = str(number := number + 1), element.findtext("{*}title", "")
        if element.findtext("{*}ns", "0") != "0" or element.find("{*}redirect") is not None:
            yield skipped(key, "wiki_redirect" if element.findtext("{*}ns", "0") == "0" else "wiki_other_namespace")
            continue
        markup = element.findtext("{*}revision/{*}text", "")
        fields = {"title": title, "date": element.findtext("{*}revision/{*}timestamp")}
        fields["url"] = f"{site}/{title.replace(' ', '_')}" if site else None
        article = partial(_article, key, element.findtext("{*}id"), fields, markup, unseen)
        yield from deferred(article, len(markup), reading)


def _library() -> Any:
    return require("mwparserfromhell", extra="wiki", purpose="Reading a MediaWiki dump")


def _article(
    key: str, name: str | None, fields: dict[str, Any], markup: str, unseen: set[str], reading: Reading
) -> Iterator[RawRecord]:
    # Emphasis that is left open would make the library take the link or table around it for text.
    html = _html(_library().parse(_CAPTION.sub("!", markup), skip_style_tags=True), unseen)
    # An unknown template in a sentence or a cell is a part of what it says, so the gap must show.
    html = _without_empty_sections(_GAP.sub("[…]", _EMPTIED.sub("", html)).replace(UNKNOWN, ""))
    text = document_text(f"<h1>{escape(fields['title'])}</h1>{_lines(html)}")
    yield RawRecord(key, len(text), {"text": text, **fields}, text_format="text", name=name)


def _elements(chunks: Chunks, reading: Reading) -> Iterator[ElementTree.Element]:
    """The site's description, and each page with its last revision alone."""
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    path: list[ElementTree.Element] = []
    held = 0
    try:
        for chunk in sound(chunks):
            parser.feed(chunk)
            held += len(chunk)
            for event, element in parser.read_events():
                if event == "start":
                    path.append(element)
                    continue
                path.pop()
                if len(path) == 2 and element.tag.endswith("revision"):
                    held = 0
                    for earlier in path[1].findall("{*}revision"):
                        if earlier is element:
                            break
                        path[1].remove(earlier)
                elif len(path) == 1:
                    held = 0
                    path[0].remove(element)
                    yield element
            if held > reading.limits.record_bytes // 16:  # Its parse tree is many times as large.
                raise BadFile("a page is over a 16th of the limit record_bytes")
        parser.close()
    except XML_ERRORS as error:
        raise BadFile(f"its XML is damaged or cut short ({error})") from None


def _html(code: Any, unseen: set[str]) -> str:
    return "".join(_node_html(node, unseen) for node in code.nodes) if code else ""


def _node_html(node: Any, unseen: set[str]) -> str:
    match type(node).__name__:
        case "Text":
            return escape(_STRAY_MARKUP.sub("", _EMPHASIS.sub(r"\1", node.value)), quote=False)
        case "HTMLEntity":
            return str(node)
        case "Heading":
            return f"<h{node.level}>{_html(node.title, unseen)}</h{node.level}>"
        case "Wikilink" if not node.text and _OTHER_LANGUAGE.fullmatch(str(node.title)):
            return ""
        case "Wikilink" if str(node.title).partition(":")[0].strip().lower() not in unseen:
            return _html(node.text or node.title, unseen).removeprefix(":")
        case "ExternalLink":
            return _html(node.title if node.brackets else node.url, unseen)
        case "Template":
            values = {str(each.name).strip(): _html(each.value, unseen).strip() for each in node.params}
            return template_html(str(node.name).strip().lower().replace("_", " "), values)
        case "Tag":
            return _tag_html(node, str(node.tag).strip().lower(), unseen)
    return ""


def _tag_html(node: Any, name: str, unseen: set[str]) -> str:
    if name in _UNSEEN_TAGS:
        return ""
    if name in ("li", "dd", "dt") and node.wiki_markup:
        return str(node.wiki_markup)
    if name in ("math", "chem", "ce"):
        return escape(notation.formula(str(node.contents)))
    if name in _CODE_TAGS:
        return f"<pre><code>{escape(str(node.contents))}</code></pre>".replace("\n", "&#10;")
    attributes = "".join(map(str, node.attributes))
    inside = _html(node.contents, unseen).strip() if name in ("td", "th") else _html(node.contents, unseen)
    written = f"<{name} {attributes}>{inside}" + f"</{name}>" * (not node.self_closing)
    return re.sub(r"\n[*#:;]*", " ", written) if name == "table" else written


def _without_empty_sections(html: str) -> str:
    """Such as that of the references."""
    first, *rest = _HEADING.split(html)
    kept, below = [], 0
    for heading, level, body in reversed(list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))):
        if body.strip("*#:; \n") or below > int(level):
            kept.append(heading + body)
            below = int(level)
    return first + "".join(reversed(kept))


def _lines(html: str) -> str:
    """In wikitext a blank line parts paragraphs, and marks at a line's start nest lists."""
    written, lists = [], ""
    for line in [*html.split("\n"), ""]:
        marks = _LIST_MARKS.match(line)[0]  # type: ignore[index]
        shared = max(depth for depth in range(len(marks) + 1) if lists.startswith(marks[:depth]))
        written += [f"</{_list_tag(mark)}>" for mark in reversed(lists[shared:])]
        written += [f"<{_list_tag(mark)}>" for mark in marks[shared:]]
        opening = "<p>" if not line.strip() else "" if not marks else "<li>" if marks[-1] in "*#" else "<dd>"
        written.append(f"{opening}{line[len(marks) :]} ")
        lists = marks
    return "".join(written)


def _list_tag(mark: str) -> str:
    return {"*": "ul", "#": "ol"}.get(mark, "dl")
