"""Fonts that are told by their name: those that draw other signs than the letters typed, and those for code."""

import re
from functools import lru_cache

from calve.transforms import notation

_PRIVATE = 0xF000  # Windows gives a symbol font's codes a second time from here on.
_SYMBOL_LOW = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
_SYMBOL_HIGH = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪ ⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"
_SYMBOL = dict(enumerate(_SYMBOL_LOW, 0x20)) | dict(enumerate(_SYMBOL_HIGH, 0xA0))
_ORNAMENTS = dict.fromkeys(range(0x21, 0x100), notation.BULLET) | {0x20: " "}
_WINGDINGS = _ORNAMENTS | dict(zip(b"opqr\xa8x\xfd\xfe\xfb\xfc", "☐☐☐☐☐☒☒☑✗✓", strict=True))
_WINGDINGS |= dict(zip(b"(*JKL\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\xef\xf0\xf3", "☎✉☺😐☹←→↑↓←→↑↓⇦⇨⬄", strict=True))
_WINGDINGS |= dict(enumerate("⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿", 0x80))
_WINGDINGS_2 = _ORNAMENTS | dict(zip(b"OPQRST\xa3*", "✗✓☒☑☒☒☐☐", strict=True))
_FONTS = {"symbol": _SYMBOL, "wingdings": _WINGDINGS, "wingdings2": _WINGDINGS_2}
_FONTS |= {"wingdings3": _ORNAMENTS, "webdings": _ORNAMENTS}
_TABLES = {name: codes | {_PRIVATE + code: sign for code, sign in codes.items()} for name, codes in _FONTS.items()}
_TABLES["symbol"][ord("µ")] = "μ"  # Whoever gives the micro sign has decoded it already.
_TABLES["cmex10"] = _TABLES["lmmathextension10"] = dict(zip(b"PXQYRZpqrs", "∑∑∏∏∫∫√√√√", strict=True))
# LibreOffice draws both fonts with this one. Where a code is far more often a bullet or a box, it is taken for that.
_TABLES["opensymbol"] = {_PRIVATE + code: sign for code, sign in _SYMBOL.items()}
_TABLES["opensymbol"] |= {_PRIVATE + code: _WINGDINGS[code] for code in b"ov\xa7\xa8\xd8\xe0\xfb\xfc\xfd\xfe"}
TEX_BITMAPS = {0x0B: "ff", 0x0C: "fi", 0x0E: "ffi", 0x0F: "ffl", 0x10: "“", 0x11: "”", 0x15: "–", 0x16: "—", 0x19: "ı"}
TEX_BITMAPS |= {0x1B: "ff", 0x1C: "fi", 0x1D: "fl", 0x1E: "ffi", 0x1F: "ffl", 0x88: notation.BULLET}
"""TeX's fonts of bitmaps have no name and no map to Unicode, and keep these where ASCII has control characters."""
_FIXED_WIDTH = re.compile(
    r"mono(?!type|ton)|courier|consol|menlo|monaco|typewriter|(?:source|fira|cascadia) ?code"
    r"|^(?:cm|sf|tx|ec)\w?tt|nimbusmon",
    re.IGNORECASE,
)


@lru_cache(maxsize=256)
def signs_of(font: str) -> dict[int, str]:
    """A table for `str.translate`, which is empty for a font of ordinary letters."""
    return _TABLES.get(re.sub(r"[-,].*|mt$|ps$| ", "", font.lower()), {})


@lru_cache(maxsize=256)
def is_fixed_width(font: str) -> bool:
    return bool(_FIXED_WIDTH.search(font))


def is_typewritten(fixed_width: int, total: int) -> bool:
    """With this many of its characters in a font of fixed width, that font is the document's and marks no code."""
    return fixed_width > 0.85 * total
