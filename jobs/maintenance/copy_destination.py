"""Opens the tables that a copy will replace, and refuses if that would lose anything."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from calve.catalog.connection import Connection
from calve.catalog.errors import ConflictError, UsageError
from calve.catalog.refs import PUBLISHED
from calve.catalog.storage import (
    StoredPath,
    files_under,
    fingerprint,
    json_path,
    side_path,
    to_path,
    write_json,
)
from calve.jobs.runner.status import unfinished_runs
from calve.tables.corpus import (
    ORIGINAL_UUID,
    UNFINISHED_COPY,
    ensure_namespace,
    lasting_uuid,
    load_or_create,
    load_table,
)
from calve.tables.model_tables import output_folder
from calve.tables.side_tables import all_rows
from calve.tables.snapshots import files_of
from calve.tables.table_columns import TABLE_NAMES

Tables = Mapping[str, Table]
_STAMP = "calve.copied"
"""The state of the table that this one was copied from, and when that had last changed."""
_OF_COPIES = (_STAMP, ORIGINAL_UUID, UNFINISHED_COPY)
_HOLDS_NOTHING = re.compile(r"/(\.draft-\w+|00000-[^/]*\.metadata\.json)$")
_ELSEWHERE = "Nothing there was changed. Copy to another warehouse or catalog."


def folder_of(table: Table) -> StoredPath:
    return to_path(table.location())


def stamped(metadata: TableMetadata) -> TableMetadata:
    stamp = f"{state(metadata)} {metadata.last_updated_ms}"
    return metadata.model_copy(update={"properties": {**metadata.properties, _STAMP: stamp}})


def state(metadata: TableMetadata) -> str:
    """A hash that each commit of calve's changes, and that is the same in every folder."""
    return fingerprint(
        lasting_uuid(metadata),
        [(field.field_id, field.name) for field in metadata.schema().fields],
        sorted(each.snapshot_id for each in metadata.snapshots),
        {name: ref.snapshot_id for name, ref in metadata.refs.items()},
        {
            key: value
            for key, value in metadata.properties.items()
            if key.startswith("calve.") and key not in _OF_COPIES
        },
    )


def checked_tables(connection: Connection, originals: Tables) -> dict[str, Table]:
    """Those that the destination has."""
    corpus, identity = originals["documents"].name()[0], lasting_uuid(originals["documents"].metadata)
    held = {}
    for name in TABLE_NAMES:
        with suppress(NoSuchTableError, NoSuchNamespaceError):
            held[name] = load_table(connection, corpus, name, identity)
            _check_apart(held[name], originals)
    documents = held.get("documents")
    if documents and identity not in (lasting_uuid(documents.metadata), documents.properties.get(UNFINISHED_COPY)):
        raise ConflictError(f"There is another corpus called '{corpus}' in {connection}. {_ELSEWHERE}")
    if own := _own_work(held, originals):
        erased = " It still holds what was purged here, so purge it too." if _purges(originals) - _purges(held) else ""
        raise ConflictError(
            f"Corpus '{corpus}' in {connection} has {own}, which the copy would undo.{erased} {_ELSEWHERE}"
        )
    return held


def prepare(connection: Connection, originals: Tables) -> dict[str, Table]:
    """Makes the missing tables, empty, since only a table says where its files go and brings the keys to write them."""
    corpus, held, made = originals["documents"].name()[0], checked_tables(connection, originals), []
    ensure_namespace(connection, corpus)
    try:
        for name, original in originals.items():
            if name not in held:
                held[name] = load_or_create(connection, corpus, name, original.metadata)
                made.append(held[name])
                _check_apart(held[name], originals)
            _claim(held[name], original)
    except UsageError:
        for table in made:
            connection.catalog.drop_table(table.name())
            table.io.delete(table.metadata_location)
        raise
    return held


def uncommitted_outputs(tables: Tables) -> dict[str, int]:
    """The parts are listed first, since a worker removes them once it has joined them."""
    if (table := tables.get("model_outputs")) is None:
        return {}
    folder = output_folder(table)
    parts = {each.path: each.size for each in files_under(folder.pending) if each.path.endswith(".parquet")}
    return parts | {each.path: each.size for each in folder.files(None, files_of(table, table.current_snapshot()))}


def _claim(table: Table, original: Table) -> None:
    """A copy deletes what else is in a table's folder. Until it ends, a file there says that it may."""
    folder = folder_of(table)
    claim = json_path(side_path(folder, "copy"), fingerprint(table.catalog.name, lasting_uuid(original.metadata)))
    if lasting_uuid(table.metadata) != lasting_uuid(original.metadata):
        found = {entry.path for entry in files_under(folder) if not _HOLDS_NOTHING.search(entry.path)}
        if str(claim) not in found and found - {str(to_path(table.metadata_location))}:
            raise UsageError(f"{folder} already holds files that are no part of this copy. {_ELSEWHERE}")
    write_json(claim, {})


def _check_apart(table: Table, originals: Tables) -> None:
    def real(each: Table) -> str:
        folder = folder_of(each)
        return f"{folder.resolve() if isinstance(folder, Path) else folder}/"

    own = real(table)
    if any(own.startswith(other) or other.startswith(own) for other in map(real, originals.values())):
        raise UsageError(f"The copy would go into {folder_of(table)}, where the corpus itself is. {_ELSEWHERE}")


def _own_work(held: Tables, originals: Tables) -> str | None:
    differing = {
        name: table
        for name, table in held.items()
        if table.metadata.snapshots
        and (name not in originals or state(table.metadata) != state(originals[name].metadata))
    }
    for key, value in differing["documents"].properties.items() if "documents" in differing else ():
        if key.startswith(PUBLISHED) and originals["documents"].properties.get(key) != value:
            return f"a version {key.removeprefix(PUBLISHED)} that this one lacks"
    if "purges" in differing and _purges(held) - _purges(originals):
        return "a purge that this one lacks"
    for name, table in differing.items():
        if name not in originals or not _comes_before(table.metadata, originals[name].metadata):
            if _STAMP not in table.properties:
                return f"a table {name} that `calve copy` did not make, and so perhaps work of its own"
            return f"changes to its table {name} that this one lacks"
    has_run = "documents" in held and unfinished_runs(side_path(folder_of(held["documents"]), "work"))
    if has_run and _output_names(held) - _output_names(originals):
        return "model outputs of an unfinished run"
    return None


def _comes_before(held: TableMetadata, original: TableMetadata) -> bool:
    """It is as it was when the original was copied from it, or when it was copied from an earlier original."""
    now, (copied, _, changed_at) = state(held), held.properties.get(_STAMP, "").partition(" ")
    if original.properties.get(_STAMP, "").startswith(now):
        return True
    is_same_table = lasting_uuid(held) == lasting_uuid(original)
    return is_same_table and now == copied and int(changed_at) <= original.last_updated_ms


def _purges(tables: Tables) -> set[str]:
    return {row["purge_id"] for row in all_rows(tables.get("purges"))}


def _output_names(tables: Tables) -> set[tuple[str, ...]]:
    return {tuple(path.split("/")[-3:]) for path in uncommitted_outputs(tables)}
