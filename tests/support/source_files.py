"""Builds source files in each format, and reads them back without a warehouse."""

import csv
import io
import json
import os
import tarfile
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from calve.transforms.readers.problems import Limits
from calve.transforms.readers.raw import Reading, ReadOptions
from calve.transforms.readers.records import file_records


def read(data, name="file", *, format=None, encoding=None, **limits):
    reading = Reading(ReadOptions(format, encoding, Limits(**limits)))
    return list(file_records(io.BytesIO(data.encode() if isinstance(data, str) else data), name, reading))


def outcomes(data, name="file", **options):
    """Each record's problem, or else its text."""
    return [record.problem or record.fields.get("text") for record in read(data, name, **options)]


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def delimited(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue().encode()


def parquet(rows, **options):
    out = io.BytesIO()
    pq.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), out, **options)
    return out.getvalue()


def arrow(rows, new=pa.ipc.new_file):
    out, table = io.BytesIO(), pa.Table.from_pylist(rows)
    with new(out, table.schema) as writer:
        writer.write(table)
    return out.getvalue()


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def warc_record(block, kind="response", url="https://example.org/", media_type="application/http", length=None):
    headers = (
        f"WARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nWARC-Record-ID: <urn:{url}>\r\nContent-Type: {media_type}"
    )
    return f"WARC/1.0\r\n{headers}\r\nContent-Length: {length or len(block)}\r\n\r\n".encode() + block + b"\r\n\r\n"


def response(body, *headers, status=200, media_type="text/html"):
    head = "\r\n".join([f"HTTP/1.1 {status} X", f"Content-Type: {media_type}", *headers, "", ""])
    return head.encode() + (body.encode() if isinstance(body, str) else body)


def ends_by(signal, limits):
    """A reader that dies."""
    os.kill(os.getpid(), int(signal))


def numbers(file, limits):
    """A reader of digits."""
    return map(int, iter(lambda: file.read(1), b""))
