"""Joins what stands on one baseline: as a row of a table, an item of a list, a line of code, or plain text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median_low

from calve.transforms import notation
from calve.transforms.readers.pdf_pages.geometry import ITEM_NUMBER, Line, level, overlap, wraps
from calve.transforms.readers.pdf_pages.grids import NUMBER, cell_text

_Row = list[Line]
_BULLETS = "•◦▪▫■●○‣⁃∙\uf0a7\uf0b7\uf0d8\uf076"
_LABEL = re.compile(rf"[{_BULLETS}·o*–-]|{ITEM_NUMBER}|\[(?:\d{{1,3}}|[ x])\]")
_CLAUSE = re.compile(r"\d{1,3}(?:\.\d{1,3})*\.?")
_ITEM = re.compile(rf"([{_BULLETS}]) ?(.+)")
_TALLEST_CELL = 8  # In lines.
_WIDEST_TABLE = 100
_SAME_EDGE = 1.5


def joined_rows(lines: list[Line]) -> list[Line]:
    rows = _downward([_joined_unless_cells(row) for row in _with_late_cells(_rows(lines))])
    found: list[Line] = []
    for block in _blocks(list(_with_tight_cells_parted(rows))):
        found += _table(block) if _is_table(block) else map(_as_text, block)
    return found


def _rows(lines: list[Line]) -> list[_Row]:
    rows: list[_Row] = []
    for line in lines:
        if line.kind in ("row", "askew") or not rows or rows[-1][-1].kind in ("row", "askew"):
            rows.append([line])
        elif level(rows[-1][-1], line):
            rows[-1].append(line)
        elif line.baseline < rows[-1][0].baseline and (joined := _with_next_cell(rows, line)):
            rows[joined[0] :] = [joined[1]]
        elif len(rows[-1]) > 2 and _continues(rows[-1][-1], line) and line.left > rows[-1][-2].right:
            rows[-1][-1] = _cell([rows[-1][-1], line])
        else:
            rows.append([line])
    return rows


def _with_next_cell(rows: list[_Row], line: Line) -> tuple[int, _Row] | None:
    """After a cell of several lines, the next cell is back on the row's baseline. Gives the place and the row."""
    for start in range(max(len(rows) - _TALLEST_CELL, 0), len(rows) - 1):
        *earlier, cell = rows[start]
        if not level(cell, line) or cell.right >= line.left or cell.kind == "row":
            continue
        rest = [row[0] for row in rows[start + 1 :] if len(row) == 1 and row[0].right < line.left]
        if len(rest) < len(rows) - start - 1 or any(each.kind in ("row", "askew") for each in rest):
            continue
        if all(each.left > cell.right and overlap(each, rest[0]) for each in rest):  # It is centred on the row.
            return start, [*earlier, cell, replace(_cell(rest), baseline=cell.baseline), line]
        is_running = not earlier and min(len(cell.text), len(line.text)) >= 25
        is_column = any(NUMBER.fullmatch(each.text) or not each.text[0].islower() for each in rest[1:])
        is_column |= cell.text.endswith(":") or bool(NUMBER.fullmatch(cell.text))
        if all(overlap(each, cell) for each in rest) and not is_running and not is_column:
            return start, [*earlier, _cell([cell, *rest]), line]
    return None


def _continues(cell: Line, line: Line) -> bool:
    return wraps(cell, line) and abs(cell.left - line.left) < _SAME_EDGE and line.baseline > cell.baseline


def _cell(lines: list[Line]) -> Line:
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    return replace(lines[0], text=cell_text(lines).rstrip(), left=left, right=right, kind="text", parts=())


def _with_late_cells(rows: list[_Row]) -> list[_Row]:
    """A form's answers may be drawn after all its labels, and a table a column at a time."""
    found: list[_Row] = []
    by_height: dict[int, _Row] = {}
    running = {row[0] for flow in _flows(rows) if _is_running(flow) for row in flow}
    for row in rows:
        first, height = row[0], round(row[0].baseline)
        earlier = next((by_height[at] for at in (height, height + 1, height - 1, height + 2) if at in by_height), None)
        if earlier and first not in running and {first.kind, earlier[0].kind} <= {"text", "fixed width"}:
            label = earlier[-1]
            is_answer = label.text.rstrip("_ .").endswith(":") and (label.text.endswith("_") or len(label.text) < 30)
            is_value = NUMBER.fullmatch(first.text) and not overlap(label, first) and len(label.text) < 40
            if first.left > label.left and (is_value or (is_answer and first.left < label.right + 12 * label.size)):
                earlier += row
                continue
        found.append(row)
        by_height[height] = row
    return found


