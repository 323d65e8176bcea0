"""An Iceberg table at one snapshot as a source. Each of its data files counts as a source file."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.connection import Connection, connect
from calve.catalog.errors import Place, UsageError, suggestion
from calve.catalog.refs import resolve
from calve.catalog.storage import fingerprint
from calve.jobs.spec.source import TableName
from calve.jobs.tasks.locations import SourceFile, failing_as
from calve.tables.content import with_text
from calve.tables.corpus import FORMAT_KEY, open_corpus
from calve.tables.files import ShardFile, open_parquet, read_file
from calve.tables.files import reading as reading_file
from calve.tables.history import check_not_blanked
from calve.tables.schemas import columns_at
from calve.tables.snapshots import files_of
from calve.transforms.readers.columnar import as_streams, batch_records
from calve.transforms.readers.raw import RawRecord, Reading, deferred, skipped

# They describe the row's place in the other corpus, and would only fill `metadata`.
_BOOKKEEPING = ("shard", "raw_content_id", "content_id", "is_valid", "filter_stage", "filter_reason", "duplicate_of")


@dataclass(frozen=True)
class _DataFile:
    metadata: TableMetadata
    io: FileIO
    schema: Schema
    task: FileScanTask

    def records(self, name: str, reading: Reading) -> Iterator[RawRecord]:
        with failing_as(self.task.file.file_path):
            batches = ArrowScan(self.metadata, self.io, self.schema, AlwaysTrue()).to_record_batches([self.task])
            if not reading.piece_bytes:
                yield from _named(name, batch_records(batches))
                return
            for first, stream in as_streams(batches, reading.piece_bytes):
                yield from deferred(partial(_streamed, name, first, stream), len(stream), reading)

    def stamp(self) -> str:
        deletes = sorted(file.file_path for file in self.task.delete_files)
        return fingerprint(self.task.file.file_path, deletes, [str(field) for field in self.schema.fields])


def _streamed(name: str, first: int, stream: bytes, reading: Reading) -> Iterator[RawRecord]:
    return _named(name, batch_records(pa.ipc.open_stream(stream), first))


def _named(name: str, records: Iterable[RawRecord]) -> Iterator[RawRecord]:
    for record in records:
        record.path = name
        yield record


@dataclass(frozen=True)
class _CorpusShard:
    """A shard of one of calve's own corpora, whose text is in another table."""

    documents: ShardFile
    content: tuple[ShardFile, ...]
    columns: tuple[str, ...]
    """The snapshot's. The file may have empty ones of later stages too."""

    def records(self, name: str, reading: Reading) -> Iterator[RawRecord]:
        return _named(name, self._records(read_file(self.documents.path, self.columns)))

    def _records(self, rows: pa.Table) -> Iterator[RawRecord]:
        valid = rows.filter(rows["is_valid"])
        yield from (skipped("", "dropped_in_its_corpus") for _ in range(rows.num_rows - valid.num_rows))
        for batch in with_text(valid, self.content, ["text", "structure"]):
            for fields in batch.drop_columns(list(_BOOKKEEPING)).to_pylist():
                if structure := fields.pop("structure"):
                    fields |= json.loads(structure)
                own = {name: fields.pop(name, None) for name in ("text_format", "pages_without_text")}
                yield RawRecord(fields["id"], len(fields["text"]), fields, **own)

    def stamp(self) -> str:
        with reading_file(self.documents.path), open_parquet(self.documents.path) as file:
            is_whole = len(file.schema_arrow) == len(self.columns)
        return self.documents.digest if is_whole else fingerprint(self.documents.digest, self.columns)


def table_files(name: TableName, place: Place, own: Callable[[], Connection]) -> tuple[tuple[SourceFile, ...], int]:
    """The files of a table, and the id of the snapshot that they make up."""
    try:
        connection = connect(None, name.catalog, create=False) if name.catalog else own()
        table = _load(connection, name.name)
        snapshot = table.current_snapshot() if name.at is None else resolve(table.metadata, name.at)
        if snapshot is not None:
            check_not_blanked(snapshot, f"{name.name} at {name.at}")
    except UsageError as error:
        raise place.error(str(error)) from None
    is_corpus = FORMAT_KEY in table.properties and table.name()[-1] == "documents"
    if snapshot is None or not (
        files := list(_shards(connection, table, snapshot) if is_corpus else _files(table, name, snapshot))
    ):
        raise place.error(f"The table {name.name} holds no rows.")
    return tuple(sorted(files, key=lambda file: file.name)), snapshot.snapshot_id


def _load(connection: Connection, name: str) -> Table:
    catalog = connection.catalog
    try:
        return catalog.load_table(name)
    except (NoSuchTableError, NoSuchNamespaceError, ValueError):
        tables = [".".join(table) for space in catalog.list_namespaces() for table in catalog.list_tables(space)]
        raise UsageError(f"There is no table '{name}' in {connection}. {suggestion(name, tables)}") from None


def _shards(connection: Connection, table: Table, snapshot: Snapshot) -> Iterator[SourceFile]:
    content = open_corpus(connection, table.name()[0]).content_files()
    columns = tuple(column.name for column in columns_at(table, snapshot))
    for file in files_of(table, snapshot):
        shard = _CorpusShard(file, content.get(file.shard, ()), columns)
        yield SourceFile(shard, f"shard={file.shard}", 3 * sum(text.size for text in shard.content), shard.stamp())


def _files(table: Table, name: TableName, snapshot: Snapshot) -> Iterator[SourceFile]:
    scan = table.scan(snapshot_id=snapshot.snapshot_id if name.at else None)
    # Every task carries the metadata, and needs none of its history.
    metadata = table.metadata.model_copy(update={"snapshots": [], "snapshot_log": [], "metadata_log": []})
    schema = scan.projection()
    for task in scan.plan_files():
        file = _DataFile(metadata, table.io, schema, task)
        path = task.file.file_path.removeprefix(table.location()).removeprefix("/data/")
        yield SourceFile(file, path, task.file.file_size_in_bytes, file.stamp())
