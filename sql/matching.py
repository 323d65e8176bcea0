"""Pairs the rows of two snapshots whose files do not line up.

An id depends on the file's name, so a dump that was renamed or cut up anew has new ids for the same documents.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from calve.sql.duck import (
    Database,
    Stored,
    parquet_scan,
    paths_of,
    quote_name,
    quote_text,
    select_stored,
    spilling_database,
)

_BATCH_ROWS = 1 << 16
_KEYS = "id, source, source_id, raw_content_id, content_id, is_valid, parent_id IS NULL AS is_original"
# A chunk may share its parent's source id and ingested text.
_SAME_RECORD = ("is_original", "raw_content_id", "source_id")


@dataclass(frozen=True)
class Delivered:
    """Files with the ids that an export held. If they list several exports', `digest` picks one."""

    documents: int
    paths: Sequence[str]
    digest: str | None = None


@dataclass(frozen=True)
class Documents:
    stored: Stored
    delivered: Delivered | None = None
    """If given, the valid documents are these, also those that the snapshot has lost to a purge."""


def paired_rows(old: Documents, new: Documents, names: Sequence[str]) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Batches of the named columns on either side, row by row. A document that one side lacks is all NULL there."""
    if not any(each.stored.files or each.delivered for each in (old, new)):
        return
    with pairing(old, new, names) as database:
        for batch in database.sql("FROM paired").to_arrow_reader(_BATCH_ROWS):
            yield pa.table(batch.columns[: len(names)], names), pa.table(batch.columns[len(names) :], names)


@contextmanager
def pairing(old: Documents, new: Documents, names: Sequence[str]) -> Iterator[Database]:
    """A database whose view `paired` has each named column twice, with old_ and with new_ before its name."""
    lists = [path for each in (old, new) if each.delivered for path in each.delivered.paths]
    with spilling_database([*paths_of(old.stored, new.stored), *lists], None, threads=None) as database:
        for side, documents in (("old", old), ("new", new)):
            database.execute(f"CREATE VIEW {side}_rows AS {_rows(database, documents)}")
        _create_pairs(database)
        columns = ", ".join(
            f"{side}_rows.{quote_name(name)} AS {quote_name(f'{side}_{name}')}"
            for side in ("old", "new")
            for name in names
        )
        database.execute(f"""
            CREATE VIEW paired AS SELECT {columns} FROM (
                SELECT coalesce(pairs.new_id, old_rows.id) AS calve_new_id, old_rows.*
                FROM old_rows LEFT JOIN pairs ON old_rows.id = pairs.old_id
            ) AS old_rows FULL JOIN new_rows ON calve_new_id = new_rows.id
        """)
        yield database


def _rows(database: Database, documents: Documents) -> str:
    rows, delivered = select_stored(database, documents.stored), documents.delivered
    if delivered is None:
        return rows
    own = f"WHERE digest = {quote_text(delivered.digest)}" if delivered.digest else ""
    return f"""
        SELECT stored.* REPLACE (
            coalesce(stored.id, held.id) AS id,
            coalesce(source, '(purged)') AS source,
            held.id IS NOT NULL AS is_valid,
            CASE WHEN held.id IS NULL THEN coalesce(filter_stage, 'the export') END AS filter_stage,
            CASE WHEN held.id IS NULL THEN coalesce(filter_reason, 'not selected') END AS filter_reason
        )
        FROM ({rows}) AS stored
        FULL JOIN (SELECT DISTINCT id FROM {parquet_scan(delivered.paths)} {own}) AS held ON stored.id = held.id
    """


def _create_pairs(database: Database) -> None:
    """Makes `pairs`, of the documents whose id changed. The surest kind of match goes first."""
    database.execute(f"""
        CREATE TABLE old_left AS SELECT {_KEYS} FROM old_rows ANTI JOIN new_rows USING (id);
        CREATE TABLE new_left AS SELECT {_KEYS} FROM new_rows ANTI JOIN old_rows USING (id);
        CREATE TABLE pairs (old_id VARCHAR, new_id VARCHAR, old_source VARCHAR, new_source VARCHAR)
    """)
    for keys in (_SAME_RECORD, _SAME_RECORD[:2]):
        # Equal records pair off in an order that gives a kept one a kept partner.
        copy = f"row_number() OVER (PARTITION BY {', '.join(keys)} ORDER BY is_valid DESC, content_id, id) AS copy"
        same = " AND ".join(f"old.{key} IS NOT DISTINCT FROM new.{key}" for key in (*keys, "copy"))
        _pair(database, f"SELECT *, {copy} FROM {{}} WHERE raw_content_id IS NOT NULL", same)
    # An edited record keeps only its source id, which means something just within one source, or its renamed self.
    _pair(
        database,
        "FROM {} WHERE is_original QUALIFY count(*) OVER (PARTITION BY source, source_id) = 1",
        """
        old.source_id = new.source_id
        SEMI JOIN (SELECT old_source, new_source FROM pairs UNION SELECT source, source FROM old_left) AS sources
        ON old.source = sources.old_source AND new.source = sources.new_source
        QUALIFY count(*) OVER (PARTITION BY old.id) = 1 AND count(*) OVER (PARTITION BY new.id) = 1
        """,
    )


def _pair(database: Database, candidates: str, on: str) -> None:
    old, new = (candidates.format(f"(FROM {s}_left ANTI JOIN pairs ON id = {s}_id)") for s in ("old", "new"))
    database.execute(f"""
        INSERT INTO pairs SELECT old.id, new.id, old.source, new.source FROM ({old}) AS old JOIN ({new}) AS new ON {on}
    """)
