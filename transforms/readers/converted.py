"""Files in a markup of their own, which are one document each."""

from calve.transforms.readers.confined import confined_call
from calve.transforms.readers.decoding import text_of
from calve.transforms.readers.epub import epub_text
from calve.transforms.readers.jats import jats_text
from calve.transforms.readers.notebooks import notebook_text
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord, Reading
from calve.transforms.readers.rtf import rtf_text
from calve.transforms.readers.subtitles import subtitle_text

_CONVERTERS = {"epub": epub_text, "jats": jats_text, "notebook": notebook_text, "rtf": rtf_text}
CONVERTED_FORMATS = (*_CONVERTERS, "subtitles")


def converted_record(key: str, data: bytes, format: str, reading: Reading) -> RawRecord:
    """Raises BadRecord."""
    if format == "subtitles":
        text = subtitle_text(text_of(data, reading))
    else:
        text = confined_call(_CONVERTERS[format], data, reading.limits)
    if not text.strip():
        raise BadRecord("missing_text", f"read as {format}, it has no text")
    return RawRecord(key, len(text), {"text": text}, text_format="markdown" if format == "notebook" else "text")
