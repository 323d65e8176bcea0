"""Reads the texts of benchmarks' test items from the user's files."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NotRequired

import pyarrow as pa
from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from calve.catalog.errors import UsageError, suggestion
from calve.catalog.storage import fingerprint

_ID_FIELDS = ("id", "task_id", "question_id", "problem_id", "instance_id", "qid", "uid")
_ABOUT_THE_ITEM = re.compile(
    r"(.*[ _])?(id|uid|url|link|source|category|type|subject|topic|level|split|language|licen[cs]e|author|date|meta"
    r"|metadata|role|system|entry_point)s?",
    re.IGNORECASE,
)


@with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))
class Benchmark(TypedDict):
    path: Path
    fields: NotRequired[list[str] | str]
    name: NotRequired[str]


@dataclass(frozen=True)
class Items:
    """What travels to workers, so that they need not reach the files. Equal digests mean equal items."""

    texts: pa.Table = field(compare=False)
    """A row for each text: its `benchmark`, its `item`, its `field` and the `text`."""
    digest: str


def read_items(benchmarks: Sequence[Path | Benchmark]) -> Items:
    if not benchmarks:
        raise UsageError("`benchmarks` is empty, so nothing would be found. Name a file of test items.")
    named = [part for benchmark in benchmarks for part in _parts(benchmark)]
    stems = Counter(name for name, _, _ in named)
    rows: list[tuple[str, str, str, str]] = []
    seen: set[str] = set()
    for name, files, benchmark in named:
        if stems[name] > 1 and "name" not in benchmark:
            name = f"{files[0].resolve().parent.name}/{name}"
        if name in seen:
            raise UsageError(f"Two benchmarks are named '{name}'. Name one otherwise: {{path: PATH, name: NAME}}")
        seen.add(name)
        rows += ((name, *row) for row in _read(files, benchmark))
    return items_of(rows)


def items_of(rows: Sequence[tuple[str, str, str, str]]) -> Items:
    columns = [pa.array(column, pa.large_string()) for column in zip(*rows, strict=True)]
    digest = fingerprint([hashlib.sha256(buffer).hexdigest() for column in columns for buffer in column.buffers()[1:]])
    return Items(pa.table(columns, names=["benchmark", "item", "field", "text"]), digest)


def _parts(given: Path | Benchmark) -> list[tuple[str, list[Path], Benchmark]]:
    """Each file of a folder is a benchmark, unless the folder is given a name."""
    benchmark: Benchmark = {"path": given} if isinstance(given, Path) else given
    files = data_files(benchmark["path"])
    if name := benchmark.get("name"):
        if ":" in name:
            raise UsageError(f"A benchmark's name cannot hold a colon, as '{name}' does. Choose another.")
        return [(name, files, benchmark)]
    return [(stem(file), [file], benchmark) for file in files]


def data_files(path: Path) -> list[Path]:
    files = [path] if path.is_file() else sorted(file for file in path.rglob("*") if _is_data(file, path))
    if not files:
        raise UsageError(f"{path} has no benchmark files.")
    return files


def _is_data(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return file.is_file() and not hidden and not re.match(r"(?i)readme|licen[cs]e|dataset_info", file.name)


def stem(file: Path) -> str:
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]*)+$", "", file.name).replace(":", "_") or "benchmark"


def _read(files: Sequence[Path], benchmark: Benchmark) -> list[tuple[str, str, str]]:
    chosen = benchmark.get("fields") or []
    chosen = [chosen] if isinstance(chosen, str) else chosen
    rows, available, items = [], dict[str, None](), Counter[str]()
    for file in files:
        for number, record in enumerate(_records(file), 1):
            own = next((record[name] for name in _ID_FIELDS if isinstance(record.get(name), str | int)), number)
            item = f"{stem(file)}/{own}" if len(files) > 1 else str(own)
            items[item] += 1
            item += f"#{items[item]}" if items[item] > 1 else ""
            for keys, text in strings(record, ()):
                names = [".".join(keys[: depth + 1]) for depth in range(len(keys))]
                available |= dict.fromkeys(names)
                if set(names) & set(chosen) if chosen else not any(map(_ABOUT_THE_ITEM.fullmatch, keys)):
                    rows.append((item, names[-1], text))
    if missing := [name for name in chosen if name not in available]:
        raise UsageError(
            f"{benchmark['path']} has no text in a field '{missing[0]}'. {suggestion(missing[0], available)}"
        )
    if not rows:
        hint = f" Choose its `fields` from: {', '.join(available)}." if available else ""
        raise UsageError(f"{files[0]} has no test items, so nothing would be found.{hint}")
    return rows


def _records(file: Path) -> Iterator[Mapping[str, Any]]:
    from calve.transforms.readers.records import read_records

    for number, record in enumerate(read_records(file), 1):
        if record.problem:
            raise UsageError(
                f"Cannot read record {number} of {file}: {record.fields.get('error', record.problem)}. "
                "Repair the file, or that item could not be found."
            )
        yield record.fields


def strings(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str) and value.strip():
        yield keys, value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from strings(inner, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from strings(inner, keys)
