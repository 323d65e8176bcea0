"""A source, as a job file or `--input` describes it."""

import codecs
import glob
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from calve.catalog.errors import Place, UsageError, suggestion
from calve.jobs.spec.amounts import BYTES, read_amount
from calve.jobs.spec.located_yaml import Node
from calve.sql.parsing import SqlText
from calve.transforms.plugins import READERS
from calve.transforms.readers.mapping import CHAT_EXTRAS, CHAT_PARTS, CONTENT_FIELDS, FIELDS, LABELS
from calve.transforms.readers.problems import DEEPEST_NESTING, Limits

SOURCE_KEYS = (
    *("name", "path", "table", "at", "catalog", "fields", "columns", "where", *LABELS),
    *("format", "encoding", "limits", "max_bad_records", "salvage"),
)
_CHOICES = {
    "category": ("pretrain", "sft", "dpo", "kto"),
    "text_format": ("text", "html", "markdown", "latex", "code", "pdf"),
}


@dataclass(frozen=True)
class TableName:
    name: str
    at: str | None
    catalog: str | None


@dataclass(frozen=True)
class Frame:
    rows: Any


@dataclass(frozen=True)
class Source:
    name: str
    folder: Path
    """What a path is relative to. It is never read as a pattern, as the path may be."""
    origin: str | TableName | Frame
    """A path, a URL, a table, or rows in memory."""
    place: Place
    fields: Mapping[str, SqlText] = field(default_factory=dict)
    columns: Mapping[str, SqlText] = field(default_factory=dict)
    where: SqlText | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    format: str | None = None
    encoding: str | None = None
    limits: Limits = field(default_factory=Limits)
    max_bad_records: int | float | None = None
    """A number of records, or a share of them."""
    salvage: bool = False
    is_named: bool = False
    """By the user, and not after its path."""


def input_source(path: str, name: str | None = None) -> Source:
    return Source(name or _source_name(Path.cwd(), path), Path.cwd(), path, Place("--input"), is_named=bool(name))


def named_sources(inputs: Mapping[str, Any], declared: Sequence[Node]) -> list[Source]:
    """Each is read as the job's source of its name says, if there is one."""
    named = {keys["name"].text("`name`"): each for each in declared if "name" in (keys := each.mapping("a source"))}
    sources = []
    for name, given in inputs.items():
        place = Place(f"inputs[{name!r}]")
        if not isinstance(name, str) or not name.strip():
            raise place.error("The keys of `inputs` are the names of sources.")
        origin = os.fspath(given) if isinstance(given, str | os.PathLike) else Frame(given)
        source = Source(name, Path.cwd(), origin, place, is_named=True)
        sources.append(_with_mapping(source, named[name].mapping("a source", SOURCE_KEYS)) if name in named else source)
    return sources


def path_list(given: Any) -> list[str]:
    """Of one path, or of several."""
    listed = [given] if isinstance(given, str | os.PathLike) or hasattr(given, "shape") else list(given)
    if not all(isinstance(each, str | os.PathLike) for each in listed):
        raise UsageError("Rows in memory need a source's name, as in inputs={'web': frame}. Other inputs are paths.")
    return list(map(os.fspath, listed))


def name_and_path(given: str) -> tuple[str | None, str]:
    """Reads NAME=PATH. A path that exists, such as year=2024, is never split."""
    match = re.fullmatch(r"(\w[\w.-]*)=(.+)", given, re.DOTALL)
    return (match[1], match[2]) if match and not (os.path.exists(given) or glob.glob(given)) else (None, given)


def _source_name(folder: Path, origin: str | TableName) -> str:
    if isinstance(origin, TableName):
        return origin.name
    if "://" in origin:
        fixed = re.split(r"/[^/]*[*?\[]", origin)[0].rstrip("/")
        return fixed.rpartition("/")[2].partition("@")[0]
    path = folder / origin
    while not os.path.exists(path) and glob.has_magic(path.name):
        path = path.parent
    return os.fsencode(Path(os.path.abspath(path)).name or "root").decode(errors="backslashreplace")


