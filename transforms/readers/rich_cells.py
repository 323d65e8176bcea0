"""The cells of a spreadsheet that have raised, lowered or struck text, of which calamine gives only the letters."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from itertools import pairwise, product
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from calve.transforms import notation
from calve.transforms.readers.archives import member_chunks, open_zip
from calve.transforms.readers.chunks import as_file, sound
from calve.transforms.readers.problems import BadFile

_MARKED = re.compile(rb'vertAlign val=.su|[<:]strike(?! val="[0f])|text-position=(?!"0%)|line-through-style=(?!"none)')
_ESCAPE = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_REFERENCE = re.compile(r"([A-Z]{1,3})(\d+)")
_SCRIPTS: dict[str | None, notation.Script] = {"superscript": "raised", "subscript": "lowered"}


class _Font(NamedTuple):
    script: notation.Script = "level"
    is_struck: bool = False


_PLAIN = _Font()
_Runs = list[tuple[_Font | None, str]]
"""None is the font of the cell."""
_Place = tuple[str, int, int]
"""A sheet's name, and a row and a column from 0."""


def rich_cells(file: IO[bytes]) -> Iterator[tuple[_Place, str]]:
    """Raises BadFile or one of XML_ERRORS for a damaged file."""
    file.seek(0)
    if file.read(2) != b"PK":
        file.seek(0)
        yield from _xls_cells(file.read())
        return
    with open_zip(file) as book:
        if any(_is_marked(book, name) for name in book.namelist() if name.endswith(".xml")):
            yield from _ods_cells(book) if "content.xml" in book.namelist() else _xlsx_cells(book)


def _is_marked(book: zipfile.ZipFile, name: str) -> bool:
    tail = b""
    for chunk in sound(member_chunks(book, book.getinfo(name))):
        if _MARKED.search(tail + chunk):
            return True
        tail = chunk[-20:]
    return False


def _written(runs: _Runs, cell: _Font) -> str | None:
    """None if its letters say it all."""
    fonts = [(font or cell, text) for font, text in runs]
    if all(font == _PLAIN for font, _ in fonts):
        return None
    return notation.from_runs((font.script, text) for font, text in fonts if not font.is_struck).strip()


def _elements(book: zipfile.ZipFile, name: str, *wanted: str) -> Iterator[Element]:
    """Each whole, with no namespaces in its names. The rest of the file is not kept."""
    if name not in book.namelist():
        return
    path: list[Element] = []
    inside = 0
    for event, element in iterparse(as_file(member_chunks(book, book.getinfo(name))), ("start", "end")):
        if event == "start":
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
            path.append(element)
            inside += element.tag in wanted
            if element.tag == "table" and not inside:  # A sheet of OpenDocument, whose rows follow.
                yield element
            continue
        path.pop()
        inside -= element.tag in wanted
        if not inside and element.tag in wanted:
            yield element
        if not inside and path:
            path[-1].remove(element)


def _xlsx_cells(book: zipfile.ZipFile) -> Iterator[tuple[_Place, str]]:
    styles = {each.tag: each for each in _elements(book, "xl/styles.xml", "fonts", "cellXfs")}
    fonts = {str(at): _xlsx_font(each) for at, each in enumerate(styles.get("fonts", ()))}
    by_style = {str(at): fonts.get(each.get("fontId", "0")) for at, each in enumerate(styles.get("cellXfs", ()))}
    strings = [_xlsx_runs(each) for each in _elements(book, "xl/sharedStrings.xml", "si")]
    links = _elements(book, "xl/_rels/workbook.xml.rels", "Relationship")
    parts = {each.get("Id"): posixpath.join("/xl", each.get("Target", "")).lstrip("/") for each in links}
    for sheet in _elements(book, "xl/workbook.xml", "sheet"):
        number = 0
        for row in _elements(book, parts.get(sheet.get("id"), ""), "row"):
            number, column = _count(row, "r", number + 1), 0
            for cell in row.iterfind("c"):
                named = _REFERENCE.fullmatch(cell.get("r", ""))
                column = _column_number(named[1]) if named else column + 1
                value, inline = cell.findtext("v", ""), cell.find("is")
                runs: _Runs = [(None, value)] if inline is None else _xlsx_runs(inline)
                if value and cell.get("t") == "s":
                    if (at := _whole_number(value)) >= len(strings):
                        raise BadFile("it is damaged: a cell's text is missing")
                    runs = strings[at]
                if (text := _written(runs, by_style.get(cell.get("s", "0")) or _PLAIN)) is not None:
                    yield (sheet.get("name", ""), number - 1, column - 1), text


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"\s*\+?[0-9]{1,18}\s*", text):
        raise BadFile("it is damaged: a count or a position is no whole number")
    return int(text)


