"""The work around a model: what each document would give it, which of those it has yet to see, and the answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.storage import fingerprint
from calve.jobs.tasks.slices import query_slices
from calve.sql.duck import (
    Database,
    explain_error,
    parquet_scan,
    quote_text,
    spilling_database,
)
from calve.tables.columns import CONTENT_NAMES, ERRORS, LASTING_ERRORS, arrow_type
from calve.tables.files import ShardFile, ShardWriter
from calve.tables.json_text import to_json
from calve.tables.model_outputs import LASTING_ERROR, PART_SCHEMA
from calve.tables.receipts import Receipt
from calve.tables.write_target import WriteTarget
from calve.transforms.api.models import Infer, Model
from calve.transforms.api.operation import Operation, Shard
from calve.transforms.operations.rows import seen_rows

INPUTS_SCHEMA = pa.schema([("shard", pa.int64()), ("id", pa.string()), ("input_id", pa.string())])
ERRORS_SCHEMA = pa.schema([("input_id", pa.string()), ("error", pa.string())])
_WANTED_SCHEMA = pa.schema([("id", pa.string()), ("input_id", pa.string()), ("pieces", pa.string())])
_RESULTS_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("output", pa.string()),
        ("vector", arrow_type("list<float>")),
        ("error", pa.string()),
        ("is_lasting", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class MatchTask:
    operation: Operation
    infer: Infer
    inputs: Sequence[ShardFile]
    outputs: Sequence[ShardFile]
    target: WriteTarget
    threads: int
    errors: Sequence[ShardFile] = ()


def input_ids(model: Model, task: Shard) -> pa.Table:
    """Of the rows that the stage sees. No text is read, since `content_id` stands for it."""
    reads = model.reads
    seen = seen_rows(task, reads)
    keys = seen["content_id"]
    if others := [name for name in reads if name not in CONTENT_NAMES]:
        rows = seen.select([*others, *(["content_id"] if len(others) < len(reads) else [])]).to_pylist()
        keys = pa.array([fingerprint(to_json(row)) for row in rows], pa.string())
    return pa.table([pa.repeat(task.documents.shard, seen.num_rows), seen["id"], keys], schema=INPUTS_SCHEMA)


def list_inputs(model: Model, task: Shard) -> Receipt:
    with ShardWriter(task.target.work_folder / "inputs", task.documents.shard, INPUTS_SCHEMA) as writer:
        writer.write(input_ids(model, task))
    return Receipt([writer.file] if writer.file else [])


def find_missing(task: MatchTask) -> Receipt:
    """For each shard, a file of the inputs that have no output. An input that several documents have is in one."""
    remembered = "" if task.infer.retries_errors else "ANTI JOIN calve_lasting USING (input_id)"
    with _matching(task) as database:
        query = f"""
            SELECT shard, id, input_id, pieces FROM (
                SELECT arg_min(shard, id) AS shard, min(id) AS id, input_id FROM calve_inputs
                ANTI JOIN calve_outputs USING (input_id) {remembered} GROUP BY input_id
            ) LEFT JOIN (
                SELECT input_id, '{{' || string_agg('"' || name || '":' || output, ',' ORDER BY name) || '}}' AS pieces
                FROM calve_others WHERE name <> '{LASTING_ERROR}' GROUP BY input_id
            ) USING (input_id) ORDER BY shard, id
        """
        return Receipt(query_slices(database, query, task.target.work_folder / "wanted", _WANTED_SCHEMA))


def gather_results(task: MatchTask) -> Receipt:
    """For each shard, a file of its documents' outputs and errors."""
    with _matching(task) as database:
        _create_view(database, "calve_fresh", task.errors, ERRORS_SCHEMA)
        database.execute("""
            CREATE VIEW calve_errors AS
            SELECT input_id, coalesce(error, lasting) AS error, coalesce(error, lasting) = lasting AS is_lasting
            FROM calve_fresh FULL JOIN calve_lasting USING (input_id)
        """)
        database.execute("""
            CREATE VIEW calve_results AS
            SELECT shard, id, output, vector, CASE WHEN computed_at IS NULL THEN error END AS error, is_lasting
            FROM calve_inputs LEFT JOIN calve_errors USING (input_id) LEFT JOIN (
                FROM calve_outputs SEMI JOIN calve_inputs USING (input_id)
                QUALIFY row_number() OVER (PARTITION BY input_id ORDER BY computed_at, output) = 1
            ) USING (input_id)
        """)
        counts = """
            SELECT count(*), count(error), count(*) FILTER (is_lasting) FROM calve_inputs
            ANTI JOIN calve_outputs USING (input_id) LEFT JOIN calve_errors USING (input_id)
        """
        ((without, errors, lasting),) = database.sql(counts).fetchall()
        if without > errors:
            raise task.operation.error(f"has no output for {amount(without - errors, 'documents')}. Run the job again.")
        query = "SELECT shard, id, output, vector, error, is_lasting FROM calve_results ORDER BY shard, id"
        files = query_slices(database, query, task.target.work_folder / "results", _RESULTS_SCHEMA)
        return Receipt(files, notes=dict(+Counter({ERRORS: errors - lasting, LASTING_ERRORS: lasting})))


@contextmanager
def _matching(task: MatchTask) -> Iterator[Database]:
    paths = [file.path for file in (*task.inputs, *task.outputs, *task.errors)]
    with spilling_database(paths, task.target.work_folder, task.threads) as database:
        try:
            _create_view(database, "calve_inputs", task.inputs, INPUTS_SCHEMA)
            _create_view(database, "calve_stored", task.outputs, PART_SCHEMA)
            database.execute(f"""
                CREATE VIEW calve_outputs AS SELECT input_id, output, vector, computed_at FROM calve_stored
                WHERE model_id = {quote_text(task.infer.model_id)};
                CREATE VIEW calve_others AS
                SELECT split_part(input_id, '#', 1) AS input_id, split_part(input_id, '#', 2) AS name,
                    arg_max(output, computed_at) AS output
                FROM calve_outputs WHERE contains(input_id, '#') GROUP BY ALL;
                CREATE VIEW calve_lasting AS SELECT input_id, output ->> '$' AS lasting FROM calve_others
                WHERE name = '{LASTING_ERROR}'
            """)
            yield database
        except duckdb.Error as error:
            raise task.operation.error(f"failed: {explain_error(error)}") from error


def _create_view(database: Database, name: str, files: Sequence[ShardFile], schema: pa.Schema) -> None:
    if files:
        database.execute(f"CREATE VIEW {name} AS FROM {parquet_scan([file.path for file in files])}")
    else:
        database.from_arrow(schema.empty_table()).create(name)