def _flows(rows: list[_Row]) -> list[list[_Row]]:
    """A flow goes on down the page."""
    flows: list[list[_Row]] = []
    for row in rows:
        if not flows or row[0].baseline < flows[-1][-1][0].baseline:
            flows.append([])
        flows[-1].append(row)
    return flows


def _is_running(flow: list[_Row]) -> bool:
    long = sum(sum(len(line.text) for line in row) >= 25 for row in flow)
    return long >= max(3, len(flow) / 2) or sum(wraps(one[-1], other[0]) for one, other in pairwise(flow)) >= 2


def _downward(rows: list[_Row]) -> list[_Row]:
    """Top to bottom on a page of one column. Elsewhere the order of drawing, which follows columns and cells."""
    if not rows:
        return rows
    lines = [row[0] if len(row) == 1 else _spaced(row, "") for row in rows]
    order = sorted(range(len(rows)), key=lambda at: lines[at].baseline)
    widest = max(lines, key=lambda line: line.right - line.left)
    steps = ((lines[above], lines[below]) for above, below in pairwise(order))
    stacked = all(below.baseline - above.baseline > 0.8 * below.size for above, below in steps)
    return [rows[at] for at in order] if stacked and all(overlap(line, widest) for line in lines) else rows


def _joined_unless_cells(row: _Row) -> _Row:
    first, *rest = row
    if rest and all(line.kind == "fixed width" for line in row) and not _is_label(first, rest):
        return [_code(row)]
    if rest and _is_label(first, rest):
        label = notation.BULLET if len(first.text) == 1 and not first.text.isdigit() else first.text
        return [replace(_spaced(row, " "), text=f"{label} {' '.join(line.text for line in rest)}", kind="item")]
    if not rest and first.kind == "text" and (item := _ITEM.fullmatch(first.text)):
        return [replace(first, text=f"{notation.BULLET} {item[2]}", kind="item")]
    return row


def _is_label(first: Line, rest: list[Line]) -> bool:
    text = rest[0]
    if first.kind == text.kind == "fixed width" or text.left - first.right > 4 * text.size:
        return False
    if any(NUMBER.fullmatch(line.text) for line in rest) or (len(rest) > 1 and not _is_justified(rest)):
        return False
    return bool(_LABEL.fullmatch(first.text) or (_CLAUSE.fullmatch(first.text) and len(text.text) > 50))


def _is_justified(row: _Row) -> bool:
    """Whether its gaps are narrow and most are alike, as between words that were spread to fill the line."""
    gaps = [other.left - one.right for one, other in pairwise(row)]
    usual, size = median_low(gaps), row[0].size
    are_alike = sum(abs(gap - usual) < 0.15 * size for gap in gaps) > len(gaps) / 2
    return are_alike and usual < 3 * size and sum(bool(NUMBER.fullmatch(each.text)) for each in row) < len(row) / 2


def _spaced(row: _Row, space: str) -> Line:
    left, right = min(line.left for line in row), max(line.right for line in row)
    main = max(row, key=lambda line: len(line.text))
    return replace(main, text=space.join(line.text for line in row), left=left, right=right, kind="text", parts=())


def _code(row: _Row) -> Line:
    advance = max(sum(line.right - line.left for line in row) / sum(len(line.text) for line in row), 1.0)
    spaces = (" " * min(max(round((other.left - one.right) / advance), 1), 200) for one, other in pairwise(row))
    text = row[0].text + "".join(space + line.text for space, line in zip(spaces, row[1:], strict=True))
    return replace(_spaced(row, ""), text=text, kind="fixed width")


def _as_text(row: _Row) -> Line:
    return row[0] if len(row) == 1 else _spaced(row, " ")


def _with_tight_cells_parted(rows: list[_Row]) -> Iterator[_Row]:
    """Words that were drawn apart are cells if they line up with the cells of the rows around them."""
    for at, row in enumerate(rows):
        tables = [near for near in rows[max(at - 3, 0) : at + 4] if len(near) > 1 and near is not row]
        if not tables or len(row) > _WIDEST_TABLE:
            yield row
            continue
        cells: _Row = []
        for line in row:
            is_lined_up = (any(_begins_a_cell(near, *pair) for near in tables) for pair in pairwise(line.parts))
            cells += line.parts if line.parts and line.kind == "text" and all(is_lined_up) else [line]
        yield cells


def _begins_a_cell(row: _Row, before: Line, part: Line) -> bool:
    own = [cell for cell in row[:_WIDEST_TABLE] if overlap(cell, part)]
    return _shares_an_edge(row, [part]) and not any(overlap(cell, before) for cell in own)


