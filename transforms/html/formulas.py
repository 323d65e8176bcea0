"""The TeX of a formula: the page's own where it has that, and otherwise a translation of its MathML."""

import re
from dataclasses import dataclass, field
from html import unescape
from urllib.parse import unquote, unquote_plus

from calve.transforms import notation
from calve.transforms.html.parsing import TOKEN, attributes_in
from calve.transforms.notation import TEX_ESCAPES

_DEEPEST = 100
_DELIMITED = re.compile(r"(\$\$|\\\[)(.+?)(?:\$\$|\\\])|(?:\$|\\\()(.+?)(?:\$|\\\))", re.DOTALL)
_COMMAND = re.compile(r"\\[a-z]{2,}|\\[A-Z][a-z]+\b(?![\\.])|[\w)}][\^_]\{|\w\^[\w(-]")
_SAYS_TEX = re.compile(r"(?<![a-z])(?:la|mime|math)?tex(?![a-z])", re.IGNORECASE)
_SAYS_MATH = re.compile(r"(?<![a-z])(?:(?:la|mime|math)?tex|math|equation)(?![a-z])", re.IGNORECASE)
_TEX_QUERY = re.compile(
    r"[?&](?:latex|tex|math|formula|chl)=([^&]+)|tex[\w.]{0,20}\?([^=&]*\\.*|[^&]+)$", re.IGNORECASE
)
_FUNCTIONS = {"sin", "cos", "tan", "cot", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "exp", "log", "ln"}
_FUNCTIONS |= {"lim", "max", "min", "sup", "inf", "det", "gcd"}
_ACCENTS = {"hat": "^ˆ\u0302", "overline": "¯‾―\u0304\u0305", "tilde": "~˜\u0303", "vec": "→\u20d7", "dot": "˙.\u0307"}
_ACCENT_OF = {sign: name for name, signs in (_ACCENTS | {"ddot": "¨\u0308"}).items() for sign in signs}
_TEMPLATES = {
    "mfrac": (2, r"\frac{{{1}}}{{{2}}}"),
    "mroot": (2, r"\sqrt[{2}]{{{1}}}"),
    "msup": (2, "{0}^{{{2}}}"),
    "msub": (2, "{0}_{{{2}}}"),
    "msubsup": (3, "{0}_{{{2}}}^{{{3}}}"),
    "munder": (2, "{0}_{{{2}}}"),
    "mover": (2, r"\overset{{{2}}}{{{1}}}"),
    "munderover": (3, "{0}_{{{2}}}^{{{3}}}"),
}
"""How many children each has. {0} is the first of them, grouped as a base."""


@dataclass
class _Open:
    name: str
    attributes: dict[str, str]
    children: list[str] = field(default_factory=list)


def formula_text(markup: bytes) -> str:
    """Of a <math>, a <script>, an <img> or an element with TeX in an attribute. Empty if it holds no formula."""
    tag = TOKEN.match(markup)
    if tag is None:
        return ""
    if tag["raw"]:
        start, _, content = markup.decode(errors="replace").partition(">")
        tex = re.sub(r"%?\s?<!\[CDATA\[|%?\]\]>", "", content.rpartition("</")[0])
        return _written(tex, "mode=display" in start)
    attributes = attributes_in(tag["attributes"])
    display = attributes.get("display") == "block" or "display" in attributes.get("class", "")
    if tex := attributes.get("data-latex") or attributes.get("data-tex", ""):
        return _written(tex, display)
    if tag["name"] == b"img":
        return _written(_tex_of_image(attributes), display)
    own, translated = _read_mathml(markup)
    described = attributes.get("alttext", "")  # It may be TeX, or words for a screen reader.
    return _written(own or (described if _COMMAND.search(described) else translated or described), display)


def _written(tex: str, display: bool) -> str:
    tex = re.sub(r"[\x00-\x08]", "", tex)
    if delimited := _DELIMITED.fullmatch(tex.strip()):
        tex, display = delimited[2] or delimited[3], display or bool(delimited[1])
    return notation.formula(tex, display=display)


