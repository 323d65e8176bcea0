"""Computes one stage's data files, by turning it into keyed tasks."""

from collections.abc import Mapping, Sequence

from pyiceberg.schema import Schema

from calve.catalog.storage import fingerprint
from calve.jobs.dispatch import Dispatcher, Done, Work
from calve.jobs.plan import PlannedStage
from calve.jobs.signing import signing_work
from calve.jobs.tasks.reduce import ReduceTask, reduce
from calve.jobs.tasks.shard import ShardTask, run_shard
from calve.jobs.tasks.signing import sign_shard
from calve.jobs.tasks.step import Target
from calve.sql.duck import Stored, stored_content
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.schemas import file_schema
from calve.tables.snapshots import data_folder

Content = Mapping[int, tuple[ShardFile, ...]]


def target_of(corpus: CorpusTables, schema: Schema) -> Target:
    documents, content = data_folder(corpus.documents), data_folder(corpus.content)
    return Target(documents, file_schema(schema), content, file_schema(corpus.content.schema()), corpus.work_folder)


def execute_stage(
    dispatcher: Dispatcher, stage: PlannedStage, documents: Stored, content: Content, target: Target
) -> Done:
    changes = _reduce(dispatcher, stage, documents, content, target) if stage.step.is_global else {}
    work = shard_work(stage, documents.files, changes, content, target)
    return dispatcher.run(stage.step.name, run_shard, work, content)


def shard_work(
    stage: PlannedStage, files: Sequence[ShardFile], changes: Mapping[int, ShardFile], content: Content, target: Target
) -> list[Work]:
    field_ids = target.field_ids()
    work = []
    for file in files:
        own = changes.get(file.shard)
        key = fingerprint(stage.definition_id, file.digest, own and own.digest, field_ids)
        work.append(Work(key, ShardTask(stage.step, file, content.get(file.shard, ()), target, own), file.rows))
    return work


def reduce_key(stage: PlannedStage, files: Sequence[ShardFile]) -> str:
    return fingerprint("reduce", stage.definition_id, [file.digest for file in files])


def _reduce(
    dispatcher: Dispatcher, stage: PlannedStage, documents: Stored, content: Content, target: Target
) -> dict[int, ShardFile]:
    step = stage.step
    signing = signing_work(stage.definition_id, step, documents, content, target)
    bands = dispatcher.run(f"{step.name}: signatures", sign_shard, signing, content).files if signing else []
    texts = stored_content(text for file in documents.files for text in content.get(file.shard, ()))
    task = ReduceTask(step, documents, texts, tuple(bands), target, dispatcher.engine.workers)
    work = [Work(reduce_key(stage, documents.files), task, 1)]
    done = dispatcher.run(f"{step.name}: whole corpus", reduce, work, content)
    return {file.shard: file for file in done.files}
