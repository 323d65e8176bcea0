"""Email: one message, or a mailbox of them."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage

from calve.transforms.html.extractors import document_text
from calve.transforms.readers.chunks import Chunks, bounded_lines
from calve.transforms.readers.decoding import text_of
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord, Reading, broken

SEPARATOR = re.compile(rb"From \S+ .*\d\d?:\d\d.* \d{4}")
_QUOTED_FROM = re.compile(rb"^>(?=>*From )")
_HEADERS = ("subject", "from", "to", "cc", "date", "in-reply-to")


def mail_records(chunks: Chunks, reading: Reading) -> Iterator[RawRecord]:
    for number, data in enumerate(_messages(chunks, reading.limits.record_bytes), 1):
        try:
            if data is None:
                raise reading.too_large()
            yield _record(str(number), data, reading)
        except BadRecord as error:
            yield broken(str(number), error)


def _messages(chunks: Chunks, limit: int) -> Iterator[bytes | None]:
    """None for one over the limit."""
    message, is_mailbox, is_over = bytearray(), False, False
    for number, line in enumerate(bounded_lines(chunks, limit)):
        if line and (is_mailbox or not number) and SEPARATOR.match(line, 0, 300):
            if is_mailbox:
                yield None if is_over else bytes(message)
            message, is_mailbox, is_over = bytearray(), True, False
        elif line is None or (is_over := is_over or len(message) + len(line) > limit):
            is_over = True
        else:
            message += _QUOTED_FROM.sub(b"", line) if is_mailbox else line
    yield None if is_over else bytes(message)


def _record(key: str, data: bytes, reading: Reading) -> RawRecord:
    try:
        message = message_from_bytes(data, policy=policy.default)
        fields = {name.replace("-", "_"): _mended(message[name]) for name in _HEADERS if name in message}
        name = _mended(message["message-id"]).strip("<> ") if "message-id" in message else None
        texts = list(_bodies(message, reading))
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError) as error:  # The parser lets these out.
        raise BadRecord("damaged_mail", type(error).__name__) from None
    text = "\n\n".join(filter(None, (each.strip("\n") for each in (fields.get("subject", ""), *texts))))
    return RawRecord(key, len(text), {"text": text, **fields}, text_format="text", name=name)


def _bodies(part: EmailMessage, reading: Reading) -> Iterator[str]:
    kind = part.get_content_type()
    if kind == "multipart/alternative":  # Plain text has lost what the HTML's superscripts and tables say.
        bodies = filter(None, (part.get_body((each,)) for each in ("html", "plain")))
        yield next(filter(None, ("".join(_bodies(body, reading)) for body in bodies)), "")  # type: ignore[arg-type]
    elif part.is_multipart():
        for inner in part.get_payload():
            yield from _bodies(inner, reading)  # type: ignore[arg-type]
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        data = part.get_payload(decode=True)
        assert isinstance(data, bytes)
        charset = part.get_content_charset("us-ascii")
        is_unnamed = charset == "us-ascii" or charset.startswith(("unknown", "x-unknown"))
        text = text_of(data, reading) if is_unnamed else data.decode(charset, "replace")
        yield document_text(text) if kind == "text/html" else text.replace("\r\n", "\n")
    else:
        reading.notes["attachments passed over"] += 1


def _mended(header: object) -> str:
    return str(header).encode(errors="surrogateescape").decode(errors="replace")
