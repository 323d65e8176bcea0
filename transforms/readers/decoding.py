"""Bytes to text, for files that do not say what their encoding is."""

import codecs
import re
from collections.abc import Iterator

from calve.transforms.html.charset import detect_encoding
from calve.transforms.readers.chunks import Chunks, with_head
from calve.transforms.readers.problems import BadFile, BadRecord
from calve.transforms.readers.raw import Reading

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


def as_ascii_superset(head: bytes, chunks: Chunks, reading: Reading) -> tuple[bytes, Chunks]:
    """The same text with no byte-order mark, and as UTF-8 if its encoding is given or wide."""
    codec = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    codec = codec or reading.options.encoding or _unmarked_utf16(head[:4096])
    if codec is None:
        return head, chunks
    return with_head(_without_mark(chunks) if codec == "utf-8" else _transcoded(chunks, codec))


def _unmarked_utf16(start: bytes) -> str | None:
    if b"\0" not in start:
        return None
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) < max(2, len(start) / 5) or max(even, odd) < 20 * min(even, odd):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _without_mark(chunks: Chunks) -> Chunks:
    for chunk in chunks:
        yield chunk.removeprefix(codecs.BOM_UTF8) if isinstance(chunk, bytes) else chunk
        if chunk:
            break
    yield from chunks


def _transcoded(chunks: Chunks, codec: str) -> Chunks:
    decoder = codecs.getincrementaldecoder(codec)("replace")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="replace") if isinstance(chunk, bytes) else chunk
        yield decoder.decode(b"", final=True).encode(errors="replace")
    except UnicodeError as error:
        yield BadFile(f"it is not {codec} ({error})")


def with_line_feeds(head: bytes, chunks: Chunks) -> tuple[bytes, Chunks]:
    """Turns the returns that end an old Mac's lines into line feeds. Quoted text may have feeds of its own."""
    if b"\r\n" in head or not re.match(rb"[^\n]*\r.", head):
        return head, chunks
    return with_head(chunk.replace(b"\r", b"\n") if isinstance(chunk, bytes) else chunk for chunk in chunks)


class Decoder:
    """Reads UTF-8, and else the one older encoding that the file seems to be in.

    Bytes that fit neither become lone surrogates, which `check_decoded` finds in the record that has them.
    """

    def __init__(self, head: bytes, reading: Reading) -> None:
        self._head, self._reading = head, reading
        self._older: str | None = None

    def decode(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            return "".join(self._lines(data))

    def _lines(self, data: bytes) -> Iterator[str]:
        for line in data.splitlines(keepends=True):
            text = line.decode(errors="surrogateescape")
            undecoded = _UNDECODED.subn("", text)[1]
            decoded = len(text) - len(text.encode("ascii", "ignore")) - undecoded
            # Other encodings do hit on valid UTF-8 by chance, but for fewer characters than they miss.
            if undecoded > decoded / 2 and not self._reading.options.encoding:
                text = self._as_older(line) or text
            yield text

    def _as_older(self, line: bytes) -> str | None:
        if self._older is None:
            others = (other for other in self._head.splitlines() if _UNDECODED.search(_escaped(other)))
            self._older = detect_encoding(b"\n".join([line, *others]))
        try:
            text = line.decode(self._older)
        except UnicodeDecodeError:
            return None
        self._reading.notes[f"lines read as {self._older}"] += 1
        return text


def _escaped(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def check_decoded(text: str) -> None:
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        detail = (
            f"character {error.start + 1} is not UTF-8. If the file has another encoding, give the source `encoding`"
        )
        raise BadRecord("invalid_utf8", detail) from None


def replace_undecoded(text: str, reading: Reading) -> str:
    """For whole documents, which a few damaged bytes should not cost."""
    text, count = _UNDECODED.subn("\ufffd", text) if not text.isascii() else (text, 0)
    if count:
        reading.notes["bytes that are not text replaced with U+FFFD"] += count
    return text
