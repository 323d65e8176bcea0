"""The text of an RTF file. striprtf would join exponents to their numbers, and keep deleted text."""

import itertools
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from calve.transforms import notation
from calve.transforms.fonts import signs_of
from calve.transforms.readers.problems import BadRecord, Limits

_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL)
_UNREAD = re.compile(r"stylesheet|info|pict|objdata|sp|shprslt|(head|foot)er[lrf]?|list(override)?table|xe|tc")
_CHARACTERS = {"emdash": "—", "endash": "–", "bullet": "•", "lquote": "‘", "rquote": "’", "ldblquote": "“"}
_CHARACTERS |= {"rdblquote": "”", "emspace": " ", "enspace": " ", "nestcell": " ", "~": "\xa0", "_": "-"}
_CHARACTERS |= {"\\": "\\", "{": "{", "}": "}"}
_BREAKS = ("par", "line", "sect", "page", "shptxt", "\n", "\r")
_HIDING = ("v", "deleted", "strike", "striked")
_SCRIPTS: dict[str, notation.Script] = {"super": "raised", "up": "raised", "sub": "lowered", "dn": "lowered"}
_COLOURS = {"cf": "ink", "highlight": "highlight", "chcbpat": "shading", "cb": "shading", "cbpat": "paper"}
_SHIFTS = {"red": 16, "green": 8, "blue": 0}
_WHITE = 0xFFFFFF
_READ_IF_OPTIONAL = ("footnote", "shpinst", "fldinst")
_FORM_SETTINGS = ("fftype", "ffres", "ffdefres")
_SYMBOL_FIELD = re.compile(r'\s*SYMBOL (\d{1,5})\b(?:.*?\\f "?([^"\\]+))?')
_CODE_PAGES = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258, 177: 1255}
_CODE_PAGES |= {178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250, 77: 10000}

_CELL_END, _ROW_END, _INDENT = "\x01", "\x02", "\x03"
_MARKS = bytes(range(1, 4))
_MOST_EDGES = 128  # Each row repeats them, and no cell spans columns so far to the right.
_NEAR = 40
"""Edges within so many twips are one."""

_Run = tuple[notation.Script, int, bytes | str]
"""The script, the font, and bytes in that font's code page or else text."""
_COLOUR_TABLE: list[_Run] = []
"""Stands for that destination, and stays empty."""


@dataclass(frozen=True)
class _Group:
    runs: list[_Run] | None
    """Where its text goes, if anywhere."""
    font: int = 0
    script: notation.Script = "level"
    colours: dict[str, int] = field(default_factory=dict)
    """Places in the table of colours."""
    is_label: bool = False
    hiding: frozenset[str] = frozenset()
    stand_ins: int = 1
    """Characters that follow a Unicode one, for readers that lack it."""


@dataclass
class _Document:
    body: list[_Run] = field(default_factory=list)
    notes: list[list[_Run]] = field(default_factory=list)
    font_names: list[_Run] = field(default_factory=list)
    usual_font: int = 0
    colours: list[int | None] = field(default_factory=lambda: [None])
    has_backdrop: bool = False
    field_code: list[_Run] = field(default_factory=list)
    form: dict[str, int] = field(default_factory=dict)
    code_page: int = 1252
    code_pages: dict[int, int] = field(default_factory=dict)
    is_in_table: bool = False
    depth: int = 0
    edges: tuple[int, ...] = ()
    """Where each cell of a row ends."""


