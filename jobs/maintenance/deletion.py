"""Deletes a whole corpus, in an order of steps that lets a deletion that was cut short be finished.

`documents` is marked first, so that nothing opens the corpus again, and goes last. A table's files go before its name,
since only the catalog knows where they are and has the keys to them.
"""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import Table
from pyiceberg.table.update import SetPropertiesUpdate

from calve.catalog.commits import commit
from calve.catalog.connection import Connection
from calve.catalog.counting import amount
from calve.catalog.errors import CalveError, UsageError, suggestion
from calve.catalog.refs import versions
from calve.catalog.storage import (
    StoredPath,
    files_under,
    is_under,
    remove_all,
    remove_folder,
    side_path,
    size_of,
    to_path,
)
from calve.jobs.export.records import ExportRecord, export_records
from calve.jobs.maintenance.corpora import list_corpora
from calve.jobs.maintenance.model_outputs import output_files
from calve.tables.corpus import BEING_DELETED, FORMAT_KEY, CorpusTables, checked_table, corpus_names
from calve.tables.derivation import family_of, inherited_keys
from calve.tables.locking import deleting_at, writing
from calve.tables.side_tables import all_rows, append_rows, purged_keys
from calve.tables.table_columns import TABLE_NAMES

_DOCUMENTS = "documents"
_CORE = ("content", "definitions", "source_files", _DOCUMENTS)

Tables = Mapping[str, Table | None]
"""None for one that has lost its metadata."""


@dataclass(frozen=True)
class Deletion:
    """What `delete` deleted, or if it is not `done`, what it would delete."""

    corpus: str
    done: bool
    folders: tuple[str, ...]
    files: int
    bytes: int
    versions: tuple[str, ...] = ()
    model_outputs: int = 0
    exports: tuple[ExportRecord, ...] = ()
    """The deliveries whose records go. Their files stay."""
    derived: tuple[str, ...] = ()
    """The corpora that were made from it. They stay, and take over its purges of documents."""
    losses: tuple[str, ...] = ()
    """What no run can make again. While there is any, deleting needs `accept_loss`."""


def delete_corpus(connection: Connection, name: str, *, yes: bool, accept_loss: bool) -> Deletion:
    documents = _tables_of(connection, name)[_DOCUMENTS]
    with deleting_at(to_path(documents.location()), name) if yes and documents else nullcontext():
        tables = _tables_of(connection, name)  # As they are now that nothing else can change them.
        folders = {each: _folder(table) for each, table in tables.items() if table}
        _check_apart(connection, name, folders)
        files = {entry.path: entry.size for folder in folders.values() for entry in files_under(folder)}
        result = Deletion(name, yes, tuple(map(str, folders.values())), len(files), sum(files.values()))
        if (documents := tables[_DOCUMENTS]) and BEING_DELETED not in documents.properties:
            result = _begin(connection, tables, result, accept_loss=accept_loss)
        if yes:
            _remove(connection, name, tables)
    return result


def _tables_of(connection: Connection, name: str) -> Tables:
    if name not in (names := [each.name for each in list_corpora(connection)]):
        raise UsageError(f"There is no corpus '{name}' in {connection}. {suggestion(name, names)}")
    listed = {each[-1] for each in connection.catalog.list_tables(name)}
    tables: dict[str, Table | None] = dict.fromkeys(each for each in TABLE_NAMES if each in listed)
    for each in list(tables):
        with suppress(FileNotFoundError, NoSuchTableError):
            table = connection.catalog.load_table((name, each))
            if FORMAT_KEY not in table.properties:  # A user's, under a name that calve never needed.
                del tables[each]
            elif size_of(to_path(checked_table(connection, table).metadata_location)) is not None:
                tables[each] = table
    if documents := tables[_DOCUMENTS]:
        is_begun = BEING_DELETED in documents.properties
    else:  # Only its name was left. A run that was tried since has made the other tables again, empty.
        is_begun = all(table and not table.snapshots() for each, table in tables.items() if each != _DOCUMENTS)
    if not is_begun and (lost := [each for each in (*_CORE, *tables) if not tables.get(each)]):
        raise CalveError(
            f"The metadata of {name}.{lost[0]} is missing, so calve cannot tell what would be lost. "
            "Restore it from a copy."
        )
    return tables


