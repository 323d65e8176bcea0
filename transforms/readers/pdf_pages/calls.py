"""The functions of PDFium that are called for every character or object, with plain numbers for pointers.

pypdfium2's own take several times as long, in making and checking typed pointers.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from pypdfium2 import raw


def address(handle: Any) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


def _untyped(function: Any) -> Callable[..., Any]:
    result, *arguments = (
        ctypes.c_void_p if hasattr(kind, "contents") else kind for kind in (function.restype, *function.argtypes)
    )
    return ctypes.PYFUNCTYPE(result, *arguments)(address(function))


character_box = _untyped(raw.FPDFText_GetLooseCharBox)
character_matrix = _untyped(raw.FPDFText_GetMatrix)
character_object = _untyped(raw.FPDFText_GetTextObject)
character_origin = _untyped(raw.FPDFText_GetCharOrigin)
character_size = _untyped(raw.FPDFText_GetFontSize)
clip = _untyped(raw.FPDFPageObj_GetClipPath)
clip_count = _untyped(raw.FPDFClipPath_CountPaths)
clip_segment = _untyped(raw.FPDFClipPath_GetPathSegment)
clip_segment_count = _untyped(raw.FPDFClipPath_CountPathSegments)
fill_colour = _untyped(raw.FPDFPageObj_GetFillColor)
font = _untyped(raw.FPDFTextObj_GetFont)
font_name = _untyped(raw.FPDFFont_GetBaseFontName)
form_count = _untyped(raw.FPDFFormObj_CountObjects)
form_object = _untyped(raw.FPDFFormObj_GetObject)
has_transparency = _untyped(raw.FPDFPageObj_HasTransparency)
mark = _untyped(raw.FPDFPageObj_GetMark)
mark_count = _untyped(raw.FPDFPageObj_CountMarks)
mark_name = _untyped(raw.FPDFPageObjMark_GetName)
object_bounds = _untyped(raw.FPDFPageObj_GetBounds)
object_matrix = _untyped(raw.FPDFPageObj_GetMatrix)
object_type = _untyped(raw.FPDFPageObj_GetType)
page_count = _untyped(raw.FPDFPage_CountObjects)
page_object = _untyped(raw.FPDFPage_GetObject)
path_mode = _untyped(raw.FPDFPath_GetDrawMode)
path_segment = _untyped(raw.FPDFPath_GetPathSegment)
path_segment_count = _untyped(raw.FPDFPath_CountSegments)
render_mode = _untyped(raw.FPDFTextObj_GetTextRenderMode)
segment_point = _untyped(raw.FPDFPathSegment_GetPoint)
segment_type = _untyped(raw.FPDFPathSegment_GetType)
set_active = _untyped(raw.FPDFPageObj_SetIsActive)
stroke_colour = _untyped(raw.FPDFPageObj_GetStrokeColor)
stroke_width = _untyped(raw.FPDFPageObj_GetStrokeWidth)
