"""A corpus's Iceberg tables: opening them, creating them, and adding to the append-only ones.

What reads and writes rows is imported late, since opening a corpus needs only its metadata.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyiceberg.exceptions import NamespaceAlreadyExistsError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform

from calve.catalog.connection import Connection
from calve.catalog.errors import AccessRefused, CalveError, UsageError, suggestion
from calve.catalog.limits import check_catalog, check_location, check_signing, check_warehouse
from calve.catalog.s3 import S3Path
from calve.catalog.storage import StoredPath, side_path, to_location, to_path
from calve.tables.table_columns import FIRST_TABLES, LATER_TABLES, TABLE_NAMES

if TYPE_CHECKING:
    from calve.tables.content import NewTexts
    from calve.tables.files import ShardFile

FORMAT_VERSION = 1
FORMAT_KEY = "calve.format-version"
UNFINISHED_COPY = "calve.unfinished-copy"
"""Marks the `documents` of a copy that is not whole. Its value is the original's UUID."""
BEING_DELETED = "calve.being-deleted"
"""Marks the `documents` of a corpus whose deletion has begun."""
ORIGINAL_UUID = "calve.original-uuid"

_PROPERTIES = {
    "format-version": "2",
    FORMAT_KEY: str(FORMAT_VERSION),
    # For other writers: a blind retry can store a text twice, and statistics would copy text into manifests.
    "commit.retry.num-retries": "0",
    "write.metadata.metrics.default": "none",
}


@dataclass(frozen=True)
class CorpusTables:
    connection: Connection
    name: str
    content: Table
    definitions: Table
    source_files: Table
    documents: Table

    @property
    def work_folder(self) -> StoredPath:
        """Receipts and other files that only save time. Deleting them loses nothing."""
        return side_path(to_path(self.documents.location()), "work")

    def table(self, name: str) -> Table:
        return self.existing(name) or load_or_create(self.connection, self.name, name)

    def existing(self, name: str) -> Table | None:
        """None for a table that nothing has needed yet."""
        if name in FIRST_TABLES:
            table: Table = getattr(self, name)
            return table
        with suppress(NoSuchTableError):
            return load_table(self.connection, self.name, name)
        return None

    def all_tables(self) -> list[Table]:
        return list(filter(None, map(self.existing, TABLE_NAMES)))

    def content_files(self) -> dict[int, tuple[ShardFile, ...]]:
        """The newest content, which serves every snapshot of `documents` because it only grows."""
        from calve.tables.files import by_shard
        from calve.tables.snapshots import files_of

        return by_shard(files_of(self.content, self.content.refresh().current_snapshot()))

    def all_content_files(self) -> list[ShardFile]:
        return [file for files in self.content_files().values() for file in files]

    def content_bytes(self) -> int:
        return sum(file.size for file in self.all_content_files())


def lasting_uuid(metadata: TableMetadata) -> str:
    """The same in every copy, even in a catalog that gives each table a UUID of its own."""
    return str(metadata.properties.get(ORIGINAL_UUID, metadata.table_uuid))


def check_corpus_name(name: str) -> None:
    if not re.fullmatch(r"[a-z_][a-z0-9_-]*", name):
        raise UsageError(f"'{name}' cannot name a corpus. Use lower-case letters, digits, '_' and '-', a letter first.")


def corpus_names(connection: Connection, *, must_see_all: bool = False) -> list[str]:
    """A shared catalog may have namespaces that are closed to this user."""
    catalog = connection.catalog

    def is_corpus(name: str) -> bool:
        try:
            return {(name, table) for table in FIRST_TABLES} <= set(catalog.list_tables(name))
        except AccessRefused as refusal:
            if must_see_all:
                raise AccessRefused(
                    f"There may be a corpus in '{name}' that derives from this one. {refusal}"
                ) from None
        with suppress(AccessRefused, NoSuchTableError):
            return FORMAT_KEY in catalog.load_table((name, "documents")).properties
        return False

    return sorted(
        namespace[0] for namespace in catalog.list_namespaces() if len(namespace) == 1 and is_corpus(*namespace)
    )


def open_corpus(connection: Connection, name: str | None) -> CorpusTables:
    names = corpus_names(connection)
    if not names:
        raise UsageError(f"There is no corpus in {connection}. Make one with `calve run`.")
    if name is None and len(names) > 1:
        raise UsageError(f"There are several corpora in {connection}. Give --corpus, one of: {', '.join(names)}.")
    if name is not None and name not in names:
        raise UsageError(f"There is no corpus '{name}' in {connection}. {suggestion(name, names)}")
    name = name or names[0]
    return CorpusTables(connection, name, **{table: load_table(connection, name, table) for table in FIRST_TABLES})