def _blocks(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Rows of several cells that follow each other closely, with any lone cells between them."""
    block: list[_Row] = []
    full: _Row = []
    for at, row in enumerate(rows):
        line, following = row[0], rows[at + 1 : at + 3]
        if len(row) > 2 and _is_justified(row):
            is_aligned = (any(_shares_an_edge(near, [each]) for near in (full, *following)) for each in row[1:-1])
            row = row if all(is_aligned) else [_spaced(row, " ")]
        is_near = block and 0 < line.baseline - block[-1][0].baseline < 4 * line.size
        if is_near and len(block) > 1 and len(row) > 1 and not _shares_an_edge(full, row[1:]):  # Another table?
            is_near = line.baseline - block[-1][0].baseline < 1.3 * (block[1][0].baseline - block[0][0].baseline)
        if full and is_near and (len(row) > 1 or _is_lone_cell(row[0], full)):
            block.append(row)
        else:
            yield from _without_trailing_text(block)
            block, full = [row], []
        full = row if len(row) >= max(len(full), 2) else full
    yield from _without_trailing_text(block)


def _is_lone_cell(line: Line, full: _Row) -> bool:
    is_within = sum(overlap(line, cell) for cell in full) <= 1 and line.right < full[-1].right + 4 * line.size
    return is_within and line.kind in ("text", "fixed width")


def _without_trailing_text(block: list[_Row]) -> Iterator[list[_Row]]:
    """A short line under the first column is more often a heading than a row."""
    end = len(block)
    while end > 1 and len(block[end - 1]) == 1 and block[end - 1][0].left < max(block, key=len)[0].right:
        end -= 1
    yield block[:end]
    yield from ([row] for row in block[end:])


def _shares_an_edge(row: _Row, cells: list[Line]) -> bool:
    return any(
        abs(one.left - other.left) < _SAME_EDGE
        or abs(one.left + one.right - other.left - other.right) < 2 * _SAME_EDGE
        or (abs(one.right - other.right) < _SAME_EDGE and (one is not row[-1] or _is_value(other) or _is_value(one)))
        for one in row[1:_WIDEST_TABLE]
        for other in cells[:_WIDEST_TABLE]
    )


def _is_value(cell: Line) -> bool:
    """Justified lines share their right edge too."""
    return len(cell.text) <= 20 and any(map(str.isdigit, cell.text))


def _is_table(block: list[_Row]) -> bool:
    full = [row for row in block if len(row) > 1]
    if len(full) < 2 or max(map(len, full)) > _WIDEST_TABLE:
        return False
    widest = max(full, key=len)
    aligned = sum(
        _shares_an_edge(one, other[1:]) or _shares_an_edge(widest, other[1:]) for one, other in pairwise(full)
    )
    return aligned >= 0.4 * (len(full) - 1)


def _table(block: list[_Row]) -> Iterator[Line]:
    """The fullest rows say where the columns are. A cell over several of them goes in the first."""
    columns: list[list[float]] = []
    placed: list[dict[int, list[Line]]] = [{} for _ in block]
    for at in sorted(range(len(block)), key=lambda at: (-len(block[at]), not at)):
        for cell in block[at]:
            under = [n for n, (left, right) in enumerate(columns) if cell.left < right and left < cell.right]
            if not under and len(columns) < _WIDEST_TABLE:
                under, columns = [len(columns)], [*columns, [cell.left, cell.right]]
            elif len(under) == 1:
                columns[under[0]] = [min(columns[under[0]][0], cell.left), max(columns[under[0]][1], cell.right)]
            placed[at].setdefault(min(under, key=columns.__getitem__, default=0), []).append(cell)
    groups = _with_headings(sorted(range(len(columns)), key=columns.__getitem__), placed)
    for row, cells in zip(block, placed, strict=True):
        texts = (cell_text(line for column in group for line in cells.get(column, ())) for group in groups)
        yield replace(_spaced(row, ""), text=notation.table_row(texts), kind="row", begins_table=row is block[0])


def _with_headings(order: list[int], placed: list[dict[int, list[Line]]]) -> list[list[int]]:
    """A heading set flush left may miss its numbers, which are set flush right. The two are one column."""
    heads, body = set(placed[0]), {column for cells in placed[1:] for column in cells}
    groups: list[list[int]] = []
    for column in order:
        if groups and len(groups[-1]) == 1 and groups[-1][0] in heads - body and column not in heads:
            groups[-1].append(column)
        else:
            groups.append([column])
    return groups
