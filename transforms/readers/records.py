"""Streams the records of a file in any format, however it is compressed or archived.

Readers other than those of JSON and CSV are imported when a file needs them, since every worker imports this.
"""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from calve.transforms.readers import detect
from calve.transforms.readers.archives import open_zip, tar_members, zip_members
from calve.transforms.readers.chunks import Chunks, TooExpansive, file_chunks, read_whole, sound, unpacking, with_head
from calve.transforms.readers.compressed import decompressed
from calve.transforms.readers.decoding import encoding_of, json_as_utf8, table_as_utf8
from calve.transforms.readers.delimited import delimited_records
from calve.transforms.readers.json_document import json_document_records
from calve.transforms.readers.json_lines import json_lines_records
from calve.transforms.readers.names import (
    CONVERTED_FORMATS,
    DOCUMENT_FORMATS,
    UNSUPPORTED,
    format_by_name,
    is_leftover,
    partition_of,
    suffix_of,
)
from calve.transforms.readers.problems import BadFile, BadRecord
from calve.transforms.readers.raw import DAMAGED_FILE, RawRecord, Reading, ReadOptions, broken, skipped

_MOST_COMPRESSIONS = 3
_NO_CODE = ("markdown", "latex", "epub", "mail", "jats", "notebook", "rtf", "subtitles", UNSUPPORTED)
_NAME_SETTLES = ("html", "jsonl", "json", *_NO_CODE)


@dataclass(frozen=True)
class _Part:
    """A source file, or a member of an archive."""

    path: str
    chunks: Chunks
    depth: int = 0
    file: IO[bytes] | None = None
    """The same bytes as `chunks`, if they can be read in any order."""


def read_records(path: Path, options: ReadOptions | None = None) -> Generator[RawRecord, None, None]:
    with path.open("rb") as file:
        yield from file_records(file, path.name, Reading(options or ReadOptions()))


def file_records(file: IO[bytes], name: str, reading: Reading) -> Iterator[RawRecord]:
    """Damage that ends a file or a member is its last record, with the problem `DAMAGED_FILE`."""
    try:
        yield from _part_records(_Part(name, file_chunks(file, reading), file=file), reading)
    except TooExpansive as error:
        yield _damage(name, None, error, reading)


def _part_records(part: _Part, reading: Reading) -> Iterator[RawRecord]:
    last, partition = None, partition_of(part.path.rpartition("/")[0])
    try:
        for record in _read(part, reading):
            if not record.path:
                record.path, last = part.path, record.key
                if partition and not record.problem:
                    record.fields = partition | record.fields
            yield record
    except BadFile as error:
        yield _damage(part.path, last, error, reading)


def _damage(path: str, last: str | None, error: Exception, reading: Reading) -> RawRecord:
    where = f"after record {last}, " if last else ""
    detail = f"{where}by byte offset {reading.consumed}: {error}"
    return replace(broken("end", BadRecord(DAMAGED_FILE, detail)), path=path)


def _read(part: _Part, reading: Reading) -> Iterator[RawRecord]:
    head, chunks = with_head(part.chunks)
    for _ in range(_MOST_COMPRESSIONS):
        if (inner := decompressed(head, chunks)) is None:
            break
        head, chunks = with_head(unpacking(inner, reading))
        part = replace(part, file=None)
    named = reading.options.format or format_by_name(part.path)
    format = detect.by_signature(head, named) or _text_format(head, part.path, reading)
    if not head:
        list(sound(chunks))
        reading.notes["empty files"] += 1
        return
    yield from _read_as(format, named, head, replace(part, chunks=chunks), reading)


def _text_format(head: bytes, path: str, reading: Reading) -> str:
    given, named = reading.options.format, format_by_name(path)
    if given is not None and given not in DOCUMENT_FORMATS:
        return given
    if named in _NAME_SETTLES:
        return named if given is None or (given == "code" and named in _NO_CODE) else given
    if (encoding := encoding_of(head, reading)) is None:
        return UNSUPPORTED if named in (None, "code") else given or named
    return given or detect.text_format(head.decode(encoding, "replace").lstrip("\ufeff").encode(), named, reading)


