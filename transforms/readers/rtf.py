"""The text of an RTF file. striprtf would join exponents to their numbers, and keep deleted text."""

import itertools
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from calve.transforms import notation
from calve.transforms.readers.fonts import signs_of
from calve.transforms.readers.problems import BadRecord, Limits

_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL)
_UNREAD = re.compile(
    r"colortbl|stylesheet|info|pict|objdata|fldinst|sp|shprslt|(head|foot)er[lrf]?|list(override)?table|xe|tc"
)
_CHARACTERS = {"emdash": "—", "endash": "–", "bullet": "•", "lquote": "‘", "rquote": "’", "ldblquote": "“"}
_CHARACTERS |= {"rdblquote": "”", "emspace": " ", "enspace": " ", "nestcell": " ", "~": "\xa0", "_": "-"}
_CHARACTERS |= {"\\": "\\", "{": "{", "}": "}"}
_BREAKS = ("par", "line", "sect", "page", "shptxt", "\n", "\r")
_HIDING = ("v", "deleted", "strike", "striked")
_SCRIPTS = {"super": notation.superscript, "up": notation.superscript, "sub": notation.subscript}
_SCRIPTS["dn"] = notation.subscript
_CODE_PAGES = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258, 177: 1255}
_CODE_PAGES |= {178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}

_ROW_END = "\x1e"
_NEAR = 40
"""Edges within so many twips are one."""

_Run = tuple[str, int, bytes | str]
"""The script, the font, and bytes in that font's code page or else text."""


@dataclass(frozen=True)
class _Group:
    runs: list[_Run] | None
    """Where its text goes, if anywhere."""
    font: int = 0
    script: str = ""
    hiding: frozenset[str] = frozenset()
    stand_ins: int = 1
    """Characters that follow a Unicode one, for readers that lack it."""


@dataclass
class _Document:
    body: list[_Run] = field(default_factory=list)
    notes: list[list[_Run]] = field(default_factory=list)
    font_names: list[_Run] = field(default_factory=list)
    code_page: int = 1252
    code_pages: dict[int, int] = field(default_factory=dict)
    is_in_table: bool = False
    edges: tuple[int, ...] = ()
    """Where each cell of a row ends."""


def rtf_text(data: bytes, limits: Limits) -> str:
    document = _Document()
    groups, at, to_skip, is_optional = [_Group(document.body)], 0, 0, False
    while token := _TOKEN.search(data, at):
        word, number, code, symbol, brace, plain = token.groups()
        at, group, written = token.end(), groups[-1], b""
        if brace:
            groups[-1:], to_skip = [group, group] if brace == b"{" else [], 0
            if len(groups) == 1:
                texts = (_decoded(runs, document) for runs in (document.body, *document.notes))
                return "\n".join(line for text in texts for line in _lines(text) if line)
        elif code or plain:
            found = plain or bytes.fromhex(code.decode())
            written, to_skip = found[to_skip:], max(to_skip - len(found), 0)
        elif word == b"bin":
            at += max(int(number or 0), 0)
        elif is_optional and word not in (b"footnote", b"shpinst"):
            groups[-1] = replace(group, runs=None)
        elif group.runs is not None:
            name = (word or symbol).decode("latin-1")
            groups[-1], to_skip = _after(name, int(number or 1), group, document), group.stand_ins * (name == "u")
        is_optional = symbol == b"*"
        _write(written, group)
    raise BadRecord("damaged_rtf", "it ends before its last bracket")


def _lines(text: str) -> Iterator[str]:
    """A cell that spans columns is only wider, so a table's columns are the edges of all its rows."""
    for is_table, lines in itertools.groupby(text.split("\n"), lambda line: _ROW_END in line):
        if not is_table:
            yield from map(str.strip, lines)
            continue
        parted = (line.rpartition(_ROW_END) for line in lines)
        rows = [
            (cells.split("\t"), [int(each) for each in re.findall(r"-?\d{1,10}", edges)]) for cells, _, edges in parted
        ]
        edges = sorted({edge for _, own in rows for edge in own})
        grid = [edge for before, edge in itertools.pairwise([-(2**40), *edges]) if edge - before > _NEAR]
        for cells, own in rows:
            spans = [
                max(end - start, 1) for start, end in itertools.pairwise([0, *(bisect(grid, each) for each in own)])
            ]
            yield from notation.table_rows([map(notation.Cell, cells, [*spans, *[1] * len(cells)])])


def _write(text: bytes | str, group: _Group) -> None:
    if text and group.runs is not None and not group.hiding:
        group.runs.append((group.script, group.font, text))


def _after(word: str, number: int, group: _Group, document: _Document) -> _Group:
    level = replace(group, script="")
    match word:
        case "u":
            _write(chr(number % 0x10000), group)
        case "chftn":  # The mark in the text comes just before its note begins.
            _write(notation.footnote_mark(str(len(document.notes) + (group.runs is document.body))), level)
        case "trowd" | "cellx":
            document.edges = (*document.edges, number) if word == "cellx" else ()
        case "cell" | "row":
            end = f"{_ROW_END}{' '.join(map(str, document.edges))}\n"
            _write("\t" if word == "cell" else end, replace(level, font=-1, hiding=frozenset()))
        case "tab":
            _write(" ", level)
        case "intbl" | "pard" if group.runs is document.body:
            document.is_in_table = word == "intbl"
        case "ansicpg":
            document.code_page = number
        case "fcharset" if number in _CODE_PAGES:
            document.code_pages[group.font] = _CODE_PAGES[number]
        case "footnote":
            document.notes.append([])
            return replace(level, runs=document.notes[-1])
        case "fonttbl":
            return replace(group, runs=document.font_names)
        case "f" | "deff":
            return replace(group, font=number)
        case "uc":
            return replace(group, stand_ins=number)
        case "plain":
            return replace(level, hiding=frozenset())
        case _ if word in _SCRIPTS or word == "nosupersub":
            return replace(group, script=word if number and word in _SCRIPTS else "")
        case _ if word in _HIDING:
            return replace(group, hiding=group.hiding | {word} if number else group.hiding - {word})
        case _ if _UNREAD.fullmatch(word):
            return replace(group, runs=None)
        case _ if word in _BREAKS:
            _write(" " if document.is_in_table and group.runs is document.body else "\n", level)
        case _:
            _write(_CHARACTERS.get(word, ""), group)
    return group


def _decoded(runs: list[_Run], document: _Document) -> str:
    names: dict[int, str] = {}
    for _, font, name in document.font_names:
        names[font] = names.get(font, "") + (name.decode("latin-1") if isinstance(name, bytes) else name)
    written = []
    for script, alike in itertools.groupby(runs, lambda run: run[0]):
        text = ""
        for (font, is_coded), same in itertools.groupby(alike, lambda run: (run[1], isinstance(run[2], bytes))):
            pieces, signs = [run[2] for run in same], signs_of(names.get(font, "").partition(";")[0].strip())
            if not is_coded:
                text += "".join(map(str, pieces)).translate(signs)
                continue
            coded, page = b"".join(pieces), document.code_pages.get(font, document.code_page)  # type: ignore[arg-type]
            try:
                text += coded.decode("latin-1").translate(signs) if signs else coded.decode(f"cp{page}", "replace")
            except LookupError:
                raise BadRecord("damaged_rtf", f"its code page {page} is unknown") from None
        written.append(_SCRIPTS[script](text) if script else text)
    # A character beyond 16 bits comes as two halves.
    return notation.with_fractions("".join(written).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
