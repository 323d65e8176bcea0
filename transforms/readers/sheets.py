"""Spreadsheets: each row below the header of each sheet is a record."""

import itertools
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from calve.transforms.readers.archives import member_chunks, open_zip
from calve.transforms.readers.chunks import count_unpacked, in_batches, sound
from calve.transforms.readers.memory_cap import read_capped
from calve.transforms.readers.part import Part, seekable
from calve.transforms.readers.problems import XML_ERRORS, BadFile, Limits
from calve.transforms.readers.raw import RawRecord, Reading, skipped
from calve.transforms.readers.rich_cells import rich_cells
from calve.transforms.readers.tabular import SEARCHED_ROWS, Row, Table, find_header, is_blank, names_a_field, row_size


def sheet_records(part: Part, reading: Reading) -> Iterator[RawRecord]:
    with seekable(part, reading) as file:
        yield from _records(file, reading)


def _records(file: IO[bytes], reading: Reading) -> Iterator[RawRecord]:
    if zipfile.is_zipfile(file):
        with open_zip(file) as archive:
            for member in archive.infolist():
                for chunk in sound(member_chunks(archive, member)):
                    count_unpacked(len(chunk), reading)
    batches = read_capped(partial(_cells, keeps_struck=reading.options.is_lookup), file, reading.limits)
    starts: dict[str, list[Row]] = next(batches)
    with_text = [name for name, rows in starts.items() if any(names_a_field(row, reading) for row in rows)]
    for name, rows in itertools.groupby(itertools.chain.from_iterable(batches), lambda item: item[0]):
        start = starts[name]
        if all(map(is_blank, start)) and len(start) < SEARCHED_ROWS:
            continue
        at = find_header(start, reading)
        reading.notes["lines above a header passed over"] += sum(not is_blank(row) for row in start[:at])
        table = Table(start[at], reading)
        yield from table.opening()
        for number, (_, row) in itertools.islice(enumerate(rows, 1), at + 1, None):
            if record := table.record(f"{name}!{number}", row):
                yield skipped(record.key, "sheet_without_text") if with_text and name not in with_text else record


def _cells(file: IO[bytes], limits: Limits, *, keeps_struck: bool) -> Iterator[Any]:
    """The first rows of each sheet, and then all rows. The library holds each sheet as a full grid."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
        written = _written_cells(file, keeps_struck)
    except (CalamineError, *XML_ERRORS, RecursionError) as error:
        raise BadFile(f"it is damaged or has a password ({error})") from None
    yield {name: list(itertools.islice(_rows(sheet, written[name]), SEARCHED_ROWS)) for name, sheet in sheets.items()}
    rows = ((name, row) for name, sheet in sheets.items() for row in _rows(sheet, written[name]))
    yield from in_batches(rows, lambda item: row_size(item[1]))


def _written_cells(file: IO[bytes], keeps_struck: bool) -> dict[str, dict[tuple[int, int], str]]:
    """In a list, an entry that is struck as a whole may be one that somebody has dealt with, and it still holds."""
    found: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)
    for (sheet, row, column), text in rich_cells(file):
        if text or not keeps_struck:
            found[sheet][row, column] = text
    return found


def _rows(sheet: Any, written: dict[tuple[int, int], str]) -> Iterator[Row]:
    for number, row in enumerate(sheet.iter_rows() if sheet.height else ()):
        if written:  # The library begins at the first row, and at the first column that has a value.
            row = [_shown(cell, written.get((number, at))) for at, cell in enumerate(row, sheet.start[1])]
        # A spreadsheet keeps every number as a float, and an id of 12 must not become 12.0.
        yield [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]


def _shown(cell: Any, written: str | None) -> Any:
    """A number stays one in any font, unless it is struck."""
    return written if written == "" or (written and cell != "" and isinstance(cell, str)) else cell
