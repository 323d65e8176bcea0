"""Finds a benchmark's word n-grams in texts.

An n-gram is known by its letters and digits alone, run together. So `has_close_elements`, `has close elements` and
`HasCloseElements` are the same, which they would not be under any one way of splitting words.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.character_classes import IGNORABLE, LETTER, MARK, NUMERAL, UNSPACED
from calve.transforms.kernels.characters import buffers, class_table, decode, fold_table
from calve.transforms.kernels.jit import Array, inline, kernel
from calve.transforms.kernels.tokens import unspaced_word_end

OPENING = 16
"""A search looks up this many letters at the start of each word, so no n-gram may have fewer."""
_IN_WORD = LETTER | NUMERAL | MARK
_BASE = uint64(0x9E3779B97F4A7C15)
_OPENING_POWER = uint64(pow(int(_BASE), OPENING, 2**64))
_FILTER_BITS_PER_KEY = 32


class BenchmarkGrams(NamedTuple):
    """Each n-gram of each of a benchmark's texts."""

    text: Array
    first_word: Array
    words: Array
    hash: Array
    opening: Array
    letters: Array


class Index(NamedTuple):
    bits: Array
    """One bit for each opening. It rules out nearly every word of a text."""
    openings: Array
    """Sorted. An opening stands here once for each length of n-gram that has it."""
    letters: Array
    hashes: Array
    """Sorted. An n-gram that several texts have is found at its first place."""


class _Scratch(NamedTuple):
    chars: Array
    classes: Array
    prefixes: Array
    """The polynomial hash of the text's first i letters."""
    starts: Array
    """How many letters come before each word."""
    places: Array
    """Each word's first character."""


def _scratch(most: int) -> _Scratch:
    return _Scratch(*(np.empty(most, kind) for kind in (uint32, uint32, uint64, np.int64, np.int64)))


def grams_of(texts: pa.Array, ngram: int, min_words: int) -> BenchmarkGrams:
    """A text of fewer than `ngram` words is one n-gram. Those of digits alone, or of too few letters, are left out."""
    data, offsets, most = buffers(texts)
    arguments = data, offsets, class_table(), fold_table(), _scratch(most), ngram, min_words
    out = _room_for(_grams(*arguments, _room_for(0), np.zeros(len(texts), np.bool_)))
    _grams(*arguments, out, np.zeros(len(texts), np.bool_))
    return out


def has_grams(texts: pa.Array, ngram: int, min_words: int) -> Array:
    data, offsets, most = buffers(texts)
    found = np.zeros(len(texts), np.bool_)
    _grams(data, offsets, class_table(), fold_table(), _scratch(most), ngram, min_words, _room_for(0), found)
    return found


def _room_for(count: int) -> BenchmarkGrams:
    return BenchmarkGrams(*(np.empty(count, kind) for kind in (np.int32, np.int32, np.int32, uint64, uint64, np.int32)))


