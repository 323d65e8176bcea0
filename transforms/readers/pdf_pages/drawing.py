"""What a page draws, in order: how its text is painted, the areas that it fills, and its straight lines."""

import ctypes
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, raw

from calve.transforms.readers.pdf_pages import calls
from calve.transforms.readers.pdf_pages.geometry import Box, Frame, Ruling

Colour = tuple[int, int, int]
Point = tuple[float, float]
EVERYWHERE = (-math.inf, -math.inf, math.inf, math.inf)
DARK = 64
_THICKEST_RULE = 3.0
_MOST_SEGMENTS = 400  # A longer path is a chart or a map.
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


class Paint(NamedTuple):
    """Of a text object."""

    order: int
    colour: Colour
    is_invisible: bool
    is_artifact: bool
    is_optional: bool
    """Whether it is in a layer, which may be switched off."""
    clip: Box


class Fill(NamedTuple):
    order: int
    box: Box
    colour: Colour | None
    """None for a picture."""


@dataclass
class Drawing:
    frame: Frame
    paints: dict[int, Paint] = field(default_factory=dict)
    fills: list[Fill] = field(default_factory=list)
    across: list[Ruling] = field(default_factory=list)
    down: list[Ruling] = field(default_factory=list)
    count: int = 0
    clips: dict[int, Box] = field(default_factory=dict)
    """Objects share them, so each is measured once."""


def read_drawing(page: Any, frame: Frame) -> Drawing:
    drawing, handle = Drawing(frame), calls.address(page.raw)
    objects = (calls.page_object(handle, at) for at in range(calls.page_count(handle)))
    _add_objects(drawing, objects, PdfMatrix(), EVERYWHERE, frozenset())
    return drawing


def _add_objects(drawing: Drawing, objects: Iterable[int], matrix: Any, clip: Box, marks: frozenset[str]) -> None:
    """PDFium bounds how deeply forms nest."""
    for drawn in objects:
        drawing.count += 1
        kind = calls.object_type(drawn)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            own = marks | _marks(drawn)
            colour, opacity = _colour(calls.fill_colour, drawn)
            mode = calls.render_mode(drawn)
            is_invisible = mode in _UNPAINTED or (mode == raw.FPDF_TEXTRENDERMODE_FILL and not opacity)
            within = _clip(drawing, drawn, matrix, clip)
            drawing.paints[drawn] = Paint(drawing.count, colour, is_invisible, "Artifact" in own, "OC" in own, within)
        elif kind == raw.FPDF_PAGEOBJ_PATH:
            _add_path(drawing, drawn, matrix)
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            inside = (calls.form_object(drawn, at) for at in range(calls.form_count(drawn)))
            within = _clip(drawing, drawn, matrix, clip)
            _add_objects(drawing, inside, _matrix(drawn).multiply(matrix), within, marks | _marks(drawn))
        else:
            drawing.fills.append(Fill(drawing.count, _bounds(drawing, drawn, matrix), None))


def _add_path(drawing: Drawing, drawn: int, outer: Any) -> None:
    is_filled, is_stroked, width = ctypes.c_int(), ctypes.c_int(), ctypes.c_float()
    calls.path_mode(drawn, ctypes.byref(is_filled), ctypes.byref(is_stroked))
    matrix = _matrix(drawn).multiply(outer)
    outlines = _outlines(drawing.frame, drawn, matrix)
    if is_filled:
        for box in [_around(points) for points, _ in outlines] or [_bounds(drawing, drawn, outer)]:
            _add_area(drawing, drawn, box, calls.fill_colour)
    if is_stroked:
        calls.stroke_width(drawn, ctypes.byref(width))
        half = width.value * math.sqrt(abs(matrix.a * matrix.d - matrix.b * matrix.c)) / 2
        for (x0, y0), (x1, y1) in (
            pair for points, is_straight in outlines if is_straight for pair in pairwise(points)
        ):
            if abs(y0 - y1) < 0.5:
                _add_area(drawing, drawn, (min(x0, x1), y0 - half, max(x0, x1), y0 + half), calls.stroke_colour)
            elif abs(x0 - x1) < 0.5:
                _add_area(drawing, drawn, (x0 - half, min(y0, y1), x0 + half, max(y0, y1)), calls.stroke_colour)


