"""The counts behind RedPajama-v2's signals.

Its raw words are runs of word characters, or of other marks. Its normalised text has no ASCII punctuation, is in lower
case and NFD, and has single spaces.
"""

import math
import string
import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.character_classes import LETTER, NUMERAL, SPACE
from calve.transforms.kernels.characters import (
    DOT,
    ELLIPSIS,
    NEWLINE,
    ascii_lower,
    buffers,
    class_table,
    decode,
    ends_with_dots,
    has_phrase,
    phrases,
    trim,
)
from calve.transforms.kernels.hash_sets import hash_set, slot_of
from calve.transforms.kernels.hashing import SEED, bytes_hash, clear, extend, insert, new_table, scramble
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.lexicons import STOP_WORDS

LARGEST_N = 10
_TEXT_COUNTS = """
    chars curly_brackets symbols sentences raw_words upper_words alphabetic_words stop_words lines ellipsis_lines
    words word_chars distinct_words lorem_ipsums
"""
_TEXT = np.dtype([*((name, np.int64) for name in _TEXT_COUNTS.split()), ("entropy", np.float64)])
_LINE_COUNTS = "chars upper_chars words word_chars numerals javascripts is_ended is_bullet"
_LINE = np.dtype([(name, np.int32) for name in _LINE_COUNTS.split()])
_UPPER, _NOT_UPPER, _NUMERIC, _DELETED = 1, 2, 4, 8
_LAST_CASED = 0x1F1FF
_TERMINALS, _LINE_TERMINALS, _BULLETS = (tuple(map(ord, marks)) for marks in (".!?", ".!?”", "•‣▶◀◦■□▪▫–"))
_CURLY = tuple(map(ord, "{}"))
_HASH, _UNDERSCORE, _BLANK, _A, _Z = map(ord, "#_ az")
_LOREM_IPSUM = phrases("lorem ipsum")[0]
_JAVASCRIPT = uint64(bytes_hash(b"javascript"))


class _Tables(NamedTuple):
    classes: Array
    flags: Array
    spellings: Array
    """Each code point's lower-case NFD, which ends at its first zero. All zeros if it is itself."""
    stop_words: Array


class _Scratch(NamedTuple):
    chars: Array
    classes: Array
    normal: Array
    words: Array
    ends: Array
    """The characters in the normalised words before each."""
    grams: Array
    alive: Array
    slots: Array
    table: Array
    counts: Array


def count_texts(texts: pa.Array | pa.ChunkedArray) -> tuple[Array, Array, Array]:
    """A record for each text, its characters in repeated n-grams by n, and a record for each line of every text."""
    data, offsets, most = buffers(texts)
    records, repeated = np.zeros(len(texts), _TEXT), np.zeros((len(texts), LARGEST_N + 1), np.int64)
    lines = np.zeros(np.count_nonzero(data[offsets[0] : offsets[-1]] == NEWLINE) + len(texts), _LINE)
    words, table = most // 2 + 2, new_table(most // 2 + 2)
    scratch = _Scratch(
        chars=np.empty(most, uint32),
        classes=np.empty(most, uint32),
        normal=np.empty(3 * most, uint32),
        words=np.empty(words, uint64),
        ends=np.empty(words, np.int64),
        grams=np.empty(words, uint64),
        alive=np.empty(words, np.int32),
        slots=np.empty(words, np.int64),
        table=table,
        counts=np.empty(len(table), np.int32),
    )
    _count(data, offsets, _tables(), scratch, records, repeated, lines)
    return records, repeated, lines[: records["lines"].sum()]


@cache
def _tables() -> _Tables:
    flags, spellings = np.zeros(0x110000, np.uint8), np.zeros((0x110000, 4), uint32)
    for code, character in enumerate(map(chr, range(_LAST_CASED))):
        if character.islower() or character.istitle():
            flags[code] = _UPPER if character.isupper() else _NOT_UPPER
        elif character.isnumeric():
            flags[code] = _NUMERIC
        if (spelling := unicodedata.normalize("NFD", character.lower())) != character:
            spellings[code, : len(spelling)] = list(map(ord, spelling))
    flags[class_table() & NUMERAL != 0] |= _NUMERIC
    flags[list(string.punctuation.encode())] = _DELETED
    stop_words, _ = hash_set(np.array([bytes_hash(word.encode()) for word in STOP_WORDS], uint64))
    return _Tables(class_table(), flags, spellings, stop_words)


@kernel
def _count(
    data: Array, offsets: Array, tables: _Tables, scratch: _Scratch, records: Array, repeated: Array, lines: Array
) -> None:
    line = 0
    for text in range(len(records)):
        record, chars = records[text], scratch.chars
        record.chars = length = decode(data, offsets[text], offsets[text + 1], tables.classes, chars, scratch.classes)
        _raw_words(chars, scratch.classes, length, tables, record)
        start = filled = scratch.ends[0] = 0
        while start < length:
            stop = start + 1
            while stop < length and chars[stop - 1] != NEWLINE:
                stop += 1
            _line_marks(chars, scratch.classes, start, stop, record, lines[line])
            filled = _normalise(start, stop, filled, tables, scratch, record, lines[line])
            start, line = stop, line + 1
        for at in range(filled):
            if scratch.normal[at] == _LOREM_IPSUM[0]:
                record.lorem_ipsums += has_phrase(scratch.normal, at, filled, _LOREM_IPSUM, False)
        record.word_chars = scratch.ends[record.words]
        _repetition(scratch, record, repeated[text])


