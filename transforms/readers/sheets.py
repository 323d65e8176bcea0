"""Spreadsheets: each row below the header of each sheet is a record."""

import itertools
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from calve.transforms.readers.archives import member_chunks, open_zip
from calve.transforms.readers.chunks import count_unpacked, sound
from calve.transforms.readers.problems import BadFile
from calve.transforms.readers.raw import RawRecord, Reading, skipped
from calve.transforms.readers.tabular import SEARCHED_ROWS, Row, Table, find_header, is_blank, names_a_field

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')


def sheet_records(file: IO[bytes], reading: Reading) -> Iterator[RawRecord]:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(file):
        _check_size(file, reading)
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except CalamineError as error:
        raise BadFile(f"it is damaged or has a password ({error})") from None
    starts = {name: list(itertools.islice(_rows(sheet), SEARCHED_ROWS)) for name, sheet in sheets.items()}
    with_text = [name for name, rows in starts.items() if any(names_a_field(row, reading) for row in rows)]
    for name, start in starts.items():
        if all(map(is_blank, start)) and len(start) < SEARCHED_ROWS:
            continue
        at = find_header(start, reading)
        reading.notes["lines above a header passed over"] += sum(not is_blank(row) for row in start[:at])
        table = Table(start[at], reading)
        yield from table.opening()
        for number, row in itertools.islice(enumerate(_rows(sheets[name]), 1), at + 1, None):
            if record := table.record(f"{name}!{number}", row):
                yield skipped(record.key, "sheet_without_text") if with_text and name not in with_text else record


def _rows(sheet: Any) -> Iterator[Row]:
    # A spreadsheet keeps every number as a float, and an id of 12 must not become 12.0.
    for row in sheet.iter_rows() if sheet.height else ():
        yield [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]


def _check_size(file: IO[bytes], reading: Reading) -> None:
    """The library holds each sheet as a full grid, so one far-off cell could take all memory."""
    with open_zip(file) as archive:
        for member in archive.infolist():
            width = height = 0
            for chunk in sound(member_chunks(archive, member)):
                count_unpacked(len(chunk), reading)
                if cells := _FILLED_CELL.findall(chunk):
                    width = max(width, *map(_column_number, {letters for letters, _ in cells}))
                    height = max(height, *(int(row) for _, row in cells))
            if 8 * width * height > reading.limits.record_bytes:
                limit = reading.limits.record_bytes
                raise BadFile(f"a sheet of {height:,} by {width:,} cells is over the limit record_bytes: {limit}")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))
