"""A new kind of stage is one file, which the planner and the runner need not know."""

import pytest
from helpers import computed, numbered
from installed_packages import installed

import calve

RANKS = """
    from dataclasses import dataclass, replace
    from functools import partial

    import pyarrow as pa

    from calve.sql.duck import parquet_scan
    from calve.tables.columns import Column
    from calve.tables.files import write_shard_file
    from calve.tables.receipts import Receipt
    from calve.transforms.api.operation import Map, Operation, Sql
    from calve.transforms.operations.rows import seen_rows

    VERSION = 1

    def count(shard):
        rows = pa.table({"n": [seen_rows(shard, []).num_rows]})
        return Receipt([write_shard_file(shard.target.work_folder / "n", shard.documents.shard, rows.schema, rows)])

    @dataclass(frozen=True)
    class Rank(Operation):
        by: str
        key: str

        def bind(self, planner):
            by = planner.ordering("by", self.by)
            return replace(self, by=by, writes=(Column("place", "double"),), is_global=True)

        def phases(self, shards):
            counts = (yield Map("counts", "rank counts", count, shards)).files
            return Sql(partial(self.query, counts), counts)

        def query(self, counts, database, scratch):
            total = f"SELECT sum(n) FROM {parquet_scan([file.path for file in counts])}"
            place = f"row_number() OVER (ORDER BY {self.by}) / ({total})"
            return f"SELECT {self.key} AS id, {place} AS place FROM documents"

    def rank(*, by: str, key: str = "id"):
        return Rank(by, key)
"""


def test_it_is_planned_run_checked_and_reused_like_any(project, small_shards):
    project.records("data/a.jsonl", numbered(100))
    source = "columns: {n: n}"
    with installed(project.folder, "ranks", {"calve.stages": "rank = ranks"}, RANKS):
        project.run("{use: rank, with: {by: n DESC}, where: n < 50}", source=source)
        assert project.rows("SELECT n, place FROM documents WHERE n IN (0, 49, 50) ORDER BY n") == [
            (0, 1.0),
            (49, 0.02),
            (50, None),
        ]
        assert computed(project.corpus.run("job.yaml", workers=1))["rank"] == 0
        with pytest.raises(calve.UsageError, match=r"job.yaml:4: .*'m'"):
            project.run("{use: rank, with: {by: m}}", source=source)
        with pytest.raises(calve.CalveError, match="returned the id 'nobody'"):
            project.run("""{use: rank, with: {by: n, key: "'nobody'"}}""", source=source)
