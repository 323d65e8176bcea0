"""Frees the space of old versions, and of work that no run can use any more."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pyiceberg.table import Table

from calve.catalog.errors import UsageError
from calve.catalog.refs import published_at, versions
from calve.jobs.engines.protocol import Engine
from calve.jobs.maintenance.model_outputs import drop_outputs, output_files, secure_outputs
from calve.jobs.maintenance.reachability import ShardTexts, committed_files, idle_shards, reachable_from, spare_files
from calve.jobs.maintenance.retention import kept_snapshots
from calve.jobs.maintenance.spreading import on_engine
from calve.jobs.maintenance.sweep import sweep
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.locking import deleting
from calve.tables.versioning import named_refs


@dataclass(frozen=True)
class Cleanup:
    """What `gc` deleted, or if it is not `done`, what it would delete."""

    corpus: str
    done: bool
    versions: tuple[str, ...]
    snapshots: int
    files: int
    texts: int
    bytes: int
    """An estimate, since texts share their files."""
    kept: tuple[str, ...]
    """The versions, tags and branches that stay."""
    model_outputs: int = 0


def collect_garbage(
    corpus: CorpusTables, engine: Engine, keep: int | None, older_than: float | None, *, model_outputs: bool, yes: bool
) -> Cleanup:
    if keep is not None and keep < 1:
        raise UsageError("--keep-versions is at least 1: the current version always stays.")
    if older_than is not None and not 0 <= older_than < 100_000:
        raise UsageError("--older-than is a number of days.")
    with deleting(corpus) if yes else nullcontext():
        table = corpus.documents.refresh()
        if yes:
            secure_outputs(corpus)
        outputs = output_files(corpus) if model_outputs else []
        old = _old_versions(table, keep, older_than)
        released = {name for name in table.metadata.refs if name.partition("/")[0] in old}
        reachable = reachable_from(corpus, kept_snapshots(table, released), purged_shards=None)
        files = spare_files(corpus, reachable, committed_files(corpus), is_purge=False)
        files |= {file.path: file.size for file in outputs}
        texts = [each for own in on_engine(engine, _count_spare, idle_shards(corpus, reachable)) for each in own]
        size = sum(files.values()) + sum(file.size * count // file.rows for file, count in texts)
        counts = len(table.snapshots()) - len(reachable.snapshots), len(files), sum(count for _, count in texts), size
        others = (ref.name for ref in named_refs(table))
        kept = (*(version for version in versions(table.metadata) if version not in old), *others)
        if yes and model_outputs:
            drop_outputs(corpus)
        if yes:
            sweep(engine, corpus, reachable, released, is_purge=False)
    return Cleanup(corpus.name, yes, tuple(old), *counts, kept, sum(file.rows for file in outputs))


def _count_spare(shard: ShardTexts) -> list[tuple[ShardFile, int]]:
    return [(file, len(spare)) for file, spare in shard.spare()]


def _old_versions(table: Table, keep: int | None, older_than: float | None) -> list[str]:
    """A version that a tag or an export names is not old."""
    if keep is None and older_than is None:
        return []
    metadata = table.metadata
    names = versions(metadata)
    held = {ref.snapshot_id for name, ref in metadata.refs.items() if name.partition("/")[0] not in names}
    latest = datetime.now(UTC) - timedelta(days=older_than or 0)
    return [
        name
        for name in names[: -(keep or 1)]
        if metadata.refs[name].snapshot_id not in held and published_at(metadata, name) <= latest
    ]
