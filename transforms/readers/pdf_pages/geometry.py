"""What is on a page, and where. Lengths are in points, from the top left corner of the page as it is read."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]
Box = tuple[float, float, float, float]
"""The least x and y, and the greatest."""

ITEM_NUMBER = r"\(?(?:\d{1,3}|[A-Za-z]|[ivxIVX]{2,5})[.)]"
SENTENCE_END = re.compile(r"[.!?:;。！？।؟][\"'”’)\]]?$")


@dataclass(frozen=True, eq=False, slots=True)
class Line:
    """Text on one baseline. Until the page is laid out, a wide gap ends it."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_artifact: bool
    """Whether a tagged PDF itself says that the line is no part of the content."""
    kind: Literal["text", "fixed width", "item", "row", "askew"] = "text"
    parts: tuple["Line", ...] = ()
    """If its words were drawn apart, as are those of cells that nearly touch."""
    begins_table: bool = False


class Ruling(NamedTuple):
    """A straight line, across the page or down it."""

    at: float
    start: float
    end: float


class Grid(NamedTuple):
    """Rules that touch each other, as those of a table do."""

    across: list[Ruling]
    down: list[Ruling]


@dataclass(frozen=True)
class Page:
    lines: list[Line]
    height: float
    grids: list[Grid]


@dataclass(frozen=True)
class Frame:
    """From the PDF's coordinates to ours. It turns the page so that most of its text is upright."""

    page: Box
    quarters: int

    @property
    def size(self) -> tuple[float, float]:
        width, height = self.page[2] - self.page[0], self.page[3] - self.page[1]
        return (height, width) if self.quarters % 2 else (width, height)

    def point(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Of numbers, or of arrays."""
        left, bottom, right, top = self.page
        if self.quarters < 2:
            return (y - bottom, x - left) if self.quarters else (x - left, top - y)
        return (right - x, y - bottom) if self.quarters == 2 else (top - y, right - x)

    def box(self, box: Box) -> Box:
        (x0, y0), (x1, y1) = self.point(box[0], box[1]), self.point(box[2], box[3])
        return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def overlap(one: Line, other: Line) -> bool:
    return one.left < other.right and other.left < one.right


def level(one: Line, other: Line) -> bool:
    """Whether they stand on one baseline."""
    return abs(one.baseline - other.baseline) < 0.4 * max(one.size, other.size)


def wraps(line: Line, following: Line) -> bool:
    """Whether a sentence seems to run on from the one to the other."""
    first = following.text[0]
    return len(line.text) >= 16 and first.isalpha() and not first.isupper() and not SENTENCE_END.search(line.text[-2:])
