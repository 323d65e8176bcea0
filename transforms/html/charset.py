"""Bytes to text, for pages and plain text whose encoding is missing, or is declared wrongly."""

import codecs
import re
from collections.abc import Iterator

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}

# Each codec, with the other names that mean it on the web. Browsers read the narrow old sets as their supersets.
_FAMILIES = {
    "utf-8": "utf8 unicode11utf8 unicode20utf8 xunicode20utf8",
    "utf-16-le": "utf16 utf16le ucs2 unicode csunicode iso10646ucs2 unicodefeff",
    "utf-16-be": "utf16be unicodefffe",
    "cp1252": "ascii usascii ansix341968 iso88591 iso885911987 latin1 l1 cp819 ibm819 isoir100 xuserdefined",
    "cp1254": "iso88599 iso885991989 latin5 l5",
    "cp874": "iso885911 tis620 dos874",
    "iso8859-8": "iso88598i iso88598e logical visual",
    "iso8859-6": "iso88596i iso88596e",
    "koi8-r": "koi koi8",
    "koi8-u": "koi8ru",
    "mac-roman": "mac macintosh xmacroman",
    "mac-cyrillic": "xmaccyrillic xmacukrainian",
    "gb18030": "gb2312 gb231280 gbk xgbk chinese csgb2312 cp936 euccn",
    "big5hkscs": "big5 cnbig5 csbig5 xxbig5 cp950",
    "cp932": "shiftjis sjis xsjis windows31j mskanji ms932",
    "euc_jp": "xeucjp",
    "iso2022_jp_ext": "iso2022jp csiso2022jp",
    "cp949": "euckr cseuckr uhc korean ksc5601 ksc56011987 ksc56011989",
}
_LABELS = {label: codec for codec, labels in _FAMILIES.items() for label in labels.split()}
# Python also knows codecs such as utf-7, idna and base64, which no page may choose.
_WEB_CODEC = re.compile(r"cp(125\d|866|874|932|949)|iso8859-\d+|koi8-[ru]|gb18030|big5hkscs|euc_jp|mac-\w+")
_MULTI_BYTE = {"gb18030", "big5hkscs", "cp932", "euc_jp", "iso2022_jp_ext", "cp949"}

_HEAD_BYTES = 65536
_SAMPLE_BYTES = 262144
_DECLARATION = re.compile(
    rb"""<!--.*?(?:-->|\Z)|<(?:meta\s[^<>]{0,512}?charset|\?xml\s[^<>]{0,128}?encoding)\s*=[\s"']*([\w.:-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_TAG_OR_LINE_END = re.compile(rb"[<>\n]")
_KANJI_ESCAPE = re.compile(rb"\x1b\$[B@]")
_ASCII = bytes(range(128))
# What cp1252 makes of other alphabets: runs of accents, and signs inside words.
_NOT_WESTERN = re.compile(
    r"[À-ÿ]{3}|[^\x00-\x7f\xa0]{4}|[a-zÀ-ÿ][£¥¦§¨ª¬¯±²³µ¶¸¹º¼½¾¿¡×÷ˆ˜ƒŸŒ]+[a-zÀ-ÿ]|\b[£¥³][a-z]{2}|[a-z]{3}[±¹]|\ufffd"
)
_FEW_ACCENTS = 12


def decode_html(data: bytes, declared: str | None = None) -> str:
    """Decodes a page by its BOM, its HTTP header's charset, its own declaration or detection: the first that fits."""
    for mark, codec in _MARKS.items():
        if data.startswith(mark):
            return data[len(mark) :].decode(codec, "replace")
    header = _codec(declared or "")
    if wide := _utf16(data, header):
        return data.decode(wide, "replace")
    as_utf8 = data.decode("utf-8", "replace")
    # Text in another encoding is all but never valid UTF-8, so valid UTF-8 contradicts any other declaration.
    if not data.isascii() and _is_utf8(data, as_utf8):
        if header in _MULTI_BYTE and len(data.translate(None, _ASCII)) < 16 and (text := _fitting(data, header)):
            return text
        return as_utf8
    if data.isascii():
        return data.decode("iso2022_jp_ext", "replace") if _KANJI_ESCAPE.search(data) else as_utf8
    for candidate in (header, *_own_declarations(data)):
        if candidate and not candidate.startswith("utf-") and (text := _fitting(data, candidate)):
            return text
    return data.decode(detect_encoding(data), "replace")


def detect_encoding(sample: bytes) -> str:
    """Names the Python codec of undeclared text that is not UTF-8. It is cp1252 unless the bytes say otherwise."""
    from resiliparse.parse.encoding import detect_encoding as guess

    if wide := _utf16(sample, None):
        return wide
    # Markup and English lines would drown the statistics of the few lines that hold the evidence.
    lines = (line for line in _TAG_OR_LINE_END.split(sample) if not line.isascii())
    evidence = b"\n".join(lines)[:_SAMPLE_BYTES]
    if not evidence:
        return "cp1252"
    accents = len(evidence.translate(None, _ASCII))
    if 0 < accents < _FEW_ACCENTS and not _NOT_WESTERN.search(evidence.decode("cp1252", "replace")):
        return "cp1252"
    codec = _codec(guess(evidence, max_len=_SAMPLE_BYTES, html5_compatible=False) or "")
    if codec is None or codec.startswith("utf-") or not _fitting(evidence, codec):
        return "cp1252"
    return codec


def _codec(label: str) -> str | None:
    key = _letters(label)
    if key in _LABELS:
        return _LABELS[key]
    key = re.sub(r"^(?:windows|win|xcp)(?=\d)", "cp", key)
    for name in (re.sub(r"^iso8859", "iso8859-", key), re.sub(r"[^a-z0-9_-]", "", label.lower())):
        try:
            known = codecs.lookup(name[:40]).name
        except LookupError:
            continue
        return _LABELS.get(_letters(known)) or (known if _WEB_CODEC.fullmatch(known) else None)
    return None


def _letters(label: str) -> str:
    return re.sub(r"[^a-z0-9]", "", label.lower())


def _own_declarations(data: bytes) -> Iterator[str | None]:
    labels = dict.fromkeys(label for label in _DECLARATION.findall(data, 0, _HEAD_BYTES) if label)
    return (_codec(label.decode()) for label in list(labels)[:4])


def _utf16(data: bytes, header: str | None) -> str | None:
    """UTF-16 with no BOM shows as a NUL in every other byte of its ASCII."""
    head = data[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    share = 0.01 if header in ("utf-16-le", "utf-16-be") else 0.2
    if max(even, odd) > max(1, share * len(head)) and max(even, odd) > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _is_utf8(data: bytes, decoded: str) -> bool:
    if "\ufffd" not in decoded:
        return True
    # A page may itself hold U+FFFD, left by an earlier conversion, and that is valid UTF-8.
    bad = decoded.count("\ufffd") - data.count("\ufffd".encode())
    return _mostly_sound(decoded, bad, 2)


def _fitting(data: bytes, codec: str) -> str | None:
    text = data.decode(codec, "replace")
    return text if _mostly_sound(text, text.count("\ufffd"), 20) else None


def _mostly_sound(text: str, bad: int, ratio: int) -> bool:
    """Whether the good non-ASCII characters outnumber the bad. A cut-off last character does not count."""
    if not bad:
        return True
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    return good > 0 and good >= ratio * (bad - text.endswith("\ufffd"))
