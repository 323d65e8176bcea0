"""What a text says, apart from how it was set: two texts with one wording differ in no word, figure or sign."""

import hashlib
import re

_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]")
_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}
_SPACES = re.compile("[\xa0\u2000-\u200a\u202f\u3000]")
# In a table or a form, the gap before a lone tick or figure says which column it is in.
_CELL = re.compile(r"((?<![ \t])(?:[ \t]{3,}+|[ \t]\t|\t[ \t]|^\t))(?=\S++(?: ?\t|   |[ \t\r]*+$))", re.MULTILINE)


def wording(text: str) -> str:
    text = _SPACES.sub(" ", _INVISIBLE.sub("", text))
    for curly, straight in _QUOTES.items():
        text = text.replace(curly, straight)
    pieces = _CELL.split(text)
    pieces[::2] = [" ".join(piece.split()) for piece in pieces[::2]]
    return "".join(pieces)


def wording_key(text: str) -> str:
    return hashlib.sha256(wording(text).encode()).hexdigest()
