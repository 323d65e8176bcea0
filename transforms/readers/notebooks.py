"""A Jupyter notebook as Markdown: its prose, its code, and what the code printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from calve.transforms import notation
from calve.transforms.html.extractors import document_text
from calve.transforms.readers.json_lines import without_surrogates
from calve.transforms.readers.problems import BadRecord, Limits

_EMBEDDED = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")
_TERMINAL_EFFECTS = re.compile(r"\x1b\[[\d;]*m|^.*\r(?=.)", re.MULTILINE)
_CLASS_NAME = re.compile(r"\[?<(Figure|[\w.]+ (object|at 0x)).*>\]?|", re.DOTALL)
"""What stands for a picture or a rich output."""


def notebook_text(data: bytes, limits: Limits) -> str:
    try:
        book = json.loads(data)
        cells = book["cells"] if "cells" in book else [cell for sheet in book["worksheets"] for cell in sheet["cells"]]
        text: str = without_surrogates("\n\n".join(filter(None, (part for cell in cells for part in _parts(cell)))))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadRecord("damaged_notebook", type(error).__name__) from None
    return text


def _parts(cell: dict[str, Any]) -> Iterator[str]:
    source = "".join(cell.get("source", cell.get("input", "")))
    if cell["cell_type"] != "code":
        level = "#" * min(cell.get("level", 0), 6)  # Before version 4, a heading was a cell of its own.
        yield f"{level} {source}" if level else _EMBEDDED.sub("", source).strip("\n")
        return
    yield notation.code_block(source)
    for output in cell.get("outputs", ()):
        shown = output.get("data", {})
        printed = "".join(output.get("text", shown.get("text/plain", "")))
        if "ename" in output:  # Or the code would seem to work.
            printed = f"{output['ename']}: {output.get('evalue', '')}"
        if not _CLASS_NAME.fullmatch(printed):
            yield notation.code_block(_TERMINAL_EFFECTS.sub("", printed))
        else:
            written = "".join(shown.get("text/markdown", shown.get("text/latex", "")))
            yield written or document_text("".join(shown.get("text/html", "")))
