"""The characters that a page draws, each with its place and its font."""

import ctypes
import math
import re
import unicodedata
from dataclasses import dataclass, fields, replace
from itertools import repeat
from typing import Any

import numpy as np
from pypdfium2 import raw

from calve.transforms.fonts import TEX_BITMAPS, is_fixed_width, signs_of
from calve.transforms.readers.pdf_pages import calls
from calve.transforms.readers.pdf_pages.geometry import Array, Box, Frame
from calve.transforms.readers.problems import BadRecord

HYPHEN_MARKS = "\x02\ufffe"
"""PDFium puts one of these in place of a hyphen together with the line end after it."""
_BLANKS = np.array([ord(blank) for blank in "\0\t\n\r \xa0\u2002\u2003\u2009\u202f\u3000"], np.uint32)
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_COMBINING = {"`": 0x300, "´": 0x301, "ˆ": 0x302, "^": 0x302, "˜": 0x303, "~": 0x303, "¯": 0x304, "ˉ": 0x304}
_COMBINING |= {"˘": 0x306, "˙": 0x307, "¨": 0x308, "˚": 0x30A, "˝": 0x30B, "ˇ": 0x30C, "¸": 0x327, "˛": 0x328}
_ACCENTS = np.array([ord(accent) for accent in _COMBINING], np.uint32)
_DOTTED = {"ı": "i", "ȷ": "j"}
SPACE = 0.15
"""The narrowest, in font sizes."""
_STRIDE = 8
_NEAR = 150  # How many characters from its letter an accent may be drawn.


@dataclass(frozen=True)
class Glyphs:
    """Arrays with an item for each character but white space, in PDFium's order."""

    index: Array
    """Among PDFium's characters."""
    code: Array
    drawn: Array
    """The address of its text object."""
    left: Array
    right: Array
    baseline: Array
    middle: Array
    """The height of the middle of a small letter."""
    size: Array
    is_askew: Array
    is_fixed_width: Array

    def __len__(self) -> int:
        return len(self.index)

    @property
    def centre(self) -> Array:
        return np.asarray((self.left + self.right) / 2)

    def only(self, kept: Array) -> "Glyphs":
        return self if kept.all() else Glyphs(*(getattr(self, each.name)[kept] for each in fields(self)))


def read_glyphs(text: Any, page: Box) -> tuple[list[str], Glyphs, Frame]:
    """Also gives the text of each of PDFium's characters."""
    handle = calls.address(text.raw)
    characters = _mend_ligatures(handle, _characters(text))
    letters, codes = list(characters), np.frombuffer(characters.encode("utf-32-le", "surrogatepass"), np.uint32)
    index = np.flatnonzero(~np.isin(codes, _BLANKS))
    places, boxes = index.tolist(), np.zeros((len(index), 4), np.float32)
    first = boxes.ctypes.data
    sum(map(calls.character_box, repeat(handle), places, range(first, first + boxes.nbytes, 16)))
    drawn = _objects(handle, index)

    # The characters of one text object share their font and their baseline.
    starts = np.flatnonzero(np.append(True, drawn[1:] != drawn[:-1])[: len(drawn)])
    counts = np.diff(starts, append=len(drawn))
    measures = np.array([_measure(handle, places[start]) for start in starts.tolist()]).reshape(-1, 4)
    if not (np.isfinite(measures).all() and np.isfinite(boxes).all()):
        raise BadRecord("damaged_pdf", "some text has no place on the page")
    fonts = np.array([calls.font(each) or 0 for each in drawn[starts].tolist()], np.uint64)
    x, y, size, turn = np.repeat(measures, counts, axis=0).T
    quarters = int(np.bincount(np.round(turn).astype(int) % 4, minlength=1).argmax())
    frame = Frame(page, quarters)
    sides = boxes.astype(float).T
    (x0, y0), (x1, y1) = frame.point(sides[0], sides[1]), frame.point(sides[2], sides[3])
    is_askew = np.abs((turn - quarters + 2) % 4 - 2) > 0.1
    fixed, font_of = np.zeros(len(index), bool), np.repeat(fonts, counts)
    for font in set(fonts.tolist()):
        name, own = _font_name(font), np.flatnonzero(font_of == font)
        fixed[own] = is_fixed_width(name) if name else _are_equally_wide(codes[index[own]], np.abs(x1 - x0)[own])
        # A font of bitmaps has a scale of its own, so that its size says nothing.
        if (widths := np.abs(x1 - x0)[own].mean()) > 2 * size[own].mean() > 0 and not is_askew[own].any():
            size[own] *= 2 * widths / size[own].mean()
        if signs := signs_of(name) if name else TEX_BITMAPS:
            # PDFium has decoded some already, such as the Symbol font's multiplication sign.
            coded = [code for code in signs if chr(code) not in signs.values()]
            for at in index[own][np.isin(codes[index[own]], coded)].tolist():
                letters[at] = letters[at].translate(signs)
    size = np.maximum(size, 1.0)
    baseline = np.where(is_askew, (y0 + y1) / 2, frame.point(x, y)[1])
    middle = np.where(is_askew, baseline, baseline - 0.3 * size)
    left, right = np.minimum(x0, x1), np.maximum(x0, x1)
    return letters, Glyphs(index, codes[index], drawn, left, right, baseline, middle, size, is_askew, fixed), frame


