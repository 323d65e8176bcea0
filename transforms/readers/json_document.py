"""Streams the records of a JSON document: an array, an object of records, an object around arrays, or one record."""

import codecs
import re
from collections.abc import Generator, Iterator
from functools import cache, partial
from typing import Any

from calve.transforms.readers.chunks import CHUNK_BYTES, Chunks, as_file
from calve.transforms.readers.decoding import json_as_utf8
from calve.transforms.readers.detect import is_json_lines
from calve.transforms.readers.json_lines import (
    DECODER,
    as_record,
    has_too_many_values,
    json_lines_records,
    parse_record,
    without_surrogates,
)
from calve.transforms.readers.names import format_by_name
from calve.transforms.readers.part import Part
from calve.transforms.readers.problems import BadFile
from calve.transforms.readers.raw import RawRecord, Reading, deferred
from calve.transforms.readers.text_fields import is_record_field

_FILLER = re.compile(r"(?:[\s,\ufeff\x1a]+|(?://|```)[^\n]*\n|```\Z)*+")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+("?)|[\[\]{},]', re.DOTALL)
_KEY = re.compile(r'("(?:[^"\\]++|\\.)*+")\s*:\s*', re.DOTALL)
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")
_UNREADABLE = object()
_LOOK_AHEAD = 2 * CHUNK_BYTES
# The first way to match a string is several times as fast, but gives up at a quote after four backslashes.
_STRING = rb'"[^"]*+(?:(?:(?<=[^\\]\\)|(?<=[^\\]\\\\\\))"[^"]*+)*+(?<!\\\\\\)"|"(?:[^"\\]++|\\.)*+"'
_DEEPEST_DEFERRED = 12


@cache
def _whole_object() -> re.Pattern[bytes]:
    """It ends where `_value_end` would say."""
    inside = rb'(?:[^"\[\]{}]++|%b)*+' % _STRING
    for _ in range(_DEEPEST_DEFERRED):
        inside = rb'(?:[^"\[\]{}]++|%b|[\[{]%b[\]}])*+' % (_STRING, inside)
    return re.compile(rb"[\s,]*+\{%b[\]}]" % inside, re.DOTALL)


class _Cursor:
    """A place in a text of which only a window is in memory."""

    def __init__(self, chunks: Chunks, reading: Reading) -> None:
        self.text, self.at = "", 0
        self._file, self._reading = as_file(chunks), reading
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._damage: BadFile | None = None
        self._has_ended = False
        self._owed = 0

    def _read(self) -> bytes:
        try:
            data = self._file.read1(CHUNK_BYTES)
        except BadFile as error:
            data, self._damage = b"", error
        self._has_ended = not data
        return data

    def fill(self, count: int) -> None:
        """Reads until `count` characters lie ahead, or there are no more."""
        pieces, ahead = [], len(self.text) - self.at
        while ahead < count and not self._has_ended:
            pieces.append(self._decoder.decode(self._read(), self._has_ended))
            ahead += len(pieces[-1])
        if pieces:
            self.text, self.at = "".join([self.text[self.at :], *pieces]), 0

    def next_character(self) -> str:
        """Passes over space, commas and comments. Empty at the end."""
        while True:
            if len(self.text) - self.at < _LOOK_AHEAD:
                self.fill(2 * _LOOK_AHEAD)
            self.at = _skip(self.text, self.at)
            if len(self.text) - self.at >= _LOOK_AHEAD // 2 or self._has_ended:
                if self.at == len(self.text) and self._damage:
                    raise self._damage
                return self.text[self.at : self.at + 1]

    def take_value(self) -> tuple[Any, str]:
        """The next value and its JSON. One that is not valid ends where its brackets close."""
        value, end = _UNREADABLE, 0
        if len(self.text) - self.at <= 3 * _LOOK_AHEAD:  # More could hold too many values.
            try:
                value, end = DECODER.raw_decode(self.text, self.at)
            except (ValueError, RecursionError):
                if self.at > 16 << 10:  # Each error counts the lines of all the text before it.
                    self.text, self.at = self.text[self.at :], 0
        end = end or self._find_end()
        text, self.at, limits = self.text[self.at : end], end, self._reading.limits
        self._owed -= len(text)
        is_long = self._reading.piece_bytes and len(text) > CHUNK_BYTES
        if is_long and (len(text) > limits.record_bytes or has_too_many_values(text, limits.values)):
            raise BadFile("what becomes of this value depends on the window, which one task has elsewhere")
        return value, text

    def take_objects(self) -> Iterator[tuple[bytes, int]]:
        """Runs of the objects ahead, and their counts. They stay bytes, since to decode is dearer than to find them.

        The window is encoded again for that, so after something else has ended the runs, they pause for a while.
        """
        if self._owed > 0:
            return
        size, pattern = min(self._reading.piece_bytes, CHUNK_BYTES // 2), _whole_object()
        data, start = self.text[self.at :].encode(errors="surrogateescape") + self._decoder.getstate()[0], 0
        while True:
            if len(data) - start < CHUNK_BYTES:
                chunks, ahead = [data[start:]], len(data) - start
                while ahead < 2 * _LOOK_AHEAD and not self._has_ended:
                    chunks.append(self._read())
                    ahead += len(chunks[-1])
                data, start = b"".join(chunks), 0
            end, count = start, 0
            while end - start < size and (found := pattern.match(data, end, start + CHUNK_BYTES)):
                end, count = found.end(), count + 1
            if not count:
                break
            yield data[start:end], count
            start = end
        self._decoder.reset()
        self.text, self.at, self._owed = self._decoder.decode(data[start:], self._has_ended), 0, 2 * size

    def _find_end(self) -> int:
        limit = self._reading.limits.record_bytes
        while (end := _value_end(self.text, self.at)) is None:
            ahead = len(self.text) - self.at
            if ahead > limit:
                raise BadFile(f"a value never ends, or is over the limit record_bytes: {limit}")
            if self._has_ended:
                raise self.cut_short()
            self.fill(min(4 * ahead, limit + 1))
        return end

    def cut_short(self) -> BadFile:
        return self._damage or BadFile("it ends in the middle of its JSON")


def _skip(text: str, at: int) -> int:
    filler = _FILLER.match(text, at)
    assert filler is not None
    return filler.end()


def _value_end(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        first = text[token.start()]
        if first == '"' and not token[1]:
            return None
        if not depth and first in ",]}":
            return max(token.start(), start + 1)
        depth += (first in "[{") - (first in "]}")
        if not depth:
            return token.end()
    return None


def json_records(part: Part, reading: Reading) -> Iterator[RawRecord]:
    """Of a document or of JSON Lines, whichever the file holds."""
    head, chunks = json_as_utf8(part.head, part.chunks, reading)
    return json_lines_records(chunks, reading) if has_lines(head, part, reading) else _document_records(chunks, reading)


def has_lines(head: bytes, part: Part, reading: Reading) -> bool:
    given = reading.options.format
    return given == "jsonl" or is_json_lines(head, given or format_by_name(part.path))


def _document_records(chunks: Chunks, reading: Reading) -> Iterator[RawRecord]:
    cursor = _Cursor(chunks, reading)
    count = 0
    while first := cursor.next_character():
        if first == "[":
            count = yield from _items(cursor, "", count, reading)
        elif first != "{":
            raise BadFile("it is not JSON: an array or an object should start here")
        elif (layout := _layout(cursor, reading)) == "record":
            count += 1
            yield _record(str(count), *cursor.take_value(), reading)
        else:
            yield from _members(cursor, layout, reading)


def _record(key: str, value: Any, text: str, reading: Reading) -> RawRecord:
    return parse_record(key, text, reading) if value is _UNREADABLE else as_record(key, value, text, reading)


def _items(cursor: _Cursor, prefix: str, count: int, reading: Reading) -> Generator[RawRecord, None, int]:
    """Returns the `count`, with its items added."""
    cursor.at += 1
    holds_texts = cursor.next_character() == '"'
    while (first := cursor.next_character()) != "]":
        if not first:
            raise cursor.cut_short()
        value, text = cursor.take_value()
        if holds_texts and first == '"':
            value, text = _UNREADABLE, f'{{"text":{text}}}'
        count += 1
        yield _record(f"{prefix}{count}", value, text, reading)
        for run, own in cursor.take_objects() if reading.piece_bytes else ():
            yield from deferred(partial(_run_records, run, prefix, count), len(run), reading)
            count += own
    cursor.at += 1
    return count


def _run_records(run: bytes, prefix: str, count: int, reading: Reading) -> Iterator[RawRecord]:
    cursor = _Cursor(iter([b"[", run, b"]"]), reading)
    cursor.next_character()
    return _items(cursor, prefix, count, reading)


def _layout(cursor: _Cursor, reading: Reading) -> str:
    """What the object at the cursor is, by those of its members that lie in the window."""
    text, at = cursor.text, cursor.at + 1
    objects = others = arrays = 0
    while key := _KEY.match(text, _skip(text, at)):
        is_object = text.startswith("{", key.end())
        name = key[1][1:-1].lower()
        if name in reading.options.field_names or (is_record_field(name) and not (is_object and objects)):
            return "record"
        arrays += bool(_ARRAY_OF_OBJECTS.match(text, key.end()))
        objects, others = objects + is_object, others + (not is_object)
        if objects > 100 or (end := _value_end(text, key.end())) is None:
            break
        at = end
    return "arrays" if arrays and objects < 10 else "objects" if objects > others else "record"


def _members(cursor: _Cursor, layout: str, reading: Reading) -> Iterator[RawRecord]:
    cursor.at += 1
    while (first := cursor.next_character()) != "}":
        if not (key := _KEY.match(cursor.text, cursor.at)):
            raise BadFile("it is not JSON: a key should start here") if first else cursor.cut_short()
        try:
            name = without_surrogates(DECODER.decode(key[1]))
        except ValueError:
            raise BadFile("it is not JSON: a key has a wrong escape") from None
        cursor.at = key.end()
        if layout == "objects":
            record = _record(name, *cursor.take_value(), reading)
            record.name = name
            yield record
        elif _ARRAY_OF_OBJECTS.match(cursor.text, cursor.at):
            yield from _items(cursor, f"{name}/", 0, reading)
        else:
            cursor.take_value()
            reading.notes["JSON values beside the records passed over"] += 1
    cursor.at += 1
