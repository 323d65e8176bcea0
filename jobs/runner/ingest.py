"""Reads the sources into shards, and records what became of each file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.catalog.storage import remove
from calve.jobs.runner.dispatch import Dispatcher
from calve.jobs.runner.large_files import ingest_large_files
from calve.jobs.sources.bad_records import bad_record_check
from calve.jobs.sources.ingest import PlannedIngest, ingest_work
from calve.jobs.tasks.ingest import ingest
from calve.tables import history, receipts
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.json_text import to_json
from calve.tables.purged import listed_path
from calve.tables.receipts import Done, Work
from calve.tables.side_tables import append_once
from calve.tables.snapshots import files_of
from calve.tables.write_target import WriteTarget
from calve.transforms.api.operation import Content

_NAMED_FILES = 5


def execute_ingest(corpus: CorpusTables, dispatcher: Dispatcher, planned: PlannedIngest, target: WriteTarget) -> Done:
    content = corpus.content_files()
    check = bad_record_check([group.source for group in planned.groups])
    work = ingest_work(planned, content, target)
    if planned.purged:
        _forget_unpurged(corpus, dispatcher, work, content)
    in_pieces = ingest_large_files(dispatcher, work, content)
    done = dispatcher.run(INGEST, ingest, work, content, check=check)
    done = replace(done, documents_computed=done.documents_computed + in_pieces)
    if not done.files:
        counted = sum((Counter(receipt.dropped) for receipt in done.receipts), Counter[str]())
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in counted.most_common())
        why = f"no record is a document ({reasons})" if counted else "the sources hold no records"
        raise CalveError(f"There is nothing to curate: {why}.")
    listing = [
        {
            "definition_id": planned.definition_id,
            "source": group.source.name,
            "path": listed_path(file.name, tally["records"], sum(tally["without_row"].values()), tally["without_row"]),
            "size": file.size,
            "sha256": planned.hashes[group.source.name, file.name],
            "stamp": file.stamp,
            "first_shard": group.first_shard,
            "shard_bytes": group.shard_bytes,
            "records": tally["records"],
            "excluded": sum(tally["without_row"].values()),
            "reasons": to_json(tally["dropped"] | tally["without_row"]),
        }
        for group, receipt in zip(planned.groups, done.receipts, strict=True)
        for file, tally in zip(group.files, receipt.records, strict=True)
    ]
    append_once(corpus.source_files, pa.Table.from_pylist(listing))
    return done


def _forget_unpurged(corpus: CorpusTables, dispatcher: Dispatcher, work: Sequence[Work], content: Content) -> None:
    """A run that slept through a purge may have filed receipts after it. A purge has seen only committed files."""
    found = zip(work, dispatcher.find([each.key for each in work], content), strict=True)
    doubted = {each.key: done.files for each, done in found if done and done.purged_keys != len(each.task.purged)}
    table = corpus.documents
    for snapshot in reversed(table.snapshots()):
        if doubted and history.stage_name(snapshot) == INGEST:
            committed = set(files_of(table, snapshot))
            doubted = {key: files for key, files in doubted.items() if not committed.issuperset(files)}
    for key in doubted:
        remove(receipts.path_of(corpus.work_folder, key))


def encoding_warnings(planned: PlannedIngest, done: Done) -> Iterator[str]:
    files = defaultdict(list)
    for group, receipt in zip(planned.groups, done.receipts, strict=True):
        for file, tally in zip(group.files, receipt.records, strict=True):
            for encoding in tally["encodings"]:
                files[group.source.name, encoding].append(file.name)
    for (source, encoding), names in files.items():
        more = f" and {len(names) - _NAMED_FILES:,} more" if len(names) > _NAMED_FILES else ""
        yield (
            f"In source '{source}', these are not UTF-8 and were read as {encoding}: "
            f"{', '.join(names[:_NAMED_FILES])}{more}. If that is wrong, give the source `encoding`."
        )
