"""Word's equations, which are Office Math markup, as TeX."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from calve.transforms.fonts import signs_of
from calve.transforms.notation import TEX_ESCAPES
from calve.transforms.readers.word.package import Event, Settings, is_on
from calve.transforms.readers.word.styles import is_shown, note_setting

_FUNCTION = re.compile(r"(?:arc)?(?:sin|cos|tan)|(?:sin|cos|tan)h|cot|sec|csc|exp|log|ln|lim|max|min|sup|inf|det|gcd")
_COMMAND = re.compile(r"\\[a-z]+$")
_OPERATORS = {"∑": "sum", "∏": "prod", "∐": "coprod", "∫": "int", "∬": "iint", "∭": "iiint", "∮": "oint"}
_OPERATORS |= {"⋃": "bigcup", "⋂": "bigcap", "⋁": "bigvee", "⋀": "bigwedge"}
_ACCENTS = {"\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0306": "breve"}
_ACCENTS |= {"\u0307": "dot", "\u0308": "ddot", "\u030c": "check", "\u20d7": "vec", "→": "vec", "^": "hat"}
_ACCENTS |= dict.fromkeys("\u0304\u0305¯", "overline") | {"⏞": "overbrace", "⏟": "underbrace"}
_ALPHABETS = {"double-struck": "mathbb", "script": "mathcal", "fraktur": "mathfrak"}


@dataclass
class _Element:
    name: str
    settings: Settings = field(default_factory=dict)
    children: list[tuple[str, str]] = field(default_factory=list)
    """The name and the TeX of each."""

    def all(self, name: str) -> list[str]:
        return [tex for child, tex in self.children if child == name]

    def part(self, name: str) -> str:
        return "" if is_on(self.settings.get(f"{name}Hide")) else "".join(self.all(name))


def equation_tex(events: Iterator[Event]) -> str:
    """Takes the events that follow the start of an `oMath`, up to its end."""
    stack = [_Element("oMath")]
    for kind, name, parent, attributes in events:
        inner = stack[-1]
        if kind == "text":
            if parent == "t":
                inner.children.append(("t", name))
        elif parent.endswith("Pr") or name.endswith("Pr"):
            if kind == "start":
                inner.settings[name] = attributes.get("val", "")
                note_setting(inner.settings, name, attributes)
        elif kind == "start" and name == "sym":
            inner.children.append(("t", symbol(attributes)))
        elif name in ("t", "sym", "del", "moveFrom", "Fallback", "rt"):
            continue
        elif kind == "start":
            stack.append(_Element(name))
        elif len(stack) == 1:
            break
        elif tex := _tex(stack.pop()):
            stack[-1].children.append((name, tex))
        elif name == "e":  # An empty cell of a matrix keeps its place.
            stack[-1].children.append((name, ""))
    return _joined([tex for _, tex in stack[0].children])


def symbol(attributes: Settings) -> str:
    """What a `sym` element shows."""
    if not re.fullmatch(r"(?![dD][89a-fA-F]..)[0-9a-fA-F]{1,4}", code := attributes.get("char", "")):
        return ""
    return chr(int(code, 16)).translate(signs_of(attributes.get("font", "")[:100]))


def _tex(element: _Element) -> str:
    settings, part = element.settings, element.part
    inside = _joined([tex for _, tex in element.children])
    if not inside:
        return ""
    match element.name:
        case "r":
            return _run(element.part("t"), settings)
        case "f" if settings.get("type") == "noBar":
            return f"{{{part('num')} \\atop {part('den')}}}"
        case "f":
            return f"\\frac{{{part('num')}}}{{{part('den')}}}"
        case "rad":
            return f"\\sqrt[{part('deg')}]{{{part('e')}}}" if part("deg") else f"\\sqrt{{{part('e')}}}"
        case "sSup" | "sSub" | "sSubSup":
            return _base(part("e")) + _scripts(element)
        case "sPre":
            return f"{{}}{_scripts(element)}{part('e')}"
        case "nary":
            sign = settings.get("chr") or "∫"
            operator = f"\\{_OPERATORS[sign]}" if sign in _OPERATORS else sign.translate(TEX_ESCAPES)
            return f"{operator}{_scripts(element)} {part('e')}"
        case "limLow":
            return f"{_base(part('e'))}_{{{part('lim')}}}"
        case "limUpp":
            return f"\\overset{{{part('lim')}}}{{{part('e')}}}"
        case "func":
            return f"{part('fName')} {part('e')}"
        case "d":
            marks = (("begChr", "("), ("sepChr", "|"), ("endChr", ")"))
            opening, between, closing = (settings.get(key, usual)[:1].translate(TEX_ESCAPES) for key, usual in marks)
            return _joined([opening, between.join(element.all("e")), closing])
        case "acc" | "groupChr":
            sign = settings.get("chr") or ("\u0302" if element.name == "acc" else "⏟")
            command = _ACCENTS.get(sign, f"overset{{{sign.translate(TEX_ESCAPES)}}}")
            return f"\\{command}{{{inside}}}"
        case "bar":
            return f"\\{'over' if settings.get('pos') == 'top' else 'under'}line{{{inside}}}"
        case "mr":
            return " & ".join(element.all("e"))
        case "m":
            return "\\begin{matrix} " + " \\\\ ".join(element.all("mr")) + " \\end{matrix}"
        case "eqArr":  # In these, an ampersand is a point of alignment.
            return "\\begin{aligned} " + " \\\\ ".join(element.all("e")).replace("\\&", "&") + " \\end{aligned}"
        case "phant" if not is_on(settings.get("show", "")):
            return ""
    return inside


def _run(text: str, settings: Settings) -> str:
    text = text.translate(signs_of(settings.get("font", ""))).translate(TEX_ESCAPES)
    if not text or not is_shown(settings, on_paper=False):
        return ""
    if _FUNCTION.fullmatch(text):
        return f"\\{text}"
    if is_on(settings.get("nor")) and re.search(r"[^\W\d_]", text):
        return f"\\text{{{text}}}"
    return f"\\{_ALPHABETS[settings['scr']]}{{{text}}}" if settings.get("scr") in _ALPHABETS else text


def _joined(pieces: list[str]) -> str:
    """A letter must not run on from a command's name."""
    pairs = zip(pieces, [*pieces[1:], ""], strict=False)
    return "".join(f"{tex} " if then[:1].isalpha() and _COMMAND.search(tex[-9:]) else tex for tex, then in pairs)


def _base(tex: str) -> str:
    return tex if re.fullmatch(r".|[\d.]+|\\[A-Za-z]+(?:\{\w+\})?|\([^()]*\)", tex) else f"{{{tex}}}"


def _scripts(element: _Element) -> str:
    return "".join(f"{sign}{{{tex}}}" for sign, name in (("_", "sub"), ("^", "sup")) if (tex := element.part(name)))