def index_of(grams: BenchmarkGrams) -> Index:
    order = np.lexsort((grams.letters, grams.opening))
    openings, letters = grams.opening[order], grams.letters[order]
    del order
    is_new = np.ones(len(openings), np.bool_)
    is_new[1:] = (openings[1:] != openings[:-1]) | (letters[1:] != letters[:-1])
    openings, letters = openings[is_new], letters[is_new]
    bits = np.zeros(1 << min((_FILTER_BITS_PER_KEY * len(openings) // 8).bit_length(), 29), np.uint8)
    _set_bits(bits, openings)
    return Index(bits, openings, letters, np.sort(grams.hash))


def find_grams(texts: pa.Array | pa.ChunkedArray, index: Index) -> Array:
    """Rows of (which text, place in `index.hashes`, start, stop), counted in characters, in order of text and start."""
    data, offsets, most = buffers(texts)
    scratch, room = _scratch(most), len(data) // 64 + 16
    while True:
        out = np.empty((room, 4), np.int64)
        count = _search(data, offsets, class_table(), fold_table(), scratch, index, out)
        if count <= room:
            return out[:count]
        room = count


@kernel
def _set_bits(bits: Array, openings: Array) -> None:
    for opening in openings:
        slot = _slot(opening, uint64(8 * len(bits) - 1))
        bits[slot >> uint64(3)] |= uint64(1) << (slot & uint64(7))


@kernel
def _grams(
    data: Array,
    offsets: Array,
    table: Array,
    folds: Array,
    scratch: _Scratch,
    ngram: int,
    min_words: int,
    out: BenchmarkGrams,
    found: Array,
) -> int:
    prefixes, starts, count = scratch.prefixes, scratch.starts, 0
    for text in range(len(offsets) - 1):
        length = decode(data, offsets[text], offsets[text + 1], table, scratch.chars, scratch.classes)
        words = _read(scratch, length, folds, True)
        size = min(ngram, words)
        for first in range(words - size + 1 if size >= min_words else 0):
            start, stop = starts[first], starts[first + size]
            if stop - start < OPENING or not _has_letter(scratch, first, first + size):
                continue
            if count < len(out.text):
                out.text[count], out.first_word[count], out.words[count] = text, first, size
                out.hash[count] = prefixes[stop] - prefixes[start] * _power(stop - start)
                out.opening[count] = prefixes[start + OPENING] - prefixes[start] * _OPENING_POWER
                out.letters[count] = stop - start
            found[text] = True
            count += 1
    return count


@kernel
def _search(
    data: Array, offsets: Array, table: Array, folds: Array, scratch: _Scratch, index: Index, out: Array
) -> int:
    prefixes, starts, bits, count = scratch.prefixes, scratch.starts, index.bits, 0
    mask = uint64(8 * len(bits) - 1)
    for text in range(len(offsets) - 1):
        length = decode(data, offsets[text], offsets[text + 1], table, scratch.chars, scratch.classes)
        words = _read(scratch, length, folds, False)
        last_start = starts[words] - OPENING
        for word in range(words):
            start = starts[uint64(word)]
            if start > last_start:
                break
            opening = prefixes[uint64(start + OPENING)] - prefixes[uint64(start)] * _OPENING_POWER
            slot = _slot(opening, mask)
            if bits[slot >> uint64(3)] >> (slot & uint64(7)) & uint64(1):
                count = _follow(scratch, words, word, opening, index, text, out, count)
    return count


@inline
def _follow(
    scratch: _Scratch, words: int, word: int, opening: uint64, index: Index, text: int, out: Array, count: int
) -> int:
    """Tries each length of n-gram that has this opening."""
    start = scratch.starts[word]
    for entry in range(_bisect(index.openings, 0, len(index.openings), opening), len(index.openings)):
        stop = start + index.letters[entry]
        if index.openings[entry] != opening or stop > scratch.starts[words]:
            break
        whole = scratch.prefixes[stop] - scratch.prefixes[start] * _power(stop - start)
        gram = _bisect(index.hashes, 0, len(index.hashes), whole)
        if gram == len(index.hashes) or index.hashes[gram] != whole:
            continue
        following = _bisect(scratch.starts, word, min(words, word + stop - start), stop)
        if scratch.starts[following] == stop:  # It ends where a word does.
            end = scratch.places[following]
            while not scratch.classes[end - 1] & _IN_WORD:
                end -= 1
            if count < len(out):
                out[count, 0], out[count, 1], out[count, 2], out[count, 3] = text, gram, scratch.places[word], end
            count += 1
    return count


@inline
def _read(scratch: _Scratch, length: int, folds: Array, is_benchmark: bool) -> int:
    """Fills the hashes and the words, with one more word to mark the end, and returns how many words there are."""
    chars, classes, prefixes, starts, places = scratch
    words = letters = state = was_in_word = uint64(0)
    prefixes[0] = state
    piece_end = 0
    for at in range(length):
        kind = classes[uint64(at)]
        in_word = uint64((kind & _IN_WORD) != 0)
        begins, was_before, was_in_word = in_word & ~was_in_word, was_in_word, in_word
        if kind & IGNORABLE:
            was_in_word = was_before
            continue
        if kind & UNSPACED and in_word:
            # Where no spaces show the words, a benchmark's are guessed, and a text's may begin at any character.
            begins, was_in_word = uint64(at >= piece_end), uint64(0)
            if begins and is_benchmark:
                piece_end = unspaced_word_end(classes, at, 2)
        # Written always and kept by counting, since a branch at each word's edge would be mispredicted.
        starts[words], places[words] = letters, at
        words += begins
        extended = state * _BASE + uint64(folds[uint64(chars[uint64(at)])])
        state = extended if in_word else state
        letters += in_word
        prefixes[letters] = state
    starts[words], places[words] = letters, length
    return np.int64(words)  # type: ignore[return-value]


@inline
def _has_letter(scratch: _Scratch, first: int, following: int) -> bool:
    for at in range(scratch.places[first], scratch.places[following]):  # noqa: SIM110 (numba has no `any`)
        if scratch.classes[at] & LETTER:
            return True
    return False


@inline
def _slot(opening: uint64, mask: uint64) -> uint64:
    return (opening * _BASE) >> uint64(32) & mask


@inline
def _power(exponent: int) -> uint64:
    result, square = uint64(1), _BASE
    while exponent:
        result = result * square if exponent & 1 else result
        square, exponent = square * square, exponent >> 1
    return result


@inline
def _bisect(values: Array, low: int, high: int, value: uint64) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low
