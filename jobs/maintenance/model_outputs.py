"""Models' outputs outlast the versions that used them. They go when the user says so, or with a purged text."""

from collections.abc import Iterator, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError
from calve.jobs.engines.exchanging import run_exchange, scratch_in
from calve.jobs.engines.protocol import Engine
from calve.jobs.maintenance.spreading import revise_table
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.model_tables import commit_outputs, output_folder
from calve.tables.rewriting import Change, replace_files, without_values
from calve.tables.snapshots import files_of
from calve.transforms.api.exchange import POSITION, Exchange, Side, rows_in, spread, stored

_TEXTS = pa.schema([("content_id", pa.string())])
_USES = pa.schema([POSITION, *_TEXTS])
_ROW_BYTES = 80


def output_files(corpus: CorpusTables) -> list[ShardFile]:
    table = corpus.existing("model_outputs")
    committed = files_of(table, table.current_snapshot()) if table else []
    return [*committed, *output_folder(table).files(None, committed)] if table else []


def secure_outputs(corpus: CorpusTables) -> None:
    """Commits what killed runs left, so that nothing takes it for litter."""
    if table := corpus.existing("model_outputs"):
        output_folder(table).join_abandoned()
        commit_outputs(table, None)


def drop_outputs(corpus: CorpusTables) -> None:
    if table := corpus.existing("model_outputs"):
        replace_files(table, dict.fromkeys(files_of(table, table.current_snapshot())))


def erase_outputs_without_text(engine: Engine, corpus: CorpusTables) -> None:
    """A rephrasing or an embedding gives its text away."""
    table = corpus.existing("model_outputs")
    if table is None or not (files := files_of(table, table.current_snapshot())):
        return
    texts = corpus.all_content_files()
    sides = {
        "uses": Side(_USES, [partial(_texts_in, file, at) for at, file in enumerate(files)], "content_id"),
        "texts": Side(_TEXTS, [partial(_texts_in, file) for file in texts], "content_id"),
    }
    size = _ROW_BYTES * rows_in([*files, *texts])
    with scratch_in(corpus.work_folder) as scratch:
        run = partial(run_exchange, engine, scratch=scratch, error=CalveError)
        if gone := run(Exchange("outputs", sides, spread(_without_text, size), _USES, size)).files:
            sides, receivers = {"gone": stored(_USES, gone, POSITION.name)}, dict.fromkeys(range(len(files)), _as_is)
            gone = run(Exchange("outputs", sides, receivers, _TEXTS, _ROW_BYTES * rows_in(gone))).files
            revise_table(engine, table, partial(_erasure, {files[each.shard]: each for each in gone}))


def _texts_in(file: ShardFile, position: int = 0) -> Iterator[pa.Table]:
    keys = pc.unique(read_file(file.path, ["content_id"])[0])
    yield pa.table([pa.repeat(position, len(keys)), keys], _USES.names)


def _without_text(uses: pa.Table, texts: pa.Table) -> Iterator[pa.Table]:
    yield without_values("content_id", texts["content_id"], uses)


def _as_is(gone: pa.Table) -> Iterator[pa.Table]:
    yield gone


def _erasure(gone: Mapping[ShardFile, ShardFile], file: ShardFile) -> Change | None:
    return partial(without_values, "content_id", read_file(gone[file].path)[0]) if file in gone else None
