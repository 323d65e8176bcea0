"""Grows real text into a larger corpus that filters treat alike and that has no added duplicates."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WORD = re.compile(r"([^\W\d_]+)")
_MARKUP = re.compile(r"(<script.*?</script>|<style.*?</style>|<[^>]*>|&#?\w+;)", re.DOTALL | re.IGNORECASE)
_KEPT_COMMON_WORDS = 12
_NEIGHBOURS = 16


def variants(texts: Sequence[str], seed: int, *, is_html: bool = False) -> Iterator[list[str]]:
    """Endless copies of the corpus, each under its own substitution of words.

    Lines, punctuation, markup and repetition stay as they are, because one word always becomes the same other word. A
    word is swapped only with words of the same length, case, script and similar frequency, and the commonest stay.
    """
    pieces = list(map(_split_html if is_html else _WORD.split, texts))
    lists = pa.array(pieces, pa.list_(pa.large_string()))
    coded = lists.values.dictionary_encode()
    numbers = {piece: number for number, piece in enumerate(coded.dictionary.to_pylist())}
    bands = [[numbers[word] for word in band] for band in _bands(pieces)]
    members, generator = [number for band in bands for number in band], random.Random(seed)
    while True:
        swap = np.arange(len(numbers))
        swap[members] = [number for band in bands for number in generator.sample(band, len(band))]
        swapped = pa.ListArray.from_arrays(lists.offsets, coded.dictionary.take(swap[coded.indices.to_numpy()]))
        yield pc.binary_join(swapped, pa.scalar("", pa.large_string())).to_pylist()


def _split_html(html: str) -> list[str]:
    """As `_WORD.split`, with the markup among what lies between words."""
    pieces, between = [], []
    for at, part in enumerate(_MARKUP.split(html)):
        first, *rest = [part] if at % 2 else _WORD.split(part)
        between.append(first)
        if rest:
            pieces += ["".join(between), *rest[:-1]]
            between = rest[-1:]
    return [*pieces, "".join(between)]


def _bands(pieces: Sequence[Sequence[str]]) -> list[list[str]]:
    """Groups of words that may stand in for each other."""
    counts = Counter(word for parts in pieces for word in parts[1::2])
    # Which kind of text a word is commonest in stands in for its language.
    kinds: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for parts in pieces:
        own = Counter(word for word in parts[1::2] if len(word) <= 3)
        kind = "english" if own["the"] + own["and"] + own["of"] > len(parts) / 100 else "other"
        for word in set(parts[1::2]):
            kinds[word][kind] += 1
    alike = defaultdict(list)
    for word, _ in counts.most_common()[_KEPT_COMMON_WORDS:]:
        alike[
            len(word), word[0].isupper(), word.isupper(), ord(max(word)) >> 7, kinds[word].most_common(1)[0][0]
        ].append(word)
    return [words[at : at + _NEIGHBOURS] for words in alike.values() for at in range(0, len(words), _NEIGHBOURS)]
