"""The articles of a MediaWiki XML dump."""

import re
from collections.abc import Iterator
from html import escape
from typing import Any
from xml.etree import ElementTree

from calve.transforms import notation
from calve.transforms.extras import require
from calve.transforms.html.extractors import document_text
from calve.transforms.readers.chunks import Chunks, sound
from calve.transforms.readers.problems import BadFile
from calve.transforms.readers.raw import RawRecord, Reading, skipped

_UNSEEN_NAMESPACES = ("6", "14")  # Files and categories.
_UNSEEN_TAGS = ("ref", "references", "gallery", "imagemap", "timeline", "templatestyles", "includeonly")
_CODE_TAGS = ("syntaxhighlight", "source", "pre")
_MEASURES = ("convert", "cvt", "nowrap", "val")
"""Templates whose plain arguments are the words of a sentence."""
_LIST_MARKS = re.compile(r"[*#:;]{0,20}")
_CAPTION = re.compile(r"^\|\+", re.MULTILINE)


def wiki_records(chunks: Chunks, reading: Reading) -> Iterator[RawRecord]:
    library = require("mwparserfromhell", extra="wiki", purpose="Reading a MediaWiki dump")
    unseen, site, number = {"file", "image", "category"}, "", 0
    for element in _elements(chunks, reading):
        if element.tag.endswith("siteinfo"):
            names = (each for each in element.iterfind(".//{*}namespace") if each.get("key") in _UNSEEN_NAMESPACES)
            unseen |= {each.text.lower() for each in names if each.text}
            site = element.findtext("{*}base", "").rpartition("/")[0]
            continue
        key, title = str(number := number + 1), element.findtext("{*}title", "")
        if element.findtext("{*}ns", "0") != "0" or element.find("{*}redirect") is not None:
            yield skipped(key, "wiki_redirect" if element.findtext("{*}ns", "0") == "0" else "wiki_other_namespace")
            continue
        markup = _CAPTION.sub("!", element.findtext("{*}revision/{*}text", ""))
        text = document_text(f"<h1>{escape(title)}</h1>{_lines(_html(library.parse(markup), unseen))}")
        fields = {"text": text, "title": title, "date": element.findtext("{*}revision/{*}timestamp")}
        fields["url"] = f"{site}/{title.replace(' ', '_')}" if site else None
        yield RawRecord(key, len(text), fields, text_format="text", name=element.findtext("{*}id"))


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
    except ElementTree.ParseError as error:
        raise BadFile(f"its XML is damaged or cut short ({error})") from None


def _html(code: Any, unseen: set[str]) -> str:
    return "".join(_node_html(node, unseen) for node in code.nodes) if code else ""


def _node_html(node: Any, unseen: set[str]) -> str:
    match type(node).__name__:
        case "Text":
            return escape(re.sub(r"__[A-Z]+__", "", node.value))
        case "HTMLEntity":
            return str(node)
        case "Heading":
            return f"<h2>{_html(node.title, unseen)}</h2>"
        case "Wikilink" if str(node.title).partition(":")[0].strip().lower() not in unseen:
            return _html(node.text or node.title, unseen).removeprefix(":")
        case "ExternalLink":
            return _html(node.title if node.brackets else node.url, unseen)
        case "Template" if str(node.name).strip().lower() in _MEASURES:
            words = [_html(each.value, unseen).strip() for each in node.params if not each.showkey]
            # After the value and its unit come the units to convert to.
            return " ".join(words[: 4 if len(words) > 3 and words[2][:1].isdigit() else 2])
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
        return f"<pre>{escape(str(node.contents))}</pre>".replace("\n", "&#10;")
    attributes = "".join(map(str, node.attributes))
    written = f"<{name} {attributes}>{_html(node.contents, unseen)}" + f"</{name}>" * (not node.self_closing)
    return re.sub(r"\n[*#:;]*", " ", written) if name == "table" else written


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
