"""An EPUB is one document: the chapters of its spine, in order."""

import io
import posixpath
import re
import zipfile
from functools import cache
from itertools import chain
from urllib.parse import unquote
from xml.etree import ElementTree

from calve.transforms.html.extractors import document_text
from calve.transforms.html.style_sheets import styled_selectors, with_styles_as_tags
from calve.transforms.readers.archives import member_chunks, open_zip
from calve.transforms.readers.chunks import read_whole
from calve.transforms.readers.detect import EPUB_CONTAINER
from calve.transforms.readers.page_encoding import page_text
from calve.transforms.readers.problems import XML_ERRORS, BadFile, BadRecord, Limits
from calve.transforms.readers.raw import Reading, ReadOptions

# In XHTML any element may close itself. To an HTML parser, all that follows would be inside it.
_EMPTY_ELEMENT = re.compile(r"<(?!br\b)([\w:]++)([^<>]*)/>")
_STYLE_SHEET = re.compile(r"""<link\b[^<>]*?href=["']([^"'<>]+\.css)""")
_ENCRYPTION = "META-INF/encryption.xml"


def epub_text(data: bytes, limits: Limits) -> str:
    reading = Reading(ReadOptions(limits=limits))
    try:
        with open_zip(io.BytesIO(data)) as book:

            @cache
            def selectors(sheet: str) -> list[tuple[str, str]]:
                is_there = sheet in book.namelist()
                return styled_selectors(page_text(_member(book, sheet, reading))) if is_there else []

            texts, size = [], 0
            for name in _chapters(book, reading):
                size += len(page := _member(book, name, reading))
                if size > limits.record_bytes:
                    raise limits.too_large()
                html = _EMPTY_ELEMENT.sub(r"<\1\2></\1>", page_text(page))
                sheets = (_resolved(name, link) for link in _STYLE_SHEET.findall(html))
                texts.append(document_text(with_styles_as_tags(html, [*chain(*map(selectors, sheets))])))
    except BadFile as error:
        raise BadRecord("damaged_epub", str(error)) from None
    return "\n\n".join(filter(None, texts))


def _chapters(book: zipfile.ZipFile, reading: Reading) -> list[str]:
    def elements(name: str, tag: str) -> list[dict[str, str]]:
        data = _member(book, name, reading)
        try:
            return [each.attrib for each in ElementTree.fromstring(data).iterfind(f".//{{*}}{tag}")]
        except XML_ERRORS as error:
            raise BadFile(f"its XML is damaged ({error})") from None

    package = next(iter(elements(EPUB_CONTAINER, "rootfile")), {}).get("full-path", "")
    items = {item.get("id"): item for item in elements(package, "item")}
    spine = [items.get(each.get("idref", ""), {}) for each in elements(package, "itemref")]
    if not all({"href", "media-type"} <= item.keys() for item in spine):
        raise BadFile("its spine has a chapter that its manifest does not describe")
    pages = (item for item in spine if "html" in item["media-type"] and "nav" not in item.get("properties", "").split())
    names = [_resolved(package, each["href"]) for each in pages]
    # Fonts are often encrypted in a book that is not.
    locked = elements(_ENCRYPTION, "CipherReference") if _ENCRYPTION in book.namelist() else []
    if {unquote(each.get("URI", "")) for each in locked} & set(names):
        raise BadRecord("encrypted_epub", "its chapters are encrypted")
    return list(dict.fromkeys(names))


def _resolved(member: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(member), unquote(link.partition("#")[0])))


def _member(book: zipfile.ZipFile, name: str, reading: Reading) -> bytes:
    if name not in book.NameToInfo:
        raise BadFile("a part that it needs is missing")
    return read_whole(member_chunks(book, book.getinfo(name)), reading)
