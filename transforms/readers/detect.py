"""Tells a file's format: by its content where that is certain, and else by its name."""

import json
import re
import zipfile

from calve.transforms.readers.delimited import has_text_column
from calve.transforms.readers.names import UNSUPPORTED
from calve.transforms.readers.raw import Reading

LFS_POINTER = "git_lfs_pointer"
EPUB_CONTAINER = "META-INF/container.xml"
MAIL_SEPARATOR = re.compile(rb"From \S+ .*\d\d?:\d\d.* \d{4}")
_HEADER = rb"(?=(?:[^\r\n].*\n)*?(?:%b))"
_SIGNATURES = {
    "parquet": re.compile(rb"PAR1[\x00-\x1f]"),
    "arrow": re.compile(rb"ARROW1\0|\xff\xff\xff\xff..[\0-\x0f]\0", re.DOTALL),
    "zip": re.compile(rb"PK(\x03\x04|\x05\x06)"),
    "tar": re.compile(rb".{257}ustar(\x0000|  \0)", re.DOTALL),
    "pdf": re.compile(rb"\s*%PDF-\d"),
    "warc": re.compile(rb"\s*(WARC/\d\.\d+\r?\n|filedesc://)"),
    "rtf": re.compile(rb"\{\\rtf\d"),
    LFS_POINTER: re.compile(rb"version https://git-lfs\.github\.com/spec/v1\s+oid "),
}
_PROLOG = rb"(?:\s+|<\?[^>]*>|<!--.*?-->)*+"
_MARKUP = {
    "wiki": re.compile(_PROLOG + rb"<mediawiki[\s>]", re.DOTALL),
    "jats": re.compile(_PROLOG + rb"(<!DOCTYPE[^>]*>\s*)?(<pmc-articleset>\s*)?<article[\s>].*?<front[\s>]", re.DOTALL),
    "subtitles": re.compile(rb"WEBVTT\s|\s*1\s+\d\d:\d\d:\d\d,\d{3} --> "),
    "mail": re.compile(
        rb"%b|(?:%b%b|%b)[\w-]+: "
        % (
            MAIL_SEPARATOR.pattern,
            _HEADER % b"(?:Message-ID|MIME-Version|Received|Content-Type): ",
            _HEADER % b"From: ",
            _HEADER % b"Content-Type: (?:multipart|message)/",
        ),
        re.IGNORECASE,
    ),
}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_BINARY_FORMATS = ("parquet", "arrow", "zip", "tar", "pdf", "docx", "xlsx", "warc")
_REMARKS = re.compile(rb"(\s+|(//|```)[^\n]*\n)*+")
_PAGE = re.compile(rb"(\s+|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype\s+html|html[\s>]|head[\s>])", re.IGNORECASE | re.DOTALL)
_CONTROLS = bytes([*range(9), *range(14, 26), *range(28, 32)])


def by_signature(head: bytes, named: str | None) -> str | None:
    """The formats whose first bytes leave no doubt."""
    if head.startswith(_OLD_OFFICE):
        # Excel's old format, or any Office file with a password.
        return named if named in ("xlsx", "docx") else UNSUPPORTED
    return next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)


def zipped_format(archive: zipfile.ZipFile, named: str | None) -> str:
    names = set(archive.namelist())
    if any(re.fullmatch(r"word/document\d*\.xml", name) for name in names):
        return "docx"
    if EPUB_CONTAINER in names or named == "epub":
        return "epub"
    if "xl/workbook.xml" in names or named == "xlsx":
        return "xlsx"
    return UNSUPPORTED if "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= names else "zip"


def is_binary(head: bytes) -> bool:
    start = head[:8192]
    return len(start) - len(start.translate(None, _CONTROLS)) > max(4, len(start) / 20)


def is_page(head: bytes) -> bool:
    return _PAGE.match(head, 0, 4096) is not None


def text_format(head: bytes, named: str | None, reading: Reading) -> str:
    """The format of a text, whose head is given in UTF-8."""
    marked = next((name for name, pattern in _MARKUP.items() if pattern.match(head, 0, 16_384)), None)
    if marked or named == "code":
        return marked or "code"
    start = _after_remarks(head)
    if re.match(rb'\{\s*"[^"\n]*"\s*:|\[\s*\{\s*"', start) and (named != "text" or _is_json(start.partition(b"\n")[0])):
        return "json"
    if named in (*_BINARY_FORMATS, "csv", "tsv"):
        return named
    if is_page(head):
        return "html"
    if head.startswith(b"<?xml"):
        return "code"
    if has_text_column(head, reading):
        return "csv"
    return "latex" if re.search(rb"^\\documentclass[\[{]", head[:4096], re.MULTILINE) else "text"


def is_json_lines(head: bytes, named: str | None) -> bool:
    """Whether JSON has a record on each line. Either kind is found under the other's name."""
    first, _, rest = _after_remarks(head).partition(b"\n")
    first, rest = first.strip(), _after_remarks(rest)
    if first.startswith(b"["):
        is_array = re.match(rb'\[\s*([{"\]]|$)', first) and not (rest and _is_json(first))
        return not is_array and (named == "jsonl" or bool(rest))
    if first == b"{" and not rest.startswith(b"{"):
        return False
    return named == "jsonl" or (rest.startswith(b"{") and not first.endswith((b"[", b":")))


def _after_remarks(data: bytes) -> bytes:
    remarks = _REMARKS.match(data)
    return data[remarks.end() :] if remarks else data


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return False
    return True
