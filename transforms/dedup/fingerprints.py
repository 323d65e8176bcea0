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
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
PASSAGE = np.dtype([("head", "<u8"), ("digest", "<u8"), ("length", "<u2"), ("total", "<u4")])
"""Hashes of its first words and of all its letters, the number of those, and the sum of their code points."""
_HEAD_WORDS, _MULTIPLIER = 8, np.uint64(0x9E3779B97F4A7C15)
_SHORTEST_PASSAGE, _LONGEST_PASSAGE = 60, 400
_SHORTEST_WITH_COPIES, _LONGEST_GAP = 100, 200
_LEAST_KEPT, _LEAST_SHARED = 0.8, 0.5
_SHORTEST_QUOTED = 40
_NUMBER_WORD = re.compile(
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twen|thir|for(?=t)|fif|eigh|nin(?=th)|hundred"
    r"|thousand|[mb]illion|trillion|first|second|third|teen|ty|tie|th)+s?"
)
_ADDRESS = re.compile(r"(?<!\S)\S*?(?:[@/_]|\w\.\w)\S*+")
_PARAGRAPH = re.compile(r"(?:[^\n]++|\n(?!\r?\n))++")
_PAGE_OF = r"Page \d{1,5} of \d{1,5}\b"
_PAGE_LINE = re.compile(
    rf"^[ \t\f]{{0,200}}(?:{_PAGE_OF}|page \d{{1,5}}|- ?\d{{1,5}} ?-)[ \t\r]*+(?:\n|\Z)", re.IGNORECASE | re.MULTILINE
)
_PAGE_IN_LINE = re.compile(_PAGE_OF)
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


class NormalizedText:
    """A text without its case, spaces and punctuation. Signs that change a sum stay."""

    def __init__(self, text: str) -> None:
        self.words: list[str] = []
        self.offsets: list[int] = []
        self._text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
        pieces: list[str] = []
        starts, size = {0}, 0
        for token in _TOKEN.finditer(self._text):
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

    @cached_property
    def is_ordinary(self) -> list[bool]:
        """For each word, whether it is surely no name, number or address. Without capitals, any may be a name."""
        unsure = np.zeros(len(self._text), bool)
        uncased = (each for each in _PARAGRAPH.finditer(self._text) if each[0] == each[0].lower())
        for each in (*uncased, *_ADDRESS.finditer(self._text)):
            unsure[each.start() : each.end()] = True
        words = (token for token in _TOKEN.finditer(self._text) if token["word"])
        return [
            each[0].islower() and each[0].isalpha() and not unsure[each.start()] and not _NUMBER_WORD.fullmatch(each[0])
            for each in words
        ]


def fingerprint(text: NormalizedText) -> Array:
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


def with_gaps(pieces: Sequence[NormalizedText]) -> Array:
    """The fingerprint of a text that has unknown values between these pieces. A gap is a passage of no length."""
    parts = []
    for piece in pieces:
        own = fingerprint(piece)
        own["head"] *= len(piece.words) >= _HEAD_WORDS
        parts += [np.zeros(1, PASSAGE), own]
    return np.concatenate(parts[1:])


def word_runs(texts: pa.Array | pa.ChunkedArray, length: int = _HEAD_WORDS) -> tuple[Array, Array]:
    """A hash of the few words from each word on, as in a passage's `head`, and the offsets of each text's."""
    from calve.transforms.kernels.words import words_of  # A driver has no other need of numba.

    words, ends = words_of(texts)
    padded = np.insert(words, np.repeat(ends[1:], length), 0)
    padded = np.concatenate([padded, np.zeros(length, np.uint64)])
    runs = np.zeros(len(padded) - length, np.uint64)
    for shift in range(length):
        runs *= _MULTIPLIER
        runs += padded[shift : shift + len(runs)]
    return runs, ends + length * np.arange(len(ends))


