"""What a run's model stages would cost, from the speeds that `calve tune` and earlier runs measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.planning.plan import PlannedStage
from calve.jobs.planning.schedule import Schedule
from calve.jobs.runner.execute import target_of
from calve.jobs.tasks.model_inputs import input_ids
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.model_outputs import LASTING_ERROR, row_id
from calve.tables.model_tables import committed_outputs, output_folder, speeds
from calve.tables.snapshots import files_of
from calve.transforms.api.models import Infer
from calve.transforms.api.operation import shards_of
from calve.transforms.readers.names import estimated_text_bytes

_SAMPLED_SHARDS = 32


@dataclass(frozen=True)
class Estimate:
    """A model's work. The times are None until its speed has been measured, and `cost` is None without a price."""

    documents: int | None
    at_most: bool
    """Earlier stages have yet to run, so this counts all that they would be given."""
    device: str | None = None
    documents_per_second: float | None = None
    worker_hours: float | None = None
    gpu_hours: float | None = None
    cost: float | None = None


def estimate(corpus: CorpusTables | None, scheduled: Schedule, at: int, price: float | None) -> Estimate | None:
    """For the stage at a position of the schedule. None if it has no model."""
    stage = scheduled.plan.stages[at - 1] if at else None
    if stage is None or (infer := stage.operation.infer) is None:
        return None
    measured = [each for each in (speeds(corpus) if corpus else ()) if each.model_id == infer.model_id]
    speed = max(reversed(measured), key=lambda each: each.gpus > 0, default=None)
    is_known, documents = len(scheduled.reused) >= at, None
    if corpus and is_known:
        documents = _missing(corpus, stage, infer, files_of(corpus.documents, scheduled.reused[at - 1]))
    elif scheduled.reused:
        documents = history.stage_result(scheduled.reused[-1]).documents_out
    elif speed:
        files = (file for source in scheduled.plan.sources for file in source.files)
        documents = round(sum(estimated_text_bytes(file.name, file.size) for file in files) / speed.bytes_per_document)
    if speed is None or documents is None:
        return Estimate(documents, not is_known)
    hours = documents / speed.documents_per_second / 3600
    cost = None if price is None else price * hours * (speed.gpus or 1)
    return Estimate(documents, not is_known, speed.device, speed.documents_per_second, hours, hours * speed.gpus, cost)


def _missing(corpus: CorpusTables, stage: PlannedStage, infer: Infer, files: Sequence[ShardFile]) -> int:
    """Exact for a few shards, and otherwise scaled up from a few."""
    sampled = files[:: -(-len(files) // _SAMPLED_SHARDS)]
    content, target = corpus.content_files(), target_of(corpus, corpus.documents.schema())
    inputs = (input_ids(infer.model, each) for each in shards_of(stage.operation, sampled, content, target))
    wanted = pc.unique(pa.concat_tables(inputs)["input_id"])
    if table := corpus.existing("model_outputs"):
        stored = committed_outputs(table, infer.model_id)
        for file in (*stored, *output_folder(table).files(infer.model_id, stored)):
            rows = read_file(file.path, ["model_id", "input_id"])
            known = rows["input_id"].filter(pc.equal(rows["model_id"], infer.model_id)).combine_chunks()
            if not infer.retries_errors:
                known = pc.replace_substring(known, row_id("", LASTING_ERROR), "")
            wanted = wanted.filter(pc.invert(pc.is_in(wanted, known)))
    return round(len(wanted) * sum(file.rows for file in files) / sum(file.rows for file in sampled))
