"""Tells a copy of a text from another text of the same template, by hashes of the first one's passages.

A copy may add sentences, lack some, or misspell words. A template's other documents put something else in the same
place. No measure of similarity tells these apart, so the passages are followed in order.

Fingerprints are stored, so the same text must always give the same one. Passages are long and do not overlap: hashes of
overlapping n-grams would let the text be guessed back a word at a time.
"""

import hashlib
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from calve.transforms.kernels.jit import Array
from calve.transforms.kernels.words import words_of

PASSAGE = np.dtype([("head", "<u8"), ("digest", "<u8"), ("length", "<u2"), ("total", "<u4")])
"""Hashes of its first words and of all its letters, the number of those, and the sum of their code points."""
_HEAD_WORDS, _MULTIPLIER = 8, np.uint64(0x9E3779B97F4A7C15)
_SHORTEST_PASSAGE, _LONGEST_PASSAGE = 60, 400
_SHORTEST_WITH_COPIES, _LONGEST_GAP = 100, 200
_LEAST_KEPT, _LEAST_SHARED = 0.8, 0.5
_LONG_NAME = 6
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_PROVENANCE = re.compile(
    r"://|www\.|©|rights reserved|^\W*(?:copyright|courtesy of|page \d|source:|(?:last |this \w+ was )?"
    r"(?:download|retriev|access|print|reprint|republish|mirror|archiv|crawl|generat|updat|cach)ed\b(?! for))",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"\s*\n\s*|(?<=[.!?]) +")
_OUTER_SENTENCES, _LONGEST_NOTICE = 3, 200
_ENDS = "\n\r.!?:;|。।؟"
_TOKEN = re.compile(
    rf"""(?P<word>(?:[^\s{_ENDS},、"'`‘’“”«»–—‐-]|(?<=\d)[.,:](?=\d)|-(?=\d|\s\d)|!(?==))+)|[{_ENDS}]"""
)


class Wording:
    """A text without its case, spaces and punctuation. Signs that change a sum stay."""

    def __init__(self, text: str) -> None:
        self.words: list[str] = []
        self.offsets: list[int] = []
        pieces: list[str] = []
        starts, size = {0}, 0
        for token in _TOKEN.finditer(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text))):
            if (word := token["word"]) is None:
                starts.add(size)
                continue
            pieces.append(" " * (word[0].isdigit() and size > 0 and pieces[-1][-1].isdigit()) + word.casefold())
            self.words.append(word)
            self.offsets.append(size)
            size += len(pieces[-1])
        self.letters = "".join(pieces)
        self.starts = np.array(sorted({*starts, size}))
        """Where sentences and lines start, and where the last one ends."""
        points = np.frombuffer(self.letters.encode("utf-32-le"), "<u4")
        self.sums = np.concatenate([[0], np.cumsum(points, dtype=np.int64)])


def fingerprint(text: Wording) -> Array:
    size, cuts = len(text.letters), [0]
    for start in text.starts.tolist():
        while start - cuts[-1] > _LONGEST_PASSAGE + _SHORTEST_PASSAGE:
            cuts.append(cuts[-1] + _LONGEST_PASSAGE)
        if start - cuts[-1] >= _SHORTEST_PASSAGE and size - start >= _SHORTEST_PASSAGE:
            cuts.append(start)
    spans = list(pairwise([*cuts, size])) if size else []
    words = [text.words[bisect_left(text.offsets, a) : bisect_left(text.offsets, b)] for a, b in spans]
    heads, ends = word_runs(pa.array([" ".join(each) for each in words], pa.string()))
    return np.array(
        [
            (heads[first], _digest(text.letters[a:b]), b - a, text.sums[b] - text.sums[a])
            for (a, b), first in zip(spans, ends, strict=False)
        ],
        PASSAGE,
    )


def with_gaps(pieces: Sequence[Wording]) -> Array:
    """The fingerprint of a text that has unknown values between these pieces. A gap is a passage of no length."""
    parts = []
    for piece in pieces:
        own = fingerprint(piece)
        own["head"] *= len(piece.words) >= _HEAD_WORDS
        parts += [np.zeros(1, PASSAGE), own]
    return np.concatenate(parts[1:])


