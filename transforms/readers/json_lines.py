"""JSON Lines, and the parsing of one JSON record."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from pydantic_core import from_json

from calve.transforms.readers.chunks import Chunks, bounded_lines, line_ends, sound
from calve.transforms.readers.decoding import check_decoded
from calve.transforms.readers.problems import CUT_SHORT, BadFile, BadRecord, Limits, is_deeper
from calve.transforms.readers.raw import RawRecord, Reading, broken, deferred

DECODER = json.JSONDecoder(strict=False)
REMARKS = "comment lines passed over"
_STRING_OR_MARK = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([,\[])', re.DOTALL)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def json_lines_records(chunks: Chunks, reading: Reading, first: int = 1) -> Iterator[RawRecord]:
    return _cut(chunks, reading) if reading.piece_bytes else _records(chunks, first, reading)


def _cut(chunks: Chunks, reading: Reading) -> Iterator[RawRecord]:
    first = 1
    for run in _whole_lines(sound(chunks), reading.piece_bytes, reading.piece_bytes + reading.limits.record_bytes):
        count = line_ends(run)
        yield from deferred(partial(_records, iter(run), first), sum(map(len, run)), reading)
        first += count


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


def _records(chunks: Chunks, first: int, reading: Reading) -> Iterator[RawRecord]:
    for number, data in enumerate(bounded_lines(chunks, reading.limits.record_bytes), first):
        if data is None:
            yield broken(str(number), reading.too_large())
            continue
        if (fields := _strict_object(data, reading.limits)) is not None:
            yield RawRecord(str(number), len(data.rstrip()), fields)
            continue
        try:
            line, is_utf8 = data.strip().decode(), True
        except UnicodeDecodeError:
            line, is_utf8 = data.strip().decode(errors="surrogateescape"), False
        # Joining files with `cat` leaves their byte-order marks at the starts of lines.
        line = line.lstrip("\ufeff\x1e")
        if line.startswith(("//", "```")):
            reading.notes[REMARKS] += 1
        elif line.strip("\x1a\xa0"):
            yield (record := parse_record(str(number), line[:-1] if line.endswith("},") else line, reading, is_utf8))
            if record.problem == "invalid_json" and not data.endswith(b"\n") and _is_unfinished(line):
                raise BadFile(CUT_SHORT)


def _strict_object(line: bytes, limits: Limits) -> dict[str, Any] | None:
    """Nearly every line is one, and pydantic's parser is twice as fast. It refuses all that needs a second look."""
    try:
        value = from_json(line, allow_inf_nan=False, cache_strings="keys") if len(line) <= limits.values else None
    except ValueError:
        return None
    return value if type(value) is dict and not is_deeper(value, limits.nesting) else None


def _is_unfinished(line: str) -> bool:
    try:
        DECODER.raw_decode(line)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError) and line.startswith(("{", "["))
    return False


def parse_record(key: str, text: str, reading: Reading, is_utf8: bool = False) -> RawRecord:
    if has_too_many_values(text, reading.limits.values):
        return broken(key, reading.limits.too_many_values())
    try:
        value = DECODER.decode(text)
    except json.JSONDecodeError as error:
        return broken(key, BadRecord("invalid_json", f"{error.msg}: character {error.pos + 1}"), text)
    except RecursionError:
        return broken(key, _too_deep(reading), text)
    except ValueError:
        return broken(key, BadRecord("invalid_json", "a number is too long"), text)
    return as_record(key, value, text, reading, is_utf8)


def has_too_many_values(text: str, limit: int) -> bool:
    if len(text) <= limit or sum(map(text.count, ",[")) <= limit:
        return False
    marks = (mark for mark in _STRING_OR_MARK.finditer(text) if mark.lastindex)
    return next(itertools.islice(marks, limit, None), None) is not None


def as_record(key: str, value: Any, text: str, reading: Reading, is_utf8: bool = False) -> RawRecord:
    """`text` is the JSON that `value` was read from. Unless it `is_utf8` for sure, that is checked."""
    try:
        if not is_utf8:
            check_decoded(text)
        if is_deeper(value, reading.limits.nesting):
            raise _too_deep(reading)
        if isinstance(value, list) and value and all(isinstance(item, dict) and "role" in item for item in value):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise BadRecord("invalid_json", "not a JSON object")
    except BadRecord as error:
        return broken(key, error, text)
    return RawRecord(key, len(text), without_surrogates(value) if _SURROGATE_ESCAPE.search(text) else value)


def _too_deep(reading: Reading) -> BadRecord:
    return BadRecord("nested_too_deeply", f"it is over the limit nesting: {reading.limits.nesting}")


def without_surrogates(value: Any) -> Any:
    """JSON can spell half of a UTF-16 pair, which UTF-8 cannot hold."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return list(map(without_surrogates, value))
    if isinstance(value, dict):
        return {without_surrogates(key): without_surrogates(item) for key, item in value.items()}
    return value
