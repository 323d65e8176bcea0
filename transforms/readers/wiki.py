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
_SIGNS = {"ndash": "\u2013", "mdash": "\u2014", "snd": " \u2013 ", "nbsp": " ", "minus": "\u2212", "'": "'", "=": "="}
_WRAPPERS = (
    "blockquote",
    "lang",
    "math",
    "mvar",
    "nobr",
    "nowrap",
    "nts",
    "quote",
    "small",
    "transl",
    "transliteration",
)
_NOTES = re.compile(r"(cit|sfn|efn|harv|ref|clarif).*|r|rp|cn|fact")
_UNKNOWN = "\x00"
_BESIDE_A_DIGIT = re.compile(r"(?<=\d)\x00+|\x00++(?=\d)")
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
        # A template that touches a number may be a part of it, so the gap must show.
        html = _BESIDE_A_DIGIT.sub("[…]", _html(library.parse(markup), unseen)).replace(_UNKNOWN, "")
        text = document_text(f"<h1>{escape(title)}</h1>{_lines(html)}")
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
        case "Template":
            values = {str(each.name).strip(): _html(each.value, unseen).strip() for each in node.params}
            return _template_html(str(node.name).strip().lower(), values)
        case "Tag":
            return _tag_html(node, str(node.tag).strip().lower(), unseen)
    return ""


def _template_html(name: str, values: dict[str, str]) -> str:
    """A dump does not say what a template shows, so only the commonest are known."""
    plain = [value for key, value in values.items() if key.isdigit()]
    if name in _SIGNS or _NOTES.fullmatch(name):
        return _SIGNS.get(name, "")
    if name in _WRAPPERS:
        return (plain[0] if "quote" in name else plain[-1]) if plain else values.get("text", "")
    match name, plain:
        case "sup" | "sub", [text]:
            return f"<{name}>{text}</{name}>"
        case "e" | "x10^", [power]:
            return f"\xd710<sup>{power}</sup>"
        case "frac" | "sfrac", [*above, below]:
            return f" {' '.join(above or ['1'])}/{below}"
        case "convert" | "cvt", _:  # After the value and its unit come the units to convert to.
            return " ".join(plain[: 4 if len(plain) > 3 and plain[2][:1].isdigit() else 2])
        case "val", [value, *error]:
            power = _template_html("e", {"1": values["e"]}) if "e" in values else ""
            unit, per = values.get("u", values.get("ul", "")), values.get("up", values.get("upl"))
            return f"{' ± '.join([value, *error[:1]])}{power} {unit}{f'/{per}' if per else ''}".strip()
    return _UNKNOWN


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