def with_accents(letters: list[str], glyphs: Glyphs) -> Glyphs:
    """Moves each accent that is drawn over a letter into that letter's text."""
    kept, centre = np.ones(len(glyphs), bool), glyphs.centre
    is_accent = np.isin(glyphs.code, _ACCENTS) & ~glyphs.is_askew
    for at in np.flatnonzero(is_accent).tolist():
        near = slice(max(at - _NEAR, 0), at + _NEAR)
        under = np.abs(centre[near] - centre[at]) < 0.4 * (glyphs.right[near] - glyphs.left[near])
        under &= (np.abs(glyphs.baseline[near] - glyphs.baseline[at]) < 0.5 * glyphs.size[at]) & ~is_accent[near]
        for place in glyphs.index[near][under][:1].tolist():
            if letters[place][:1].isalpha():
                letter = _DOTTED.get(letters[place], letters[place][:4])
                letters[place] = unicodedata.normalize("NFC", letter + chr(_COMBINING[chr(glyphs.code[at])]))
                letters[glyphs.index[at]], kept[at] = "", False
    return glyphs.only(kept)


def with_late_signs(letters: list[str], glyphs: Glyphs) -> tuple[list[str], Glyphs]:
    """Puts in their gaps the signs of a line that were drawn apart from it, as those from a fallback font are."""
    centre, size = glyphs.centre, glyphs.size
    is_level = (np.abs(np.diff(glyphs.baseline)) < 0.5 * size[1:]) & ~glyphs.is_askew[1:]
    goes_back = is_level & (np.diff(centre) < 0) & (glyphs.drawn[1:] != glyphs.drawn[:-1])
    bounds = np.flatnonzero(np.concatenate([[True], ~is_level, [True]]))
    order, steps = np.arange(len(glyphs)), np.diff(glyphs.index, prepend=0)
    found: list[str] = []
    copied = 0
    for line in np.unique(np.searchsorted(bounds, np.flatnonzero(goes_back), "right")).tolist():
        start, end = bounds[line - 1], bounds[line]
        own = start + np.argsort(centre[start:end], kind="stable")
        gaps, changes = glyphs.left[own[1:]] - glyphs.right[own[:-1]], np.diff(glyphs.drawn[own]) != 0
        is_woven = changes.sum() >= len(np.unique(glyphs.drawn[own]))
        fits = (gaps > -0.2 * size[own[1:]])[changes].all() and (np.diff(own) > 0)[~changes].all()
        if is_woven and fits:
            is_spaced = gaps > SPACE * size[own[1:]]
            found += letters[copied : glyphs.index[start]]
            for at, spaced in zip(glyphs.index[own].tolist(), [False, *is_spaced.tolist()], strict=True):
                found += [" "] * spaced + [letters[at]]
            order[start:end], steps[start + 1 : end], copied = own, 1 + is_spaced, glyphs.index[end - 1] + 1
    if not found:
        return letters, glyphs
    ordered = Glyphs(*(getattr(glyphs, each.name)[order] for each in fields(glyphs)))
    return found + letters[copied:], replace(ordered, index=np.cumsum(steps))


def _objects(handle: int, index: Array) -> Array:
    """An object's characters lie together, so those between two of them need not be asked for."""

    def ask(places: Array) -> Array:
        return np.array([each or 0 for each in map(calls.character_object, repeat(handle), places.tolist())], np.uint64)

    samples = ask(index[::_STRIDE])
    found = np.repeat(samples, _STRIDE)[: len(index)]
    is_unsure = np.repeat(samples != np.append(samples[1:], np.uint64(0))[: len(samples)], _STRIDE)[: len(index)]
    found[is_unsure] = ask(index[is_unsure])
    return found


def _are_equally_wide(codes: Array, widths: Array) -> bool:
    if len(set(codes[(codes >= ord("a")) & (codes <= ord("z"))].tolist())) < 8:
        return False
    return bool((np.abs(widths / max(np.median(widths), 0.1) - 1) < 0.03).mean() > 0.9)


def _measure(handle: int, index: int) -> tuple[float, float, float, float]:
    """A character's origin, its size, and by how many quarters it is turned."""
    matrix = (ctypes.c_float * 6)()
    calls.character_matrix(handle, index, matrix)
    a, b, c, d, _, _ = matrix
    size = calls.character_size(handle, index)
    return *_origin(handle, index), abs(size) * math.hypot(c, d), math.atan2(b * size, a * size) / (math.pi / 2)


def _origin(handle: int, index: int) -> tuple[float, float]:
    x, y = ctypes.c_double(), ctypes.c_double()
    calls.character_origin(handle, index, ctypes.byref(x), ctypes.byref(y))
    return x.value, y.value


def _font_name(font: int) -> str:
    name = ctypes.create_string_buffer(200)
    calls.font_name(font, name, len(name))
    return name.value.decode("latin-1").rpartition("+")[2]


def _characters(text: Any) -> str:
    """One item for each of PDFium's characters, so that an index into it finds the character's place."""
    count = text.count_chars()
    units = (ctypes.c_ushort * (2 * count + 1))()
    if count and raw.FPDFText_GetText(text, 0, count, units) == count + 1:
        found = bytes(units)[: 2 * count].decode("utf-16-le", "surrogatepass")
        if len(found) == count:
            return found
    return "".join(chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF)) for index in range(count))


def _mend_ligatures(handle: int, characters: str) -> str:
    """In turning right-to-left text around, PDFium also turns the two letters of Arabic's lam-alef glyph."""

    def mended(pair: re.Match[str]) -> str:
        return pair[0][::-1] if _origin(handle, pair.start()) == _origin(handle, pair.start() + 1) else pair[0]

    return _ALEF_LAM.sub(mended, characters)
