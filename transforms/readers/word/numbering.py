"""The numbers and bullets that Word puts before paragraphs."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from calve.transforms import notation
from calve.transforms.fonts import signs_of
from calve.transforms.readers.word.package import Event, Settings, integer

_LEVEL_SETTINGS = ("start", "startOverride", "numFmt", "lvlText", "isLgl", "lvlRestart", "pStyle")
_LATIN, _RUSSIAN = "abcdefghijklmnopqrstuvwxyz", "абвгдежзиклмнопрстуфхцчшщыэюя"
_ALPHABETS = {"lowerLetter": _LATIN, "upperLetter": _LATIN.upper(), "chicago": "*†‡§"}
_ALPHABETS |= {"russianLower": _RUSSIAN, "russianUpper": _RUSSIAN.upper()}
_DEEPEST = 8


@dataclass
class Lists:
    """A list is an instance of a definition, whose levels it may override."""

    definition_of: dict[str, str] = field(default_factory=dict)
    levels: dict[tuple[str, str, int], Settings] = field(default_factory=dict)
    counters: defaultdict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    begun: set[tuple[str, int]] = field(default_factory=set)


def read_lists(events: Iterable[Event]) -> Lists:
    lists = Lists()
    owner = ("", "")
    settings: Settings = {}
    defines, borrows = {}, {}
    for kind, name, parent, attributes in events:
        if kind != "start":
            continue
        if name in ("abstractNum", "num"):
            owner = (name, attributes.get(f"{name}Id", ""))
        elif name == "abstractNumId":
            lists.definition_of[owner[1]] = attributes.get("val", "")
        elif name == "styleLink":
            defines[attributes.get("val")] = owner[1]
        elif name == "numStyleLink":
            borrows[owner[1]] = attributes.get("val", "")
        elif name in ("lvl", "lvlOverride"):
            settings = lists.levels.setdefault((*owner, integer(attributes.get("ilvl"))), {})
        elif parent in ("lvl", "lvlOverride") and name in _LEVEL_SETTINGS:
            settings[name] = attributes.get("val", "")[:100]
        elif name == "rFonts":
            settings["font"] = attributes.get("ascii", "")[:100]
    lists.definition_of = {key: defines.get(borrows.get(own), own) for key, own in lists.definition_of.items()}
    return lists


def next_label(lists: Lists, paragraph: Settings) -> tuple[str, int]:
    """Counts the paragraph in its list, and gives the number or bullet that Word would show, and its depth."""
    number = paragraph.get("numId", "")
    if (definition := lists.definition_of.get(number)) is None:
        return "", 0

    def level(at: int) -> Settings:
        return lists.levels.get(("abstractNum", definition, at), {}) | lists.levels.get(("num", number, at), {})

    def first(at: int) -> int:
        return integer(level(at).get("startOverride", level(at).get("start")))

    if "ilvl" in paragraph:
        depth = max(0, min(integer(paragraph["ilvl"]), _DEEPEST))
    else:
        depth = next((at for at in range(_DEEPEST + 1) if level(at).get("pStyle", "") == paragraph.get("pStyle")), 0)
    own, counters = level(depth), lists.counters[definition]
    if "startOverride" in own and (number, depth) not in lists.begun:
        counters.pop(depth, None)
    lists.begun.add((number, depth))
    for outer in range(depth):
        counters.setdefault(outer, first(outer))
    counters[depth] = counters[depth] + 1 if depth in counters else first(depth)
    for inner in [at for at in counters if depth < at and depth < integer(level(at).get("lvlRestart"), at)]:
        del counters[inner]
    if own.get("numFmt") == "bullet":
        sign = own.get("lvlText", "").translate(signs_of(own.get("font", "")))
        return notation.with_tick_boxes(sign) if sign in ("☐", "☑", "☒") else notation.BULLET, depth

    def shown(match: re.Match[str]) -> str:
        at = int(match[1]) - 1
        return numeral(counters.get(at, 0), "decimal" if "isLgl" in own else level(at).get("numFmt", "decimal"))

    return re.sub(r"%([1-9])", shown, own.get("lvlText", "")).strip(), depth


def numeral(value: int, style: str) -> str:
    if style in _ALPHABETS and 0 < value < 780:  # After z, Word counts aa, bb.
        times, place = divmod(value - 1, len(_ALPHABETS[style]))
        return _ALPHABETS[style][place] * (times + 1)
    if style == "decimalZero":
        return f"{value:02}"
    return "" if style == "none" else notation.numeral(value, {"lowerRoman": "i", "upperRoman": "I"}.get(style, "1"))
