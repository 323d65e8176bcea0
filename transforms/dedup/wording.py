"""What a text says, apart from how it was set: two texts with one wording differ in no word, figure or sign."""

import hashlib
import re

_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]")
_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}
_SPACES = re.compile("[\xa0\u2000-\u200a\u202f\u3000]")
# In a table or a form, the gap before a lone tick or figure says which column it is in.
_CELL = re.compile(r"((?<![ \t])(?:[ \t]{3,}+|[ \t]\t|\t[ \t]|^\t))(?=\S++(?: ?\t|   |[ \t\r]*+$))", re.MULTILINE)
_LINE_BREAK, _STRETCH = re.compile(r"(?<=[!-~])(?:\r?\n)++(?=[!-~])"), 1 << 20


def wording(text: str) -> str:
    text = _SPACES.sub(" ", _INVISIBLE.sub("", text))
    for curly, straight in _QUOTES.items():
        text = text.replace(curly, straight)
    pieces = _CELL.split(text)
    pieces[::2] = [" ".join(piece.split()) for piece in pieces[::2]]
    return "".join(pieces)


def wording_key(text: str) -> str:
    """A long text is hashed in stretches, since a list of its words takes many times its size."""
    digest, start = hashlib.sha256(), 0
    while cut := _LINE_BREAK.search(text, start + _STRETCH):
        digest.update(wording(text[start : cut.start()]).encode() + b" ")
        start = cut.end()
    digest.update(wording(text[start:]).encode())
    return digest.hexdigest()