def _tex_of_image(attributes: dict[str, str]) -> str:
    alt, source, names = (attributes.get(name, "").strip() for name in ("alt", "src", "class"))
    query = _TEX_QUERY.search(source[:5000]) if _SAYS_TEX.search(source[:200].replace("chl=", " tex ")) else None
    is_wordy = re.search(r"[A-Za-z]{3} [A-Za-z]{3}|^[A-Za-z]{5,}$|\.(?:png|gif|jpe?g|svg)$", alt)
    is_math = query or _SAYS_MATH.search(names) or (_DELIMITED.fullmatch(alt) and not alt[-2:-1].isspace())
    if alt and (_COMMAND.search(alt) or (is_math and not is_wordy)) and ":\\" not in alt[:3]:
        return alt
    return "" if query is None else unquote_plus(query[1]) if query[1] else unquote(query[2]).replace("&space;", " ")


def _read_mathml(markup: bytes) -> tuple[str, str]:
    """The TeX that it is annotated with, and a translation."""
    stack, own, too_deep = [_Open("", {})], "", 0
    for token in TOKEN.finditer(markup):
        if token["text"]:
            text = unescape(token["text"].decode(errors="replace"))
            if stack[-1].name == "annotation":
                own += text if "tex" in stack[-1].attributes.get("encoding", "").lower().replace("text", "") else ""
            elif text.strip():
                stack[-1].children.append(text.translate(TEX_ESCAPES))
        elif not token["name"]:
            continue
        elif not token["slash"] and len(stack) >= _DEEPEST:
            too_deep += 1
        elif not token["slash"]:
            stack.append(_Open(token["name"].decode().rpartition(":")[2], attributes_in(token["attributes"])))
        elif too_deep:
            too_deep -= 1
        elif len(stack) > 1:
            done = stack.pop()
            stack[-1].children.append(_translated(done))
    return own, " ".join(child for element in stack for child in element.children)


def _translated(element: _Open) -> str:
    name, children, attributes = element.name, element.children, element.attributes
    inside = " ".join(filter(None, children)).strip()
    if name in ("annotation", "annotation-xml", "mphantom") or not (inside or children):
        return "\0" if name == "mprescripts" else ""
    if name in ("mi", "mo") and len(inside) > 1 and inside.isalpha():
        return f"\\{inside}" if inside in _FUNCTIONS else f"\\mathrm{{{inside}}}"
    if name in ("mtext", "ms"):
        return f"\\text{{{''.join(children)}}}"
    if name == "msqrt":
        return f"\\sqrt{{{inside}}}"
    if name == "mfenced":
        opening, closing = attributes.get("open", "("), attributes.get("close", ")")
        return f"{opening.translate(TEX_ESCAPES)}{', '.join(children)}{closing.translate(TEX_ESCAPES)}"
    if name in ("mtr", "mlabeledtr"):
        return " & ".join(children[name == "mlabeledtr" :])
    if name == "mtable":
        return "\\begin{matrix} " + " \\\\ ".join(children) + " \\end{matrix}"
    if name == "mmultiscripts":
        split = children.index("\0") if "\0" in children else len(children)
        before = _scripts(children[split + 1 :])
        return f"{'{}' * bool(before)}{before}{_base(children[0])}{_scripts(children[1:split])}".replace("\0", "")
    if name not in _TEMPLATES or len(children) != _TEMPLATES[name][0]:
        return inside.replace("\0", "")
    if name == "mover" and children[1] in _ACCENT_OF:
        return f"\\{_ACCENT_OF[children[1]]}{{{children[0]}}}"
    if name == "mfrac" and re.fullmatch(r"0+(?:\.0*)?[a-z]*", attributes.get("linethickness", "")):
        return f"{{{children[0]} \\atop {children[1]}}}"
    return _TEMPLATES[name][1].format(_base(children[0]), *children)


def _base(tex: str) -> str:
    return tex if re.fullmatch(r".|[\d.]+|\\[A-Za-z]+(?:\{\w+\})?", tex) else f"{{{tex}}}"


def _scripts(pairs: list[str]) -> str:
    return "".join(f"{'_^'[at % 2]}{{{tex}}}" for at, tex in enumerate(pairs) if tex)
