"""The text of a Word document, read as a stream with the standard library."""

import email
import io
import zipfile
from collections.abc import Iterable, Iterator
from xml.parsers import expat

from calve.transforms.readers.page_encoding import page_text
from calve.transforms.readers.problems import BadFile, BadRecord, Limits
from calve.transforms.readers.rtf import rtf_text
from calve.transforms.readers.word.blocks import document_text
from calve.transforms.readers.word.numbering import read_lists
from calve.transforms.readers.word.package import Event, Package, Settings, UnpackBudget
from calve.transforms.readers.word.story import Document, Story
from calve.transforms.readers.word.styles import read_styles

_OLE = b"\xd0\xcf\x11\xe0"
_DAMAGE = (
    *(BadFile, zipfile.BadZipFile, expat.ExpatError),
    *(EOFError, LookupError, NotImplementedError, OSError, OverflowError, RecursionError, ValueError),
)


def docx_text(data: bytes, limits: Limits) -> str:
    """The body and then the notes, as docs/text.md says."""
    if data.startswith(_OLE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise BadRecord("encrypted_docx", "the document needs a password")
        raise BadRecord("damaged_docx", "this is the older .doc format; save it as .docx")
    try:
        text, has_images = _read(data, UnpackBudget(limits), 0)
    except _DAMAGE as error:
        raise BadRecord("damaged_docx", ascii(error)[:200]) from None
    if not text and has_images:
        raise BadRecord("image_only_docx", "the document has pictures and no text; a scan needs OCR first")
    return text


def _read(data: bytes, allowance: UnpackBudget, depth: int) -> tuple[str, bool]:
    if depth > allowance.limits.archive_depth:
        raise BadRecord("nested_too_deeply", f"documents are inserted in each other more than {depth - 1} deep")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        package = Package(archive, allowance)
        main = dict(package.relations("").values()).get("officeDocument", "word/document.xml")
        relations = package.relations(main)
        parts = dict(relations.values())

        def events(kind: str) -> Iterator[Event]:
            return package.events(parts[kind]) if kind in parts else iter(())

        def inserted(key: str) -> str:
            name = relations.pop(key).part if key in relations else None
            return _inserted_text(name, b"".join(package.chunks(name)), allowance, depth) if name else ""

        styles, lists = read_styles(events("styles")), read_lists(events("numbering"))
        document = Document(styles, lists, _note_settings(events("settings")), allowance, inserted)
        stories = (package.events(main), events("footnotes"), events("endnotes"))
        return document_text([block for story in stories for block in Story(document, story).read()]), "image" in parts


def _note_settings(events: Iterable[Event]) -> dict[str, Settings]:
    found = {"footnote": {"numFmt": "decimal", "numStart": "1"}, "endnote": {"numFmt": "lowerRoman", "numStart": "1"}}
    for kind, name, parent, attributes in events:
        if kind == "start" and name in ("numFmt", "numStart") and parent in ("footnotePr", "endnotePr"):
            found[parent.removesuffix("Pr")][name] = attributes.get("val", "")
    return found


def _inserted_text(name: str, data: bytes, allowance: UnpackBudget, depth: int) -> str:
    """Programs that make reports put whole files into the body, which Word converts when it opens the document."""
    if data.startswith(b"PK\x03\x04"):
        return _read(data, allowance, depth + 1)[0]
    if data.startswith(b"{\\rtf"):
        return rtf_text(data, allowance.limits)
    content_type = None
    if name.lower().endswith((".mht", ".mhtml")):
        for part in email.message_from_bytes(data).walk():
            if part.get_content_type() == "text/html" and isinstance(page := part.get_payload(decode=True), bytes):
                content_type, data = str(part["Content-Type"]), page
                break
    text = page_text(data, content_type)
    if name.lower().endswith(".txt"):
        return text.strip()
    from calve.transforms.html.extractors import document_text

    return document_text(text)
