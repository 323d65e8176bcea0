"""CSV and TSV, with whatever separator and title the file has."""

import csv
import io
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from calve.transforms.readers.chunks import CHUNK_BYTES, as_file, in_batches, line_ends, lines_of, sound
from calve.transforms.readers.decoding import check_decoded, table_as_utf8
from calve.transforms.readers.part import Part
from calve.transforms.readers.problems import CUT_SHORT, BadFile, BadRecord
from calve.transforms.readers.raw import RawRecord, Reading, broken, deferred
from calve.transforms.readers.tabular import SEARCHED_ROWS, Table, find_header, is_blank, names_a_field

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"
_DECLARED = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class _Dialect:
    separator: str
    padded: bool
    header: list[str]
    lines_above: int
    header_lines: int


def has_text_column(head: bytes, reading: Reading) -> bool:
    """Whether a file whose name does not say so begins with the header of a table of texts."""
    line = head[:2000].partition(b"\n")[0].decode(errors="replace")
    rows = (line.replace('"', "").split(separator) for separator in _SEPARATORS)
    return any(
        len(row) > 1 and all(re.fullmatch(r"[\w.-]*\r?", cell) for cell in row) and names_a_field(row, reading)
        for row in rows
    )


class _Lines:
    """A table's lines with their numbers. One that is over a limit is None."""

    def __init__(self, file: io.BufferedReader, first: int, dialect: _Dialect, reading: Reading) -> None:
        self._file, self._next, self._dialect, self._reading = file, first, dialect, reading
        self._unread = lines_of(file, reading.limits.record_bytes)

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> tuple[int, str | None]:
        line = _decoded(next(self._unread), self._dialect.separator, self._reading.limits.values)
        self._next += 1
        return self._next - 1, line

    def sound_rows(self) -> Iterator[RawRecord]:
        """Defers the rows ahead that are quoted by the rules and within every limit: where they end is beyond doubt."""
        reading, separator = self._reading, self._dialect.separator
        if separator not in _SEPARATORS + _ONE_COLUMN:
            return
        cell = " *+" * self._dialect.padded + f'(?:"[^"]*+(?:""[^"]*+)*+"|(?!")[^{separator}\r\n]*+)'
        rows = re.compile(f"(?:{cell}(?:[{separator}]{cell})*+\r?\n)*+".encode())
        most = min(CHUNK_BYTES, reading.piece_bytes, reading.limits.record_bytes)
        while (found := rows.match(self._file.peek(), 0, most)) and (run := self._file.read(found.end())):
            yield from deferred(partial(_run_records, run, self._next, self._dialect), len(run), reading)
            self._next += line_ends([run])


def delimited_records(part: Part, reading: Reading) -> Iterator[RawRecord]:
    head, chunks = table_as_utf8(part.head, part.chunks, reading)
    _allow_long_cells(reading)
    dialect = _sniff(head.decode(errors="surrogateescape"), "\t" if part.format == "tsv" else ",", reading)
    yield from Table(dialect.header, reading).opening()
    if reading.piece_bytes:  # The row across the end of each chunk is not deferred.
        chunks = map(b"".join, in_batches(sound(chunks), len))
    lines = _Lines(as_file(chunks), 1, dialect, reading)
    titles = [
        line for _, line in itertools.islice(lines, dialect.lines_above) if line and line.strip(_SEPARATORS + "\r\n ")
    ]
    reading.notes["lines above a header passed over"] += len(titles)
    deque(itertools.islice(lines, dialect.header_lines), maxlen=0)
    yield from _records(lines, dialect, reading)


def _allow_long_cells(reading: Reading) -> None:
    csv.field_size_limit(max(csv.field_size_limit(), min(reading.limits.record_bytes, 2**31 - 1)))


def _run_records(run: bytes, first: int, dialect: _Dialect, reading: Reading) -> Iterator[RawRecord]:
    _allow_long_cells(reading)
    return _records(_Lines(as_file(iter([run])), first, dialect, reading), dialect, reading)