def ensure_namespace(connection: Connection, name: str) -> bool:
    """Whether it is new."""
    from sqlalchemy.exc import IntegrityError

    catalog = connection.catalog
    check_catalog(catalog)
    is_new = (name,) not in catalog.list_namespaces()  # A user who may make tables need not be allowed namespaces.
    if is_new:
        check_warehouse(catalog)
        with suppress(NamespaceAlreadyExistsError, IntegrityError):
            catalog.create_namespace(name)
    return is_new


def open_or_create_corpus(connection: Connection, name: str) -> CorpusTables:
    from calve.tables.snapshots import append_files

    is_new = ensure_namespace(connection, name)
    try:
        loaded = {table: load_or_create(connection, name, table) for table in FIRST_TABLES}
    except UsageError:
        if is_new:
            with suppress(Exception):  # The refusal matters more.
                connection.catalog.drop_namespace(name)
        raise
    tables = CorpusTables(connection, name, **loaded)
    if not tables.documents.metadata.snapshots:
        # A branch cannot take a table's first snapshot, so `main` starts with an empty one.
        append_files(tables.documents, lambda _: [])
    return tables


def append_texts(content: Table, additions: Iterable[NewTexts]) -> None:
    """Appends content files, less any text that the table has gained since they were written."""
    from calve.tables.content import without_stored
    from calve.tables.files import by_shard
    from calve.tables.schemas import file_schema
    from calve.tables.snapshots import append_files, data_folder

    waiting = [(new.file, set(new.checked_against)) for new in additions if new.file is not None]

    def choose(stored: list[ShardFile]) -> Sequence[ShardFile]:
        shards = by_shard(stored)
        chosen: list[ShardFile | None] = []
        for file, checked in waiting:
            unchecked = [other for other in shards.get(file.shard, ()) if other.digest not in checked]
            if not unchecked:
                chosen.append(file)
            elif file not in unchecked:
                chosen.append(without_stored(file, data_folder(content), file_schema(content.schema()), unchecked))
        return [file for file in chosen if file is not None]

    if waiting:
        append_files(content, choose)


def load_or_create(connection: Connection, corpus: str, name: str, original: TableMetadata | None = None) -> Table:
    """For a copy, it begins as the `original` did."""
    from calve.tables.schemas import first_schema

    copy_of = lasting_uuid(original) if original and name == "documents" else None
    with suppress(NoSuchTableError):
        return load_table(connection, corpus, name, copy_of)
    schema = original.schemas[0] if original else first_schema((FIRST_TABLES | LATER_TABLES)[name])
    shard = [field for field in schema.fields if field.name == "shard"]
    spec = PartitionSpec(*(PartitionField(field.field_id, 1000, IdentityTransform(), "shard") for field in shard))
    location = to_location(connection.warehouse / corpus / name) if connection.warehouse else None
    properties = _PROPERTIES | ({UNFINISHED_COPY: copy_of} if copy_of else {})
    try:
        connection.catalog.create_table((corpus, name), schema, location, spec, properties=properties)
        return load_table(connection, corpus, name, copy_of)
    except TableAlreadyExistsError:
        return load_table(connection, corpus, name, copy_of)
    except UsageError:  # Only a table shows where a REST catalog puts it, and how it is to be reached.
        with suppress(Exception):
            connection.catalog.drop_table((corpus, name))
        raise


def load_table(connection: Connection, corpus: str, name: str, copy_of: str | None = None) -> Table:
    """Only the copy of the corpus whose UUID is `copy_of` may load what it has left unfinished."""
    try:
        table = connection.catalog.load_table((corpus, name))
    except FileNotFoundError as error:
        raise CalveError(f"The metadata of {corpus}.{name} is missing ({error}). Restore it from a copy.") from error
    if BEING_DELETED in table.properties:
        raise CalveError(f"Corpus '{corpus}' is partly deleted. To finish that, run: calve delete {corpus} --yes")
    if table.properties.get(UNFINISHED_COPY, copy_of) != copy_of:
        raise CalveError(
            f"Corpus '{corpus}' in {connection} is a copy that has not finished. If the `calve copy` that began it has "
            "ended, run that again."
        )
    return checked_table(connection, table)


def checked_table(connection: Connection, table: Table) -> Table:
    """The table, if it is calve's, and its files are where calve can and may reach them."""
    corpus, name = table.name()[-2:]
    stored_version = table.properties.get(FORMAT_KEY)
    if stored_version is None:
        raise UsageError(f"The table {corpus}.{name} exists but is not calve's. Choose another name for the corpus.")
    if int(stored_version) > FORMAT_VERSION:
        raise CalveError(
            f"Corpus '{corpus}' has format {stored_version}, and this calve reads up to {FORMAT_VERSION}. "
            "Upgrade calve."
        )
    check_location(table)
    folder = to_path(table.location())
    if isinstance(folder, S3Path):
        from calve.catalog.credentials import remember_keys

        remember_keys(table)
        check_signing(table)
    elif connection.warehouse and not folder.resolve().is_relative_to(connection.warehouse):
        raise CalveError(f"The catalog in {connection.warehouse} points to files outside it, in {folder.resolve()}.")
    return table
