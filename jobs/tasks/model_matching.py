"""Matches what the documents would give a model with what it has given: first to find what is missing, then for all."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.storage import StoredPath
from calve.jobs.tasks.model_inputs import ERRORS_SCHEMA
from calve.sql.duck import queried, session, spilling_database
from calve.tables.columns import ERRORS, LASTING_ERRORS, arrow_type
from calve.tables.files import ShardFile, read_file, read_row_groups
from calve.tables.model_outputs import LASTING_ERROR
from calve.tables.receipts import Receipt
from calve.transforms.api.exchange import POSITION, Exchange, Side, rows_in, spread, stored
from calve.transforms.api.models import Infer
from calve.transforms.api.operation import Files, Steps

NO_OUTPUT = "without an output"
_ID, _INPUT_ID, _OUTPUT = (pa.field(name, pa.string()) for name in ("id", "input_id", "output"))
_VECTOR = pa.field("vector", arrow_type("list<float>"))
_ANSWER = _OUTPUT, _VECTOR, pa.field("error", pa.string()), pa.field("is_lasting", pa.bool_())
_INPUTS = pa.schema([POSITION, _ID, _INPUT_ID])
_STORED = pa.schema([_INPUT_ID, ("name", pa.string()), _OUTPUT, _VECTOR, ("computed_at", arrow_type("timestamptz"))])
"""A row with a `name` is a piece of an output, or an error that would come again."""
_WANTED = pa.schema([_ID, _INPUT_ID, ("pieces", pa.string())])
_MISSING = pa.schema([POSITION, *_WANTED])
_MATCHED = pa.schema([POSITION, _INPUT_ID, *_ANSWER, ("is_missing", pa.bool_())])
_RESULTS = pa.schema([_ID, *_ANSWER])
_ROW_BYTES, _COMPRESSION, _BATCH_ROWS, _MEMORY = 120, 3, 2048, "512MB"
_VIEWS = f"""
    WITH outputs AS (FROM saved WHERE name IS NULL),
    others AS (
        SELECT input_id, name, arg_max(output, computed_at) AS output FROM saved WHERE name IS NOT NULL GROUP BY ALL
    ),
    lasting AS (SELECT input_id, output ->> '$' AS lasting FROM others WHERE name = '{LASTING_ERROR}')
"""


def find_missing(infer: Infer, inputs: Files, outputs: Files) -> Steps[Files]:
    """For each shard, a file of the inputs that have no output. An input that several documents have is in one."""
    size = _ROW_BYTES * rows_in([*inputs, *outputs])
    receivers = spread(partial(_missing, infer.retries_errors), size)
    sides = _sides(infer, inputs, outputs, with_outputs=False)
    missing = (yield Exchange("inputs", sides, receivers, _MISSING, size)).files
    sides, shards = {"missing": stored(_MISSING, missing, POSITION.name)}, {file.shard: _by_id for file in inputs}
    return (yield Exchange("inputs", sides, shards if missing else {}, _WANTED, _size(missing))).files


def gather_results(infer: Infer, inputs: Files, outputs: Files, errors: Files, work: StoredPath) -> Steps[Receipt]:
    """For each shard, a file of its documents' outputs and errors. The notes count the errors, and `NO_OUTPUT`."""
    sides = {**_sides(infer, inputs, outputs, with_outputs=True), "fresh": stored(ERRORS_SCHEMA, errors, "input_id")}
    size = _size([*inputs, *outputs])
    matched = (yield Exchange("outputs", sides, spread(_matched, size), _MATCHED, size)).files
    sides = {"matched": stored(_MATCHED, matched, POSITION.name)}
    shards = {file.shard: partial(_results, file, work) for file in inputs}
    return (yield Exchange("outputs", sides, shards, _RESULTS, _size([*inputs, *matched]), "results", _tally)).receipts[
        0
    ]


def _size(files: Sequence[ShardFile]) -> int:
    return sum(max(_ROW_BYTES * file.rows, _COMPRESSION * file.size) for file in files)