def word_runs(texts: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """A hash of the few words from each word on, as in a passage's `head`, and the offsets of each text's."""
    words, ends = words_of(texts)
    padded = np.insert(words, np.repeat(ends[1:], _HEAD_WORDS), 0)
    padded = np.concatenate([padded, np.zeros(_HEAD_WORDS, np.uint64)])
    runs = np.zeros(len(padded) - _HEAD_WORDS, np.uint64)
    for shift in range(_HEAD_WORDS):
        runs *= _MULTIPLIER
        runs += padded[shift : shift + len(runs)]
    return runs, ends + _HEAD_WORDS * np.arange(len(ends))


def is_copy(text: Wording, passages: Array, *, is_whole: bool = False, slips: int = 0) -> bool:
    """Whether it has the passages, and nothing else in the place of any. If `is_whole`, none may be added or lack.

    So many `slips` of one character may be more than misspellings.
    """
    length, size = int(passages["length"].sum()), len(text.letters)
    if length < _SHORTEST_WITH_COPIES:
        return size == length and _digest(text.letters) == passages["digest"][0]
    if not _LEAST_SHARED * size <= length <= (size + len(passages)) / _LEAST_KEPT:
        return False
    cursor, missing, lacks_last = 0, 0, False
    for passage, span in zip(passages, _spans(text, passages, slips), strict=True):
        if span is None:
            missing += int(passage["length"])
            if is_whole or length - missing < _LEAST_KEPT * length:
                return False
        elif span[0] > cursor and (is_whole or lacks_last or cursor not in text.starts):
            return False
        cursor, lacks_last = span[1] if span else cursor, span is None
    if cursor == size or (cursor == size - 1 and _is_misspelling(text, cursor, "", text.letters[cursor])):
        return length - missing >= _LEAST_SHARED * size
    return not (is_whole or lacks_last) and cursor in text.starts and length - missing >= _LEAST_SHARED * size


def is_revision(text: Wording, passages: Array) -> bool:
    """Whether it has half of the passages. That is enough for a text that is known to come from the same place."""
    is_found = [span is not None for span in _spans(text, passages, len(passages))]
    return int(passages["length"][is_found].sum()) >= _LEAST_SHARED * max(int(passages["length"].sum()), 1)


def has_same_particulars(one: Wording, other: Wording) -> bool:
    """Whether they share most words, and no name or number of one stands against another in the other."""
    counts = [Counter(word.casefold() for word in each.words) for each in (one, other)]
    common = {word for each in (one, other) for word in each.words if word.islower() and word.isalpha()}
    if not all(any(word != word.title().lower() for word in each.words) for each in (one, other)):
        common = set()  # Where nothing has a capital, any word may be a name.
    own = [set(mine - theirs) - common for mine, theirs in (counts, counts[::-1])]
    return not all(own) and (counts[0] & counts[1]).total() >= _LEAST_SHARED * max(each.total() for each in counts)


def without_provenance(text: str) -> str:
    """Without the sentences at either end that say where and when this copy was made."""
    sentences = _SENTENCE_END.split(text.strip())
    inner = range(_OUTER_SENTENCES, len(sentences) - _OUTER_SENTENCES)
    kept = [s for at, s in enumerate(sentences) if at in inner or len(s) > _LONGEST_NOTICE or not _PROVENANCE.search(s)]
    return "\n".join(kept) if 0 < len(kept) < len(sentences) else text


def _spans(text: Wording, passages: Array, slips: int) -> Iterator[tuple[int, int] | None]:
    """Where each passage is in the text, after the one before it. What fills a gap counts with the passage after it."""
    cursor, reach, last = 0, 0, np.flatnonzero(passages["length"]).max(initial=0)
    span: tuple[int, int] | None = (0, 0)
    for at, (_, digest, length, total) in enumerate(passages.tolist()):
        if not length:
            reach = cursor + _LONGEST_GAP if span else 0
            stop = int(text.starts[text.starts <= reach].max(initial=cursor)) if at > last else cursor
            span = span and (cursor, stop)
        else:
            span = None
            if found := _find(text, cursor, reach, digest, length, total):
                start, stop, is_altered = found
                slips -= is_altered
                span = None if is_altered and slips < 0 else (cursor if start <= reach else start, stop)
            reach = 0
        cursor = span[1] if span else cursor
        yield span


def _find(text: Wording, cursor: int, reach: int, digest: int, length: int, total: int) -> tuple[int, int, bool] | None:
    """A passage's span, and whether more than its spelling differs. Up to `reach` it need not begin a sentence."""
    if _digest(text.letters[cursor : cursor + length]) == digest:
        return cursor, cursor + length, False
    later = text.starts[text.starts > cursor]
    fitting = np.concatenate([np.arange(cursor + 1, reach + 1), later])
    fitting = fitting[fitting + length <= len(text.letters)]
    for at in fitting[text.sums[fitting + length] - text.sums[fitting] == total].tolist():
        if _digest(text.letters[at : at + length]) == digest:
            return at, at + length, False
    return next(
        filter(None, (_with_slip(text, at, digest, length, total) for at in [cursor, *later[:3].tolist()])), None
    )


def _with_slip(text: Wording, start: int, digest: int, length: int, total: int) -> tuple[int, int, bool] | None:
    """The passage with one character changed, added or missing. The sum says which character, and the hash where."""
    for size, found, restored in ((length, 1, 1), (length + 1, 1, 0), (length - 1, 0, 1)):
        if start + size > len(text.letters):
            continue
        letters, excess = text.letters[start : start + size], int(text.sums[start + size] - text.sums[start]) - total
        for at in range(size + 1 - found):
            new = letters[at : at + found]
            point = sum(map(ord, new)) - excess
            if not (0 < point < 0xD800 if restored else point == 0):
                continue
            old = chr(point) * restored
            if _digest(letters[:at] + old + letters[at + found :]) == digest:
                return start, start + size, not _is_misspelling(text, start + at, old, new)
    return None


def _is_misspelling(text: Wording, at: int, old: str, new: str) -> bool:
    """One character is all that tells some numbers, initials and short names apart."""
    index = bisect_right(text.offsets, at) - 1
    word, within = text.words[index], at - text.offsets[index]
    letters = [each for each in old + new if each.isalnum()]
    if any(each.isupper() or unicodedata.east_asian_width(each) == "W" for each in letters):
        return False
    if any(map(str.isdigit, word + old)):
        return False
    meant = (word[:within] + old + word[within + len(new) :]).lower()
    return len(word) >= _LONG_NAME or (len(word) > 1 and (word[0].islower() or meant in text.words))


def _digest(letters: str) -> int:
    return int.from_bytes(hashlib.blake2b(letters.encode(), digest_size=8).digest(), "little")