def _folder(table: Table) -> StoredPath:
    folder = to_path(table.location())
    return folder.resolve() if isinstance(folder, Path) else folder


def _check_apart(connection: Connection, name: str, folders: Mapping[str, StoredPath]) -> None:
    """A table may have been registered under a second name, or been put in the folder of another."""
    catalog = connection.catalog
    for other in (each for space in {name, *corpus_names(connection)} for each in catalog.list_tables(space)):
        if other[0] != name or other[-1] not in folders:
            with suppress(FileNotFoundError, NoSuchTableError, UsageError):  # The last is for a store of another kind.
                theirs = _folder(catalog.load_table(other))
                if own := next((each for each in folders.values() if is_under(f"{theirs}/", each)), None):
                    raise CalveError(f"{own} also holds the table {'.'.join(other)}, so nothing was deleted.")


def _begin(connection: Connection, tables: Tables, result: Deletion, *, accept_loss: bool) -> Deletion:
    """Adds what only a whole corpus can tell. If the result is to be `done`, the corpus is whole no longer."""
    corpus = CorpusTables(connection, result.corpus, **{each: table for each in _CORE if (table := tables[each])})
    derived, exports = family_of(corpus)[1:], export_records(corpus)
    purges = {row["purge_id"] for table in ("purges", "purged_keys") for row in all_rows(corpus.existing(table))}
    deliveries, names = amount(len(exports), "exports"), ", ".join(each.name for each in derived)
    losses = {
        f"The record of {deliveries}, by which `find` and `purge` tell who was given what.": exports,
        f"The record of {amount(len(purges), 'purges')}. A new corpus would let in and keep what was purged.": purges,
        f"The source of {names}. Later purges must be made there directly.": derived,
    }
    result = replace(
        result,
        versions=tuple(versions(corpus.documents.metadata)),
        model_outputs=sum(file.rows for file in output_files(corpus)),
        exports=tuple(exports),
        derived=tuple(each.name for each in derived),
        losses=tuple(loss for loss, applies in losses.items() if applies),
    )
    if not result.done:
        return result
    if result.losses and not accept_loss:
        listed = "".join(f"\n  {loss}" for loss in result.losses)
        raise UsageError(
            f"Nothing was deleted, since corpus '{corpus.name}' holds what no run can make again:{listed}\n"
            "`calve copy` keeps all of it. To delete it all the same, give --accept-loss too."
        )
    orders = inherited_keys([corpus])
    for each in derived:
        if keys := sorted(orders - purged_keys(each)):
            with writing(each):
                append_rows(each.table("purged_keys"), [{"purge_id": f"of {corpus.name}", "key": key} for key in keys])
    commit(corpus.documents, lambda: [SetPropertiesUpdate(updates={BEING_DELETED: "true"})])
    return result


def _remove(connection: Connection, name: str, tables: Tables) -> None:
    for each in sorted(tables, key=lambda each: each == _DOCUMENTS):
        if table := tables[each]:
            folder = _folder(table)
            lock, metadata = side_path(folder, "lock"), table.metadata_location.rpartition("/")[2]
            paths = (entry.path for entry in files_under(folder) if not is_under(f"{entry.path}/", lock))
            # Until its metadata goes, a second attempt can open the table.
            remove_all(path for path in paths if not path.endswith(f"/{metadata}"))
            # A table's own keys to an object store reach what is in its folder, and not the folder itself.
            remove_folder(folder) if isinstance(folder, Path) else remove_all([table.metadata_location])
        with suppress(NoSuchTableError):
            connection.catalog.drop_table((name, each))
    # In a shared catalog a namespace has a place and rights of its own, which an administrator may have set.
    if connection.warehouse and not connection.catalog.list_tables(name):
        with suppress(OSError):
            (connection.warehouse / name).rmdir()
        with suppress(NoSuchNamespaceError):
            connection.catalog.drop_namespace(name)
