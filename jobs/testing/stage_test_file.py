"""Reads a file of unit tests for stages: rows that go in, and rows that should come out."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.parquet as pq

from calve.catalog.errors import Place, UsageError, suggestion
from calve.jobs.spec.job import Job, Lookup, Option, StageSpec
from calve.jobs.spec.job_file import check_distinct, load_job, read_lookup_file, read_stage, with_settings
from calve.jobs.spec.located_yaml import Node, read_yaml
from calve.jobs.spec.named_files import RECIPES, missing_file, read_text
from calve.tables.columns import RESERVED, Column, arrow_type, is_column_name, type_name

SUFFIXES = (".test.yaml", ".test.yml")
FILE_KEYS = ("job", "stages", "lookups", "columns", "tests")
TEST_KEYS = ("name", "set", "rows", "expect")

Row = Mapping[str, Node]


@dataclass(frozen=True)
class StageTest:
    name: str
    place: Place
    job: Job
    columns: tuple[Column, ...]
    """Those that the rows have besides calve's own."""
    rows: tuple[Row, ...]
    expected: tuple[Row, ...]


def find_test_files(paths: Sequence[str]) -> list[Path]:
    found: list[Path] = []
    for path in map(Path, paths or ["."]):
        if not path.exists():
            raise missing_file(path, Place("calve test"))
        files = sorted(_walk(path)) if path.is_dir() else [path]
        if not files:
            raise UsageError(f"There are no tests in {path.absolute()}. They are files named like short.test.yaml.")
        found += files
    return list(dict.fromkeys(found))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        is_foreign = "catalog.db" in files or "pyvenv.cfg" in files
        folders[:] = [name for name in folders if not name.startswith(".") and not is_foreign]
        yield from (Path(parent, name) for name in files if name.endswith(SUFFIXES))


def read_tests(path: Path, scratch: Path) -> list[StageTest]:
    """Lookups that are written out as rows become files in `scratch`."""
    root = read_yaml(read_text(path, Place(str(path))), str(path))
    keys, folder = root.mapping("a test file", FILE_KEYS), path.absolute().parent
    job = _job(keys["job"], folder) if "job" in keys else Job(path.stem, folder, None, (), {}, (), {})
    stages = job.stages
    if "stages" in keys:
        stages = tuple(_stage(node, job, folder) for node in keys["stages"].items("`stages`"))
        check_distinct("stage", [(stage.name, stage.body.place) for stage in stages])
    tests = keys["tests"].items("`tests`") if "tests" in keys else []
    if not stages or not tests:
        raise root.place.error("A test file needs `tests`, and the `stages` or the `job` that they test.")
    given = keys["lookups"].mapping("`lookups`") if "lookups" in keys else {}
    lookups = {**job.lookups, **{name: _lookup(name, node, folder, scratch) for name, node in given.items()}}
    job = replace(job, stages=stages, lookups=lookups, connect=_no_catalog)
    declared = keys["columns"].mapping("`columns`") if "columns" in keys else {}
    types = {name: _declared_type(name, node) for name, node in declared.items()}
    return [_test(node, number, job, types, folder) for number, node in enumerate(tests, 1)]


def _no_catalog() -> NoReturn:
    raise UsageError("A test has no catalog, so it cannot run a stage that reads another corpus.")


def _job(node: Node, folder: Path) -> Job:
    name = node.text("`job`")
    if not (folder / name).is_file() and name not in RECIPES:
        raise missing_file(folder / name, node.place)
    # The job's own sources are not read, and a recipe has none.
    return load_job(folder / name if (folder / name).is_file() else RECIPES[name], inputs=[folder])


def _stage(node: Node, job: Job, folder: Path) -> StageSpec:
    if isinstance(node.value(), dict):
        stage = read_stage(node, folder)
        is_file = stage.kind in ("sql", "python")
        return replace(stage, body=replace(stage.body, text=str(folder / stage.body.text))) if is_file else stage
    named, name = {stage.name: stage for stage in job.stages}, node.text("a stage")
    if name not in named:
        hint = suggestion(name, named) if named else "Give `job`, or write the stage as in a job file."
        raise node.place.error(f"There is no stage '{name}'. {hint}")
    return named[name]


