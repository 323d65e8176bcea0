"""Models' outputs outlast the versions that used them. They go when the user says so, or with a purged text."""

from functools import partial

import pyarrow as pa

from calve.sql.duck import parquet_scan, spilling_database
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.model_tables import commit_outputs, output_folder
from calve.tables.rewriting import replace_files, rewrite_file, without_values
from calve.tables.snapshots import files_of


def output_files(corpus: CorpusTables) -> list[ShardFile]:
    table = corpus.existing("model_outputs")
    stored = files_of(table, table.current_snapshot()) if table else []
    return [*stored, *output_folder(table).files(None, stored)] if table else []


def secure_outputs(corpus: CorpusTables) -> None:
    """Commits what killed runs left, so that nothing takes it for litter."""
    if table := corpus.existing("model_outputs"):
        output_folder(table).join_abandoned()
        commit_outputs(table, None)


def drop_outputs(corpus: CorpusTables) -> None:
    if table := corpus.existing("model_outputs"):
        replace_files(table, dict.fromkeys(files_of(table, table.current_snapshot())))


def erase_outputs_without_text(corpus: CorpusTables) -> None:
    """A rephrasing or an embedding gives its text away."""
    table = corpus.existing("model_outputs")
    if table is None or not (files := {file.path: file for file in files_of(table, table.current_snapshot())}):
        return
    texts = [file.path for own in corpus.content_files().values() for file in own]
    with spilling_database([*files, *texts], corpus.work_folder, threads=1) as database:
        stored = f"ANTI JOIN (SELECT content_id FROM {parquet_scan(texts)}) USING (content_id)" if texts else ""
        outputs = f"(SELECT filename, content_id FROM {parquet_scan(list(files))})"
        gone = database.sql(
            f"SELECT filename, list(DISTINCT content_id) FROM {outputs} {stored} GROUP BY ALL"
        ).fetchall()
    changes = {files[path]: partial(without_values, "content_id", pa.array(keys)) for path, keys in gone}
    replace_files(table, {file: rewrite_file(table, file, change) for file, change in changes.items()})
