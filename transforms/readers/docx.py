"""The text of a Word document, read as a stream with the standard library."""

import io
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from calve.transforms.readers.problems import BadRecord, Limits

_Event = tuple[str, str, str, dict[str, str]]
"""'start', 'end' or 'text'; the element's name, or the text; its parent's name; its attributes."""

_OLE = b"\xd0\xcf\x11\xe0"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, expat.ExpatError),
    *(EOFError, LookupError, NotImplementedError, OSError, OverflowError, ValueError),
)
# Deleted text, the second copy of a drawing, former formatting, and the readings above ruby text.
_SKIPPED = {"del", "moveFrom", "Fallback", "pPrChange", "rPrChange", "rt"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_ROMAN = list(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)


def docx_text(data: bytes, limits: Limits) -> str:
    """Paragraphs with a blank line between them, table rows as lines of tab-separated cells, and then the notes."""
    if data.startswith(_OLE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise BadRecord("encrypted_docx", "the document needs a password")
        raise BadRecord("damaged_docx", "this is the older .doc format; save it as .docx")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            package = _Package(archive, limits, limits.record_bytes)
            main = _related(package, "").get("officeDocument", "word/document.xml")
            parts = _related(package, main)
            lists = _read_lists(package, parts.get("numbering"), parts.get("styles"))
            names = [main, *(parts[kind] for kind in ("footnotes", "endnotes") if kind in parts)]
            text = "\n\n".join(block for name in names for block in _blocks(package, name, lists))
    except _DAMAGE as error:
        raise BadRecord("damaged_docx", ascii(error)[:200]) from None
    if not text and "image" in parts:
        raise BadRecord("image_only_docx", "the document has pictures and no text; a scan needs OCR first")
    return text


@dataclass
class _Package:
    archive: zipfile.ZipFile
    limits: Limits
    bytes_left: int

    def spend(self, size: int) -> None:
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise BadRecord("record_too_large", f"the document unpacks to more than {self.limits.record_bytes:,} bytes")

    def events(self, name: str) -> Iterator[_Event]:
        member = self.archive.getinfo(name)
        if member.flag_bits & 1:
            raise BadRecord("encrypted_docx", "the document needs a password")
        # Word writes no other method, and zipfile cannot unpack the others a piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadRecord("damaged_docx", "a part is compressed in a way that Word does not use")
        self.spend(member.file_size)  # zipfile stops at this size, even if it is a lie.
        events: list[_Event] = []
        path = [""]

        def start(tag: str, attributes: dict[str, str]) -> None:
            if len(path) > self.limits.nesting:
                raise BadRecord("nested_too_deeply", f"the XML is more than {self.limits.nesting} levels deep")
            local = tag.rpartition(":")[2]
            events.append(("start", local, path[-1], {key.rpartition(":")[2]: v for key, v in attributes.items()}))
            path.append(local)

        def refuse(*_: object) -> None:
            raise BadRecord("damaged_docx", "the XML has a DTD")

        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = refuse
        parser.StartElementHandler = start
        parser.EndElementHandler = lambda _: events.append(("end", path.pop(), path[-1], {}))
        parser.CharacterDataHandler = lambda text: events.append(("text", text, path[-1], {}))
        with self.archive.open(member) as stream:
            while True:
                piece = stream.read(1 << 20)
                parser.Parse(piece, not piece)
                yield from events
                events.clear()
                if not piece:
                    return


def _related(package: _Package, part: str) -> dict[str, str]:
    """The parts that this one points to, by kind."""
    folder, name = posixpath.split(part)
    index, present = posixpath.join(folder, "_rels", f"{name}.rels"), set(package.archive.namelist())
    found = {}
    for _, _, _, attributes in package.events(index) if index in present else ():
        target = posixpath.normpath(posixpath.join(folder, attributes.get("Target", ""))).lstrip("/")
        if target in present:
            found[attributes.get("Type", "").rpartition("/")[2]] = target
    return found


_Settings = dict[str, str]


@dataclass
class _Lists:
    """Automatic numbering. A list is an instance of a definition, whose levels it may override."""

    definition_of: dict[str, str] = field(default_factory=dict)
    levels: dict[tuple[str, str, int], _Settings] = field(default_factory=dict)
    styles: dict[str, _Settings] = field(default_factory=dict)
    counters: defaultdict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    begun: set[tuple[str, int]] = field(default_factory=set)


def _integer(text: str | None, default: int = 0) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else default


def _read_lists(package: _Package, numbering: str | None, styles: str | None) -> _Lists:
    lists = _Lists()
    if not numbering:
        return lists
    owner = ("", "")
    settings: _Settings = {}
    for kind, name, parent, attributes in package.events(numbering):
        if kind != "start":
            continue
        if name in ("abstractNum", "num"):
            owner = (name, attributes.get(f"{name}Id", ""))
        elif name == "abstractNumId":
            lists.definition_of[owner[1]] = attributes.get("val", "")
        elif name in ("lvl", "lvlOverride"):
            settings = lists.levels.setdefault((*owner, _integer(attributes.get("ilvl"))), {})
        elif parent in ("lvl", "lvlOverride") and name in ("start", "startOverride", "numFmt", "lvlText", "isLgl"):
            settings[name] = attributes.get("val", "")[:100]
    for kind, name, _, attributes in package.events(styles) if styles else ():
        if kind == "start" and name == "style":
            settings = lists.styles.setdefault(attributes.get("styleId", ""), {})
        elif kind == "start" and name in ("basedOn", "numId", "ilvl"):
            settings[name] = attributes.get("val", "")
    return lists


def _label(lists: _Lists, paragraph: _Settings) -> str:
    """Counts the paragraph in its list, and gives the number or bullet that Word would show."""
    style = paragraph.get("pStyle")
    for _ in range(10):  # Styles can be based on each other in a circle.
        if style not in lists.styles:
            break
        paragraph = lists.styles[style] | paragraph
        style = lists.styles[style].get("basedOn")
    number, depth = paragraph.get("numId", ""), min(_integer(paragraph.get("ilvl")), 8)
    if (definition := lists.definition_of.get(number)) is None:
        return ""

    def level(at: int) -> _Settings:
        return lists.levels.get(("abstractNum", definition, at), {}) | lists.levels.get(("num", number, at), {})

    def first(at: int) -> int:
        return _integer(level(at).get("startOverride", level(at).get("start")))

    own, counters = level(depth), lists.counters[definition]
    if "startOverride" in own and (number, depth) not in lists.begun:
        counters.pop(depth, None)
    lists.begun.add((number, depth))
    for outer in range(depth):
        counters.setdefault(outer, first(outer))
    counters[depth] = counters[depth] + 1 if depth in counters else first(depth)
    for inner in range(depth + 1, 9):
        counters.pop(inner, None)
    if own.get("numFmt") == "bullet":
        return "•"

    def shown(match: re.Match[str]) -> str:
        at = int(match[1]) - 1
        return _numeral(counters.get(at, 0), "decimal" if "isLgl" in own else level(at).get("numFmt", "decimal"))

    return re.sub(r"%([1-9])", shown, own.get("lvlText", "")).strip()


def _numeral(value: int, style: str) -> str:
    if style == "none":
        return ""
    if style.endswith("Letter") and 0 < value < 780:
        numeral = chr(ord("a") + (value - 1) % 26) * ((value - 1) // 26 + 1)
    elif style.endswith("Roman") and 0 < value < 4000:
        numeral = ""
        for worth, letters in _ROMAN:
            times, value = divmod(value, worth)
            numeral += letters * times
    else:
        numeral = f"{value:02}" if style == "decimalZero" else str(value)
    return numeral.upper() if style.startswith("upper") else numeral


@dataclass
class _Open:
    """A paragraph, cell, row or table that has begun, or the part itself."""

    name: str
    pieces: list[str] = field(default_factory=list)
    settings: _Settings = field(default_factory=dict)
    boxes: list[str] = field(default_factory=list)
    fields: list[bool] = field(default_factory=list)
    """For each open field, whether its code is still going on. Its result follows the code."""


def _blocks(package: _Package, part: str, lists: _Lists) -> list[str]:
    stack = [_Open("")]
    skipping, hidden = 0, False
    for kind, name, parent, attributes in package.events(part):
        inner = stack[-1]
        shown = inner.name == "p" and not hidden and not (inner.fields and inner.fields[-1])
        if kind == "text":
            if parent == "t" and shown and not skipping:
                inner.pieces.append(name)
        elif skipping:
            skipping += 1 if kind == "start" else -1
        elif kind == "end":
            if name in ("p", "tc", "tr", "tbl"):
                _close(stack.pop(), stack[-1], package, lists)
            elif name == "r":
                hidden = False
        elif not parent and name not in ("document", "footnotes", "endnotes"):
            raise BadRecord("damaged_docx", "this is not a Word document")
        elif name in _SKIPPED:
            skipping = 1
            if name in ("del", "moveFrom") and parent in ("rPr", "trPr"):
                inner.settings["numId"] = ""  # A deleted paragraph takes no number.
        elif name in ("p", "tc", "tr", "tbl"):
            stack.append(_Open(name))
        elif name in ("pStyle", "numId", "ilvl"):
            inner.settings[name] = attributes.get("val", "")
        elif name == "r":
            hidden = False
        elif name == "vanish":
            hidden = attributes.get("val") not in ("0", "false", "off")
        elif name == "fldChar":
            _step_field(inner.fields, attributes.get("fldCharType"))
        elif name in _CHARACTERS and parent == "r" and shown:
            inner.pieces.append(_CHARACTERS[name])
    return stack[0].pieces


def _step_field(fields: list[bool], step: str | None) -> None:
    if step == "begin":
        fields.append(True)
    elif fields and step == "separate":
        fields[-1] = len(fields) > 1 and fields[-2]  # A field's result can be part of an outer field's code.
    elif fields:
        fields.pop()


def _close(done: _Open, outer: _Open, package: _Package, lists: _Lists) -> None:
    if done.name == "p":
        text, label = "".join(done.pieces).rstrip().lstrip("\n"), _label(lists, done.settings)
        package.spend(len(label.encode()))
        blocks = [f"{label} {text}" if label and text else text, *done.boxes]
    elif done.name == "tc":
        outer.pieces.append(" ".join(done.pieces).replace("\n", " ").replace("\t", " "))
        return
    else:
        blocks = [("\t" if done.name == "tr" else "\n").join(done.pieces).rstrip()]
    # A text box follows the paragraph that it is anchored in, so as not to cut a sentence.
    (outer.boxes if outer.name == "p" else outer.pieces).extend(filter(None, blocks))
