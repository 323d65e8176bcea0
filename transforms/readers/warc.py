"""The documents in WARC, WET and ARC files."""

import re
from collections.abc import Iterator
from typing import Any

from calve.transforms.readers.chunks import read_whole
from calve.transforms.readers.detect import is_page
from calve.transforms.readers.documents import document_record
from calve.transforms.readers.part import Part
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord, Reading, broken, skipped
from calve.transforms.readers.warc_frames import WarcFrame, frames

_MEDIA_TYPES = {
    "text/html": "html",
    "application/xhtml+xml": "html",
    "text/plain": "text",
    "text/markdown": "markdown",
    "application/pdf": "pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
}
_OTHER_TYPES = ("warcinfo", "request", "metadata", "revisit", "continuation")
_KEPT_HEADERS = {"warc-date": "date", "warc-identified-content-language": "languages", "warc-truncated": "truncated"}
_STATUS = re.compile(rb"HTTP/[\d.]+ +(\d{3})")
_STORED_DECODED = re.compile(rb"(?>.*?\n\r?\n)(\xef\xbb\xbf)?\s*(<|%PDF|\Z)", re.DOTALL)
"""Some crawlers store a page decoded, under headers that say otherwise."""


def warc_records(part: Part, reading: Reading) -> Iterator[RawRecord]:
    for number, frame in enumerate(frames(part.head, part.chunks, reading), 1):
        if isinstance(frame, BadRecord):
            yield broken(str(number), frame)
            continue
        try:
            record = _record(str(number), frame, reading)
        except BadRecord as error:
            record = broken(str(number), error)
        headers = frame.headers
        record.name = headers.get("warc-record-id")
        record.fields["url"] = headers.get("warc-target-uri", "").strip("<>") or None
        record.fields |= {name: headers[header] for header, name in _KEPT_HEADERS.items() if header in headers}
        yield record


def _record(key: str, frame: WarcFrame, reading: Reading) -> RawRecord:
    kind = frame.headers.get("warc-type", "").lower()
    if frame.headers.get("warc-target-uri", "").lstrip("<").startswith("metadata:"):  # The crawler's own log.
        kind = "metadata"
    if kind in _OTHER_TYPES:
        return skipped(key, f"warc_{kind}")
    if kind not in ("response", "resource", "conversion"):
        raise BadRecord("damaged_warc_record", "its WARC-Type is missing or unknown")
    declared, body = frame.headers.get("content-type", ""), frame.block
    if kind == "response" and (status := _STATUS.match(body)):
        if not status[1].startswith(b"2"):
            return skipped(key, f"http_{status[1][:1].decode()}xx")
        declared, body = _http_body(body, reading)
    elif declared.startswith("application/http"):
        raise BadRecord("damaged_warc_record", "it holds no HTTP response")
    media_type = declared.partition(";")[0].strip().lower()
    format = _MEDIA_TYPES.get(media_type) or ("html" if is_page(body) else None)
    if format is None:
        return skipped(key, "unsupported_media_type")
    record = document_record(key, body, format, reading, declared, frame.headers.get("warc-target-uri", "").strip("<>"))
    record.fields["media_type"] = media_type or None
    return record


def _http_body(block: bytes, reading: Reading) -> tuple[str, bytes]:
    """The Content-Type and the decoded body."""
    from fastwarc.warc import WarcRecord

    head = b"WARC/1.1\r\nWARC-Type: response\r\nContent-Type: application/http\r\nContent-Length: %d\r\n\r\n"
    record = WarcRecord.from_bytes(head % len(block) + block + b"\r\n\r\n")
    try:
        decoding: Any = "none" if _STORED_DECODED.match(block) else "all"
        record.parse_http(auto_decode=decoding, max_header_len=1 << 20, quirks_mode=True)
        body = read_whole(iter(lambda: record.reader.read(1 << 18), b""), reading)
    except (OSError, ValueError) as error:
        raise BadRecord("damaged_warc_record", f"its HTTP response cannot be decoded ({error})") from None
    return (record.http_headers and record.http_headers.get("Content-Type")) or "", body
