"""The one way that values become JSON, in `metadata`, exports and query results."""

import base64
import json
import math
import re
from datetime import date, time
from typing import Any


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=as_text)


def to_json(value: Any) -> str:
    """Compact, valid JSON: NaN and infinities are null, dates are ISO 8601, and bytes are base64."""
    try:
        return _ENCODER.encode(value)
    except (ValueError, TypeError):
        return _ENCODER.encode(_encodable(value))


def _encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if isinstance(key, str) else as_text(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encodable, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


# Valid in a JSON string, but some readers take these for line ends and some terminals for commands.
_TROUBLESOME = {chr(code): f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
_FIND_TROUBLESOME = re.compile(f"[{''.join(_TROUBLESOME)}]")


def to_json_line(value: Any) -> str:
    return _FIND_TROUBLESOME.sub(lambda match: _TROUBLESOME[match[0]], to_json(value)) + "\n"


def as_cell(value: Any, null: str = "NULL") -> str:
    """A value of a query's result, as a table shows it."""
    if value is None:
        return null
    return to_json(value) if isinstance(value, bool | list | dict) else as_text(value)
