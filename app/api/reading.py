"""Questions about a corpus. None of them commits anything."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from calve.api.base import CorpusBase

if TYPE_CHECKING:
    import pyarrow as pa

    from calve.tables.history import Version


class Reading(CorpusBase):
    def sql(self, query: str, *, at: str | int | datetime | None = None) -> pa.Table:
        """A query's result. `at` is a snapshot id, a version, VERSION/STAGE, a tag or a time; by default, `main`."""
        with self.sql_batches(query, at=at) as batches:
            return batches.read_all()

    @contextmanager
    def sql_batches(self, query: str, *, at: str | int | datetime | None = None) -> Iterator[pa.RecordBatchReader]:
        """Like `sql`, for results that do not fit in memory: `with corpus.sql_batches(query) as batches: ...`."""
        from calve.sql.query import run_query

        with run_query(*self._open(), query, at) as batches:
            yield batches

    def log(self) -> list[Version]:
        """The published versions and their stages, newest first."""
        from calve.tables.history import version_log

        return version_log(self._open()[1].documents)
