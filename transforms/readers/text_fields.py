"""Which of a record's fields is its text, when the job does not say."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from calve.catalog.errors import UsageError
from calve.sql.raw_values import FieldPath
from calve.transforms.readers.chats.shapes import CHAT_FIELDS

# A name in an earlier group wins. Two in one group are for the user to choose between.
_GROUPS = (
    ("text",),
    ("content", "contents", "body"),
    ("raw_content", "raw_text", "full_text", "plain_text", "article", "markdown"),
    ("html",),
    ("document",),
)
TEXT_FIELDS = tuple(name for group in _GROUPS for name in group)
_DEEPEST_FIELD = 8


def is_record_field(name: str) -> bool:
    """Whether the name is one by which a record is known."""
    return name in TEXT_FIELDS[:-1] or name in CHAT_FIELDS


def text_field(record: Mapping[str, Any]) -> str | None:
    keys = _candidates(tuple(record))
    if len(keys) > 1:
        filled = [key for key in keys if isinstance(record[key], str | bytes) and record[key]]
        if len(filled) > 1:
            raise UsageError(
                f"The text could be any of the fields {', '.join(filled)}. "
                f"Choose one in a job file, as in: fields: {{text: {filled[0]}}}"
            )
        keys = tuple(filled) or keys
    return keys[0] if keys else None


@lru_cache(maxsize=256)
def _candidates(keys: tuple[str, ...]) -> tuple[str, ...]:
    if "text" in keys:
        return ("text",)
    found = (tuple(key for key in keys if key.lower() in group) for group in _GROUPS)
    return next(filter(None, found), ())


def likeliest_field(records: Iterable[Mapping[str, Any]]) -> FieldPath | None:
    """The field with the most text, to suggest."""
    sizes: Counter[FieldPath] = Counter()
    for record in records:
        sizes.update({name: len(value) for name, value in named_values(record) if isinstance(value, str)})
    return max(sizes, key=sizes.__getitem__, default=None)


def named_values(record: Mapping[str, Any], above: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Every field, nested ones too."""
    for key, value in record.items():
        yield (*above, str(key)), value
        if isinstance(value, dict) and len(above) < _DEEPEST_FIELD:
            yield from named_values(value, (*above, str(key)))
