"""The ways from a page to its text."""

import re
from collections.abc import Callable
from functools import partial
from html import escape, unescape

from calve.transforms.extras import require
from calve.transforms.html.furniture import ARTICLE, shown_lines
from calve.transforms.html.lines import as_text
from calve.transforms.html.linked_data import kind_of, linked_text
from calve.transforms.html.main_content import main_lines
from calve.transforms.html.parsing import parse, untangled
from calve.transforms.html.whole_page import lines_but_menus
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.jit import Array

_END_TAG = re.compile(r"</[a-z][a-z0-9]*>|<br ?/?>", re.IGNORECASE)


def document_text(html: str) -> str:
    """All the text of a document that has no furniture, such as a book's chapter or a letter."""
    return _text(html.encode(errors="replace"), shown_lines, keep_repeats=True).decode()


def whole_page(html: bytes) -> str:
    text = _text(html, lines_but_menus, keep_repeats=True, keep_struck=True).decode()
    return "\n".join(filter(None, (text, _unshown_text(html, text))))


def with_resiliparse(html: bytes) -> str:
    text = _text(html, partial(main_lines, kind=kind_of(html))).decode()
    return _unshown_text(html, text) or text


def with_trafilatura(html: bytes) -> str:
    trafilatura = require("trafilatura", extra="trafilatura", purpose="`extractor: trafilatura`")
    return trafilatura.extract(untangled(html)) or ""


def _text(html: bytes, choose: Callable[[Outline], Array], **options: bool) -> bytes:
    page = parse(html)
    return as_text(page, choose(page), **options)


def _unshown_text(html: bytes, shown: str) -> str:
    """What the page's JSON-LD says, if that is so much more than it shows that a script must be meant to show it."""
    least = len(shown) * (1 if len(shown) < ARTICLE else 2)
    values = linked_text(html, least)
    text = document_text("".join(f"<section>{_as_html(value)}</section>" for value in values)) if values else ""
    return text if len(text) > least else ""


def _as_html(value: str) -> str:
    """A value of JSON-LD may be HTML or text, and may have been escaped once more."""
    value = value if _END_TAG.search(value) else unescape(value)
    return value if _END_TAG.search(value) else escape(value).replace("\n", "<br>")
