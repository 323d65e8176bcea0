"""Builds an export's samples again from the warehouse, and compares them with its manifest."""

from pathlib import Path

from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import CalveError
from calve.catalog.quoting import WITHHELD
from calve.catalog.refs import REPLACES_KEY
from calve.jobs.disclosure.public_job import PrivateTerms
from calve.jobs.engines.protocol import Engine
from calve.jobs.export.build import BuildContext, build, encoder_for
from calve.jobs.export.chat_losses import IN_PART
from calve.jobs.export.options import SQL_OPTIONS, read_options
from calve.jobs.export.provenance import source_names
from calve.jobs.export.records import PIN, recorded_options
from calve.jobs.export.request import bind
from calve.jobs.export.store import FolderStore, Store
from calve.jobs.export.unknown_tokens import UNKNOWN
from calve.jobs.progress import Progress
from calve.sql.duck import scratch_folder
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.export_manifest import TOKENIZER, Manifest, content_digest, failure


def reproduce(corpus: CorpusTables, store: Store, manifest: Manifest, engine: Engine, progress: Progress) -> None:
    """For an export that has been verified: its files have the manifest's digest, so only digests are compared."""
    with store.local(file["path"] for file in manifest["files"] if file["path"].startswith(f"{TOKENIZER}/")) as folder:
        if problems := _problems(corpus, folder.absolute(), manifest, engine, progress):
            raise failure(store.location, problems)


def _problems(corpus: CorpusTables, folder: Path, manifest: Manifest, engine: Engine, progress: Progress) -> list[str]:
    """`folder` holds the export's tokenizer."""
    snapshot = _snapshot(corpus, manifest)
    given = dict(manifest["options"])
    for name in (name for name in SQL_OPTIONS if WITHHELD in given.get(name, "")):
        if (recorded := recorded_options(corpus, manifest["export_id"])) is None:
            raise CalveError(f"The manifest withholds the export's `{name}`, and only its own warehouse has it.")
        given[name] = recorded[name]
    options = read_options(given | {"tokenizer": manifest["tokenizer"] and folder / TOKENIZER})
    called = (source["name"] for source in manifest["job"]["sources"])
    aliases = {
        name: alias for name, alias in zip(source_names(corpus, snapshot), called, strict=False) if name != alias
    }
    options = options.with_groups(PrivateTerms((), {alias: name for name, alias in aliases.items()}).renamed)
    encoder = encoder_for(folder, options)
    columns = {each["path"]: {column["name"] for column in each["columns"]} for each in manifest["folders"]}
    request = bind(corpus, snapshot, options, aliases)
    with scratch_folder(corpus.work_folder) as scratch:
        built = build(request, encoder, BuildContext(engine, progress, scratch, FolderStore(folder), None), columns)
    stated = {key: built.contents.get(key) for key in (IN_PART, UNKNOWN)} | {**manifest}  # Some manifests lack these.
    problems = []
    stages = [history.definition_id(stage) for stage in history.lineage(corpus.documents, snapshot)]
    if stages != [stage["definition_id"] for stage in manifest["funnel"]]:
        problems.append("the snapshot was made by other stages than the manifest says")
    if (digest := content_digest(built.folders)) != manifest["digest"]:
        problems.append(f"the warehouse gives the digest {digest}, not {manifest['digest']}")
    elif differing := [key for key, value in built.contents.items() if stated.get(key) != value]:
        problems.append(f"the warehouse gives other figures for: {', '.join(differing)}")
    if problems and manifest["snapshot_id"] in history.summary_of(snapshot).get(REPLACES_KEY, "").split():
        problems = [
            f"snapshot {manifest['snapshot_id']} was withdrawn by `calve purge`, and the export holds what went"
        ]
    return problems


def _snapshot(corpus: CorpusTables, manifest: Manifest) -> Snapshot:
    """The export's own, or what a purge left of it; in another warehouse, what the same job made of the same files."""
    table = corpus.documents.refresh()
    if snapshot := table.snapshot_by_id(int(manifest["snapshot_id"])):
        return snapshot
    if replacement := table.snapshot_by_name(PIN + manifest["export_id"]):
        return replacement
    wanted, main = [stage["definition_id"] for stage in manifest["funnel"]], table.current_snapshot()
    stages = history.reusable(table, wanted, prefer=main) if main else []
    if len(stages) < len(wanted):
        raise CalveError(
            f"Corpus '{corpus.name}' has neither snapshot {manifest['snapshot_id']} nor one from the same job and "
            "files. Give the export's --warehouse, or run its job here."
        )
    return stages[-1]
