"""Whether a model can read a text, judged by what its tokenizer makes of it.

Of a script that it was not trained on, a tokenizer makes unknown tokens, bytes or single letters. All texts in that
script then get nearly the same embedding.
"""

import re
import unicodedata
from functools import cache
from pathlib import Path

_LEAST_SHARE = 0.6
_LATIN_WORD = re.compile("[A-Za-z\\u00c0-\\u024f\\u1e00-\\u1eff]+")
_LONGEST_FRAGMENT = 3
_WORD_SIGNS = ("CJK", "HANGUL SYLLABLE")
"""The starts of the names of characters that mean something alone."""


class Legibility:
    def __init__(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._letters_read = cache(self._letters_of)

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def can_read(self, text: str) -> bool:
        """Digits count as unread, since an embedding hardly tells one number from another."""
        return sum(map(self._letters_read, self.tokens(text))) >= _LEAST_SHARE * sum(map(str.isalnum, text))

    def knows_words(self, text: str) -> bool:
        """Nearly every tokenizer has the Latin alphabet, and cuts a language that it does not know into fragments."""
        pieces = ([*map(self._letters_read, self.tokens(f" {word}"))] for word in _LATIN_WORD.findall(text))
        in_fragments = sum(max(1, n) for own in pieces if len(own) > 1 for n in own if n <= _LONGEST_FRAGMENT)
        return in_fragments <= (1 - _LEAST_SHARE) * sum(map(str.isalpha, text))

    def _letters_of(self, token: int) -> int:
        piece = self._tokenizer.decode([token], skip_special_tokens=True)
        letters = [each for each in piece if unicodedata.category(each)[0] in "LM"]
        is_spelled = len(letters) == 1 and not unicodedata.name(letters[0], "").startswith(_WORD_SIGNS)
        return 0 if is_spelled else sum(map(str.isalpha, letters))
