"""Web pages with their main content labelled, and the score of an extraction against it."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
from w3lib.encoding import html_to_unicode

from calve.transforms.stages.extract import extract


def labelled_pages(data: Path, count: int | None = None) -> list[tuple[str, str]]:
    lines = pa.input_stream(data / "labelled" / "wcxb_main_content.jsonl.zst").read().splitlines()
    pages = []
    for label in sorted(map(json.loads, lines), key=lambda label: label["file_id"])[:count]:
        html = gzip.decompress((data / "html" / "wcxb" / f"{label['file_id']}.html.gz").read_bytes())
        pages.append((html_to_unicode(None, html)[1], label["ground_truth"].get("main_content") or ""))
    return pages


def with_calve(html: str) -> str:
    result = extract(pa.table({"id": ["page"], "text": [html], "text_format": ["html"]}))
    return result["text"][0].as_py() or ""


def word_f1(found: str, wanted: str) -> float:
    ours, theirs = (Counter(re.findall(r"\w+", text.lower())) for text in (found, wanted))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours or theirs else 1.0
