"""Rows of cells to records: finding the header, and naming the cells by it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from calve.catalog.counting import amount
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord, Reading, broken
from calve.transforms.readers.text_fields import is_record_field

SEARCHED_ROWS = 40
_KEY = re.compile(r"(\w+_)?(id|url|domain|host|source|name|word)s?", re.IGNORECASE)
Row = Sequence[Any]


def column_name(cell: Any) -> str:
    return re.sub(r"\s+", " ", str(cell).replace("\ufeff", "")).strip()


def is_blank(row: Row) -> bool:
    return all(cell == "" or (isinstance(cell, str) and cell.isspace()) for cell in row)


def row_size(row: Row) -> int:
    return sum(len(cell) if isinstance(cell, str) else 8 for cell in row)


def names_a_field(row: Row, reading: Reading) -> bool:
    names = (column_name(cell).lower() for cell in row if isinstance(cell, str) and len(cell) < 200)
    known = (is_record_field(name) or name in reading.options.field_names for name in names)
    return not reading.options.is_lookup and any(known)


def find_header(rows: Sequence[Row], reading: Reading) -> int:
    """The position of the header. A title above it is narrower than the table, and names none of its fields."""
    widths = [sum(cell != "" for cell in row) for row in rows]
    usual = max(Counter(filter(None, widths)).items(), key=lambda item: (item[1], item[0]), default=(0, 0))[0]
    named = [at for at, row in enumerate(rows) if names_a_field(row, reading)]
    if reading.options.is_lookup:  # A cell below may be any word, so only the first that is no phrase can be a name.
        first = next((at for at, row in enumerate(rows) if widths[at] and not _is_phrase(row)), 0)
        named = [first] if rows and any(_KEY.fullmatch(column_name(cell)) for cell in rows[first]) else []
    wide = [at for at, width in enumerate(widths) if width >= usual - (usual > 2)]
    return next(iter([at for at in named if at in wide] or named or wide), 0)


def _is_phrase(row: Row) -> bool:
    cells = [column_name(cell) for cell in row if cell != ""]
    return len(cells) == 1 and " " in cells[0]


class Table:
    """A header, which turns each row below it into a record."""

    def __init__(self, header: Row, reading: Reading) -> None:
        self._header, self._reading = list(header), reading
        self._names: dict[str, None] = {}
        for at, cell in enumerate(header, 1):
            name = column_name(cell).encode(errors="replace").decode() or f"column_{at}"
            self._names[f"{name}_{at}" if name in self._names else name] = None
        self._unnamed = {name for name, cell in zip(self._names, header, strict=False) if not column_name(cell)}

    def opening(self) -> list[RawRecord]:
        names = (name for name in self._names if name not in self._unnamed)
        return [RawRecord("header", 0, dict.fromkeys(names))] if self._reading.options.is_lookup else []

    def fits(self, row: Row) -> bool:
        return is_blank(row[len(self._names) :])

    def record(self, key: str, row: Row, source_text: str = "") -> RawRecord | None:
        # The second is the end of a Markdown code block that the table was copied from.
        if is_blank(row) or (row[0] == "```" and len(row) == 1 < len(self._names)):
            return None
        if row == self._header:
            self._reading.notes["repeated header rows passed over"] += 1
            return None
        if not self.fits(row):
            detail = f"it has {amount(len(row), 'cells')}, and the header has {len(self._names)}"
            return broken(key, BadRecord("invalid_csv", detail), source_text)
        fields = dict.fromkeys(self._names) | {n: cell for n, cell in zip(self._names, row, strict=False) if cell != ""}
        for name in self._unnamed:
            if fields[name] is None:
                del fields[name]
        return RawRecord(key, row_size(row), fields, is_printed=True)
