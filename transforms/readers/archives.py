"""The members of zip and tar archives. Nothing is unpacked to a member's own path."""

import bz2
import copy
import lzma
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, Self

from calve.transforms.readers.chunks import CHUNK_BYTES, Chunks, as_file, sound
from calve.transforms.readers.names import is_stray
from calve.transforms.readers.problems import BadFile

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)

Member = tuple[str, int, Chunks]
"""Its name, the size that the archive claims for it, and its bytes."""


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise BadFile(f"the zip archive is damaged or cut short ({error})") from None


def zip_members(archive: zipfile.ZipFile) -> Iterator[Member]:
    for member in archive.infolist():
        if not member.filename.endswith("/") and _is_wanted(member.filename):
            yield _shown(member.filename), member.file_size, member_chunks(archive, member)


def member_chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Chunks:
    if member.flag_bits & 1:
        yield BadFile("it has a password")
        return
    try:
        with _open_member(archive, member) as file:
            # With LZMA and zstd, zipfile unpacks all of as many packed bytes as are asked for.
            size = CHUNK_BYTES if member.compress_type <= zipfile.ZIP_BZIP2 else 4096
            while chunk := file.read1(size):
                yield chunk
    except _ZIP_ERRORS as error:
        yield BadFile(f"it is damaged ({error})")


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    """In bzip2, the least that zipfile reads can unpack to gigabytes. Its stream has checksums of its own."""
    if member.compress_type != zipfile.ZIP_BZIP2:
        return archive.open(member)
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    return bz2.BZ2File(archive.open(packed))


class _CheckedHeader(tarfile.TarInfo):
    """The library takes a missing or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def tar_members(chunks: Chunks) -> Iterator[Member]:
    try:
        with tarfile.open(fileobj=as_file(chunks), mode="r|", tarinfo=_CheckedHeader) as archive:
            listed: Any = archive
            while member := archive.next():
                listed.members.clear()  # It would remember every member.
                if member.isfile() and _is_wanted(member.name):
                    file = archive.extractfile(member)
                    assert file is not None
                    yield _shown(member.name), member.size, _tar_chunks(file)
    except tarfile.TarError as error:
        raise BadFile(f"the tar archive is damaged or cut short ({error})") from None
    deque(sound(chunks), maxlen=0)  # A checksum may follow.


def _tar_chunks(file: IO[bytes]) -> Chunks:
    try:
        while chunk := file.read(64 << 10):
            yield chunk
    except tarfile.TarError as error:
        yield BadFile(f"the tar archive is cut short ({error})")
    except BadFile as error:
        yield error


def _is_wanted(name: str) -> bool:
    return not any(is_stray(part) for part in name.split("/") if part not in (".", ".."))


def _shown(name: str) -> str:
    return name.removeprefix("./").encode(errors="surrogateescape").decode(errors="backslashreplace")
