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
    if not len(items):
        return {}
    items = items[~means(page, HIDDEN)[items] | holding(page, items, chosen)]
    items = items[np.argsort(page.parent[items], kind="stable")]
    lists = np.split(items, np.flatnonzero(np.diff(page.parent[items])) + 1)
    labels: dict[int, tuple[str, int]] = {}
    around: list[int] = []
    label_of = dict(pair for siblings in lists for pair in _labels(page, siblings.tolist()))
    items = np.sort(items[page.end_line[items] > page.first_line[items]])
    lines = page.first_line[items]
    # Pages set posts and cards in lists too, and style them without labels.
    is_post = (page.meaning[items] & POST != 0) & (page.end_line[items] - lines > 2)
    shown = chosen[lines] & ~is_post
    columns = (items, lines, page.end[items], page.inherited[page.owner[lines]] & HEADING)
    for item, line, end, is_heading in zip(*(column[shown].tolist() for column in columns), strict=True):
        label = label_of.get(item)
        if not label or (is_heading and label == notation.BULLET):
            continue
        while around and item >= around[-1]:
            around.pop()
        outer, depth = labels.get(line, (notation.BULLET, len(around)))
        labels[line] = (label if outer == notation.BULLET else f"{outer} {label}", depth)
        around.append(end)
    return labels


def labelled(text: str, label: str, depth: int) -> str:
    return text if _OWN_LABEL.match(text) or not text else notation.list_item(text, label, depth)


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
