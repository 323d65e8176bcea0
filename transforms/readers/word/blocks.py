"""Writes paragraphs, lists, code and tables as text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from calve.transforms import notation
from calve.transforms.fonts import is_typewritten
from calve.transforms.readers.word.styles import Role

Runs = list[tuple[Role, list[str]]]
"""A paragraph's text, in stretches of one role."""

_WRITERS: dict[Role, Callable[[str], str]] = {
    "plain": notation.with_tick_boxes,
    "raised": notation.superscript,
    "lowered": notation.subscript,
    "mark": notation.footnote_mark,
    "code": lambda text: notation.with_tick_boxes(notation.inline_code(text)),
    "written": str,
}
_LONGEST_LINE = 200  # A paragraph that Word has to wrap several times is no line of code.


class Block(NamedTuple):
    kind: Literal["text", "item", "row", "code", "fixed width", "blank"]
    """`code` is so by its style, and `fixed width` may be, unless the whole document is in such a font."""
    text: str


def paragraph(runs: Runs, label: str, depth: int, *, is_code: bool) -> Block:
    """`is_code` is what the paragraph's style says."""
    stretches = [(role, "".join(texts)) for role, texts in runs]
    roles = {role for role, text in stretches if text.strip()}
    if roles == {"code"} and (is_code or not label):
        text = "".join(text for _, text in stretches).replace("\xa0", " ").rstrip()
        if is_code or max(map(len, text.split("\n"))) <= _LONGEST_LINE:
            return Block("code" if is_code else "fixed width", text)
    if roles == {"code"}:
        stretches = [("plain", text) for _, text in stretches]
    text = notation.with_fractions("".join(_WRITERS[role](text) for role, text in stretches)).rstrip().lstrip("\n")
    return Block("item", notation.list_item(text, label, depth)) if label and text else Block("text", text)


def cell_text(blocks: Iterable[Block]) -> str:
    return " ".join(_WRITERS["code"](text) if kind in ("code", "fixed width") else text for kind, text in blocks)


def document_text(blocks: Sequence[Block]) -> str:
    fixed = sum(len(block.text) for block in blocks if block.kind == "fixed width")
    typed = is_typewritten(fixed, sum(len(block.text) for block in blocks))
    return "\n\n".join(filter(None, _paragraphs(blocks, "text" if typed else "code")))


def _paragraphs(blocks: Sequence[Block], fixed_width: str) -> Iterator[str]:
    kind = "text"

    def kind_of(block: Block) -> str:
        nonlocal kind
        if block.kind != "blank":  # An empty paragraph belongs to what it follows.
            kind = fixed_width if block.kind == "fixed width" else block.kind
        return kind

    for shared, group in groupby(blocks, kind_of):
        texts = (block.text for block in group)
        if shared == "code":
            yield notation.code_block("\n".join(texts))
        elif shared in ("item", "row"):
            yield "\n".join(filter(None, texts))
        else:
            yield from map(notation.with_tick_boxes, texts)
