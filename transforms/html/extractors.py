"""The ways from a page to its main content."""

from calve.transforms.extras import require
from calve.transforms.html.lines import as_text
from calve.transforms.html.main_content import main_lines
from calve.transforms.html.parsing import parse, untangled
from calve.transforms.html.whole_page import whole_page


def document_text(html: str) -> str:
    """All the text of a document that has no furniture, such as a book's chapter or a letter."""
    return whole_page(html.encode(errors="replace"))


def with_resiliparse(html: bytes) -> str:
    page = parse(html)
    return as_text(page, main_lines(page))


def with_trafilatura(html: bytes) -> str:
    trafilatura = require("trafilatura", extra="trafilatura", purpose="`extractor: trafilatura`")
    return trafilatura.extract(untangled(html)) or ""