def is_copy(text: NormalizedText, passages: Array, *, may_add: bool, may_lack: bool, slips: int = 0) -> bool:
    """Whether it has the passages, and nothing else in the place of any.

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
            if not may_lack or length - missing < _LEAST_KEPT * length:
                return False
        elif span[0] > cursor and (not may_add or lacks_last or cursor not in text.starts):
            return False
        cursor, lacks_last = span[1] if span else cursor, span is None
    if cursor == size or (cursor == size - 1 and _is_misspelling(text, cursor, "", text.letters[cursor])):
        return length - missing >= _LEAST_SHARED * size
    return may_add and not lacks_last and cursor in text.starts and length - missing >= _LEAST_SHARED * size


def is_revision(text: NormalizedText, passages: Array) -> bool:
    """Whether it has half of the passages. That is enough for a text that is known to come from the same place."""
    is_found = [span is not None for span in _spans(text, passages, len(passages))]
    return int(passages["length"][is_found].sum()) >= _LEAST_SHARED * max(int(passages["length"].sum()), 1)


def is_quoted(text: NormalizedText, passages: Array) -> bool:
    """Whether it has all of the passages, whatever stands around them."""
    cursor = 0
    for _, digest, length, total in passages[passages["length"] > 0].tolist():
        # Most follow the one before, and looking further costs a reading of the text.
        place = (text, cursor, digest, length, total)
        found = _find(*place, reach=0) or _find(*place, reach=len(text.letters))
        if not found or found[2]:
            return False
        cursor = found[1]
    return int(passages["length"].sum()) >= _SHORTEST_QUOTED


def has_same_particulars(one: NormalizedText, other: NormalizedText) -> bool:
    """Whether they share most words, and no name or number of one stands against another in the other."""
    counts = [Counter(word.casefold() for word in each.words) for each in (one, other)]
    common = {word for each in (one, other) for word in compress(each.words, each.is_ordinary)}
    own = [set(mine - theirs) - common for mine, theirs in (counts, counts[::-1])]
    if all(own) or _lengthens_a_name(one, counts[1], common) or _lengthens_a_name(other, counts[0], common):
        return False
    return (counts[0] & counts[1]).total() >= _LEAST_SHARED * max(each.total() for each in counts)


def _lengthens_a_name(text: NormalizedText, known: Counter[str], common: set[str]) -> bool:
    """As "Ann Lee Jr" does, where the other text has only "Ann Lee"."""
    starts = set(text.starts.tolist())
    return any(
        offset not in starts and common.isdisjoint(pair) and (pair[0] in known) != (pair[1] in known)
        for pair, offset in zip(pairwise(map(str.casefold, text.words)), text.offsets[1:], strict=True)
    )


def without_page_numbers(text: str, *, also_in_lines: bool = False) -> str:
    """Each printing breaks its pages elsewhere."""
    text = _PAGE_LINE.sub("", text)
    return _PAGE_IN_LINE.sub("", text) if also_in_lines else text


def without_provenance(text: str) -> str:
    """Without the sentences at either end that say where and when this copy was made."""
    sentences = _SENTENCE_END.split(text.strip())
    inner = range(_OUTER_SENTENCES, len(sentences) - _OUTER_SENTENCES)
    kept = [s for at, s in enumerate(sentences) if at in inner or len(s) > _LONGEST_NOTICE or not _PROVENANCE.search(s)]
    return "\n".join(kept) if 0 < len(kept) < len(sentences) else text


def _spans(text: NormalizedText, passages: Array, slips: int) -> Iterator[tuple[int, int] | None]:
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
            if found := _find(text, cursor, digest, length, total, reach):
                start, stop, is_altered = found
                slips -= is_altered
                span = None if is_altered and slips < 0 else (cursor if start <= reach else start, stop)
            reach = 0
        cursor = span[1] if span else cursor
        yield span


def _find(
    text: NormalizedText, cursor: int, digest: int, length: int, total: int, reach: int
) -> tuple[int, int, bool] | None:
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


def _with_slip(text: NormalizedText, start: int, digest: int, length: int, total: int) -> tuple[int, int, bool] | None:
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


def _is_misspelling(text: NormalizedText, at: int, old: str, new: str) -> bool:
    """One character is all that tells some names and numbers apart, so only an ordinary word is misspelt."""
    index = bisect_right(text.offsets, at) - 1
    word, within = text.words[index], at - text.offsets[index]
    meant = word[:within] + old + word[within + len(new) :]
    # A letter that is missing between two words may be either's.
    first = max(index - (not within and not new), 0)
    is_ordinary = all(text.is_ordinary[first : index + 1])
    return is_ordinary and len(word) > 1 and meant.isalpha() and not _NUMBER_WORD.fullmatch(meant)


def _digest(letters: str) -> int:
    return int.from_bytes(hashlib.blake2b(letters.encode(), digest_size=8).digest(), "little")