@inline
def _is_word_character(chars: Array, classes: Array, at: int) -> bool:
    return bool(classes[at] & (LETTER | NUMERAL) != 0 or chars[at] == _UNDERSCORE)


@step
def _raw_words(chars: Array, classes: Array, length: int, tables: _Tables, record: Any) -> None:
    at, in_sentence = 0, False
    while at < length:
        if classes[at] & SPACE:
            at += 1
            continue
        is_word, state, flags, dots, has_letter = _is_word_character(chars, classes, at), SEED, 0, 0, False
        record.sentences += is_word and not in_sentence
        in_sentence |= is_word
        while not classes[at] & SPACE and _is_word_character(chars, classes, at) == is_word:
            code = chars[at]
            flags |= tables.flags[code]
            if is_word:
                state = extend(state, code)
                has_letter |= _A <= ascii_lower(code) <= _Z
            else:
                dots = dots % 3 + 1 if code == DOT else 0
                record.symbols += dots == 3 or code in (_HASH, ELLIPSIS)
                record.curly_brackets += code in _CURLY
                in_sentence &= code not in _TERMINALS
            at += 1
        record.raw_words += 1
        record.upper_words += flags & (_UPPER | _NOT_UPPER) == _UPPER
        record.alphabetic_words += has_letter
        record.stop_words += has_letter and slot_of(tables.stop_words, state) >= 0


@step
def _line_marks(chars: Array, classes: Array, start: int, stop: int, record: Any, line: Any) -> None:
    record.lines += 1
    line.chars = stop - start
    start, stop = trim(classes, start, stop)
    if start < stop:
        record.ellipsis_lines += chars[stop - 1] == ELLIPSIS or ends_with_dots(chars, start, stop)
        line.is_ended, line.is_bullet = chars[stop - 1] in _LINE_TERMINALS, chars[start] in _BULLETS


@step
def _normalise(start: int, stop: int, filled: int, tables: _Tables, scratch: _Scratch, record: Any, line: Any) -> int:
    """Adds a line's words to the normalised text, whose new length it returns."""
    chars, normal, word_start = scratch.chars, scratch.normal, filled
    for at in range(start, stop + 1):
        if at < stop and not scratch.classes[at] & SPACE:
            code = chars[at]
            line.upper_chars += tables.flags[code] & _UPPER
            if not tables.flags[code] & _DELETED:
                normal[filled] = tables.spellings[code, 0] or code
                filled += 1
                for place in range(1, 4):
                    if not tables.spellings[code, place]:
                        break
                    normal[filled] = tables.spellings[code, place]
                    filled += 1
        elif filled > word_start:
            state = SEED
            for place in range(word_start, filled):
                state = extend(state, normal[place])
                line.numerals += tables.flags[normal[place]] & _NUMERIC != 0
            scratch.words[record.words] = state
            scratch.ends[record.words + 1] = scratch.ends[record.words] + filled - word_start
            record.words += 1
            line.words += 1
            line.word_chars += filled - word_start
            line.javascripts += state == _JAVASCRIPT
            normal[filled] = _BLANK
            word_start = filled = filled + 1
    return filled


@step
def _repetition(scratch: _Scratch, record: Any, repeated: Array) -> None:
    """An n-gram can only repeat where the shorter one does, so each round looks at those places alone."""
    grams, alive, slots, counts, ends = scratch.grams, scratch.alive, scratch.slots, scratch.counts, scratch.ends
    living = words = record.words
    for at in range(words):
        grams[at], alive[at] = SEED, at
    for n in range(1, LARGEST_N + 1):
        if living and alive[living - 1] + n > words:
            living -= 1
        mask = clear(scratch.table, living)
        for index in range(living):
            at = alive[index]
            grams[at] = scramble(grams[at] ^ scratch.words[at + n - 1])
            slot, seen = insert(scratch.table, mask, grams[at])
            slots[index], counts[slot] = slot, counts[slot] + 1 if seen else 1
            record.distinct_words += n == 1 and not seen
        if n == 1:
            for each in range(np.int64(mask) + 1):
                if scratch.table[each]:
                    record.entropy += counts[each] / words * math.log(words / counts[each])
        kept = covered = most = 0
        for index in range(living):
            at, count = alive[index], counts[slots[index]]
            if count > 1:
                alive[kept], kept = at, kept + 1
                if n >= 5:
                    repeated[n] += ends[at + n] - ends[max(at, covered)]
                    covered = at + n
                elif count > most:
                    repeated[n], most = count * (ends[at + n] - ends[at]), count
        living = kept
