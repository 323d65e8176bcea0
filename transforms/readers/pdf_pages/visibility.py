"""Which characters a reader of the page sees, and which of those are struck out.

The order and colours of what is drawn make a character suspect. Rendering the page with and without it decides.
"""

import math
from contextlib import closing
from typing import Any

import numpy as np

from calve.transforms.readers.pdf_pages import calls
from calve.transforms.readers.pdf_pages.drawing import DARK, EVERYWHERE, Drawing, Fill, Paint
from calve.transforms.readers.pdf_pages.geometry import Array, Ruling
from calve.transforms.readers.pdf_pages.glyphs import Glyphs

_USUAL = Paint(0, (0, 0, 0), False, False, False, EVERYWHERE)
_PAPER = Fill(0, EVERYWHERE, (255, 255, 255))
_FAINT = 12  # A difference in colour, out of 255, that does not show.
_CELLS = 600  # Along the longer side of the map of what is on top.
_MOST_COATS = 2000  # A page that is painted over more often would take minutes to render.
_PIXELS = 1400  # Along the longer side of a rendered page.


def paints_of(glyphs: Glyphs, drawing: Drawing) -> tuple[list[Paint], Array]:
    """Each paint once, and for each character the position of its own."""
    objects, own = np.unique(glyphs.drawn, return_inverse=True)
    return [drawing.paints.get(each, _USUAL) for each in objects.tolist()], own


