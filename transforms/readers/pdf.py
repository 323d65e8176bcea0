"""The text of a PDF, through PDFium."""

from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from calve.transforms.fonts import is_typewritten
from calve.transforms.readers.pdf_pages.annotations import read_annotations
from calve.transforms.readers.pdf_pages.columns import by_columns
from calve.transforms.readers.pdf_pages.drawing import read_drawing
from calve.transforms.readers.pdf_pages.furniture import line_spacing, usual_size, without_furniture
from calve.transforms.readers.pdf_pages.geometry import Line, Page
from calve.transforms.readers.pdf_pages.glyphs import read_glyphs, with_accents, with_late_signs
from calve.transforms.readers.pdf_pages.grids import find_grids, with_ruled_tables
from calve.transforms.readers.pdf_pages.lines import read_lines
from calve.transforms.readers.pdf_pages.margins import with_footnote_marks, without_line_numbers
from calve.transforms.readers.pdf_pages.paragraphs import written
from calve.transforms.readers.pdf_pages.rows import joined_rows
from calve.transforms.readers.pdf_pages.visibility import is_shown, is_struck
from calve.transforms.readers.problems import BadRecord, Limits


class PdfText(NamedTuple):
    text: str
    """One line for each printed line, and a blank line between paragraphs."""
    pages_without_text: int


def pdf_text(data: bytes, limits: Limits) -> PdfText:
    try:
        with closing(pdfium.PdfDocument(data)) as document:
            if document.get_formtype() in (raw.FORMTYPE_ACRO_FORM, raw.FORMTYPE_XFA_FOREGROUND):
                document.init_forms()
            pages = without_line_numbers(_with_fonts_judged(_read_pages(document, limits)))
            body = without_furniture(pages)
            # A scan with stamped page numbers has no text. Without images, what looked like furniture is all there is.
            if not any(body) and not _has_images(document):
                body = [page.lines for page in pages]
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise BadRecord("encrypted_pdf", "the PDF needs a password") from None
        raise BadRecord("damaged_pdf", str(error)) from None
    if not any(body):
        raise BadRecord("image_only_pdf", "no page has text; a scan needs OCR first")
    size = usual_size(pages)
    laid_out = [_laid_out(lines, page, size) for lines, page in zip(body, pages, strict=True)]
    text = "".join(written(laid_out, line_spacing(pages)))
    if len(text.encode()) > limits.record_bytes:
        raise _too_large(limits)
    return PdfText(text, sum(not lines for lines in body))


def _too_large(limits: Limits) -> BadRecord:
    return BadRecord("record_too_large", f"the PDF has more than {limits.record_bytes:,} bytes of text")


def _read_pages(document: Any, limits: Limits) -> list[Page]:
    pages, characters = [], 0
    for number in range(len(document)):
        with closing(document[number]) as page, closing(page.get_textpage()) as text:
            if characters + text.count_chars() > limits.record_bytes:
                raise _too_large(limits)
            pages.append(_read_page(page, text))
            characters += max(text.count_chars(), sum(len(line.text) for line in pages[-1].lines))
    return pages


def _read_page(page: Any, text: Any) -> Page:
    letters, glyphs, frame = read_glyphs(text, page.get_bbox())
    drawing = read_drawing(page, frame)
    answers = list(read_annotations(page, drawing))
    shown = is_shown(page, text, glyphs, drawing)
    for at in glyphs.index[~shown].tolist():
        letters[at] = ""
    glyphs = with_accents(letters, glyphs.only(shown))
    for at in glyphs.index[is_struck(glyphs, drawing.across)].tolist():
        letters[at] = ""
    letters, glyphs = with_late_signs(letters, glyphs)
    grids = find_grids(drawing.across, drawing.down)
    return Page(read_lines(letters, glyphs, drawing, grids, answers), frame.size[1], grids)


def _with_fonts_judged(pages: list[Page]) -> list[Page]:
    lengths = [(len(line.text), line.kind == "fixed width") for page in pages for line in page.lines]
    if not is_typewritten(sum(length for length, fixed in lengths if fixed), sum(length for length, _ in lengths)):
        return pages
    return [
        replace(page, lines=[replace(line, kind="text") if line.kind == "fixed width" else line for line in page.lines])
        for page in pages
    ]


def _laid_out(lines: list[Line], page: Page, body_size: float) -> list[Line]:
    return joined_rows(by_columns(with_ruled_tables(with_footnote_marks(lines, body_size), page.grids)))


def _has_images(document: Any) -> bool:
    for number in range(len(document)):
        with closing(document[number]) as page:
            if any(True for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                return True
    return False
