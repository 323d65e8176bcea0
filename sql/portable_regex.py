"""Rewrites a regular expression of DuckDB's (RE2) so that Spark's (Java) and Trino's (Joni) match the same texts."""

import re

_WORD = "0-9A-Za-z_"
_CLASSES = {"d": "0-9", "w": _WORD, "s": r"\t\n\f\r "}
_BOUNDARY = f"(?:(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}]))"
_OUTSIDE = {".": r"[^\n]", "$": r"\z", r"\b": _BOUNDARY, r"\A": r"\A", r"\z": r"\z", "{": r"\{", "}": r"\}"}
_ALSO = {"k": "\u212a", "s": "\u017f"}
"""Letters that have a third case."""
_TOKEN = re.compile(r"\\.|\(\?:?|\{\d+(?:,\d*)?\}|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


def portable_pattern(pattern: str) -> str | None:
    """None if it uses what the three read differently, and that cannot be spelled out."""
    ignores_case = pattern.startswith("(?i)")
    parts = [_outside(token, ignores_case) for token in _TOKEN.findall(pattern.removeprefix("(?i)"))]
    return None if None in parts else "".join(map(str, parts))


def may_match_nothing(pattern: str) -> bool:
    """Engines differ in where they find an empty match, which shows when they replace or split."""
    try:
        return re.fullmatch(re.sub(r"(?<![\\\[])[$^]|\\[bAz]", "", pattern), "") is not None
    except re.error:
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
            return f"[{'^' * token[1].isupper()}{_CLASSES[token[1].lower()]}]"
        return _escaped(token)
    if ignores_case and len(token) == 1 and token.lower() != token.upper():
        return f"[{token.lower()}{token.upper()}{_ALSO.get(token.lower(), '')}]" if token.isascii() else None
    return token


def _bracketed(token: str, ignores_case: bool) -> str | None:
    is_negated = token.startswith("[^")
    members: list[str | None] = []
    for member in re.findall(r"\\.|.", token[1 + is_negated : -1], re.DOTALL):
        if member.startswith("\\"):
            members.append(_CLASSES.get(member[1]) or _escaped(member))
        elif ignores_case and member.lower() != member.upper():
            return None
        else:
            members.append(f"\\{member}" if member in "[]&^" else member)
    return None if None in members or "[:" in token else f"[{'^' * is_negated}{''.join(map(str, members))}]"


def _escaped(token: str) -> str | None:
    return token if len(token) == 2 and (token[1] in "tnfr" or not token[1].isalnum()) else None
