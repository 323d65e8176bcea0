"""Writes a snapshot's valid documents, in an order and in files that depend only on the rows and the seed."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import CalveError, UsageError, suggestion
from calve.catalog.refs import Ref, version_of
from calve.catalog.storage import file_sha256
from calve.jobs.export_folder import DATA, claim, complete, staging_folder
from calve.jobs.manifest import FORMATS, Export, as_export, is_export, read_manifest, sample_lines, seal
from calve.jobs.progress import Progress
from calve.jobs.verify import verify_export
from calve.sql import duck
from calve.tables import history
from calve.tables.batching import in_parts, row_bytes
from calve.tables.columns import TEXT, Column, arrow_schema
from calve.tables.corpus import CorpusTables
from calve.tables.files import ROW_GROUP_BYTES, parquet_writer
from calve.tables.schemas import columns_at
from calve.tables.side_tables import load_definitions
from calve.tables.snapshots import files_of

# `metadata`, `origin` and `source_id` can hold names that were never meant to leave, so they go only on request.
DEFAULT_COLUMNS = ("id", "text", "source", "url", "license")
GROUPS_PER_FILE = 64
_BATCH_ROWS = 1024


def export_snapshot(
    corpus: CorpusTables,
    folder: Path,
    *,
    at: Ref | None,
    format: str,
    columns: Sequence[str],
    seed: int,
    progress: Progress,
) -> Export:
    if format not in FORMATS:
        raise UsageError(f"There is no export format '{format}'. {suggestion(format, FORMATS)}")
    table = corpus.documents.refresh()
    snapshot = history.published_snapshot(table, at)
    documents = duck.Stored(columns_at(table, snapshot), tuple(files_of(table, snapshot)))
    chosen = _choose_columns([*documents.columns, TEXT], columns)
    request = {
        "table_uuid": str(table.metadata.table_uuid),
        "snapshot_id": str(snapshot.snapshot_id),
        "format": format,
        "seed": seed,
        "columns": [vars(column) for column in chosen],
    }
    with claim(folder):
        if os.listdir(folder):
            if is_export(folder) and request.items() <= read_manifest(folder).items():
                return verify_export(folder)
            held = "another export" if is_export(folder) else "other files"
            raise UsageError(f"{folder} holds {held}, and calve never overwrites. Choose a new or empty folder.")
        staging = staging_folder(folder)
        content = duck.stored_content(itertools.chain(*corpus.content_files().values()))
        samples = _samples(documents, content, chosen, seed, staging, progress)
        files, digest = _write_files(samples, staging, format)
        manifest = seal(
            {
                "corpus": corpus.name,
                "version": version_of(table.metadata, snapshot.snapshot_id),
                "documents": sum(file["documents"] for file in files),
                "digest": digest,
                **request,
                "files": files,
                **_provenance(corpus, snapshot),
            }
        )
        complete(folder, manifest)
    return as_export(folder, manifest)


def _choose_columns(available: Sequence[Column], extra: Sequence[str]) -> list[Column]:
    named = {column.name: column for column in available if column.name != "shard"}  # Results never depend on it.
    for name in extra:
        if name not in named:
            raise UsageError(f"There is no column '{name}' to export at this version. {suggestion(name, named)}")
    return [named[name] for name in dict.fromkeys([*DEFAULT_COLUMNS, *extra])]


def _samples(
    documents: duck.Stored,
    content: duck.Stored,
    columns: Sequence[Column],
    seed: int,
    scratch: Path,
    progress: Progress,
) -> Iterator[pa.Table]:
    schema = arrow_schema(columns)
    paths = duck.paths_of(documents, content)
    with duck.connect(paths, scratch=scratch, threads=None, memory_limit=duck.MEMORY_LIMIT) as database:
        try:
            rows = duck.select_stored(database, documents)
            ((expected,),) = database.execute(f"SELECT count(*) FROM ({rows}) WHERE is_valid").fetchall()
            if not expected:
                raise CalveError("This snapshot has no valid documents. `calve log` shows which stage dropped them.")
            progress.begin("export", expected)
            query = f"""
                SELECT {", ".join(map(duck.quote_name, schema.names))}
                FROM ({duck.select_stored(database, documents, content)})
                WHERE is_valid ORDER BY hash_fraction(id, {int(seed)}), id
            """
            for batch in database.sql(query).to_arrow_reader(_BATCH_ROWS):
                yield pa.Table.from_batches([batch]).cast(schema)
                progress.advance(batch.num_rows)
        except duckdb.Error as error:
            raise CalveError(f"The export failed: {duck.explain_error(error)}") from error


def _row_groups(samples: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    """Each row group and its file's number. The cuts come from the rows' sizes, however the rows were batched."""
    for group, pieces in in_parts(samples, row_bytes, ROW_GROUP_BYTES):
        yield group // GROUPS_PER_FILE, pa.concat_tables(pieces).combine_chunks()


def _write_files(samples: Iterable[pa.Table], staging: Path, format: str) -> tuple[list[dict[str, Any]], str]:
    digest = hashlib.sha256()
    files: list[dict[str, Any]] = []
    for _, groups in itertools.groupby(_row_groups(samples), itemgetter(0)):
        name = f"{DATA}/part-{len(files):05}.{format}"
        path, count, writer = staging / name, 0, None
        with ExitStack() as stack:
            for _, rows in groups:
                if writer is None:
                    writer = stack.enter_context(
                        path.open("wb") if format == "jsonl" else parquet_writer(path, rows.schema)
                    )
                lines = b"".join(sample_lines(rows))
                digest.update(lines)
                writer.write(lines if format == "jsonl" else rows)
                count += rows.num_rows
        files.append({"path": name, "documents": count, "bytes": path.stat().st_size, "sha256": file_sha256(path)})
    return files, digest.hexdigest()


def _provenance(corpus: CorpusTables, snapshot: Snapshot) -> dict[str, Any]:
    stages = history.lineage(corpus.documents, snapshot)
    ids = [history.definition_id(stage) or "" for stage in stages]
    definitions = load_definitions(corpus.definitions, ids)
    if not stages or any(each not in definitions for each in ids) or "sources" not in definitions[ids[0]]:
        raise CalveError(
            f"Snapshot {snapshot.snapshot_id} has no whole record of a job, so its manifest could not say how it was "
            "made. Export a version from `calve log`."
        )
    # A user's code is named by its hash: it is theirs to hand over or not.
    job = [{key: value for key, value in definitions[each].items() if key != "code"} for each in ids]
    funnel = [
        {"stage": result.name, "documents_in": result.documents_in, "documents_out": result.documents_out}
        for result in map(history.stage_result, stages)
    ]
    return {"job": {"sources": job[0]["sources"], "stages": job[1:]}, "funnel": funnel}