def rtf_text(data: bytes, limits: Limits) -> str:
    document = _Document()
    groups, at, to_skip, start = [_Group(document.body)], 0, 0, b""
    while token := _TOKEN.search(data, at):
        word, number, code, symbol, brace, plain = token.groups()
        at, group, written = token.end(), groups[-1], b""
        name = (word or symbol or b"").decode("latin-1")
        if brace:
            groups[-1:], to_skip = [group, group] if brace == b"{" else [], 0
            if len(groups) <= 1:
                texts = (_decoded(runs, document) for runs in (document.body, *document.notes))
                return "\n".join(line for text in texts for line in _lines(text) if line)
        elif code or plain:
            found = plain or bytes.fromhex(code.decode())
            written, to_skip = found[to_skip:].translate(None, _MARKS), max(to_skip - len(found), 0)
            if group.runs is _COLOUR_TABLE:
                document.colours += [None] * written.count(b";")
                continue
        elif word == b"bin":
            at += max(int(number or 0), 0)
        elif name in _FORM_SETTINGS:
            document.form[name] = int(number or 0)
        elif start == b"{*" and name not in _READ_IF_OPTIONAL:
            document.has_backdrop |= name == "background"
            groups[-1] = replace(group, runs=None)
        elif group.runs is not None:
            groups[-1], to_skip = _after(name, int(number or 1), group, document), group.stand_ins * (name == "u")
        start = start + symbol if symbol == b"*" else brace or b""  # Elsewhere a star means nothing.
        _write(written, group, document)
    raise BadRecord("damaged_rtf", "it ends before its last bracket")


def _lines(text: str) -> Iterator[str]:
    """A cell that spans columns is only wider, so a table's columns are the edges of all its rows."""
    for is_table, lines in itertools.groupby(text.split("\n"), lambda line: _ROW_END in line):
        if not is_table:
            yield from map(_indented, lines)
            continue
        parted = (line.replace(_INDENT, "").rpartition(_ROW_END) for line in lines)
        rows = [
            (cells.split(_CELL_END), [int(each) for each in re.findall(r"-?\d{1,10}", edges)])
            for cells, _, edges in parted
        ]
        edges = sorted({edge for _, own in rows for edge in own})
        grid = [edge for before, edge in itertools.pairwise([-(2**40), *edges]) if edge - before > _NEAR]
        for cells, own in rows:
            spans = [
                max(end - start, 1) for start, end in itertools.pairwise([0, *(bisect(grid, each) for each in own)])
            ]
            yield from notation.table_rows([map(notation.Cell, cells, [*spans, *[1] * len(cells)])])


def _indented(line: str) -> str:
    """Keeps the indentation of items, code and typed rows, but not that of a paragraph's first line."""
    plain = line.replace(_INDENT, "").replace(_CELL_END, "\t").rstrip()
    if _INDENT in line and plain:
        return "  " * line.count(_INDENT) + plain.lstrip()
    return plain if plain.startswith("  ") or plain.count("\t") > 1 else plain.lstrip()


def _write(text: bytes | str, group: _Group, document: _Document) -> None:
    if not text or group.runs is None or group.runs is _COLOUR_TABLE or group.hiding:
        return
    if text.isspace() or not _blends_in(group, document):
        group.runs.append((group.script, group.font, text))


def _blends_in(group: _Group, document: _Document) -> bool:
    """Whether the text has the colour of what is known to lie behind it."""
    if not group.colours:
        return False
    colours = {use: document.colours[at] for use, at in group.colours.items() if 0 <= at < len(document.colours)}
    grounds = [colours.get(use) for use in ("highlight", "shading", "paper")]
    is_on_paper = not (document.is_in_table or document.has_backdrop)
    ground = next((each for each in grounds if each is not None), _WHITE if is_on_paper else None)
    return ground is not None and colours.get("ink") == ground


def _field_text(document: _Document) -> str:
    """What a field shows though its stored result is empty."""
    code = b"".join(text if isinstance(text, bytes) else b"\\" for _, _, text in document.field_code).decode("latin-1")
    form, document.field_code = document.form, []
    if symbol := _SYMBOL_FIELD.match(code):
        return chr(int(symbol[1])).translate(signs_of((symbol[2] or "").strip()))
    is_ticked = form.get("ffdefres") if form.get("ffres", 25) == 25 else form["ffres"]  # 25 is for its default.
    return notation.tick_box(bool(is_ticked)) if "FORMCHECKBOX" in code else ""


