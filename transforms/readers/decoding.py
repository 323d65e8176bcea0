"""Bytes to text. chardet names the encoding of a whole file, and the standard library that of a stream."""

import codecs
import itertools
import json
import re
from functools import lru_cache

from calve.transforms.readers.chunks import HEAD_BYTES, Chunks, with_head
from calve.transforms.readers.problems import BadFile, BadRecord
from calve.transforms.readers.raw import Reading

_LARGEST_HELD_TABLE = 32 << 20


def encoding_of(data: bytes, reading: Reading) -> str | None:
    """None if the data is not text."""
    if reading.options.encoding:
        return reading.options.encoding
    return _detected_again(data) if len(data) <= HEAD_BYTES else _detected(data)


def _detected(data: bytes) -> str | None:
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    return chardet.detect(data, max_bytes=1 << 30, prefer_superset=True, encoding_era=era)["encoding"]


_detected_again = lru_cache(maxsize=1)(_detected)
"""A small file is its own head, and so is asked about twice."""


def text_of(data: bytes, reading: Reading) -> str:
    """Raises BadRecord."""
    if (encoding := encoding_of(data, reading)) is None:
        raise BadRecord("binary_data", "it is not text. If it is, give the source `encoding`")
    _note(encoding, data, reading)
    return data.decode(encoding, "replace").removeprefix("\ufeff")


def json_as_utf8(head: bytes, chunks: Chunks, reading: Reading) -> tuple[bytes, Chunks]:
    return _as_utf8(chunks, json_encoding(head, reading))


def json_encoding(head: bytes, reading: Reading) -> str:
    return reading.options.encoding or json.detect_encoding(head)


def table_as_utf8(head: bytes, chunks: Chunks, reading: Reading) -> tuple[bytes, Chunks]:
    """A file's start does not tell its encoding, so one that is too large to hold is read as JSON is."""
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk) if isinstance(chunk, bytes) else _LARGEST_HELD_TABLE
        if size >= _LARGEST_HELD_TABLE:
            return json_as_utf8(head, itertools.chain(held, chunks), reading)
    data = b"".join(chunk for chunk in held if isinstance(chunk, bytes))
    if (encoding := encoding_of(data, reading)) is None:
        raise BadFile("it is not text. If it is, give the source `encoding`")
    _note(encoding, data, reading)
    return _as_utf8(iter(held), encoding)


def _note(encoding: str, data: bytes, reading: Reading) -> None:
    if not (encoding.lower().startswith("utf") or reading.options.encoding or data.isascii()):
        reading.guessed_encodings.add(encoding)


def _as_utf8(chunks: Chunks, encoding: str) -> tuple[bytes, Chunks]:
    """Also turns the returns that end an old Mac's lines into line feeds."""
    head, chunks = with_head(chunks if encoding == "utf-8" else _transcoded(chunks, encoding))
    if b"\r\n" in head or not re.match(rb"[^\n]*\r.", head):
        return head, chunks
    return with_head(chunk.replace(b"\r", b"\n") if isinstance(chunk, bytes) else chunk for chunk in chunks)


def _transcoded(chunks: Chunks, encoding: str) -> Chunks:
    """Bytes that are not text stay, for `check_decoded` to find in the record that has them."""
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogateescape") if isinstance(chunk, bytes) else chunk
        yield decoder.decode(b"", final=True).encode(errors="surrogateescape")
    except UnicodeError:
        yield BadFile(f"it is not {encoding}. If it has another encoding, give the source `encoding`")


def check_decoded(text: str) -> None:
    """For a record that was decoded with `surrogateescape`."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        detail = (
            f"character {error.start + 1} is not UTF-8. If the file has another encoding, give the source `encoding`"
        )
        raise BadRecord("invalid_utf8", detail) from None
