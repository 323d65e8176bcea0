"""What the commonest templates of Wikipedia show. A dump has only their names and values."""

import re

UNKNOWN = "\x00"
_SIGNS = dict.fromkeys(("nbsp", "spaces", "space", "thinsp", "sp"), " ") | {each: each for each in ("'", "=", "'s")}
_SIGNS |= {"ndash": "\u2013", "mdash": "\u2014", "mdashb": "\u2014", "minus": "\u2212", "times": "\xd7", "eqm": "⇌"}
_SIGNS |= dict.fromkeys(("snd", "snds", "spnd", "spaced ndash", "spaced en dash"), " \u2013 ")
_SIGNS |= {"dot": " · ", "·": " · ", "pi": "π", "!": "|", "' \"": "'\"", "\" '": "\"'", '-"': '"'}
_ANSWERS = {"yes": "Yes", "no": "No", "n/a": "N/A", "won": "Won", "nom": "Nominated", "partial": "Partial"}
_FIRST = re.compile(
    r"(block)?quote|abbr|ill|vanchor|smaller|small|big|larger|sc|smallcaps|math|mvar|var|no(br|wrap|bold|italic)"
    r"|nts|ipa|unicode|flag(country|u)?|lang-[\w-]+|railgauge|track gauge|bartable|em|strong|center"
)
_LAST = re.compile(r"(rtl-)?lang|langx|script|transl(iteration)?|sort|colou?r")
_UNSEEN = re.compile(
    r"(v?cit|sfn|efn|harv|ref|clarif|flagicon|flagdeco|anchor|#tag:ref|note|ipac?-|respell|pronunc|audio).*"
    r"|r|rp|cn|fact|.*(-fn| icon| needed)"
)
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_RANGES = {"-": "\u2013", "x": "\xd7", "+/-": "±"}


def template_html(name: str, values: dict[str, str]) -> str:
    """The name is in lower case, and the values are HTML."""
    plain = [value for key, value in values.items() if key.isdigit()]
    if name in _SIGNS or _UNSEEN.fullmatch(name):
        return _SIGNS.get(name, "")
    if name in _ANSWERS:
        return plain[0] if plain else _ANSWERS[name]
    if _FIRST.fullmatch(name) or _LAST.fullmatch(name):
        return plain[0 if _FIRST.fullmatch(name) else -1] if plain else values.get("text", values.get("quote", ""))
    match name, plain:
        case "sup" | "sub", [text]:
            return f"<{name}>{text}</{name}>"
        case "e" | "x10^", [power]:
            return f"\xd710<sup>{power}</sup>"
        case "frac" | "sfrac", [*above, below]:
            return f" {' '.join(above or ['1'])}/{below}"
        case "convert" | "cvt", _:
            return _measure(plain)
        case "val", [value, *error]:
            power = template_html("e", {"1": values["e"]}) if "e" in values else ""
            unit, per = values.get("u", values.get("ul", "")), values.get("up", values.get("upl"))
            spread = f" ± {error[0]}" if len(error) == 1 and error[0][:1] != "(" else " ".join(["", *error])
            return f"{value}{spread}{power} {unit}{f'/{per}' if per else ''}".strip()
        case "chem", _:
            return "".join(map(_chemical_part, plain))
        case "as of", [year, *rest]:
            month = [_MONTHS[int(each) - 1] if re.fullmatch(r"0?[1-9]|1[012]", each) else each for each in rest[:1]]
            return values.get("alt") or " ".join(["as of" if values.get("lc") else "As of", *rest[1:2], *month, year])
        case "nihongo", [*names] if any(names):
            first, *others = filter(None, names)
            return f"{first} ({', '.join(others)})" if others else first
        case "angbr" | "vr", [text]:
            return f"⟨{text}⟩"
        case "circa" | "c.", _:
            return " ".join(["c.", *plain[:1]])
        case "hlist" | "ubl" | "unbulleted list", _:
            return ", ".join(plain)
    return "" if not plain and "date" in values else UNKNOWN  # The first is an editor's request, as all are dated.


def _measure(values: list[str]) -> str:
    """After a value or a range and its unit come the units to convert to."""
    end = 2
    while end + 1 < len(values) and re.match(r"[-\u2212]?\.?\d", values[end]) and not values[end + 1][:1].isdigit():
        end += 2
    words = (_RANGES.get(each, each.removesuffix("(-)")) for each in values[:end])
    scaled = (re.sub(r"^e(\d+)(?=\D)", "\xd710<sup>\\1</sup> ", each) for each in words)
    return " ".join(
        re.sub(r"(?<=[a-z])([23])$", r"<sup>\1</sup>", re.sub("^[CF]$", r"°\g<0>", each)) for each in scaled
    )


def _chemical_part(part: str) -> str:
    if re.fullmatch(r"\d*[-+\u2212]", part):
        return f"<sup>{part}</sup>"
    return f"<sub>{part}</sub>" if re.fullmatch(r"[\d.]+|[nxy]", part) else part
