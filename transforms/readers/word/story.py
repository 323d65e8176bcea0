"""Follows the XML of a story, which is Word's name for the body or for its notes, and gathers what is shown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from calve.transforms import notation
from calve.transforms.fonts import signs_of
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.word import blocks
from calve.transforms.readers.word.blocks import Block, Runs
from calve.transforms.readers.word.equations import equation_tex, symbol
from calve.transforms.readers.word.fields import FORM_SETTINGS, Field
from calve.transforms.readers.word.numbering import Lists, next_label, numeral
from calve.transforms.readers.word.package import Event, Settings, UnpackBudget, integer, is_on
from calve.transforms.readers.word.styles import Role, Styles, is_shown, note_setting, role_of

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = ("footnote", "endnote")
_CONTAINERS = {"p", "tc", "tr", "tbl", "txbxContent", *_NOTES}
_CELL_SETTINGS = {"gridSpan", "gridBefore", "vMerge", "hMerge"}
_EMPTY_CELL = notation.Cell("")
_BLANK, _TABLE_END = Block("blank", ""), Block("text", "")
_MOST_OPEN_FIELDS = 20  # Word's own limit.


@dataclass
class Document:
    """What its stories share."""

    styles: Styles
    lists: Lists
    note_settings: dict[str, Settings]
    allowance: UnpackBudget
    inserted: Callable[[str], str]
    """The text of the file that an `altChunk` points to."""
    marks: dict[str, dict[str, str]] = field(default_factory=lambda: {kind: {} for kind in _NOTES})
    """The labels of the notes that the shown text refers to, by id."""
    has_backdrop: bool = False
    """Whether a colour or a picture may lie behind the text."""


@dataclass(slots=True)
class _Open:
    """A paragraph, cell, row, table, text box or note that has begun, or the story itself."""

    name: str
    settings: Settings = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    cells: list[notation.Cell] = field(default_factory=list)
    runs: Runs = field(default_factory=list)
    """For all but a paragraph, those of a paragraph whose end was deleted, so that the next one continues it."""
    run: Settings = field(default_factory=dict)
    fields: list[Field] = field(default_factory=list)


class Story:
    def __init__(self, document: Document, events: Iterator[Event]) -> None:
        self._document, self._events = document, events
        self._stack = [_Open("")]
        self._prompts: list[bool] = []
        """For each open content control, whether it shows its prompt because nobody has filled it in."""

    def read(self) -> list[Block]:
        for kind, name, parent, attributes in self._events:
            inner = self._stack[-1]
            if kind == "start":
                self._start(inner, name, parent, attributes)
            elif kind == "end":
                self._end(inner, name, parent)
            elif parent == "t":
                self._add(inner, name)
            elif parent == "instrText" and inner.fields:
                inner.fields[-1].add_code(name)
        return self._finished(self._stack[0])

    def _start(self, inner: _Open, name: str, parent: str, attributes: Settings) -> None:
        if not parent and name not in ("document", "footnotes", "endnotes"):
            raise BadRecord("damaged_docx", "this is not a Word document")
        if name in _CONTAINERS:  # Wherever it stands, since its end closes one.
            self._stack.append(_Open(name, {"id": attributes.get("id", "")} if name in _NOTES else {}))
            if name == "p":
                self._stack[-1].runs, inner.runs = inner.runs, []
        elif name == "sdt":
            self._prompts.append(any(self._prompts[-1:]))
        elif parent == "rPr":
            note_setting(inner.run, name, attributes)
            if name in ("del", "moveFrom"):
                inner.run["vanish"] = ""
        elif name == "r":
            inner.run = {}
        elif parent in ("pPr", "numPr"):
            note_setting(inner.settings, name, attributes)
        elif name in _CELL_SETTINGS or (name, parent) in (("del", "trPr"), ("hidden", "trPr"), ("cellDel", "tcPr")):
            inner.settings[name] = attributes.get("val", "")
        elif name in ("showingPlcHdr", "checkbox") and self._prompts:
            self._prompts[-1] = name == "showingPlcHdr" and is_on(attributes.get("val", ""))
        elif name == "background" or is_on(attributes.get("behindDoc")) or "z-index:-" in attributes.get("style", ""):
            self._document.has_backdrop = True
        elif name == "oMath":
            inner.run = {}
            tex = notation.formula(equation_tex(self._events), display=parent == "oMathPara")
            self._add(inner, f"\n{tex}" if tex and parent == "oMathPara" and inner.runs else tex, "written")
        elif name == "altChunk":
            inner.blocks.append(Block("text", self._document.inserted(attributes.get("id", ""))))
        elif name in ("fldChar", "fldSimple"):
            self._step_field(inner, attributes.get("fldCharType", "simple"), attributes.get("instr", ""))
        elif parent in FORM_SETTINGS and inner.fields:
            inner.fields[-1].add_setting(name, parent, attributes)
        elif parent == "r":
            self._sign(inner, name, attributes)

    def _sign(self, inner: _Open, name: str, attributes: Settings) -> None:
        if name in _CHARACTERS:
            self._add(inner, _CHARACTERS[name], is_decoded=True)
        elif name == "sym":
            self._add(inner, symbol(attributes), is_decoded=True)
        elif (kind := name.removesuffix("Reference")) in _NOTES and self._shown_run(inner) is not None:
            marks, settings = self._document.marks[kind], self._document.note_settings[kind]
            if is_on(attributes.get("customMarkFollows")):
                marks[attributes.get("id", "")], inner.run["purpose"] = "", "mark"
                return
            number = integer(settings["numStart"], 1)
            settings["numStart"] = str(number + 1)
            label = marks[attributes.get("id", "")] = notation.footnote_mark(numeral(number, settings["numFmt"]))
            self._add(inner, label, "written")

    def _step_field(self, inner: _Open, step: str, code: str) -> None:
        fields = inner.fields
        if step in ("begin", "simple") and len(fields) < _MOST_OPEN_FIELDS:
            fields.append(Field(in_code=step == "begin"))
            fields[-1].add_code(code)
        elif fields and step == "separate":
            fields[-1].in_code = False
        elif fields and step == "end" and not (done := fields.pop()).has_result:
            self._add(inner, done.computed(inner.runs[-1][1][-1] if inner.runs else ""), is_decoded=True)

    def _end(self, inner: _Open, name: str, parent: str) -> None:
        if name in _CONTAINERS:
            self._stack.pop()
            self._close(inner, self._stack[-1])
        elif name == "rPr" and parent == "pPr":  # The formatting of the paragraph's end.
            inner.settings["runsOn"] = inner.run.get("vanish", "off")
            inner.run = {}
        elif name == "fldSimple":
            self._step_field(inner, "end", "")
        elif name == "sdt":
            self._prompts.pop()

    def _styled(self, paragraph: _Open) -> Settings:
        styles = self._document.styles
        usual = styles[""] if "pStyle" not in paragraph.settings else {"font": styles[""].get("font", "")}
        return usual | styles.get(paragraph.settings.get("pStyle", ""), {}) | paragraph.settings

    def _shown_run(self, paragraph: _Open) -> Settings | None:
        """The formatting of the open run, unless Word does not show its text."""
        if paragraph.name != "p" or any(self._prompts[-1:]) or any(each.in_code for each in paragraph.fields):
            return None
        own, inherited = paragraph.run, self._styled(paragraph)
        run = inherited | (self._document.styles.get(own["rStyle"], {}) if own.get("rStyle") else {}) | own
        if run.get("fill") == "auto":
            run["fill"] = inherited.get("fill", "auto")
        on_paper = len(self._stack) == 2 and not self._document.has_backdrop and "framePr" not in run
        return run if is_shown(run, on_paper=on_paper) else None

    def _add(self, paragraph: _Open, text: str, role: Role | None = None, *, is_decoded: bool = False) -> None:
        if not text or (run := self._shown_run(paragraph)) is None:
            return
        if not role and not is_decoded and (signs := signs_of(run.get("font", ""))):
            text = text.translate(signs)
        role = role or role_of(run, text)
        if paragraph.fields:
            paragraph.fields[-1].has_result = True
        if paragraph.runs and paragraph.runs[-1][0] == role:
            paragraph.runs[-1][1].append(text)
        else:
            paragraph.runs.append((role, [text]))

    def _close(self, done: _Open, outer: _Open) -> None:
        if done.name == "p":
            if is_on(done.settings.get("runsOn")):
                outer.runs = done.runs
            else:
                block = self._paragraph(done)
                outer.blocks.append(block if block.text else _BLANK)
            # A text box follows the paragraph that it is anchored in, so as not to cut a sentence.
            outer.blocks += done.blocks
        elif done.name == "tc":
            is_covered = any(done.settings.get(way, "restart") != "restart" for way in ("vMerge", "hMerge"))
            content = [] if is_covered or "cellDel" in done.settings else self._finished(done)
            text, columns = blocks.cell_text(content), integer(done.settings.get("gridSpan"), 1)
            outer.blocks = [] if outer.cells else content
            outer.cells.append(notation.Cell(text, columns) if text or columns > 1 else _EMPTY_CELL)
        elif done.name == "tr":
            if "del" not in done.settings and not is_on(done.settings.get("hidden")):
                outer.blocks += self._row(done)
        elif done.name not in _NOTES:
            outer.blocks += [*self._finished(done), _TABLE_END]
        elif (label := self._document.marks[done.name].get(done.settings["id"])) is not None:
            first, *rest = self._finished(done) or [Block("text", "")]
            outer.blocks += [Block("text", f"{label} {first.text.lstrip()}".strip()), *rest]

    def _row(self, row: _Open) -> list[Block]:
        late = integer(row.settings.get("gridBefore"))
        if late <= 0 and len(row.cells) == 1 and [block.kind for block in row.blocks if block.text] != ["text"]:
            return row.blocks  # A frame around a passage.
        (line,) = notation.table_rows([[notation.Cell("", late)] * (late > 0) + row.cells])
        self._document.allowance.spend(line.count("\t"))
        return [Block("row", line)] if line else []

    def _paragraph(self, done: _Open) -> Block:
        style = self._styled(done)
        label, depth = next_label(self._document.lists, style)
        self._document.allowance.spend(len(label.encode()))
        is_heading = integer(style.get("outlineLvl"), 9) < 9
        block = blocks.paragraph(done.runs, label, 0 if is_heading else depth, is_code=style.get("purpose") == "code")
        return Block("text", block.text) if is_heading else block

    def _finished(self, container: _Open) -> list[Block]:
        return container.blocks + ([self._paragraph(_Open("p", runs=container.runs))] if container.runs else [])
