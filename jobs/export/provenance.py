"""What an artifact says of the job that made it, less whatever could name a person, a secret or a path."""

from typing import Any

from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import CalveError
from calve.jobs.disclosure.public_job import PrivateTerms, public_source, public_stage
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.side_tables import definitions_of


def job_of(corpus: CorpusTables, snapshot: Snapshot) -> list[dict[str, Any]]:
    """The definitions of the stages that made a snapshot, from ingest on."""
    definitions = definitions_of(corpus, history.lineage(corpus.documents, snapshot))
    if not definitions or not all(definitions) or "sources" not in definitions[0]:
        raise CalveError(
            f"Snapshot {snapshot.snapshot_id} has no whole record of a job, so its manifest could not say how it was "
            "made. Export a version from `calve log`."
        )
    return definitions


def source_names(corpus: CorpusTables, snapshot: Snapshot) -> list[str]:
    return [source["name"] for source in job_of(corpus, snapshot)[0]["sources"]]


def provenance(corpus: CorpusTables, snapshot: Snapshot, wording: PrivateTerms) -> dict[str, Any]:
    stages, (ingest, *later) = history.lineage(corpus.documents, snapshot), job_of(corpus, snapshot)
    funnel = [
        {
            "stage": result.name,
            "definition_id": history.definition_id(stage),
            "documents_in": result.documents_in,
            "documents_out": result.documents_out,
        }
        for stage, result in zip(stages, map(history.stage_result, stages), strict=True)
    ]
    sources = [public_source(source, wording) for source in ingest["sources"]]
    return {"job": {"sources": sources, "stages": [public_stage(each, wording) for each in later]}, "funnel": funnel}
