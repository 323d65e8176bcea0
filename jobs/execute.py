"""Computes one stage's data files, by turning it into keyed tasks."""

from collections.abc import Mapping

from calve.catalog.storage import fingerprint
from calve.jobs.dispatch import Dispatcher, Done, Work
from calve.jobs.plan import PlannedStage
from calve.jobs.tasks.reduce import ReduceTask, reduce
from calve.jobs.tasks.shard import ShardTask, run_shard, sign_shard
from calve.jobs.tasks.step import Target
from calve.sql.duck import Stored, stored_content
from calve.tables.files import ShardFile
from calve.transforms.dedup import Dedup

Content = Mapping[int, tuple[ShardFile, ...]]


def execute_stage(
    dispatcher: Dispatcher, stage: PlannedStage, documents: Stored, content: Content, target: Target
) -> Done:
    changes = _reduce(dispatcher, stage, documents, content, target) if stage.step.is_global else {}
    field_ids = target.field_ids()
    work = []
    for file in documents.files:
        own = changes.get(file.shard)
        key = fingerprint(stage.definition_id, file.digest, own and own.digest, field_ids)
        work.append(Work(key, ShardTask(stage.step, file, content.get(file.shard, ()), target, own), file.rows))
    return dispatcher.run(stage.step.name, run_shard, work, content)


def _reduce(
    dispatcher: Dispatcher, stage: PlannedStage, documents: Stored, content: Content, target: Target
) -> dict[int, ShardFile]:
    step = stage.step
    bands: list[ShardFile] = []
    if isinstance(step.operation, Dedup) and step.operation.minhash is not None:
        signing = [
            Work(
                fingerprint("sign", stage.definition_id, file.digest),
                ShardTask(step, file, content.get(file.shard, ()), target),
                file.rows,
            )
            for file in documents.files
        ]
        bands = dispatcher.run(f"{step.name}: signatures", sign_shard, signing, content).files
    texts = stored_content(text for file in documents.files for text in content.get(file.shard, ()))
    task = ReduceTask(step, documents, texts, tuple(bands), target, dispatcher.engine.workers)
    key = fingerprint("reduce", stage.definition_id, [file.digest for file in documents.files])
    done = dispatcher.run(f"{step.name}: whole corpus", reduce, [Work(key, task, 1)], content)
    return {file.shard: file for file in done.files}