def _count(element: Element, name: str, usual: int = 1) -> int:
    return _whole_number(element.get(name, str(usual)))


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _xlsx_font(font: Element) -> _Font:
    settings = {each.tag: each.get("val") for each in font}
    return _Font(_SCRIPTS.get(settings.get("vertAlign"), "level"), settings.get("strike", "0") not in ("0", "false"))


def _xlsx_runs(string: Element) -> _Runs:
    runs = ((each.find("rPr"), each.findtext("t", "")) for each in (string, *string.iterfind("r")))
    return [(None if font is None else _xlsx_font(font), _ESCAPE.sub(_unescaped, text)) for font, text in runs if text]


def _unescaped(codes: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("[_x]", "", codes[0])).decode("utf-16-be", "replace")


def _xls_cells(data: bytes) -> Iterator[tuple[_Place, str]]:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
    except MemoryError:
        raise
    except Exception as error:  # The library has no one class for a damaged file.
        raise BadFile(f"it is damaged or has a password ({error})") from None
    scripts: dict[int, notation.Script] = {1: "raised", 2: "lowered"}
    fonts = dict(enumerate(_Font(scripts.get(f.escapement, "level"), bool(f.struck_out)) for f in book.font_list))
    by_style = {at: fonts.get(style.font_index) for at, style in enumerate(book.xf_list)}
    for sheet in book.sheets() if set(fonts.values()) - {_PLAIN} else ():
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                # A run's start counts UTF-16's units.
                units, changes = str(cell.value).encode("utf-16-le"), sheet.rich_text_runlist_map.get((row, column), [])
                bounds = pairwise([0, *(2 * start for start, _ in changes), len(units)])
                texts = (units[start:stop].decode("utf-16-le", "replace") for start, stop in bounds)
                runs: _Runs = list(zip([None, *(fonts.get(font) for _, font in changes)], texts, strict=True))
                if units and (text := _written(runs, by_style.get(cell.xf_index) or _PLAIN)) is not None:
                    yield (sheet.name, row, column), text


def _ods_cells(book: zipfile.ZipFile) -> Iterator[tuple[_Place, str]]:
    styles: dict[str | None, dict[str, str]] = {}
    sheet, number = "", 0
    column_styles: list[tuple[int, str | None]] = []  # Each with the column before which it ends.
    for part in ("styles.xml", "content.xml"):
        for element in _elements(book, part, "style", "table-column", "table-row"):
            if element.tag == "style":
                own = {key: value for each in element.iterfind("text-properties") for key, value in each.items()}
                styles[element.get("name", "")] = styles.get(element.get("parent-style-name"), {}) | own
            elif element.tag == "table":
                sheet, number, column_styles = element.get("name", ""), 0, []
            elif element.tag == "table-column":
                end = (column_styles[-1][0] if column_styles else 0) + _count(element, "number-columns-repeated")
                column_styles.append((end, element.get("default-cell-style-name")))
            else:
                rows = range(number, number := number + _count(element, "number-rows-repeated"))
                for columns, text in _ods_row(element, styles, column_styles):
                    yield from (((sheet, *place), text) for place in product(rows, columns))


def _ods_row(
    row: Element, styles: dict[str | None, dict[str, str]], column_styles: list[tuple[int, str | None]]
) -> Iterator[tuple[range, str]]:
    column = at = 0
    for cell in row:
        columns = range(column, column := column + _count(cell, "number-columns-repeated"))
        while at < len(column_styles) and column_styles[at][0] <= columns.start:
            at += 1
        usual = row.get("default-cell-style-name", column_styles[at][1] if at < len(column_styles) else None)
        settings = styles.get(cell.get("style-name", usual), {})
        runs = [run for each in cell.iterfind("p") for run in ((None, "\n"), *_ods_runs(each, styles, settings))]
        if any(text.strip() for _, text in runs) and (text := _written(runs, _PLAIN)) is not None:
            yield columns, text


def _ods_runs(
    element: Element, styles: dict[str | None, dict[str, str]], settings: dict[str, str]
) -> Iterator[tuple[_Font, str]]:
    settings = settings | styles.get(element.get("style-name"), {})
    position = settings.get("text-position", "0%")
    is_level = re.match(r"[-0.]+%", position)
    script: notation.Script = "level" if is_level else "lowered" if position.startswith(("sub", "-")) else "raised"
    font = _Font(script, settings.get("text-line-through-style", "none") != "none")
    blank = " " * _count(element, "c") if element.tag == "s" else {"tab": "\t", "line-break": "\n"}.get(element.tag)
    yield font, blank or element.text or ""
    for child in element:
        yield from _ods_runs(child, styles, settings)
        yield font, child.tail or ""