def _add_area(drawing: Drawing, drawn: int, box: Box, colour_of: Callable[..., Any]) -> None:
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    if not math.isfinite(width + height) or max(width, height) <= _THICKEST_RULE:
        return
    colour, opacity = _colour(colour_of, drawn)
    if min(width, height) > _THICKEST_RULE:
        if max(colour) < DARK or not calls.has_transparency(drawn):
            drawing.fills.append(Fill(drawing.count, box, colour))
    elif opacity and min(colour) < 250:
        if width > height:
            drawing.across.append(Ruling((top + bottom) / 2, left, right))
        else:
            drawing.down.append(Ruling((left + right) / 2, top, bottom))


def _outlines(frame: Frame, drawn: int, matrix: Any) -> list[tuple[list[Point], bool]]:
    """The points of each part of a path, and whether it has no curve."""
    count = calls.path_segment_count(drawn)
    found: list[tuple[list[Point], bool]] = []
    for at in range(count if count <= _MOST_SEGMENTS else 0):
        segment = calls.path_segment(drawn, at)
        kind = calls.segment_type(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO or not found:
            found.append(([], True))
        elif kind == raw.FPDF_SEGMENT_BEZIERTO:
            found[-1] = (found[-1][0], False)
        found[-1][0].append(_point(frame, segment, matrix))
    return found


def _clip(drawing: Drawing, drawn: int, matrix: Any, box: Box) -> Box:
    clip = calls.clip(drawn)
    for path in range(calls.clip_count(clip)):
        if not (first := calls.clip_segment(clip, path, 0)):
            continue
        if first not in drawing.clips:
            segments = (calls.clip_segment(clip, path, at) for at in range(calls.clip_segment_count(clip, path)))
            drawing.clips[first] = _around([_point(drawing.frame, segment, matrix) for segment in segments])
        own = drawing.clips[first]
        box = (max(box[0], own[0]), max(box[1], own[1]), min(box[2], own[2]), min(box[3], own[3]))
    return box


def _point(frame: Frame, segment: int, matrix: Any) -> Point:
    x, y = ctypes.c_float(), ctypes.c_float()
    calls.segment_point(segment, ctypes.byref(x), ctypes.byref(y))
    return frame.point(*matrix.on_point(x.value, y.value))


def _around(points: list[Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _bounds(drawing: Drawing, drawn: int, matrix: Any) -> Box:
    sides = (ctypes.c_float * 4)()
    calls.object_bounds(drawn, *range(ctypes.addressof(sides), ctypes.addressof(sides) + 16, 4))
    return drawing.frame.box(matrix.on_rect(*sides))


def _matrix(drawn: int) -> Any:
    values = (ctypes.c_float * 6)()
    calls.object_matrix(drawn, values)
    return PdfMatrix(*values)


def _colour(colour_of: Callable[..., Any], drawn: int) -> tuple[Colour, int]:
    values = (ctypes.c_uint * 4)(0, 0, 0, 255)
    colour_of(drawn, *range(ctypes.addressof(values), ctypes.addressof(values) + 16, 4))
    return (values[0], values[1], values[2]), values[3]


def _marks(drawn: int) -> set[str]:
    names = set()
    for at in range(calls.mark_count(drawn)):
        name = ctypes.create_string_buffer(18)
        calls.mark_name(calls.mark(drawn, at), name, len(name), ctypes.byref(ctypes.c_ulong()))
        names.add(name.raw.decode("utf-16-le", "replace").rstrip("\0"))
    return names