def _after(word: str, number: int, group: _Group, document: _Document) -> _Group:
    level = replace(group, script="level")
    mark = _Group(group.runs, font=-1)
    match word:
        case "u":
            _write(chr(number % 0x10000), group, document)
        case "chftn":  # The mark in the text comes just before its note begins.
            _write(notation.footnote_mark(str(len(document.notes) + (group.runs is document.body))), level, document)
        case "trowd" | "cellx":
            document.edges = (*document.edges, number)[:_MOST_EDGES] if word == "cellx" else ()
        case "cell" | "row":
            end = f"{_ROW_END}{' '.join(map(str, document.edges))}\n"
            _write(_CELL_END if word == "cell" else end, mark, document)
        case "tab":
            _write(
                " " if group.is_label or group.runs is not document.body else "\t", replace(level, font=-1), document
            )
        case "ilvl" if not group.is_label:
            document.depth = number
        case "listtext" | "pntext":
            return replace(group, is_label=True)
        case "intbl" | "pard":
            if group.runs is document.body and not group.is_label:
                document.is_in_table, document.depth = word == "intbl", 0
            return replace(group, colours=group.colours | {"paper": -1}) if word == "pard" and group.colours else group
        case "shp" | "do":  # A drawing may lie behind any text that follows.
            document.has_backdrop = True
        case "colortbl":
            return replace(group, runs=_COLOUR_TABLE)
        case "red" | "green" | "blue" if group.runs is _COLOUR_TABLE:
            document.colours[-1] = (document.colours[-1] or 0) | (number & 0xFF) << _SHIFTS[word]
        case _ if word in _COLOURS:  # For a highlight, 0 is none even in a table that has no automatic colour.
            return replace(group, colours=group.colours | {_COLOURS[word]: number or -1})
        case "fldinst":
            document.field_code, document.form = [], {}
            return _Group(document.field_code, font=-1)
        case "fldrslt" if text := _field_text(document):
            _write(text, replace(group, font=-1), document)
            return replace(group, runs=None)
        case "ansicpg" | "mac":
            document.code_page = number if word == "ansicpg" else 10000
        case "fcharset" if number in _CODE_PAGES:
            document.code_pages[group.font] = _CODE_PAGES[number]
        case "footnote":
            document.notes.append([])
            return replace(level, runs=document.notes[-1])
        case "fonttbl":
            return replace(group, runs=document.font_names)
        case "f" | "deff":
            document.usual_font = number if word == "deff" else document.usual_font
            return replace(group, font=number)
        case "uc":
            return replace(group, stand_ins=number)
        case "plain":
            paper = {use: at for use, at in group.colours.items() if use == "paper"}
            return replace(level, font=document.usual_font, hiding=frozenset(), colours=paper)
        case _ if word in _SCRIPTS or word == "nosupersub":
            return replace(group, script=_SCRIPTS.get(word, "level") if number else "level")
        case _ if word in _HIDING:
            return replace(group, hiding=group.hiding | {word} if number else group.hiding - {word})
        case _ if _UNREAD.fullmatch(word):
            return replace(group, runs=None)
        case _ if word in _BREAKS and group.runs is not document.body:
            _write("\n", level, document)
        case _ if word in _BREAKS:
            _write(" " if document.is_in_table else _INDENT * min(document.depth, 8) + "\n", level, document)
        case _:
            _write(_CHARACTERS.get(word, ""), group, document)
    return group


def _decoded(runs: list[_Run], document: _Document) -> str:
    names: dict[int, str] = {}
    for _, font, name in document.font_names:
        names[font] = names.get(font, "") + (name.decode("latin-1") if isinstance(name, bytes) else name)
    written: list[tuple[notation.Script, str]] = []
    for script, alike in itertools.groupby(runs, lambda run: run[0]):
        text = ""
        for (font, is_coded), same in itertools.groupby(alike, lambda run: (run[1], isinstance(run[2], bytes))):
            pieces, signs = [run[2] for run in same], signs_of(names.get(font, "").partition(";")[0].strip())
            if not is_coded:
                text += "".join(map(str, pieces)).translate(signs)
                continue
            coded, page = b"".join(pieces), document.code_pages.get(font, document.code_page)  # type: ignore[arg-type]
            codec = "mac_roman" if page == 10000 else f"cp{page}"
            if signs:  # OpenSymbol has its own signs only among Unicode's private ones.
                codec = "latin-1" if ord("a") in signs else "cp1252"
            try:
                text += coded.decode(codec, "replace").translate(signs)
            except LookupError:
                raise BadRecord("damaged_rtf", f"its code page {page} is unknown") from None
        written.append((script, text))
    # A character beyond 16 bits comes as two halves.
    return notation.from_runs(written).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
