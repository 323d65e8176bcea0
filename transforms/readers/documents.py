"""Files, and bodies of HTTP responses, that are one document each."""

from functools import partial

from calve.transforms.readers.decoding import text_of
from calve.transforms.readers.detect import is_binary
from calve.transforms.readers.memory_cap import call_capped
from calve.transforms.readers.page_encoding import page_text
from calve.transforms.readers.part import one_document
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord, Reading


def document_record(
    key: str, data: bytes, format: str, reading: Reading, content_type: str = "", url: str | None = None
) -> RawRecord:
    """Raises BadRecord."""
    if format == "pdf":
        from calve.transforms.readers.pdf import pdf_text

        text, unread = call_capped(pdf_text, data, reading.limits)
        return RawRecord(key, len(text), {"text": text}, text_format=format, pages_without_text=unread)
    if format == "docx":
        from calve.transforms.readers.docx import docx_text

        text = call_capped(docx_text, data, reading.limits)
    elif reading.options.encoding or not (format == "html" or "charset" in content_type.lower()):
        text = text_of(data, reading)
    else:
        text = page_text(data, content_type, url)
        if is_binary(text[:8192].encode()):
            raise BadRecord("binary_data", f"it should be {format}, but is not text")
    return RawRecord(key, len(text), {"text": text}, text_format="text" if format == "docx" else format)


document_records = partial(one_document, document_record)
