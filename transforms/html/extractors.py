"""The ways from a page to its main content."""

from calve.transforms.extras import require
from calve.transforms.html.lines import as_text
from calve.transforms.html.main_content import main_lines
from calve.transforms.html.parsing import parse, untangled


def with_resiliparse(html: bytes) -> str:
    page = parse(html)
    return as_text(page, main_lines(page))


def with_trafilatura(html: bytes) -> str:
    trafilatura = require("trafilatura", extra="trafilatura", purpose="`extractor: trafilatura`")
    return trafilatura.extract(untangled(html)) or ""
