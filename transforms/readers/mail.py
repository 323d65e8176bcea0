"""Email: one message, or a mailbox of them."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage
from functools import lru_cache, partial

from w3lib.encoding import resolve_encoding

from calve.transforms.html.extractors import document_text
from calve.transforms.readers.chunks import Chunks, bounded_lines
from calve.transforms.readers.decoding import text_of
from calve.transforms.readers.detect import MAIL_SEPARATOR
from calve.transforms.readers.json_lines import without_surrogates
from calve.transforms.readers.part import Part
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord, Reading, broken, deferred

_APPLES_LENGTH = re.compile(rb"(\d{1,10}) *\r?\n")
_HEAD = re.compile(rb"(?:[^\r\n].*\n)*+")
_ENCODED_WORD = re.compile(rb"(?<==\?)[\w-]{1,40}(?=\?[BQbq]\?)")
_BOUNDARY = re.compile(rb'^--([^\s"]{1,70})\s*?\nContent-', re.MULTILINE | re.IGNORECASE)
_QUOTED_FROM = re.compile(rb"^>(?=>*From )")
_HEADERS = ("subject", "from", "to", "cc", "date", "in-reply-to")
_LONGEST_HEADER, _LONGEST_MIME_HEADER = 100 << 10, 4 << 10
_parsed_header = lru_cache(64)(policy.default.header_factory)


def _header(name: str, value: str) -> str:
    """The library parses a header anew at each look, in a time that grows with the square of its length."""
    if name.lower().startswith("content-"):
        value = value[:_LONGEST_MIME_HEADER]
    return value if len(value) > _LONGEST_HEADER else _parsed_header(name, value)


_POLICY = policy.default.clone(header_factory=_header)


def mail_records(part: Part, reading: Reading) -> Iterator[RawRecord]:
    for number, data in enumerate(_messages(part.chunks, reading.limits.record_bytes), 1):
        yield from deferred(partial(_parsed, str(number), data), len(data or b""), reading)


def _parsed(key: str, data: bytes | None, reading: Reading) -> Iterator[RawRecord]:
    try:
        yield broken(key, reading.too_large()) if data is None else _record(key, data, reading)
    except BadRecord as error:
        yield broken(key, error)


def _messages(chunks: Chunks, limit: int) -> Iterator[bytes | None]:
    """None for one over the limit."""
    message, is_mailbox, is_over = bytearray(), False, False
    for number, line in enumerate(bounded_lines(chunks, limit)):
        if line and (is_mailbox or not number) and MAIL_SEPARATOR.match(line, 0, 300):
            if is_mailbox:
                yield None if is_over else bytes(message)
            message, is_mailbox, is_over = bytearray(), True, False
        elif line is None or (is_over := is_over or len(message) + len(line) > limit):
            is_over = True
        else:
            message += _QUOTED_FROM.sub(b"", line) if is_mailbox and line.startswith(b">") else line
    yield None if is_over else bytes(message)


def _record(key: str, data: bytes, reading: Reading) -> RawRecord:
    if length := _APPLES_LENGTH.match(data):  # Its own notes follow the message.
        data = data[length.end() : length.end() + int(length[1])]
    head = _HEAD.match(data)[0]  # type: ignore[index]
    data = _ENCODED_WORD.sub(lambda name: (_codec(name[0].decode()) or "ascii").encode(), head) + data[len(head) :]
    try:
        message = message_from_bytes(data, policy=_POLICY)
        fields = {name.replace("-", "_"): _mended(message[name]) for name in _HEADERS if name in message}
        name = _mended(message["message-id"]).strip("<> ") if "message-id" in message else None
        texts = list(_bodies(message, reading))
    # The parser lets these out.
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError, RecursionError) as error:
        raise BadRecord("damaged_mail", type(error).__name__) from None
    text = "\n\n".join(filter(None, (each.strip("\n") for each in (fields.get("subject", ""), *texts))))
    text = without_surrogates(text)
    return RawRecord(key, len(text), {"text": text, **fields}, text_format="text", name=name)


def _bodies(part: EmailMessage, reading: Reading, *, is_mended: bool = False) -> Iterator[str]:
    kind, is_multipart = part.get_content_type(), part.get_content_maintype() == "multipart"
    is_encoded = "base64" in str(part["content-transfer-encoding"]).lower()
    if not is_multipart and (part.is_attachment() or (part.is_multipart() and is_encoded)):
        reading.notes["attachments passed over"] += 1
    elif part.is_multipart() and kind == "multipart/alternative":
        # Plain text has lost what the HTML's superscripts and tables say.
        bodies = filter(None, (part.get_body((each,)) for each in ("html", "plain")))
        yield next(filter(None, ("".join(_bodies(body, reading)) for body in bodies)), "")  # type: ignore[arg-type]
    elif part.is_multipart():
        for inner in part.get_payload():
            yield from _bodies(inner, reading, is_mended=is_mended)  # type: ignore[arg-type]
    elif kind in ("text/plain", "text/html") or (is_multipart and not is_mended):
        data = part.get_payload(decode=True)
        assert isinstance(data, bytes)
        if is_multipart and (boundary := _BOUNDARY.search(data)):  # Its header names another, or none.
            head = b'Content-Type: %b; boundary="%b"\n\n' % (kind.encode(), boundary[1])
            yield from _bodies(message_from_bytes(head + data, policy=_POLICY), reading, is_mended=True)
            return
        codec = _codec(part.get_content_charset(""))
        text = (data.decode(codec, "replace") if codec else text_of(data, reading)).replace("\r\n", "\n")
        if str(part.get_param("format")).lower() == "flowed":
            text = "".join(_unwrapped(text, "" if str(part.get_param("delsp")).lower() == "yes" else " "))
        yield document_text(text) if kind == "text/html" else text
    else:
        reading.notes["attachments passed over"] += 1


def _codec(charset: str) -> str | None:
    """As a browser takes the name: what is called GB2312 or Latin-1 is often a superset of it."""
    if charset.lower().endswith("utf-7"):  # Only browsers have given it up.
        return "utf-7"
    return None if charset.lower() in ("us-ascii", "ascii") else resolve_encoding(charset)


def _unwrapped(text: str, joint: str) -> Iterator[str]:
    """By RFC 3676, a line that ends in a space goes on in the next, if that is quoted as deeply."""
    open_at = None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        yield joint if open_at == depth else "\n" * (open_at is not None) + line[:depth] + " " * bool(depth and words)
        open_at = depth if words.endswith(" ") and words != "-- " else None
        yield f"{words}\n" if open_at is None else words[:-1]


def _mended(header: object) -> str:
    return str(header).encode(errors="surrogateescape").decode(errors="replace")