def _read_as(format: str, named: str | None, head: bytes, part: _Part, reading: Reading) -> Iterator[RawRecord]:
    chunks = part.chunks
    if format in ("json", "jsonl"):
        head, chunks = json_as_utf8(head, chunks, reading)
        is_lines = reading.options.format == "jsonl" or detect.is_json_lines(head, named)
        yield from (json_lines_records if is_lines else json_document_records)(chunks, reading)
    elif format in ("csv", "tsv"):
        yield from delimited_records(*table_as_utf8(head, chunks, reading), reading, "\t" if format == "tsv" else ",")
    elif format == "warc":
        from calve.transforms.readers.warc import warc_records

        yield from warc_records(head, chunks, reading)
    elif format == "mail":
        from calve.transforms.readers.mail import mail_records

        yield from mail_records(chunks, reading)
    elif format == "wiki":
        from calve.transforms.readers.wiki import wiki_records

        yield from wiki_records(chunks, reading)
    elif format == "tar":
        yield from _members(tar_members(chunks), part, reading)
    elif format in (*DOCUMENT_FORMATS, *CONVERTED_FORMATS) or (format == "zip" and named == "docx"):
        yield _document("docx" if format == "zip" else format, part, reading)
    elif format == detect.LFS_POINTER:
        if format_by_name(part.path) not in (None, UNSUPPORTED):
            raise BadFile("it is a Git LFS pointer. Fetch the file that it stands for with `git lfs pull`")
        yield skipped("1", format)
    elif format == UNSUPPORTED:
        reading.notes[f"unsupported files of the kind {suffix_of(part.path)}"] += 1
        yield skipped("1", "unsupported_file")
    else:
        with _seekable(part, reading) as file:
            yield from _read_seekable(format, named, file, part, reading)


def _read_seekable(
    format: str, named: str | None, file: IO[bytes], part: _Part, reading: Reading
) -> Iterator[RawRecord]:
    if format == "zip":
        with open_zip(file) as archive:
            format = detect.zipped_format(archive, named)
            if format == "zip":
                yield from _members(zip_members(archive), part, reading)
                return
        file.seek(0)
    if format == "xlsx":
        from calve.transforms.readers.sheets import sheet_records

        yield from sheet_records(file, reading)
    elif format in ("parquet", "arrow"):
        from calve.transforms.readers.columnar import columnar_records

        yield from columnar_records(format, file, reading)
    else:
        yield from _read_as(format, named, b"", replace(part, chunks=iter(lambda: file.read(1 << 20), b"")), reading)


def _document(format: str, part: _Part, reading: Reading) -> RawRecord:
    from calve.transforms.readers.converted import converted_record
    from calve.transforms.readers.documents import document_record

    try:
        read = converted_record if format in CONVERTED_FORMATS else document_record
        record = read("1", read_whole(part.chunks, reading), format, reading)
    except BadRecord as error:
        record = broken("1", error)
    record.name = part.path
    return record


def _members(members: Iterator[tuple[str, Chunks]], archive: _Part, reading: Reading) -> Iterator[RawRecord]:
    if archive.depth >= reading.limits.archive_depth:
        raise BadFile(f"archives are nested beyond the limit archive_depth: {reading.limits.archive_depth}")
    for name, chunks in members:
        path = f"{archive.path}/{name}"
        if "_delta_log/" in name:
            raise BadFile("it holds a Delta table, with its old rows too. Unpack it")
        if is_leftover(name):
            yield replace(skipped("1", "leftover_file"), path=path)
        else:
            yield from _part_records(_Part(path, unpacking(chunks, reading), archive.depth + 1), reading)


@contextmanager
def _seekable(part: _Part, reading: Reading) -> Iterator[IO[bytes]]:
    if part.file is not None:
        reading.consumed = part.file.seek(0, 2)
        part.file.seek(0)
        yield part.file
        return
    with tempfile.SpooledTemporaryFile(16 << 20) as spool:
        for chunk in sound(part.chunks):
            spool.write(chunk)
        spool.seek(0)
        yield spool
