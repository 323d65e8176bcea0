"""Binds a stage's operation to its place in the job, and notes all that it asks of the job meanwhile."""

from collections.abc import Mapping, Sequence
from typing import Any

from calve.catalog.errors import UsageError
from calve.catalog.quoting import hide_secrets
from calve.jobs.planning.loading import LoadedStage
from calve.jobs.spec.job import Job, StageSpec
from calve.jobs.spec.options import located
from calve.sql.analysis import DOCUMENTS
from calve.sql.duck import stored_content
from calve.sql.parsing import SqlText
from calve.sql.raw_fields import compile_raw
from calve.sql.rule import Compiled, Tables, compile_grouping, compile_ordering, compile_where
from calve.sql.snapshots import stored_at
from calve.tables.corpus import open_corpus
from calve.tables.history import published_snapshot
from calve.tables.snapshots import data_folder
from calve.transforms.api.context import Context, Grouping, Reference
from calve.transforms.api.operation import Operation
from calve.transforms.readers.mapping import CONTENT_FIELDS


class Binder:
    """The `Planner` of one stage."""

    def __init__(self, stage: StageSpec, loaded: LoadedStage, job: Job, tables: Tables) -> None:
        self._stage, self._loaded, self._job, self._tables = stage, loaded, job, tables
        self.context, self.documents = Context(stage.name, job.folder), tables[DOCUMENTS]
        self.options: Mapping[str, Any] = located(stage.options, loaded.options.values)
        self.settings: Mapping[str, Any] = {k: v for k in loaded.settings if (v := self.options[k]) is not None}
        self.identity, self.record = loaded.identity, dict(loaded.record)
        self.compiled: list[Compiled] = []
        self.warnings: list[str] = []
        self.source_order: tuple[str, ...] = ()
        self.recomputed = stage.recomputed
        self.pin({"recomputed": stage.recomputed} if stage.recomputed else {})

    def bind(self) -> Operation:
        try:
            return self._loaded.make().bind(self)
        except UsageError as error:
            message, place = hide_secrets(str(error), self._loaded.options.hidden), self._loaded.place
            in_job = {place.file, *(option.place.file for option in self._stage.options.values())}
            is_placed = error.place is not None and error.place.file in in_job
            raise (UsageError(message) if is_placed else place.error(message)) from None

    def raw_fields(self) -> dict[tuple[str, str], list[tuple[str, ...]]]:
        return {
            (source.name, name): paths
            for source in self._job.sources
            for name, text in {**source.fields, **source.columns}.items()
            if name in source.columns or name not in CONTENT_FIELDS
            if (paths := [path for path in compile_raw(text).paths if path != (name,)])
        }

    def ordering(self, option: str, sql: str | None) -> str:
        self.source_order = tuple(source.name for source in self._job.sources)
        given = self._sql(option, sql) if sql else None
        self.compiled.append(compile_ordering(given, self._tables, self.source_order))
        return self.compiled[-1].sql

    def grouping(self, option: str, values: str | Sequence[str]) -> Grouping:
        listed = values if isinstance(values, str) else "\n, ".join(values)
        self.compiled.append(compile_grouping(self._sql(option, listed), self._tables))
        return Grouping(self.compiled[-1].sql, self.compiled[-1].reads)

    def predicate(self, option: str, sql: str) -> str:
        self.compiled.append(compile_where(self._sql(option, sql), self._tables))
        return self.compiled[-1].sql

    def reference(self, against: str) -> Reference:
        name, _, ref = against.partition("@")
        try:
            corpus = open_corpus(self._job.connect(), name)
            table, snapshot = corpus.documents, published_snapshot(corpus.documents, ref or None)
        except UsageError as error:
            raise UsageError(f"against: {against}: {error}") from None
        self.pin({"against_snapshot_id": str(snapshot.snapshot_id)})
        content = stored_content(corpus.all_content_files())
        return Reference(name, stored_at(table, snapshot), content, data_folder(table), ref in ("", "main"))

    def pin(self, pins: Mapping[str, Any]) -> None:
        if pins:
            self.depend_on(pins)
            self.record["pins"] = {**self.record.get("pins", {}), **pins}

    def depend_on(self, value: Any) -> None:
        self.identity = [self.identity, value]

    def keep_code(self, name: str, text: str) -> None:
        self.record["code"] = {**self.record.get("code", {}), name: text}

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def _sql(self, option: str, text: str) -> SqlText:
        given = self._stage.options.get(option)
        return SqlText(text, given.place if given else self._stage.body.place)
