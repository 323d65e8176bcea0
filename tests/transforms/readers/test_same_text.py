"""The same content gives the same text from HTML, DOCX and PDF: each number its value, and each cell its column."""

import pyarrow as pa
import pytest
from generated_documents import generated
from helpers import ROOT
from services import program

from calve.transforms.readers.docx import docx_text
from calve.transforms.readers.pdf import pdf_text
from calve.transforms.readers.problems import Limits
from calve.transforms.stages.extract import extract
from calve.transforms.stages.normalize import normalize

SEEDS = range(40)


def normalized(text, text_format="text"):
    return normalize(pa.table({"text": [text], "text_format": [text_format]}))["text"][0].as_py() or text


def lines(text):
    return [line for line in text.split("\n") if line]


def unwrapped(text):
    """Where a paragraph's lines end is the typesetter's choice. Rows, items and code keep theirs."""
    found, is_code = [], False
    for line in lines(text):
        is_code ^= line == "```"
        is_own = is_code or line == "```" or "\t" in line or "Weigh out" in line
        found += [line] if is_own else line.split()
    return found


def test_html_and_docx():
    for seed in SEEDS:
        html, docx, text = generated(seed)
        page = extract(pa.table({"id": ["page"], "text": [html], "text_format": ["html"]}))["text"][0].as_py()
        assert lines(normalized(page)) == lines(text), seed
        assert lines(normalized(docx_text(docx, Limits()))) == lines(text), seed


@pytest.mark.heavy
def test_pdf(tmp_path, monkeypatch):
    program("soffice")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from office_text import convert

    documents = {tmp_path / f"{seed}.docx": generated(seed, equations=False) for seed in SEEDS}
    for path, document in documents.items():
        path.write_bytes(document.docx)
    convert(list(documents), "pdf", tmp_path)
    for path, document in documents.items():
        text = pdf_text(path.with_suffix(".pdf").read_bytes(), Limits()).text
        assert unwrapped(normalized(text, "pdf")) == unwrapped(document.text), path.name
