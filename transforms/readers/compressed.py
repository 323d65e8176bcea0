"""Undoes gzip, zstd, bzip2 and xz, each told by its first bytes."""

import bz2
import lzma
import re
import sys
from typing import Any, cast

from zlib_ng import zlib_ng

from calve.transforms.readers.chunks import CHUNK_BYTES, Chunks, as_file, sound
from calve.transforms.readers.problems import BadFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GZIP = b"\x1f\x8b\x08"
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # A frame, or a skippable frame before one.
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
_CUT_SHORT = "it ends in the middle of its compressed data"


class DamagedMember(BadFile):
    """One member of a gzip file is lost, and the chunks go on with the next."""


def decompressed(head: bytes, chunks: Chunks) -> Chunks | None:
    """None if the bytes are not compressed."""
    if head.startswith(_GZIP[:2]):
        return _gzip_members(chunks)
    if _ZSTD.match(head):
        long_window: Any = {zstd.DecompressionParameter.window_log_max: 31}
        return _read(zstd.ZstdFile(cast(Any, as_file(chunks)), options=long_window))
    if _BZIP2.match(head):
        return _read(bz2.BZ2File(as_file(chunks)))
    if head.startswith(b"\xfd7zXZ\0"):
        return _read(lzma.LZMAFile(as_file(chunks)))
    return None


def _read(file: Any) -> Chunks:
    try:
        while chunk := file.read1(CHUNK_BYTES):
            yield chunk
    except EOFError:
        yield BadFile(_CUT_SHORT)
    except BadFile as error:
        yield error
    except (OSError, zstd.ZstdError, lzma.LZMAError) as error:
        yield BadFile(f"its compressed data is damaged ({error})")


def _gzip_members(chunks: Chunks) -> Chunks:
    """The standard library stops at the first damage, and a crawl has a member for each record."""
    source, data = sound(chunks), b""
    is_lost = False
    while data := data or next(source, b""):
        if is_lost:
            while _GZIP not in data and (more := next(source, b"")):
                data = data[-2:] + more
            if _GZIP not in data:
                return
            data = data[data.index(_GZIP) :]
        if not (data := data.lstrip(b"\0")):  # Tapes and block devices pad.
            continue
        member, held, is_start = zlib_ng.decompressobj(31), b"", True
        try:
            while not member.eof:
                out = member.decompress(data, CHUNK_BYTES)
                is_start = False
                if out:
                    # The last bytes wait for the checksum, so that a damaged record is never whole.
                    yield held
                    held, is_lost = out, False
                data = member.unused_data if member.eof else member.unconsumed_tail
                if not (member.eof or data or out or (data := next(source, b""))):
                    yield held
                    yield BadFile(_CUT_SHORT)
                    return
        except zlib_ng.error as error:  # type: ignore[misc]  # Its stub calls the class an instance.
            if not is_lost:
                yield DamagedMember(f"its compressed data is damaged ({error})")
            data, is_lost = data[is_start:], True
        else:
            yield held
