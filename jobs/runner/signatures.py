"""The first step of a dedup stage: a task for each shard, of this corpus and of the one that it runs against."""

from collections.abc import Mapping
from dataclasses import replace

from calve.catalog.storage import fingerprint
from calve.jobs.tasks.shard import shard_tasks
from calve.jobs.tasks.signatures import SignTask
from calve.jobs.tasks.step import Step, WriteTarget
from calve.sql.duck import Stored
from calve.tables.files import ShardFile
from calve.tables.receipts import Work
from calve.tables.snapshots import by_shard
from calve.transforms.dedup.methods import REFERENCE_MARK, Dedup


def signing_work(
    definition_id: str, step: Step, documents: Stored, content: Mapping[int, tuple[ShardFile, ...]], target: WriteTarget
) -> list[Work]:
    dedup = step.operation
    if not isinstance(dedup, Dedup):
        return []
    reference = dedup.reference
    if reference and reference.follows_main and reference.folder == target.documents_folder:
        raise step.error(
            "would run against its own corpus's main, which every run moves. "
            f"Name a version, such as: against: {reference.corpus}@v1"
        )
    if dedup.signature is None:
        return []
    corpora = [("", step, documents, content)]
    if reference:
        everything = replace(step, reads=("id",), where=None)
        corpora.append((REFERENCE_MARK, everything, reference.documents, by_shard(reference.content.files)))
    return [
        Work(fingerprint("sign", definition_id, task.documents.digest, mark), SignTask(task, mark), task.documents.rows)
        for mark, seeing, stored, texts in corpora
        for task in shard_tasks(seeing, stored.files, texts, target)
    ]
