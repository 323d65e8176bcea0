"""Rewrites a regular expression of DuckDB's (RE2) so that Spark's (Java) and Trino's (Joni) match the same texts."""

import re

import pyarrow.compute as pc

_WORD = "0-9A-Za-z_"
_CLASSES = {"d": "0-9", "w": _WORD, "s": r"\t\n\f\r "}
_BOUNDARY = f"(?:(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}]))"
_OUTSIDE = {".": r"[^\n]", "$": r"\z", r"\b": _BOUNDARY, r"\A": r"\A", r"\z": r"\z", "{": r"\{", "}": r"\}"}
_ALSO = {"k": "\u212a", "s": "\u017f"}
"""Letters that have a third case."""
_COUNT = "(?:0|[1-9][0-9]*)"  # With a leading zero, RE2 takes the braces for text.
_TOKEN = re.compile(rf"\\.|\(\?:?|\{{{_COUNT}(?:,{_COUNT}?)?\}}|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


def portable_pattern(pattern: str) -> str | None:
    """None if it uses what the three read differently, and that cannot be spelled out."""
    ignores_case = pattern.startswith("(?i)")
    parts = [_outside(token, ignores_case) for token in _TOKEN.findall(pattern.removeprefix("(?i)"))]
    return None if None in parts else "".join(map(str, parts))


def may_match_nothing(pattern: str) -> bool:
    """Engines differ in where they find an empty match, which shows when they replace or split."""
    try:
        return bool(pc.match_substring_regex("", re.sub(r"(?<![\\\[])[$^]|\\[bAz]", "", pattern)).as_py())
    except ValueError:
        return True


def _outside(token: str, ignores_case: bool) -> str | None:
    if token in _OUTSIDE:
        return _OUTSIDE[token]
    if token == "(?":
        return None
    if token.startswith("[") and len(token) > 1:
        return _bracketed(token, ignores_case)
    if token.startswith("\\"):
        if token[1:].lower() in _CLASSES:
            return f"[{'^' * token[1].isupper()}{_members_of(token[1].lower(), ignores_case)}]"
        return _escaped(token)
    if ignores_case and len(token) == 1 and token.lower() != token.upper():
        return f"[{token.lower()}{token.upper()}{_ALSO.get(token.lower(), '')}]" if token.isascii() else None
    return token


def _bracketed(token: str, ignores_case: bool) -> str | None:
    is_negated = token.startswith("[^")
    inside = re.findall(r"\\.|.", token[1 + is_negated : -1], re.DOTALL)
    members: list[str | None] = []
    for at, (before, member) in enumerate(zip(["", *inside], inside, strict=False)):
        may_span_letters = at > 1 and before == "-" and member[-1] >= "A"
        if ignores_case and (may_span_letters or (len(member) == 1 and member.lower() != member.upper())):
            return None
        if member.startswith("\\"):
            members.append(_members_of(member[1], ignores_case) if member[1] in _CLASSES else _escaped(member))
        else:
            # After a class that is spelled out, a hyphen would make a range.
            is_special = member in "[]&^" or (member == "-" and before[1:] in _CLASSES)
            members.append(f"\\{member}" if is_special else member)
    return None if None in members or "[:" in token else f"[{'^' * is_negated}{''.join(map(str, members))}]"


def _members_of(name: str, ignores_case: bool) -> str:
    return _CLASSES[name] + ("".join(_ALSO.values()) if ignores_case and name == "w" else "")


def _escaped(token: str) -> str | None:
    return token if len(token) == 2 and (token[1] in "tnfr" or not token[1].isalnum()) else None
