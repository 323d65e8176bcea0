"""Runs unit tests of stages. The rows become one shard in a scratch folder, and go through a run's own tasks."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError, UsageError, suggestion
from calve.jobs.engines.pools import EnginePools
from calve.jobs.planning.plan import PlannedStage, plan_stages
from calve.jobs.progress import Progress
from calve.jobs.runner.dispatch import Dispatcher
from calve.jobs.runner.execute import StageRun, execute_stage
from calve.jobs.testing.stage_test_file import Row, StageTest, find_test_files, read_tests, typed_value
from calve.sql.duck import Stored, scratch_folder
from calve.tables import chats
from calve.tables.columns import (
    CONTENT_COLUMNS,
    CONTENT_NAMES,
    DOCUMENT_COLUMNS,
    INGEST,
    STRUCTURE,
    TEXT,
    Column,
    arrow_schema,
)
from calve.tables.content import TextWriter, content_ids
from calve.tables.files import ShardFile, read_file, write_shard_file
from calve.tables.json_text import to_json
from calve.tables.write_target import WriteTarget
from calve.transforms.readers.lookups import read_lookup

_TOLERANCE = 1e-6
_DERIVED = ("shard", "content_id", "raw_content_id", "is_valid")


@dataclass(frozen=True)
class StageTestResult:
    """One unit test. It passed if it has no `problems`."""

    name: str
    place: str
    problems: tuple[str, ...]


def run_test_files(paths: Sequence[str]) -> list[StageTestResult]:
    results = []
    for path in find_test_files(paths):
        with scratch_folder(None) as scratch, EnginePools(workers=1) as pools:
            for number, test in enumerate(read_tests(path, scratch)):
                problems = tuple(_problems(test, scratch / str(number), pools))
                results.append(StageTestResult(test.name, str(test.place), problems))
    return results


def _problems(test: StageTest, folder: Path, pools: EnginePools) -> Iterator[str]:
    columns = DOCUMENT_COLUMNS + test.columns
    lookups = {name: read_lookup(lookup.path, lookup.place) for name, lookup in test.job.lookups.items()}
    try:
        stages = plan_stages(test.job, columns, lookups)
    except UsageError as error:
        advice = ", whose rows must give what the stages read" * bool(re.search("no (such )?column", str(error)))
        raise UsageError(f"{error}\nIn the test at {test.place}{advice}.") from None
    final = arrow_schema([*stages[-1].columns, TEXT, STRUCTURE])
    expected = [_values(row, final) for row in test.expected]
    given = _given_rows(test, columns)
    try:
        found = _run(given, columns, stages, folder, pools)
    except CalveError as error:
        yield str(error)
        return
    if len(found) != len(expected):
        yield f"{amount(len(found), 'rows')} came out, dropped ones included, but `expect` has {len(expected)}."
        return
    for number, (row, wanted, nodes) in enumerate(zip(found, expected, test.expected, strict=True), 1):
        for name, value in wanted.items():
            if not _is_same(value, row[name]):
                why = f" It was dropped for {row['filter_reason']}." if name == "is_valid" and value else ""
                got = f"{name} is {to_json(row[name])}, not {to_json(value)}"
                yield f"{nodes[name].place}: In row {number}, {got}.{why}"


def _values(row: Row, schema: pa.Schema) -> dict[str, Any]:
    values = {}
    for name, node in row.items():
        if name not in schema.names:
            raise node.place.error(f"There is no column '{name}'. {suggestion(name, schema.names)}")
        value = node.value()
        is_json = name in ("structure", "metadata") and isinstance(value, dict)
        values[name] = value if is_json else typed_value(node, name, schema.field(name).type)
    return values


def _given_rows(test: StageTest, columns: Sequence[Column]) -> pa.Table:
    schema = arrow_schema([*columns, TEXT, STRUCTURE])
    rows = []
    for number, nodes in enumerate(test.rows, 1):
        if name := next((name for name in _DERIVED if name in nodes), None):
            raise nodes[name].place.error(
                f"calve sets '{name}'. For a row that is dropped already, give a filter_reason."
            )
        given = {name: value for name, value in _values(nodes, schema).items() if value is not None}
        row = {name: to_json(value) if isinstance(value, dict) else value for name, value in given.items()}
        row = {"id": str(number), "source": "test", "origin": f"row {number}", "text": "", **row, "shard": 0}
        if "structure" in row:
            try:
                row["text"], row["structure"] = chats.stored_form(chats.parse(row["structure"]))
            except ValueError as error:
                raise nodes["structure"].place.error(f"This is not a chat: {error}.") from None
            row.setdefault("text_format", "chat")
        (key,) = content_ids(pa.array([row["text"]]), pa.array([row.get("structure")], pa.string()))
        verdict = {"is_valid": False, "filter_stage": INGEST} if "filter_reason" in row else {"is_valid": True}
        rows.append({**verdict, **row, "content_id": key, "raw_content_id": key})
    if len({row["id"] for row in rows}) < len(rows):
        raise test.place.error("Two rows have the same id. Rows without one are numbered from 1.")
    return pa.Table.from_pylist(rows, schema)


def _run(
    given: pa.Table, columns: tuple[Column, ...], stages: Sequence[PlannedStage], folder: Path, pools: EnginePools
) -> list[dict[str, Any]]:
    """The given rows in their order, and after them any that the stages derived."""
    content_schema = arrow_schema(CONTENT_COLUMNS)
    with TextWriter(folder, 0, content_schema, ()) as writer:
        writer.add(given["content_id"].to_pylist(), *(given[name].combine_chunks() for name in CONTENT_NAMES))
    assert writer.file is not None
    texts: list[ShardFile] = [writer.file]
    documents = Stored(columns, (write_shard_file(folder, 0, arrow_schema(columns), given),))
    dispatcher = Dispatcher(pools, Progress(), folder)
    for stage in stages:
        target = WriteTarget(folder, arrow_schema(stage.columns), folder, content_schema, folder)
        here = replace(stage, resources=None, pool=None)
        done = execute_stage(StageRun(dispatcher, None, here, documents, {0: tuple(texts)}, target))
        texts += [new.file for receipt in done.receipts for new in receipt.texts if new.file]
        documents = Stored(stage.columns, tuple(done.files))
    content = {row["content_id"]: row for file in texts for row in read_file(file.path).to_pylist()}
    rows = [row | content[row["content_id"]] for file in documents.files for row in read_file(file.path).to_pylist()]
    order = {document: at for at, document in enumerate(given["id"].to_pylist())}
    return sorted(rows, key=lambda row: order.get(row["id"], len(order)))


def _is_same(expected: Any, found: Any) -> bool:
    if isinstance(expected, Mapping) and isinstance(found, str):
        return bool(expected == json.loads(found))
    if isinstance(expected, list) and isinstance(found, list):
        return len(expected) == len(found) and all(map(_is_same, expected, found))
    if isinstance(expected, float) and isinstance(found, float):
        return math.isclose(expected, found, rel_tol=_TOLERANCE) or (math.isnan(expected) and math.isnan(found))
    return bool(expected == found)
