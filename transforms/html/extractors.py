"""The ways from a page to its text."""

import re
from html import escape, unescape

from calve.transforms.extras import require
from calve.transforms.html.furniture import ARTICLE, shown_lines
from calve.transforms.html.lines import as_text
from calve.transforms.html.linked_data import kind_of, linked_text
from calve.transforms.html.main_content import main_lines
from calve.transforms.html.parsing import parse, untangled
from calve.transforms.html.whole_page import lines_but_menus

_END_TAG = re.compile(r"</[a-z][a-z0-9]*>|<br ?/?>", re.IGNORECASE)


def document_text(html: str) -> str:
    """All the text of a document that has no furniture, such as a book's chapter or a letter."""
    page, _ = parse(html.encode(errors="replace"))
    return as_text(page, shown_lines(page), keep_repeats=True).decode()


def whole_page(html: bytes) -> str:
    page, html = parse(html)
    text = as_text(page, lines_but_menus(page), keep_repeats=True, keep_struck=True)
    del page
    return b"\n".join(filter(None, (text, _unshown_text(html, text)))).decode()


def with_resiliparse(html: bytes) -> str:
    page, html = parse(html)
    text = as_text(page, main_lines(page, kind_of(html)))
    del page
    return (_unshown_text(html, text) or text).decode()


def with_trafilatura(html: bytes) -> str:
    trafilatura = require("trafilatura", extra="trafilatura", purpose="`extractor: trafilatura`")
    return trafilatura.extract(untangled(html)) or ""


def _unshown_text(html: bytes, shown: bytes) -> bytes:
    """What the page's JSON-LD says, if that is so much more than it shows that a script must be meant to show it."""
    least = len(shown) * (1 if len(shown) < ARTICLE else 2)
    values = linked_text(html, least)
    text = document_text("".join(f"<section>{_as_html(value)}</section>" for value in values)) if values else ""
    return text.encode() if len(text.encode()) > least else b""


def _as_html(value: str) -> str:
    """A value of JSON-LD may be HTML or text, and may have been escaped once more."""
    value = value if _END_TAG.search(value) else unescape(value)
    return value if _END_TAG.search(value) else escape(value).replace("\n", "<br>")
