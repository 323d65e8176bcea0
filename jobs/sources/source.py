"""A source, as a job file or `--input` describes it."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from calve.catalog.errors import Place
from calve.jobs.located_yaml import Node
from calve.sql.parsing import SqlText
from calve.transforms.readers.mapping import FIELDS

SOURCE_KEYS = ("name", "path", "fields", "columns", "where", "license")


@dataclass(frozen=True)
class Source:
    name: str
    folder: Path
    """What `path` is relative to. It is never read as a pattern, as `path` may be."""
    path: str
    place: Place
    fields: Mapping[str, SqlText] = field(default_factory=dict)
    columns: Mapping[str, SqlText] = field(default_factory=dict)
    where: SqlText | None = None
    license: str | None = None


def input_source(path: str) -> Source:
    return Source(_source_name(Path(path)), Path.cwd(), path, Place("--input"))


def _source_name(path: Path) -> str:
    while not path.exists() and glob.has_magic(path.name):
        path = path.parent
    return os.fsencode(Path(os.path.abspath(path)).name or "root").decode(errors="backslashreplace")


def read_source(node: Node, folder: Path) -> Source:
    keys = node.mapping("a source", SOURCE_KEYS)
    if "path" not in keys:
        raise node.place.error("A source needs a `path`: a file, a folder or a glob.")
    path = keys["path"].text("`path`")
    fields = keys["fields"].mapping("`fields`", FIELDS) if "fields" in keys else {}
    columns = keys["columns"].mapping("`columns`") if "columns" in keys else {}
    return Source(
        name=keys["name"].text("`name`") if "name" in keys else _source_name(folder / path),
        folder=folder,
        path=path,
        place=keys["path"].place,
        fields={name: value.sql(f"`{name}`") for name, value in fields.items()},
        columns={name: value.sql(f"`{name}`") for name, value in columns.items()},
        where=keys["where"].sql("`where`") if "where" in keys else None,
        license=keys["license"].text("`license`") if "license" in keys else None,
    )