def _records(lines: _Lines, dialect: _Dialect, reading: Reading) -> Iterator[RawRecord]:
    """It does not see the short rows that it defers, so it may find damage in a file that one task will not."""
    table = Table(dialect.header, reading)
    again: deque[tuple[int, str | None]] = deque()
    taken: list[tuple[int, str | None]] = []

    has_ended = has_short_rows = False

    def feed() -> Iterator[str]:
        nonlocal has_ended
        size = 0
        while size <= reading.limits.record_bytes and (item := again.popleft() if again else next(lines, None)):
            taken.append(item)
            if item[1] is None:
                return
            size += len(item[1])
            yield item[1]
            if again:  # A quote is open, and the next lines were read within one before, and never closed it rightly.
                return
        has_ended = size <= reading.limits.record_bytes

    while True:
        if reading.piece_bytes and not again:
            yield from lines.sound_rows()
        taken.clear()
        has_ended = False
        try:
            row = next(
                csv.reader(feed(), delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=True), []
            )
        except csv.Error:
            row = None
        if not taken:
            return
        number, first = taken[0]
        if first is None:
            yield broken(str(number), reading.too_large())
            continue
        whole = "".join(line or "" for _, line in taken)
        if row is None:
            is_cut = has_ended and not _is_stray_quote([line or "" for _, line in taken], dialect)
        else:
            is_short = not is_blank(row) and len(row) < len(dialect.header) and row not in (["```"], ["\x1a"])
            is_cut = is_short and not has_short_rows and not whole.endswith(("\n", "\r"))
            has_short_rows |= is_short
        if is_cut:
            yield broken(str(number), BadRecord("invalid_csv", CUT_SHORT), whole)
            raise BadFile(CUT_SHORT)
        if row is None:
            # A stray quote must not swallow the rows below it.
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
        text = "".join(line or "" for _, line in taken).rstrip("\r\n")
        try:
            check_decoded(text)
            record = table.record(str(number), _unquoted(text, dialect) if row is None else row, text)
        except BadRecord as error:
            record = broken(str(number), error, text)
        if record is not None and text != "\x1a":
            yield record


def _decoded(data: bytes | None, separator: str, most_cells: int) -> str | None:
    line = None if data is None else data.decode(errors="surrogateescape")
    return None if line and len(line) > most_cells and line.count(separator) > most_cells else line


def _is_stray_quote(lines: list[str], dialect: _Dialect) -> bool:
    """Whether the file's last lines, of which the first opens a quote, are whole rows and not one cell's beginning."""
    rows = lines[0 if dialect.separator in ("\t", _ONE_COLUMN) else 1 :]
    widths = [line.count(dialect.separator) + 1 for line in rows if line.strip()]
    return widths.count(len(dialect.header)) > len(widths) / 2


def _unquoted(line: str, dialect: _Dialect) -> list[str]:
    """Many tab-separated files quote nothing, so a quote in them is just a character."""
    row = line.split(dialect.separator)
    if dialect.separator not in ("\t", _ONE_COLUMN) or len(row) != len(dialect.header):
        raise BadRecord("invalid_csv", "a quote is left open, or is not doubled inside a quoted cell")
    return row


def _sniff(start: str, likeliest: str, reading: Reading) -> _Dialect:
    """DuckDB's `sniff_csv` splits a single column of prose at its commas, and is misled by a title."""
    declared = _DECLARED.match(start)
    separators = declared[1] if declared else dict.fromkeys(likeliest + _SEPARATORS + _ONE_COLUMN)
    return max((_try(start, separator, reading) for separator in separators), key=lambda tried: tried[0])[1]


def _try(start: str, separator: str, reading: Reading) -> tuple[tuple[bool, bool, float], _Dialect]:
    """How well a separator fits, and the dialect that goes with it."""
    reader = csv.reader(io.StringIO(start, newline="\n"), delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    with suppress(csv.Error):
        for row in itertools.islice(reader, SEARCHED_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    if not rows:
        return (False, False, 0), _Dialect(separator, False, [], 0, 0)
    at = find_header(rows, reading)
    header = rows[at]
    widths = Counter(len(row) for row in rows[at:] if not is_blank(row))
    is_padded = f"{separator} " in start.split("\n", ends[at] + 1)[ends[at]]
    is_split = len(header) > 1 or separator == _ONE_COLUMN
    agreement = widths[len(header)] / max(sum(not is_blank(row) for row in rows), 1) if len(header) > 1 else 0.3
    dialect = _Dialect(separator, is_padded, header, ends[at], ends[at + 1] - ends[at])
    return (is_split, names_a_field(header, reading), agreement), dialect
