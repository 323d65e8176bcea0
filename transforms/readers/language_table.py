"""The table of languages as people save it. What each column means says how to read it, and shows damage."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from calve.catalog.errors import UsageError

_MOST = {
    **dict.fromkeys(("min_score", "min_model_score", "min_alphabetic", "min_punctuated_lines"), 1),
    **dict.fromkeys(("min_stop_word_density", "max_newlines", "max_duplicate_lines"), 5),
    **{f"max_top_{n}gram": 5 for n in range(2, 5)},
    **{f"max_duplicate_{n}grams": 5 for n in range(5, 11)},
    **dict.fromkeys(("min_mean_word_length", "max_mean_word_length", "min_stop_words"), 100),
    "max_sentence_length": math.inf,
}
"""A limit above this has lost its decimal mark or its percent sign."""
_Row = dict[str, str | float | None]


def is_language_table(names: Collection[str]) -> bool:
    lowered = set(map(str.lower, names))
    return {"language", "script"} <= lowered and len(lowered & {*_MOST, "stop_words"}) > 1


def language_table(columns: Mapping[str, pa.Array], path: Path) -> pa.Table:
    own = {
        name: values for name, values in columns.items() if name.lower() in {*_MOST, "language", "script", "stop_words"}
    }
    cells = pa.table({name.lower(): as_texts(values, name, path) for name, values in own.items()})
    rows: dict[tuple[str, str], tuple[int, _Row]] = {}
    for at, written in enumerate(cells.to_pylist()):
        key = (written["language"] or "").lower(), (written["script"] or "").title()
        if not re.fullmatch("[A-Z][a-z]{3}", key[1]) or not key[0]:
            raise UsageError(
                f"In {path}, row {at + 1} below the header needs a language and a script, such as fr and Latn."
            )
        where = f"In {path}, the row for {key[0]} in {key[1]}"
        if _is_garbled(written.get("stop_words") or ""):
            raise UsageError(
                f"{where} has stop words whose letters were lost when the file was opened or saved in another encoding "
                "than UTF-8. Start again from a sound copy, and save it as CSV UTF-8."
            )
        row = written | {name: _limit(name, text, where) for name, text in written.items() if text and name in _MOST}
        row["language"], row["script"] = key
        if (first := rows.setdefault(key, (at, row)))[1] != row:
            raise UsageError(f"{where} is there twice, as rows {first[0] + 1} and {at + 1} below the header. Keep one.")
    schema = pa.schema((name, pa.float64() if name in _MOST else pa.string()) for name in cells.column_names)
    table = pa.Table.from_pylist([row for _, row in rows.values()], schema)
    kept = pa.array([at for at, _ in rows.values()], pa.int64())
    others = {name: values.take(kept) for name, values in columns.items() if name not in own}
    return pa.table([*table.columns, *others.values()], [*table.column_names, *others])


def as_texts(values: pa.Array, name: str, path: Path) -> pa.Array:
    try:
        return values.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise UsageError(f"In {path}, '{name}' should have one text or number in each row.") from None


def _limit(name: str, text: str, where: str) -> float:
    plain = "".join(text.split())
    if name == "max_sentence_length":  # The only one that can be in the thousands.
        plain = re.sub(r"^(\d)[.,](?=\d{3}(?!\d))", r"\1", plain)
    with suppress(ValueError):
        number = float(plain.removesuffix("%").replace(",", ".") + "e-2" * plain.endswith("%"))
        if 0 <= number <= _MOST[name]:
            return number
    most = f" to {_MOST[name]}" if _MOST[name] < math.inf else " up"
    raise UsageError(f"{where} has {text[:40]!r} for `{name}`. Give a number from 0{most}, or leave it blank.")


def _is_garbled(words: str) -> bool:
    with suppress(UnicodeError):
        if words.encode("cp1252").decode() != words:
            return True
    return "?" in words or "\ufffd" in words