def _lookup(name: str, node: Node, folder: Path, scratch: Path) -> Lookup:
    if not isinstance(node.value(), list):
        return read_lookup_file(name, node, folder)
    rows = [row.mapping("a row") for row in node.items("a lookup")]
    if not any(rows) or not is_column_name(name):
        raise node.place.error("A lookup has a lower-case SQL name, and a file or at least one row.")
    columns = {column: _inferred(column, rows) for row in rows for column in row}
    pq.write_table(pa.table(columns), scratch / f"{name}.parquet")
    return Lookup(scratch / f"{name}.parquet", node.place)


def _declared_type(name: str, node: Node) -> str:
    if name in RESERVED or not is_column_name(name):
        raise node.place.error(f"'{name}' cannot name a column. Use a lower-case SQL name that is not reserved.")
    kind = node.text("a type")
    try:
        return type_name(arrow_type(kind), keep_decimals=True) or kind
    except UsageError as error:
        raise node.place.error(str(error)) from None


def _test(node: Node, number: int, job: Job, declared: Mapping[str, str], folder: Path) -> StageTest:
    keys = node.mapping("a test", TEST_KEYS)
    rows, expected = (
        tuple(row.mapping("a row") for row in keys[key].items(f"`{key}`")) if key in keys else ()
        for key in ("rows", "expect")
    )
    if not rows or not any(expected):
        raise node.place.error("A test needs `rows`, and under `expect` some value for them to come out with.")
    types = dict(declared)
    for name, value in (item for row in rows for item in row.items()):
        if not is_column_name(name):
            raise value.place.error(f"'{name}' cannot name a column. Use a lower-case SQL name.")
        if name not in RESERVED and name not in types:
            types[name] = _inferred_type(name, rows, value.place)
    settings = keys["set"].mapping("`set`") if "set" in keys else {}
    options = {key: Option(value.value(), value.place, folder) for key, value in settings.items()}
    return StageTest(
        name=keys["name"].text("`name`") if "name" in keys else f"test {number}",
        place=node.place,
        job=replace(job, stages=with_settings(job.stages, options)),
        columns=tuple(Column(name, kind) for name, kind in types.items()),
        rows=rows,
        expected=expected,
    )


def _inferred(name: str, rows: Sequence[Row]) -> pa.Array:
    try:
        return pa.array([row[name].value() if name in row else None for row in rows])
    except (pa.ArrowException, OverflowError):
        place = next(row[name].place for row in rows if name in row)
        raise place.error(
            f"The values of '{name}' are not of one type. Put quotes around those that are text."
        ) from None


def _inferred_type(name: str, rows: Sequence[Row], place: Place) -> str:
    values = _inferred(name, rows)
    kind = None if pa.types.is_null(values.type) else type_name(values.type)
    if kind is None:
        raise place.error(f"The type of '{name}' is not clear. Declare it, as in: columns: {{{name}: double}}")
    return kind


def typed_value(node: Node, name: str, kind: pa.DataType) -> Any:
    """A value as the column would hold it. Text stays as it was typed, even if it looks like a number."""
    value = node.value()
    if pa.types.is_string(kind) and isinstance(value, int | float):
        return node.text("a value")
    try:
        if pa.types.is_decimal(kind) and value is not None:
            value = node.text("a number")
        elif pa.types.is_timestamp(kind) and isinstance(value, str):
            value = datetime.fromisoformat(value)
        return pa.scalar(value).cast(kind).as_py()
    except (pa.ArrowException, OverflowError, ValueError):
        raise node.place.error(
            f"'{name}' is a {type_name(kind, keep_decimals=True)}, which this value is not."
        ) from None
