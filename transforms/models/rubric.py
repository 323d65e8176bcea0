"""A JSON schema's properties as typed columns."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.catalog.errors import UsageError
from calve.tables.columns import arrow_type

_TYPES = {"integer": "long", "number": "double", "boolean": "boolean", "string": "string"}


def read_schema(given: Mapping[str, Any] | Path) -> dict[str, Any]:
    """Unless the schema says otherwise, an answer must have every property and no other."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        schema = json.loads(given.read_bytes()) if isinstance(given, Path) else given
        Draft202012Validator.check_schema(schema)
    except (ValueError, SchemaError) as error:
        raise UsageError(f"`schema` is not a JSON schema: {getattr(error, 'message', error)}") from None
    if not isinstance(schema, dict) or not schema.get("properties") or schema.get("type", "object") != "object":
        raise UsageError("`schema` describes an object, whose `properties` become the columns.")
    if _refers_outside(schema):
        raise UsageError("`schema` must hold all that it refers to: a $ref starts with #.")
    return {"type": "object", "required": list(schema["properties"]), "additionalProperties": False, **schema}


def _refers_outside(value: Any) -> bool:
    if isinstance(value, dict):
        is_outside = any(not str(value.get(key, "#")).startswith("#") for key in ("$ref", "$dynamicRef"))
        return is_outside or _refers_outside(list(value.values()))
    return isinstance(value, list) and any(map(_refers_outside, value))


def column_type(described: Any) -> str | None:
    """None for a value that is stored as JSON text."""
    if not isinstance(described, dict):
        return None
    if "type" not in described and "enum" in described:
        kinds = {type(each) for each in described["enum"] if each is not None}
        return {str: "string", int: "long", bool: "boolean"}.get(kinds.pop()) if len(kinds) == 1 else None
    given = described.get("type")
    names = [name for name in (given if isinstance(given, list) else [given]) if name != "null"]
    if names == ["array"] and (element := column_type(described.get("items"))) in _TYPES.values():
        return f"list<{element}>"
    return _TYPES.get(str(names[0])) if len(names) == 1 else None


def as_columns(answer: Mapping[str, Any], schema: Mapping[str, Any]) -> list[Any]:
    """The value of each property, in order. Raises OverflowError for a number that its column cannot hold."""
    return [_stored(answer.get(name), column_type(described)) for name, described in schema["properties"].items()]


def _stored(value: Any, kind: str | None) -> Any:
    if value is None or kind is None:
        return value if value is None else json.dumps(value, ensure_ascii=False)
    if kind.startswith("list<"):
        return [_stored(each, kind[5:-1]) for each in value]
    # To a schema, 3.0 is an integer and 3 is a number.
    return pa.scalar({"long": int, "double": float}.get(kind, lambda same: same)(value), arrow_type(kind)).as_py()
