"""Cuts a file into pieces, which give the whole file's records, with the same keys, when each is read on its own.

Parquet is cut between row groups, and JSON Lines between lines. Damage raises BadFile or TooExpansive.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from calve.transforms.readers.chunks import CHUNK_BYTES, file_chunks, sound
from calve.transforms.readers.columnar import columnar_records, row_groups
from calve.transforms.readers.decoding import json_as_utf8, json_encoding
from calve.transforms.readers.json_document import has_lines
from calve.transforms.readers.json_lines import json_lines_records
from calve.transforms.readers.memory_cap import read_capped
from calve.transforms.readers.part import Part
from calve.transforms.readers.plugin import plugins_for
from calve.transforms.readers.problems import BadFile
from calve.transforms.readers.raw import RawRecord, Reading
from calve.transforms.readers.records import built_in_format, located, uncompressed

ROW_GROUPS, LINES, COPIED_LINES = "row groups", "lines", "copied lines"
_MOST_FOOTER_READS = 512


@dataclass(frozen=True)
class Piece:
    kind: str
    span: range
    """The file's row groups or bytes that it has. For a copy, just the copy's number."""
    count: int | None
    """Of its rows or line ends. None until `trimmed`, which any number of tasks can do at once."""


def cut(
    file: IO[bytes], name: str, reading: Reading, size: int, keep: Callable[[int, list[bytes]], None]
) -> list[Piece]:
    """Pieces of about `size` bytes, or none if the format has none.

    Lines that are compressed or not in UTF-8 cannot be read from the middle, so `keep` gets a copy of each piece.
    """
    if plugins_for(name, reading.options.format, reading.options.plugins):
        return []
    part = uncompressed(Part(name, file_chunks(file, reading), (), file=file), reading)
    format = built_in_format(part, reading)
    if format == "parquet" and part.file:
        return _of_row_groups(file, reading, size)
    if format not in ("json", "jsonl"):
        return []
    head, chunks = json_as_utf8(part.head, part.chunks, reading)
    if not has_lines(head, part, reading):
        return []
    if part.file and head == part.head and json_encoding(head, reading) == "utf-8":
        end = file.seek(0, 2)
        return [Piece(LINES, range(at, min(at + size, end)), None) for at in range(0, end, size)]
    pieces: list[Piece] = []
    for copy in _whole_lines(sound(chunks), size, size + reading.limits.record_bytes):
        keep(number := len(pieces), copy)
        pieces.append(Piece(COPIED_LINES, range(number, number + 1), _line_ends(copy)))
    return pieces


def _of_row_groups(file: IO[bytes], reading: Reading, size: int) -> list[Piece]:
    (groups,) = read_capped(row_groups, file, reading.limits)
    starts = [0, *itertools.accumulate(size for _, size in groups)]
    size = max(size, starts[-1] // _MOST_FOOTER_READS)
    runs = (list(run) for _, run in itertools.groupby(range(len(groups)), lambda at: starts[at] // size))
    return [Piece(ROW_GROUPS, range(run[0], run[-1] + 1), sum(groups[at][0] for at in run)) for run in runs]


def trimmed(file: IO[bytes], piece: Piece) -> Piece:
    """Up to its last line end, if it has one, and counted."""
    count, stop = 0, piece.span.start
    for at, chunk in zip(piece.span[::CHUNK_BYTES], _chunks_in(file, piece.span), strict=True):
        if end := chunk.rfind(b"\n") + 1:
            count, stop = count + _line_ends([chunk]), at + end
    return Piece(LINES, range(piece.span.start, stop), count)


def joined(pieces: Sequence[Piece], end: int) -> list[Piece]:
    """Trimmed pieces, each with what was trimmed off before it, and then the rest of a file of `end` bytes."""
    whole = [*(piece for piece in pieces if piece.count), Piece(LINES, range(end, end), 0)]
    starts = [0, *(piece.span.stop for piece in whole[:-1])]
    return [
        replace(each, span=span) for each, at in zip(whole, starts, strict=True) if (span := range(at, each.span.stop))
    ]


def _whole_lines(chunks: Iterable[bytes], size: int, most: int) -> Iterator[list[bytes]]:
    held: list[bytes] = []
    filled = 0
    for chunk in chunks:
        while end := chunk.find(b"\n", max(0, size - filled)) + 1:
            yield [*held, chunk[:end]]
            held, filled, chunk = [], 0, chunk[end:]
        held.append(chunk)
        if (filled := filled + len(chunk)) > most:
            raise BadFile("a line is too long to hold")
    if filled:
        yield held


def _line_ends(chunks: Iterable[bytes]) -> int:
    # Several times as fast as `bytes.count`.
    return sum(int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) for chunk in chunks)


def _chunks_in(file: IO[bytes], span: range) -> Iterator[bytes]:
    file.seek(span.start)
    return (file.read(min(CHUNK_BYTES, span.stop - at)) for at in span[::CHUNK_BYTES])


def piece_records(
    file: IO[bytes], name: str, reading: Reading, piece: Piece, first: int, copy: Callable[[int], Iterator[bytes]]
) -> Iterator[RawRecord]:
    """`first` is the number of its first row or line, and `copy` gives back what `cut` had kept."""
    if piece.kind == ROW_GROUPS:
        records = columnar_records(Part(name, iter(()), (), file=file, format="parquet"), reading, piece.span, first)
    else:
        chunks = _chunks_in(file, piece.span) if piece.kind == LINES else copy(piece.span.start)
        records = json_lines_records(chunks, reading, first)
    return located(records, name, reading)
