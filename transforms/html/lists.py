"""The labels that a browser puts before the items of lists."""

import re
from collections.abc import Iterator

import numpy as np

from calve.transforms import notation
from calve.transforms.html.parsing import tag_of
from calve.transforms.html.tree import holding, means
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import HEADING, HIDDEN, ITEM, LIST, POST, PRE, SETTINGS
from calve.transforms.kernels.jit import Array

_STYLE = re.compile(r"list-style(?:-type)?:\s*([\w-]+)", re.IGNORECASE)
_STYLES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "decimal": "1"}
_STYLES |= {"lower-roman": "i", "upper-roman": "I", "none": ""}
_OWN_LABEL = re.compile(r"\s*(?:\(\w{1,5}\)|(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)]\s|\d+(?:\.\d+)+\.?\s+[A-Z(]|[§•])")


def item_labels(page: Outline, chosen: Array) -> dict[int, tuple[str, int]]:
    """For the first line of each item, its label and how many items it is in."""
    items = np.flatnonzero(means(page, ITEM) & means(page, LIST)[page.parent] & (page.inherited & PRE == 0))
    items = items[holding(page, page.parent[items], chosen)]
    items = items[~means(page, HIDDEN)[items] | holding(page, items, chosen)]
    items = items[np.argsort(page.parent[items], kind="stable")]
    lists = np.split(items, np.flatnonzero(np.diff(page.parent[items])) + 1) if len(items) else []
    labels: dict[int, tuple[str, int]] = {}
    around: list[int] = []
    for item, label in sorted(pair for siblings in lists for pair in _labels(page, siblings.tolist())):
        line = int(page.first_line[item])
        if line == page.end_line[item] or not chosen[line] or _is_layout(page, item, label):
            continue
        while around and item >= around[-1]:
            around.pop()
        outer, depth = labels.get(line, (notation.BULLET, len(around)))
        labels[line] = (label if outer == notation.BULLET else f"{outer} {label}", depth)
        around.append(int(page.end[item]))
    return labels


def labelled(text: str, label: str, depth: int) -> str:
    return text if _OWN_LABEL.match(text) or not text else notation.list_item(text, label, depth)


def _is_layout(page: Outline, item: int, label: str) -> bool:
    """Whether it is a post or a card, which pages set in lists and style without labels."""
    if page.meaning[item] & POST and page.end_line[item] - page.first_line[item] > 2:
        return True
    return label == notation.BULLET and bool(page.inherited[page.owner[page.first_line[item]]] & HEADING)


def _labels(page: Outline, items: list[int]) -> Iterator[tuple[int, str]]:
    name, attributes = tag_of(page, int(page.parent[items[0]]))
    style = {b"ol": attributes.get("type", "1"), b"ul": notation.BULLET}.get(name, "")
    if styled := _STYLE.search(attributes.get("style", "")):
        style = _STYLES.get(styled[1].lower(), style)
    step = -1 if "reversed" in attributes else 1
    number = _integer(attributes.get("start", ""), len(items) if step < 0 else 1)
    for item in items if style else ():
        if page.meaning[item] & SETTINGS:
            number = _integer(tag_of(page, item)[1].get("value", ""), number)
        yield item, style if style == notation.BULLET else f"{notation.numeral(number, style)}."
        number += step


def _integer(text: str, default: int) -> int:
    return int(text) if re.fullmatch(r"\s*-?[0-9]{1,9}\s*", text) else default
