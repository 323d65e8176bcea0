"""Lists and objects as tables hold them: as JSON text, as Python prints them, or padded with nulls."""

import ast
import json
import re
import warnings
from typing import Any

from calve.transforms.readers.problems import Limits, is_deeper

_OPENS = re.compile(r"\s*[\[{]")
_TEXT = r"""'[^'\\]*+(?:\\.[^'\\]*+)*+'?|"[^"\\]*+(?:\\.[^"\\]*+)*+"?"""
# NumPy, and so a data frame that was read from Parquet, prints an array with no commas, or as array([...], dtype=...).
_NUMPY = re.compile(rf"({_TEXT}|[\]}}])(\s+(?=['\"\[{{]|array\())?|array(?=\()|,\s*dtype=[^)]*", re.DOTALL)


def decoded(value: Any) -> Any:
    """The list or object that a text spells, or else the value as it is."""
    if not isinstance(value, str) or not _OPENS.match(value):
        return value
    for read in (json.loads, _python_literal):
        try:
            found = read(value)
            json.dumps(found, ensure_ascii=False).encode()  # Half a surrogate pair could not be stored.
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
        return value if is_deeper(found, Limits.nesting) else found
    return value


def _python_literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Of escapes that Python does not know.
        return ast.literal_eval(_NUMPY.sub(lambda match: f"{match[1] or ''}{',' if match[2] else ''}", text.strip()))


def without_nulls(value: Any, spared: tuple[str, ...] = ()) -> Any:
    """Arrow gives each object all the keys that any other in its column has."""
    if isinstance(value, dict):
        return {key: without_nulls(item, spared) for key, item in value.items() if item is not None or key in spared}
    return [without_nulls(item, spared) for item in value] if isinstance(value, list) else value


def as_boolean(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).strip().lower())


def as_number(value: Any) -> float | None:
    if (truth := as_boolean(value)) is not None:
        return int(truth)
    try:
        number = float(value)
    except (ValueError, TypeError, OverflowError):
        return None
    return int(number) if number.is_integer() else number
