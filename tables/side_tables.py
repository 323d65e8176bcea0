"""The small append-only tables that say how each snapshot was made, and what was done with it."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, conformed, read_file, write_shard_file
from calve.tables.history import definition_id
from calve.tables.schemas import file_schema
from calve.tables.snapshots import append_files, data_folder, files_of, files_that_may_hold

_KEY = "definition_id"


def append_once(table: Table, rows: pa.Table, *, joins_files: bool = False) -> None:
    """Appends the rows whose `definition_id` the table does not have."""
    schema = file_schema(table.schema())

    def join(files: Sequence[ShardFile]) -> ShardFile:
        whole = pa.concat_tables(conformed(read_file(file.path), schema) for file in files)
        return write_shard_file(data_folder(table), 0, schema, whole)

    def choose(_: list[ShardFile]) -> list[ShardFile]:
        fresh = rows
        for file in files_that_may_hold(table, _KEY, pc.unique(rows[_KEY]).to_pylist()):
            known = pc.unique(read_file(file.path, [_KEY])[0])
            fresh = fresh.filter(pc.invert(pc.is_in(fresh[_KEY], known)))
        return [write_shard_file(data_folder(table), 0, schema, fresh)] if fresh.num_rows else []

    append_files(table, choose, key=_KEY, join=join if joins_files else None)


def append_rows(table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    schema = file_schema(table.schema())
    file = write_shard_file(data_folder(table), 0, schema, pa.Table.from_pylist(rows, schema))
    append_files(table, lambda stored: [] if file in stored else [file])


def all_rows(table: Table | None) -> list[dict[str, Any]]:
    files = files_of(table, table.refresh().current_snapshot()) if table else []
    return [row for file in files for row in read_file(file.path).to_pylist()]


def purged_keys(corpus: CorpusTables) -> frozenset[str]:
    return frozenset(row["key"] for row in all_rows(corpus.existing("purged_keys")))


def rows_for(table: Table, definition_ids: Collection[str]) -> list[dict[str, Any]]:
    wanted = pa.array(list(definition_ids), pa.string())
    found = []
    for file in files_that_may_hold(table.refresh(), _KEY, definition_ids):
        matches = pc.is_in(read_file(file.path, [_KEY])[0], wanted)
        if pc.any(matches).as_py():
            found += read_file(file.path).filter(matches).to_pylist()
    return found


def store_definitions(table: Table, definitions: Mapping[str, Mapping[str, Any]]) -> None:
    texts = [json.dumps(definition, ensure_ascii=False) for definition in definitions.values()]
    append_once(table, pa.table({"definition_id": list(definitions), "definition": texts}), joins_files=True)


def load_definitions(table: Table, definition_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    return {row[_KEY]: json.loads(row["definition"]) for row in rows_for(table, definition_ids)}


def definitions_of(corpus: CorpusTables, snapshots: Sequence[Snapshot]) -> list[dict[str, Any]]:
    """Each snapshot's stage as it was defined. Empty for one that no stage made."""
    ids = [definition_id(snapshot) or "" for snapshot in snapshots]
    found = load_definitions(corpus.definitions, set(ids))
    return [found.get(each, {}) for each in ids]
