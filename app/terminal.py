"""Plain tables, and text that cannot command the terminal that shows it."""

import itertools
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MEASURED_ROWS = 1000
_WIDEST_PADDING = 60
_NARROWEST_CUT = 36  # An id stays whole.


def printable(text: str, keep: str = "") -> str:
    """The text with control characters spelled out, as in Python."""
    return _CONTROLS.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def table_lines(
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    right_aligned: Sequence[bool],
    *,
    cut: bool = True,
    indent: int = 0,
) -> Iterator[str]:
    """An aligned table. On a terminal, and only there, long cells are `cut` to fit beside an `indent`."""
    from rich.cells import cell_len, set_cell_size

    cells = ([printable(str(value)) for value in row] for row in itertools.chain([header], rows))
    first = list(itertools.islice(cells, _MEASURED_ROWS))
    widths = [max(cell_len(cell[:500]) for cell in column) for column in zip(*first, strict=True)]
    cut = cut and sys.stdout.isatty()
    room = shutil.get_terminal_size().columns - indent - 2 * (len(widths) - 1)
    while cut and sum(widths) > room and max(widths) > _NARROWEST_CUT:
        widths[widths.index(max(widths))] -= 1
    widths = widths if cut else [min(width, _WIDEST_PADDING) for width in widths]

    def fit(cell: str, width: int, right: bool) -> str:
        length = cell_len(cell[: 4 * width + 4])
        if cut and length > width >= _NARROWEST_CUT:
            return set_cell_size(cell[: 4 * width], width - 1) + "…"
        return " " * (width - length) + cell if right else cell + " " * (width - length)

    rule = ["-" * width if name else "" for name, width in zip(header, widths, strict=True)]
    for row in itertools.chain(first[:1], [rule], first[1:], cells):
        yield "  ".join(itertools.starmap(fit, zip(row, widths, right_aligned, strict=True))).rstrip()