def _sides(infer: Infer, inputs: Files, outputs: Files, *, with_outputs: bool) -> dict[str, Side]:
    saved = [partial(_saved, file, infer.model_id, with_outputs) for file in outputs]
    own = [partial(_distinct_inputs, position, file) for position, file in enumerate(inputs)]
    return {"inputs": Side(_INPUTS, own, "input_id"), "saved": Side(_STORED, saved, "input_id")}


def _distinct_inputs(position: int, file: ShardFile) -> Iterator[pa.Table]:
    query = f"SELECT {position} AS position, min(id) AS id, input_id FROM inputs GROUP BY input_id"
    yield queried(query, inputs=read_file(file.path))


def _saved(file: ShardFile, model_id: str, with_outputs: bool) -> Iterator[pa.Table]:
    query = f"""
        SELECT split_part(input_id, '#', 1) AS input_id, nullif(split_part(input_id, '#', 2), '') AS name, computed_at,
            CASE WHEN {with_outputs} OR contains(saved.input_id, '#') THEN output END AS output,
            CASE WHEN {with_outputs} THEN vector END AS vector
        FROM saved
    """
    for rows in read_row_groups(file.path):
        yield queried(query, saved=rows.filter(pc.equal(rows["model_id"], model_id)))


def _missing(retries_errors: bool, inputs: pa.Table, saved: pa.Table) -> Iterator[pa.Table]:
    query = f"""{_VIEWS}
        FROM (
            SELECT arg_min(position, id) AS position, min(id) AS id, input_id FROM inputs
            ANTI JOIN outputs USING (input_id) {"" if retries_errors else "ANTI JOIN lasting USING (input_id)"}
            GROUP BY input_id
        ) LEFT JOIN (
            SELECT input_id, '{{' || string_agg('"' || name || '":' || output, ',' ORDER BY name) || '}}' AS pieces
            FROM others WHERE name <> '{LASTING_ERROR}' GROUP BY input_id
        ) USING (input_id)
    """
    yield queried(query, inputs=inputs, saved=saved)


def _by_id(missing: pa.Table) -> Iterator[pa.Table]:
    yield missing.sort_by("id")


def _matched(inputs: pa.Table, saved: pa.Table, fresh: pa.Table) -> Iterator[pa.Table]:
    query = f"""{_VIEWS}, errors AS (
            SELECT input_id, coalesce(error, lasting) AS error, coalesce(error, lasting) = lasting AS is_lasting
            FROM fresh FULL JOIN lasting USING (input_id)
        )
        SELECT position, input_id, output, vector, CASE WHEN computed_at IS NULL THEN error END AS error, is_lasting,
            computed_at IS NULL AND errors.error IS NULL AS is_missing
        FROM inputs LEFT JOIN errors USING (input_id) LEFT JOIN (
            FROM outputs SEMI JOIN inputs USING (input_id)
            QUALIFY row_number() OVER (PARTITION BY input_id ORDER BY computed_at, output) = 1
        ) USING (input_id)
    """
    with session({"inputs": inputs, "saved": saved, "fresh": fresh}) as database:
        yield from map(pa.table, database.sql(query).to_arrow_reader(_BATCH_ROWS))


def _results(inputs: ShardFile, work: StoredPath, matched: pa.Table) -> Iterator[pa.Table]:
    """A shard of short texts can have more bytes of vectors than fit in memory."""
    with spilling_database([], work, 1, _MEMORY) as database:
        database.register("inputs", read_file(inputs.path))
        database.register("matched", matched)
        rows = database.sql("FROM inputs JOIN matched USING (input_id) ORDER BY id")
        yield from map(pa.table, rows.to_arrow_reader(_BATCH_ROWS))


def _tally(rows: pa.Table) -> dict[str, int]:
    is_error, is_lasting = rows["error"].is_valid(), rows["is_lasting"].fill_null(False)
    kinds = {ERRORS: pc.and_not(is_error, is_lasting), LASTING_ERRORS: pc.and_(is_error, is_lasting)}
    return {name: pc.sum(marks).as_py() for name, marks in {**kinds, NO_OUTPUT: rows["is_missing"]}.items()}
