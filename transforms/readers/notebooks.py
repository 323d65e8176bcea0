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
    except (ValueError, RecursionError):
        raise _damaged("it is not JSON") from None
    if not isinstance(book, dict) or book.keys().isdisjoint(("cells", "worksheets")):
        raise _damaged("it has no cells")
    sheets = [book] if "cells" in book else _listed(book, "worksheets", dict)
    parts = (part for sheet in sheets for cell in _listed(sheet, "cells", dict) for part in _parts(cell))
    text: str = without_surrogates("\n\n".join(filter(None, parts)))
    return text


def _damaged(detail: str) -> BadRecord:
    return BadRecord("damaged_notebook", detail)


def _listed(holder: dict[str, Any], name: str, kind: type) -> list[Any]:
    """A field that has a list of things, or one of them."""
    value = holder.get(name) or []
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, kind) for each in values):
        raise _damaged(f"its field '{name}' holds the wrong kind of value")
    return values


def _text(holder: dict[str, Any], *names: str) -> str:
    """That of the first of the fields that is there."""
    return next(("".join(_listed(holder, name, str)) for name in names if name in holder), "")


def _parts(cell: dict[str, Any]) -> Iterator[str]:
    source = _text(cell, "source", "input")
    if "cell_type" not in cell:
        raise _damaged("a cell has no type")
    if cell["cell_type"] != "code":
        level = min(max([0, *_listed(cell, "level", int)]), 6)  # Before version 4, a heading was a cell of its own.
        yield f"{'#' * level} {source}" if level else _EMBEDDED.sub("", source).strip("\n")
        return
    yield notation.code_block(source)
    for output in _listed(cell, "outputs", dict):
        shown: dict[str, Any] = next(iter(_listed(output, "data", dict)), {})
        printed = _text(output, "text") if "text" in output else _text(shown, "text/plain")
        if "ename" in output:  # Or the code would seem to work.
            printed = f"{output['ename']}: {output.get('evalue', '')}"
        if not _CLASS_NAME.fullmatch(printed):
            yield notation.code_block(_TERMINAL_EFFECTS.sub("", printed))
        else:
            yield _text(shown, "text/markdown", "text/latex") or document_text(_text(shown, "text/html"))
