"""Grows real text into a larger corpus that filters treat alike and that has no added duplicates."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

_WORD = re.compile(r"([^\W\d_]+)")
_KEPT_COMMON_WORDS = 12
_NEIGHBOURS = 16


def variants(texts: Sequence[str], seed: int) -> Iterator[list[str]]:
    """Endless copies of the corpus, each under its own substitution of words.

    Lines, punctuation and repetition stay as they are, because one word always becomes the same other word. A word
    is swapped only with words of the same length, case, script and similar frequency, and the commonest stay.
    """
    pieces = [_WORD.split(text) for text in texts]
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
    bands = [words[at : at + _NEIGHBOURS] for words in alike.values() for at in range(0, len(words), _NEIGHBOURS)]

    generator = random.Random(seed)
    while True:
        swap = {old: new for band in bands for old, new in zip(band, generator.sample(band, len(band)), strict=True)}
        yield ["".join([swap.get(part, part) for part in parts]) for parts in pieces]
