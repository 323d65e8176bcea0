"""A stage that is a SQL rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from calve.sql.duck import Database, session
from calve.sql.lookup_index import LookupKey, narrowed
from calve.transforms.api.operation import Chaining, Operation, Phases, Shard, Sql


@dataclass(frozen=True)
class Query(Operation):
    sql: str
    keys: tuple[LookupKey, ...] = ()

    def answer(self, rows: pa.Table) -> pa.Table:
        with session({**narrowed(self.lookups, self.keys, rows), "documents": rows}) as database:
            result = database.sql(self.sql).to_arrow_table()
        return result.rename_columns([name.lower() for name in result.column_names])

    def phases(self, shards: Sequence[Shard]) -> Phases:
        yield from ()
        return Sql(self._query)

    def _query(self, database: Database, scratch: Path) -> str:
        return self.sql

    @property
    def chaining(self) -> Chaining:
        return "ends" if self.is_global else "runs"

    @property
    def global_sql(self) -> str | None:
        return self.sql if self.is_global else None