def is_shown(page: Any, text: Any, glyphs: Glyphs, drawing: Drawing) -> Array:
    width, height = drawing.frame.size
    x, y = glyphs.centre, glyphs.middle
    shown: Array = (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
    if not shown.any():
        return shown
    paints, own = paints_of(glyphs, drawing)
    order, colour, is_invisible, _, is_optional, clip = (np.array(values)[own] for values in zip(*paints, strict=True))
    fills = [_PAPER, *drawing.fills]
    top = _on_top(fills, x, y, width, height)
    is_picture = np.array([fill.colour is None for fill in fills])[top]
    ground = np.array([fill.colour or (0, 0, 0) for fill in fills])[top]
    # A scan's text may lie under its picture as well as over it.
    is_covered = np.array([0 if _is_scan(fill, width * height) else fill.order for fill in fills])[top] > order

    # Text that is never painted stands for letters in a picture, or for letters drawn as outlines.
    stands_in = is_picture | (is_invisible.all() & (ground.max(axis=1) >= DARK))
    shown &= ~is_invisible | stands_in
    blends_in = np.abs(colour - ground).max(axis=1) <= 2 * _FAINT
    is_clipped = (x < clip[:, 0]) | (y < clip[:, 1]) | (x > clip[:, 2]) | (y > clip[:, 3])
    is_suspect = is_covered | (~is_invisible & ~is_picture & blends_in) | (~is_invisible & (is_clipped | is_optional))
    if (suspects := np.flatnonzero(shown & is_suspect)).size:
        must_be_dark = (is_invisible | is_picture) & is_covered
        can_render = _coats(drawing.fills, width, height) <= _MOST_COATS
        shown[suspects] = can_render and _leave_a_mark(page, text, glyphs, suspects, must_be_dark, drawing)
    return shown


def _coats(fills: list[Fill], width: float, height: float) -> float:
    """How many times over the fills would cover the page. A picture takes ten times as long as a colour."""
    boxes = np.nan_to_num(np.array([fill.box for fill in fills]).reshape(-1, 2, 2)).clip(0, (width, height))
    areas = np.diff(boxes, axis=1).prod(axis=2).ravel()
    return float(areas @ [10 if fill.colour is None else 1 for fill in fills]) / max(width * height, 1)


def _is_scan(fill: Fill, area: float) -> bool:
    return fill.colour is None and (fill.box[2] - fill.box[0]) * (fill.box[3] - fill.box[1]) > 0.5 * area


def _on_top(fills: list[Fill], x: Array, y: Array, width: float, height: float) -> Array:
    """For each point, the position of the last fill that has it in its box."""
    if len(fills) == 1:
        return np.zeros(len(x), int)
    scale = _CELLS / max(width, height, 1)
    top = np.zeros((_CELLS + 1, _CELLS + 1), np.int32)
    boxes = np.nan_to_num(np.array([fill.box for fill in fills]) * scale).clip(0, _CELLS + 1).round().astype(int)
    for at, (x0, y0, x1, y1) in enumerate(boxes.tolist()):
        top[y0:y1, x0:x1] = at
    found: Array = top[(y * scale).clip(0, _CELLS).astype(int), (x * scale).clip(0, _CELLS).astype(int)]
    return found


def _leave_a_mark(
    page: Any, text: Any, glyphs: Glyphs, suspects: Array, must_be_dark: Array, drawing: Drawing
) -> Array:
    """Judges by words, since a letter may peep out from under a box. Under a picture, only black hides a word."""
    page.set_rotation(0)
    scale = _PIXELS / max(*page.get_size(), 1)
    before = _rendered(page, scale)
    for drawn in set(glyphs.drawn[suspects].tolist()):
        calls.set_active(drawn, False)
    after = _rendered(page, scale)
    left, _, _, top = drawing.frame.page
    marks = []
    for word in np.split(suspects, np.flatnonzero(np.diff(glyphs.index[suspects]) > 1) + 1):
        boxes = np.array([text.get_charbox(at) for at in glyphs.index[word].tolist()])
        (x0, y0), (x1, y1) = boxes.min(axis=0)[:2], boxes.max(axis=0)[2:]
        edge = 0.15 * (y1 - y0)
        area = _pixels(top - y1 + edge, top - y0 - edge, scale), _pixels(x0 - left, x1 - left, scale)
        with_it, without = before[area].astype(int), after[area]
        is_hidden = not with_it.size or (np.abs(with_it - without).max(axis=2) > _FAINT).mean() < 0.06
        if must_be_dark[word].all() and with_it.size:
            is_hidden = is_hidden and (with_it.max(axis=2) < DARK).mean() > 0.75
        marks.append(np.full(len(word), not is_hidden))
    return np.concatenate(marks)


def _pixels(start: float, end: float, scale: float) -> slice:
    return slice(max(math.floor(start * scale), 0), max(math.floor(end * scale) + 1, 0))


def _rendered(page: Any, scale: float) -> Array:
    with closing(page.render(scale=scale, may_draw_forms=False)) as bitmap:
        pixels: Array = bitmap.to_numpy()[:, :, :3].copy()
    return pixels


def is_struck(glyphs: Glyphs, rules: list[Ruling]) -> Array:
    """A rule strikes what it runs through if it ends where that does, which a line of a chart does not."""
    struck = np.zeros(len(glyphs), bool)
    if not rules or not len(glyphs):
        return struck
    downward = np.argsort(glyphs.middle)
    middle, centre, reach = glyphs.middle[downward], glyphs.centre, 0.15 * np.median(glyphs.size)
    heights = np.array([rule.at for rule in rules])
    firsts, lasts = np.searchsorted(middle, heights - 2 * reach), np.searchsorted(middle, heights + 2 * reach)
    for at in np.flatnonzero(lasts > firsts).tolist():
        rule, near = rules[at], downward[firsts[at] : lasts[at]]
        near = near[(centre[near] > rule.start) & (centre[near] < rule.end) & ~glyphs.is_askew[near]]
        if not (np.abs(glyphs.middle[near] - rule.at) < 0.15 * glyphs.size[near]).any():
            continue
        slack = 0.7 * glyphs.size[near].max()
        if abs(glyphs.left[near].min() - rule.start) < slack > abs(glyphs.right[near].max() - rule.end):
            struck[near] = True
    return struck
