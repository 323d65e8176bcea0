"""What formatting, a run's own or its styles', says about the meaning of its text."""

import re
from collections.abc import Iterable
from typing import Literal

from calve.transforms.fonts import is_fixed_width
from calve.transforms.readers.word.package import Event, Settings, integer, is_on

Role = Literal["plain", "raised", "lowered", "mark", "code", "written"]
"""`mark` is a footnote's, and what is `written` is in calve's notation already."""
Styles = dict[str, Settings]
"""By id, with what each inherits. The empty id is for a paragraph that names none."""

_PLAIN_SETTINGS = {"vanish", "strike", "dstrike", "vertAlign", "position", "color", "highlight", "rStyle"}
_PLAIN_SETTINGS |= {"pStyle", "numId", "ilvl", "outlineLvl", "framePr"}
_CODE_STYLE = re.compile(r"^(?:source ?|html |inline ?)?code(?: ?block| char)?$|preformatted|verbatim", re.IGNORECASE)
_NOTE_STYLE = re.compile(r"(?:foot|end)note (?:reference|anchor)", re.IGNORECASE)
_COLOURS = {"black": "000000", "white": "ffffff"}
_MOST_ANCESTORS = 10  # Styles can be based on each other in a circle.


def note_setting(settings: Settings, name: str, attributes: Settings) -> None:
    if name in _PLAIN_SETTINGS:
        settings[name] = attributes.get("val", "")
    elif name == "rFonts" and (font := attributes.get("asciiTheme") or attributes.get("ascii")):
        settings["font"] = font[:100]
    elif name == "shd":
        settings["fill"] = attributes.get("fill", "auto") if attributes.get("val") in ("clear", "nil") else "pattern"


def read_styles(events: Iterable[Event]) -> Styles:
    own: Styles = {}
    defaults: Settings = {}
    settings, usual = defaults, ""
    for kind, name, parent, attributes in events:
        if kind != "start":
            continue
        if name == "style":
            settings = own.setdefault(attributes.get("styleId", ""), {})
            if attributes.get("type") == "paragraph" and is_on(attributes.get("default")):
                usual = attributes.get("styleId", "")
        elif name == "basedOn":
            settings[name] = attributes.get("val", "")
        elif name == "name" and parent == "style":
            if _CODE_STYLE.search(attributes.get("val", "")):
                settings["purpose"] = "code"
            elif _NOTE_STYLE.fullmatch(attributes.get("val", "")):
                settings["purpose"] = "mark"
        else:
            note_setting(settings, name, attributes)
    styles = {}
    for key, settings in own.items():
        ancestor = settings
        for _ in range(_MOST_ANCESTORS):
            if not (ancestor := own.get(ancestor.get("basedOn", " "), {})):
                break
            settings = ancestor | settings
        styles[key] = settings
    return styles | {"": defaults | styles.get(usual, {})}


def is_shown(run: Settings, *, on_paper: bool) -> bool:
    """`on_paper` says that nothing but the run's own shading, or its paragraph's, can lie behind it."""
    if is_on(run.get("vanish")) or is_on(run.get("strike")) or is_on(run.get("dstrike")):
        return False
    colour, highlight = run.get("color", "auto").lower(), run.get("highlight", "none")
    if highlight != "none":
        return _COLOURS.get(highlight) != colour.replace("auto", _COLOURS["black"])
    ground = run.get("fill", "auto").lower()
    return colour == "auto" or colour != (_COLOURS["white"] if ground == "auto" and on_paper else ground)


def role_of(run: Settings, text: str) -> Role:
    if run.get("purpose") == "mark" and run.get("vertAlign") != "baseline":
        return "mark"
    # Word also shifts whole sentences, to line them up with a picture.
    shift = integer(run.get("position")) if len(text) <= 4 and not text.strip().isalpha() else 0
    if run.get("vertAlign") == "superscript" or shift >= 6:
        return "raised"
    if run.get("vertAlign") == "subscript" or shift <= -2:
        return "lowered"
    return "code" if run.get("purpose") == "code" or is_fixed_width(run.get("font", "")) else "plain"
