"""Files in a markup of their own, which are one document each."""

from functools import partial
from pkgutil import resolve_name

from calve.transforms.readers.decoding import text_of
from calve.transforms.readers.memory_cap import call_capped
from calve.transforms.readers.part import one_document
from calve.transforms.readers.problems import BadRecord, Limits
from calve.transforms.readers.raw import RawRecord, Reading
from calve.transforms.readers.subtitles import subtitle_text

_CONVERTERS = {"epub": "epub:epub_text", "jats": "jats:jats_text", "rtf": "rtf:rtf_text"}
_CONVERTERS["notebook"] = "notebooks:notebook_text"


def converted_record(key: str, data: bytes, format: str, reading: Reading) -> RawRecord:
    """Raises BadRecord."""
    if format == "subtitles":
        text = subtitle_text(text_of(data, reading))
    else:
        text = call_capped(partial(_converted, format), data, reading.limits)
    if not text.strip():
        raise BadRecord("missing_text", f"read as {format}, it has no text")
    return RawRecord(key, len(text), {"text": text}, text_format="markdown" if format == "notebook" else "text")


def _converted(format: str, data: bytes, limits: Limits) -> str:
    """Only the process that reads the file imports its reader."""
    return str(resolve_name(f"calve.transforms.readers.{_CONVERTERS[format]}")(data, limits))


converted_records = partial(one_document, converted_record)
