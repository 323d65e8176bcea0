"""Questions about a corpus. None of them commits anything."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.api.base import CorpusBase, PathLike, Ref
from calve.catalog.errors import UsageError
from calve.progress import warn
from calve.wording import documents

if TYPE_CHECKING:
    import pyarrow as pa

    from calve.jobs.explore.dictionary import ColumnEntry
    from calve.jobs.explore.difference import Difference
    from calve.jobs.explore.explanation import Explanation
    from calve.jobs.explore.trial import Trial
    from calve.jobs.explore.view import SnapshotView
    from calve.tables.history import Version

_PURGED_SHOWN = 5


class Querying(CorpusBase):
    def sql(self, query: str, *, at: Ref | None = None, engine: str = "duckdb", address: str | None = None) -> pa.Table:
        """A query's result. `at` is a snapshot id, a version, VERSION/STAGE, a tag or a time; by default, `main`.

        The query is in DuckDB's SQL, also when the `engine` is spark or trino, whose `address` may be given.
        """
        with self.sql_batches(query, at=at, engine=engine, address=address) as batches:
            return batches.read_all()

    @contextmanager
    def sql_batches(
        self, query: str, *, at: Ref | None = None, engine: str = "duckdb", address: str | None = None
    ) -> Iterator[pa.RecordBatchReader]:
        """Like `sql`, for results that do not fit in memory: `with corpus.sql_batches(query) as batches: ...`."""
        self._warn_of_purges(at)
        if engine == "duckdb":
            from calve.sql.query import run_query

            if address is not None:
                raise UsageError("--address goes with --engine spark or --engine trino.")
            with run_query(*self._open(read_only=True), query, at) as batches:
                yield batches
        else:
            from calve.jobs.engines.queries import query_engine

            with query_engine(*self._open(), query, at, engine, address, warn) as batches:
                yield batches

    def explain(self, query: str, *, engine: str, at: Ref | None = None, address: str | None = None) -> str:
        """The query as plain SQL for spark or trino, with each table pinned to a snapshot id."""
        from calve.jobs.engines.queries import plain_sql

        return plain_sql(*self._open(), query, at, engine, address, warn).translated.sql

    def engine_settings(self, engine: str) -> dict[str, str]:
        """What leads spark or trino to this catalog. Each secret stands as an environment variable's name."""
        from calve.jobs.engines.queries import settings_for

        return settings_for(self._connect(create=False), engine)

    def log(self) -> list[Version]:
        """The published versions and their stages, newest first."""
        from calve.tables.history import version_log

        return version_log(self._open(read_only=True)[1].documents)

    def columns(self, *, at: Ref | None = None) -> list[ColumnEntry]:
        """The columns of `documents`, with their meanings and the stages that add them."""
        from calve.jobs.explore.dictionary import column_dictionary

        return column_dictionary(self._view(at))

    def try_rule(
        self,
        rule: PathLike | None = None,
        *,
        keep: bool = False,
        settings: Mapping[str, Any] | None = None,
        sweep: str | bool = False,
        values: Sequence[Any] = (),
        at: Ref | None = None,
        samples: int = 3,
        lookups: Mapping[str, PathLike] | None = None,
    ) -> Trial:
        """What a rule would drop, or what other `settings` of the job's rules would lose and gain.

        `rule` is a .sql file, a SELECT, or a predicate that says what to drop, or with `keep` what to keep. `sweep`
        names an option to try at each of `values`, or at values that suit the data.
        """
        from calve.catalog.storage import user_path
        from calve.jobs.explore.trial import TrialRequest, try_rule

        paths = {name: user_path(path) for name, path in (lookups or {}).items()}
        text = None if rule is None else os.fspath(rule)
        return try_rule(self._view(at), TrialRequest(text, keep, settings, sweep, values, samples, paths))

    def why(self, document: str, *, at: Ref | None = None) -> Explanation:
        """What each stage did to the documents that have this id, URL or source id."""
        from calve.jobs.explore.explanation import explain

        return explain(self._view(at), str(document))

    def diff(self, old: Ref | None = None, new: Ref | None = None, *, samples: int = 3) -> Difference:
        """How two snapshots differ. By default `new` is `main`, and `old` is the version before `new`."""
        from calve.jobs.explore.difference import compare_refs

        return compare_refs(self._open(read_only=True)[1], old, new, samples)

    def report(
        self,
        path: PathLike = "report.html",
        *,
        at: Ref | None = None,
        text: bool = True,
        allow_unredacted: bool = False,
    ) -> Path:
        """Writes one self-contained HTML file. Without `text`, it holds nothing that a document's author wrote.

        Of a corpus that has a `pii` stage it shows only redacted documents, unless `allow_unredacted`.
        """
        from calve.web.report import write_report

        write_report(self._view(at), Path(path), text=text, allow_unredacted=allow_unredacted)
        return Path(path)

    @contextmanager
    def ui(self, *, port: int = 0) -> Iterator[str]:
        """Serves the read-only local page while the block runs: `with corpus.ui() as url: ...`."""
        from calve.web.server import SiteServer
        from calve.web.site import Site

        self.name = self._open(read_only=True)[1].name
        with SiteServer(Site(lambda: self._open(read_only=True)[1]), port) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield server.url
            finally:
                server.shutdown()

    def _warn_of_purges(self, ref: Ref | None) -> None:
        """A purge takes documents out of an export's snapshot, but not out of what was delivered."""
        if isinstance(ref, str) and ref.startswith("export/"):
            from calve.jobs.export.records import purged_since

            if ids := purged_since(self._open(read_only=True)[1], ref):
                shown = ", ".join([*ids[:_PURGED_SHOWN], *["..."] * (len(ids) > _PURGED_SHOWN)])
                warn(f"{ref} was delivered with {documents(len(ids))} more, purged and so not counted: {shown}")

    def _view(self, at: Ref | None) -> SnapshotView:
        from calve.jobs.explore.view import SnapshotView

        return SnapshotView(self._open(read_only=True)[1], at)
