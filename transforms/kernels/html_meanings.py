"""Steps that read what a tag's attributes say about its element."""

import numpy as np

from calve.transforms.kernels import html_vocabulary as vocabulary
from calve.transforms.kernels.html_scanning import GT, MASK, SPACE, as_bytes, attribute, is_at, look_up, word_table
from calve.transforms.kernels.jit import Array, inline, step

TABLES = np.stack(
    [
        word_table(each)
        for each in (vocabulary.TAGS, vocabulary.ATTRIBUTES, vocabulary.WORDS, vocabulary.STYLES, vocabulary.CLASSES)
    ]
)
_TYPES = vocabulary.SCRIPTED_TEX | vocabulary.TICK_BOX
_BY_ID = (
    vocabulary.FURNITURE
    | vocabulary.OF_LINKS
    | vocabulary.COMMENTS
    | vocabulary.MAIN
    | vocabulary.BODY
    | vocabulary.POST
    | vocabulary.QUESTION
)
_SYMBOL, _RENDERED_TEX, _UNTIL_FOUND, _TRUE = map(as_bytes, (b"symbol", b"mathjax-element-", b"until-found", b"true"))
_HASH, _SEMICOLON, _BANG, _COLON, _COMMA, _BRACKET, _BACKSLASH, _CARET, _DOLLAR = map(ord, "#;!:,[\\^$")


@inline
def meaning(data: Array, at: int, kind: int, tables: Array) -> tuple[int, int, int, int]:
    """Returns the place after the tag, what all but its id say, what its id says, and a hash of its first class."""
    attributes, words = tables[1], tables[2]
    said = named = family = 0
    while at < len(data) and data[at] != GT:
        at, name, start, stop = attribute(data, at)
        use = look_up(attributes, name)
        if not use & ~vocabulary.DETAILS:
            continue
        if use & vocabulary.NAMES:
            found = _words(data, start, stop, words) & ~_TYPES
            if use & vocabulary.SCHEMA:  # Forums mark every reply up as a comment on the first post.
                found &= ~vocabulary.COMMENTS
            elif use & vocabulary.ROLE:
                found |= vocabulary.HIDDEN if found & vocabulary.TOOLTIP else 0
            else:
                family, whole = _classes(data, start, stop, tables[4])
                found |= whole & ~(vocabulary.HIDDEN if found & vocabulary.SHOWS else 0)
            said |= found
        elif use & vocabulary.ID:
            named = _words(data, start, stop, words) & _BY_ID
            said |= vocabulary.HIDDEN if is_at(data, start, _RENDERED_TEX) else 0
        elif use & vocabulary.LEADS:
            said |= vocabulary.HREF | (vocabulary.FRAGMENT if data[start] == _HASH else 0)
        elif use & vocabulary.STYLE:
            said |= _styles(data, start, stop, tables[3])
        elif use & vocabulary.TYPE:
            said |= _words(data, start, stop, words) & _TYPES
        elif use & vocabulary.SOURCE:
            if kind & vocabulary.IMAGE:
                said |= _words(data, start, min(stop, start + 60), words) & vocabulary.TEX
        elif use & vocabulary.DESCRIBES:
            said |= vocabulary.ALT if stop > start else 0
            for place in range(start, stop):
                said |= vocabulary.TEX if data[place] in (_BACKSLASH, _CARET, _DOLLAR) else 0
        elif use & vocabulary.FACE:
            said |= vocabulary.SYMBOLS if is_at(data, start, _SYMBOL) else 0
        elif use & vocabulary.HIDES:
            said |= 0 if is_at(data, start, _UNTIL_FOUND) else vocabulary.HIDDEN
        elif stop > start and not is_at(data, start, _TRUE):
            said |= vocabulary.FORMULA if use & vocabulary.HOLDS_TEX else vocabulary.SETTINGS
    return at + 1, said, named, family


@step
def _words(data: Array, start: int, stop: int, words: Array) -> int:
    said = word = pair = 0
    began = start
    muted = after_lower = False
    for at in range(start, stop + 1):
        byte = data[at] if at < stop else SPACE
        is_letter = 97 <= byte | 32 <= 122
        if word and (not is_letter or (byte < 97 and after_lower)):
            found = look_up(words, word) | look_up(words, pair)
            if at - began <= 2 and (48 <= byte <= 57 or 48 <= data[began - 1] <= 57):
                found = 0  # The "ad" in a hexadecimal id.
            muted = muted or found & vocabulary.STATE != 0
            said |= 0 if muted else found
            word, pair = 0, word
        if is_letter:
            began = began if word else at
            word, pair = (word * 131 + (byte | 32)) & MASK, (pair * 131 + (byte | 32)) & MASK
        elif byte <= SPACE:
            muted, pair = False, 0
        elif byte in (_COLON, _BRACKET):  # Utility classes hold selectors and variables after these.
            muted = True
        after_lower = byte >= 97
    return said


@step
def _classes(data: Array, start: int, stop: int, classes: Array) -> tuple[int, int]:
    """Returns the first class, by its letters alone because numbers tell one post from the next, and what all say."""
    first = name = said = varies = 0
    for at in range(start, stop + 1):
        byte = data[at] if at < stop else SPACE
        if 97 <= byte | 32 <= 122:
            name = (name * 131 + (byte | 32)) & MASK
        elif byte == _COLON:  # As in "hidden md:block".
            varies = vocabulary.HIDDEN
        elif byte <= SPACE:
            first, said, name = first or name, said | look_up(classes, name), 0
    return first, said & ~varies


@step
def _styles(data: Array, start: int, stop: int, styles: Array) -> int:
    said = declaration = word = 0
    for at in range(start, stop + 1):
        byte = data[at] if at < stop else _SEMICOLON
        if 97 <= byte | 32 <= 122 or 48 <= byte <= 57:
            declaration, word = (declaration * 131 + (byte | 32)) & MASK, (word * 131 + (byte | 32)) & MASK
        elif byte <= SPACE or byte in (_COLON, _COMMA, _SEMICOLON, _BANG):
            said |= look_up(styles, word)
            word = 0
            if byte in (_SEMICOLON, _BANG):
                said |= look_up(styles, declaration)
                declaration = 0
    return said