def read_source(node: Node, folder: Path) -> Source:
    keys = node.mapping("a source", SOURCE_KEYS)
    if ("path" in keys) == ("table" in keys):
        raise node.place.error("A source needs a `path` (a file, folder, glob or URL) or a `table`, and not both.")
    misplaced = ("at", "catalog") if "path" in keys else ("format", "encoding")
    for key in filter(keys.__contains__, misplaced):
        raise keys[key].place.error(f"`{key}` goes with `{'table' if 'path' in keys else 'path'}`.")
    text = partial(_text, keys)
    origin = text("path") or TableName(keys["table"].text("`table`"), text("at"), text("catalog"))
    name, place = text("name"), keys["path" if "path" in keys else "table"].place
    return _with_mapping(Source(name or _source_name(folder, origin), folder, origin, place, is_named=bool(name)), keys)


def _text(keys: Mapping[str, Node], key: str) -> str | None:
    return _one_of(keys[key], key, READERS.names() if key == "format" else _CHOICES.get(key)) if key in keys else None


def _with_mapping(source: Source, keys: Mapping[str, Node]) -> Source:
    text = partial(_text, keys)
    mapped = keys["fields"].mapping("`fields`", FIELDS) if "fields" in keys else {}
    columns = keys["columns"].mapping("`columns`") if "columns" in keys else {}
    mapped |= {name: columns.pop(name) for name in LABELS if name in columns and name not in mapped}
    if mapped.keys() & set(CHAT_PARTS):
        _check_chat_parts(mapped.keys(), keys["fields"].place)
    return replace(
        source,
        fields={name: value.sql(f"`{name}`") for name, value in mapped.items()},
        columns={name: value.sql(f"`{name}`") for name, value in columns.items()},
        where=keys["where"].sql("`where`") if "where" in keys else None,
        labels={name: value for name in LABELS if (value := text(name))},
        format=text("format"),
        encoding=_encoding(keys["encoding"]) if "encoding" in keys else None,
        limits=_limits(keys["limits"]) if "limits" in keys else Limits(),
        max_bad_records=_allowance(keys["max_bad_records"]) if "max_bad_records" in keys else None,
        salvage="salvage" in keys and _one_of(keys["salvage"], "salvage", ("true", "false")) == "true",
    )


def _one_of(node: Node, key: str, choices: Collection[str] | None) -> str:
    value = node.text(f"`{key}`")
    if choices and value not in choices:
        raise node.place.error(f"`{key}` cannot be '{value}'. {suggestion(value, choices)}")
    return value


def _check_chat_parts(names: Collection[str], place: Place) -> None:
    parts = {name for name in names if name in CONTENT_FIELDS} - set(CHAT_EXTRAS)
    is_chat = parts in ({"messages"}, {"messages", "response"}, {"prompt", "response"})
    is_pair = parts - {"prompt", "messages"} == {"chosen", "rejected"}
    if not (is_chat or is_pair):
        raise place.error(
            "Map `text`; or `messages`; or `prompt` and `response`; or `chosen` and `rejected`, with a `prompt` if "
            "they do not hold it."
        )


def _encoding(node: Node) -> str:
    name = node.text("`encoding`")
    try:
        b"a".decode(name, "replace")
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise node.place.error(f"There is no encoding '{name}'. Use a name such as utf-8 or windows-1252.") from None


def _limits(node: Node) -> Limits:
    values = {}
    for name, given in node.mapping("`limits`", [limit.name for limit in fields(Limits)]).items():
        if not (amount := read_amount(given.text(f"`{name}`"), BYTES)):
            raise given.place.error(
                f"`{name}` should be a whole number above 0. A size may end in MB, MiB or the like."
            )
        values[name] = amount
        if values[name] > (most := {"record_bytes": 1 << 30, "nesting": DEEPEST_NESTING}.get(name, values[name])):
            raise given.place.error(f"`{name}` can be at most {most}.")
    return Limits(**values)


def _allowance(node: Node) -> int | float:
    value = node.value()
    if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0 and (value <= 1 or value % 1 == 0):
        return value if value <= 1 else int(value)
    raise node.place.error("`max_bad_records` is a number of records, such as 100, or a share, such as 0.05.")
