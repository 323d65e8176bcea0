"""A corpus at one snapshot, with the stages that led there."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import UsageError, suggestion
from calve.catalog.refs import Ref, version_of, versions
from calve.sql.duck import Stored
from calve.sql.matching import Delivered
from calve.sql.snapshots import stored_at
from calve.tables import history
from calve.tables.columns import Column
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, by_shard
from calve.tables.schemas import columns_at
from calve.tables.side_tables import definitions_of


@dataclass(frozen=True)
class Label:
    """What an answer is about. `version` is the snapshot's best name: a version, a tag, VERSION/STAGE or its id."""

    corpus: str
    version: str
    snapshot_id: int


@dataclass(frozen=True)
class RecordedStage:
    name: str
    snapshot: Snapshot
    before: Snapshot | None
    """The snapshot that the stage read. None for ingest."""
    definition: Mapping[str, Any]

    @property
    def result(self) -> history.StageResult:
        return history.stage_result(self.snapshot)


class SnapshotView:
    def __init__(self, corpus: CorpusTables, at: Ref | None) -> None:
        self.corpus = corpus
        self.snapshot = history.published_snapshot(corpus.documents, at)
        self.label = Label(corpus.name, self._name(at), self.snapshot.snapshot_id)
        self._is_export = isinstance(at, str) and at.startswith("export/")
        self._stored: dict[int, Stored] = {}

    def _name(self, at: Ref | None) -> str:
        metadata = self.corpus.documents.metadata
        if isinstance(at, str) and at in metadata.refs and at != MAIN_BRANCH:
            return at
        snapshot_id = history.before_compaction(self.corpus.documents, self.snapshot).snapshot_id
        names = [name for name, ref in metadata.refs.items() if ref.snapshot_id == snapshot_id]
        return version_of(metadata, snapshot_id) or (names[-1] if names else str(self.snapshot.snapshot_id))

    @cached_property
    def stages(self) -> list[RecordedStage]:
        snapshots = history.lineage(self.corpus.documents, self.snapshot)
        stages = zip(snapshots, [None, *snapshots], definitions_of(self.corpus, snapshots), strict=False)
        return [RecordedStage(history.stage_name(at) or "", at, before, own) for at, before, own in stages]

    def stage(self, name: str) -> RecordedStage:
        named = {stage.name: stage for stage in self.stages}
        if name not in named:
            raise UsageError(f"{self.label.version} has no stage '{name}'. {suggestion(name, named)}")
        return named[name]

    def after(self, stage: RecordedStage) -> list[RecordedStage]:
        return self.stages[[each.name for each in self.stages].index(stage.name) + 1 :]

    def columns(self, snapshot: Snapshot | None = None) -> dict[str, Column]:
        return {column.name: column for column in columns_at(self.corpus.documents, snapshot or self.snapshot)}

    def stored(self, snapshot: Snapshot | None = None) -> Stored:
        snapshot = snapshot or self.snapshot
        if snapshot.snapshot_id not in self._stored:
            self._stored[snapshot.snapshot_id] = stored_at(self.corpus.documents, snapshot)
        return self._stored[snapshot.snapshot_id]

    def shards(self, snapshot: Snapshot | None = None) -> dict[int, tuple[ShardFile, ...]]:
        return by_shard(self.stored(snapshot).files)

    @cached_property
    def content(self) -> dict[int, tuple[ShardFile, ...]]:
        return self.corpus.content_files()

    @cached_property
    def delivered(self) -> Delivered | None:
        """What an export held, if the snapshot was named by its tag."""
        if not self._is_export:
            return None
        from calve.jobs.export.records import delivered_as

        return delivered_as(self.corpus, self.label.version)

    def previous(self) -> "SnapshotView | None":
        """The version before this one, if this is a version and not the first."""
        metadata = self.corpus.documents.metadata
        names = versions(metadata)
        own = self.label.version if self.label.version in names else version_of(metadata, self.label.snapshot_id)
        return SnapshotView(self.corpus, names[names.index(own) - 1]) if own in names[1:] and own else None
