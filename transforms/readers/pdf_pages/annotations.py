"""What lies over a page's own content: a form's answers, typed notes, boxes and strokes."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

from pypdfium2 import raw

from calve.transforms import notation
from calve.transforms.readers.pdf_pages.drawing import Drawing, Fill
from calve.transforms.readers.pdf_pages.geometry import Box, Ruling

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_SHAPES = (raw.FPDF_ANNOT_SQUARE, raw.FPDF_ANNOT_CIRCLE, raw.FPDF_ANNOT_POLYGON, raw.FPDF_ANNOT_FREETEXT)
_MARKINGS = (raw.FPDF_ANNOT_HIGHLIGHT, raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_LINE, raw.FPDF_ANNOT_STAMP)
_PASSWORD = 1 << 13


class FormValue(NamedTuple):
    text: str
    box: Box


def read_annotations(page: Any, drawing: Drawing) -> Iterator[FormValue]:
    """Also adds to the drawing what may cover text or strike it out."""
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        if not (annotation := raw.FPDFPage_GetAnnot(page, number)):
            continue
        try:
            kind, sides = raw.FPDFAnnot_GetSubtype(annotation), raw.FS_RECTF()
            if kind == raw.FPDF_ANNOT_LINK or raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
                continue
            raw.FPDFAnnot_GetRect(annotation, sides)
            box = drawing.frame.box((sides.left, sides.bottom, sides.right, sides.top))
            text = ""
            if kind in (*_SHAPES, *_MARKINGS, raw.FPDF_ANNOT_REDACT):
                # Its colour is known only once it is rendered, and a marking lets a scan's letters show through.
                drawing.fills.append(Fill(drawing.count + 1, box, (0, 0, 0) if kind in _SHAPES else None))
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                drawing.across += _strokes(annotation, drawing)
            elif kind == raw.FPDF_ANNOT_FREETEXT:
                text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            elif kind == raw.FPDF_ANNOT_WIDGET and page.formenv and box[0] < box[2]:
                text = _answer(page.formenv, annotation)
            width, height = drawing.frame.size
            if text.strip() and box[2] > 0 < box[3] and box[0] < width and box[1] < height:
                yield FormValue(" ".join(text.split()), box)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _strokes(annotation: Any, drawing: Drawing) -> Iterator[Ruling]:
    for number in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        quad = raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetAttachmentPoints(annotation, number, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        left, top, right, bottom = drawing.frame.box((min(xs), min(ys), max(xs), max(ys)))
        yield Ruling((top + bottom) / 2, left, right)


def _answer(form: Any, widget: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return notation.tick_box(bool(raw.FPDFAnnot_IsChecked(form, widget)))
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        if chosen := [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, widget, at)]:
            return ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, at) for at in chosen)
    elif kind != raw.FPDF_FORMFIELD_TEXTFIELD or raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD:
        return ""
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _string(function: Any, *arguments: Any) -> str:
    size = function(*arguments, None, 0)
    units = (ctypes.c_ushort * (size // 2))()
    function(*arguments, units, size)
    return bytes(units)[:-2].decode("utf-16-le", "replace")
