"""Counts, shares and values as people read them, in the terminal and in pages."""

from collections.abc import Mapping
from typing import Any

from calve.catalog.counting import amount
from calve.tables.json_text import as_text, to_json

_LONGEST_VALUE = 80


def documents(count: int) -> str:
    return amount(count, "documents")


def share(part: float, whole: float) -> str:
    if not part or not whole:
        return ""
    return "<0.1%" if part / whole < 0.001 else ">99.9%" if 0.999 < part / whole < 1 else f"{part / whole:.1%}"


def rounded(count: float) -> str:
    """Three digits of an estimate."""
    count = float(f"{count:.3g}")
    size, unit = next(((s, u) for s, u in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K")) if count >= s), (1, ""))
    return f"{count / size:.3g}{unit}"


def shown(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, dict) and value.keys() == {"old", "new"}:
        return f"{shown(value['old'])} -> {shown(value['new'])}"
    if isinstance(value, float):
        return f"{value:.6g}"
    text = (
        f"'{value}'" if isinstance(value, str) else to_json(value) if isinstance(value, bool | list) else as_text(value)
    )
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def values(named: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {shown(value)}" for name, value in named.items())
