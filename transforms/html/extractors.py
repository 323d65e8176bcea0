"""The ways from a page to its text."""

import re
from html import escape, unescape

from calve.transforms.extras import require
from calve.transforms.html.furniture import shown_lines
from calve.transforms.html.lines import as_text
from calve.transforms.html.linked_data import is_discussion, linked_text
from calve.transforms.html.main_content import main_lines
from calve.transforms.html.parsing import parse, untangled
from calve.transforms.html.whole_page import lines_but_menus

_TEASER = 500
_END_TAG = re.compile(r"</[a-z][a-z0-9]*>|<br ?/?>", re.IGNORECASE)


def document_text(html: str) -> str:
    """All the text of a document that has no furniture, such as a book's chapter or a letter."""
    page = parse(html.encode(errors="replace"))
    return as_text(page, shown_lines(page), keep_repeats=True)


def whole_page(html: bytes) -> str:
    page = parse(html)
    text = as_text(page, lines_but_menus(page), keep_repeats=True, keep_struck=True)
    return "\n".join(filter(None, (text, _unshown_text(html, text))))


def with_resiliparse(html: bytes) -> str:
    page = parse(html)
    text = as_text(page, main_lines(page, is_discussion=is_discussion(html)))
    return _unshown_text(html, text) or text


def with_trafilatura(html: bytes) -> str:
    trafilatura = require("trafilatura", extra="trafilatura", purpose="`extractor: trafilatura`")
    return trafilatura.extract(untangled(html)) or ""


def _unshown_text(html: bytes, shown: str) -> str:
    """What the page's JSON-LD says, if that is so much more than it shows that a script must be meant to show it."""
    least = len(shown) * (1 if len(shown) < _TEASER else 2)
    text = "\n".join(filter(None, map(_plain, linked_text(html, least))))
    return text if len(text) > least else ""


def _plain(value: str) -> str:
    """A value of JSON-LD may be HTML, or text whose entities are escaped or not."""
    value = value if _END_TAG.search(value) else unescape(value)
    return document_text(value if _END_TAG.search(value) else escape(value).replace("\n", "<br>"))
