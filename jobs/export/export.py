"""Turns a snapshot into an artifact: shards, what describes them, and the checksums and signature over it all."""

import errno
import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calve.catalog.errors import CalveError, StorageError, UsageError
from calve.catalog.refs import Ref, from_millis, made_at, version_of, versions
from calve.catalog.storage import fingerprint, is_under, to_path
from calve.jobs.disclosure.gate import TEXT_ONLY_WARNING, clearance, source_aliases
from calve.jobs.disclosure.public_job import public_sql
from calve.jobs.engines.protocol import Engine, WorkerDied
from calve.jobs.evidence.records import ablations_of
from calve.jobs.export import records
from calve.jobs.export.build import BuildContext, BuiltShards, build, encoder_for
from calve.jobs.export.card import CARD, card_text
from calve.jobs.export.card_statistics import figures
from calve.jobs.export.changes import REMOVED, REPLACED, write_changes
from calve.jobs.export.chat_tokens import PLAIN_TEMPLATE
from calve.jobs.export.croissant import CROISSANT, croissant_text
from calve.jobs.export.folder import UNFINISHED, FolderDestination, Staging
from calve.jobs.export.formats import iceberg, mds
from calve.jobs.export.manifest_signature import private_key
from calve.jobs.export.mixing import unit
from calve.jobs.export.options import SQL_OPTIONS, ExportOptions
from calve.jobs.export.prefix import PrefixDestination
from calve.jobs.export.provenance import provenance, source_names
from calve.jobs.export.request import ExportRequest, bind
from calve.jobs.export.store import FolderStore, Store, read
from calve.jobs.export.tokens import TEMPLATE_FILE, Encoder, hub_revision, tokenizer_files
from calve.jobs.export.verify import read_manifest, verify_export
from calve.jobs.progress import Progress
from calve.sql.duck import scratch_folder
from calve.tables import history
from calve.tables.corpus import CorpusTables, lasting_uuid
from calve.tables.export_manifest import (
    CHECKSUMS,
    DATA,
    INDEX,
    MANIFEST,
    SIGNATURE,
    TOKENIZER,
    Export,
    Manifest,
    as_export,
    checksums_text,
    content_digest,
    describe_file,
    index_names,
    is_manifest,
    manifest_text,
)
from calve.transforms.plugins import FORMATS
from calve.transforms.text.chat_templates.rendering import reads_clock, template_of
from calve.transforms.text.tokenizer import find_tokenizer

_SHARD_SPREAD, _MIX_MISS = 0.02, 0.005


def export_snapshot(
    corpus: CorpusTables, store: Store, at: Ref | None, options: ExportOptions, engine: Engine, progress: Progress
) -> Export:
    snapshot = history.published_snapshot(corpus.documents.refresh(), at)
    history.check_not_blanked(snapshot, at)
    found = None if options.tokenizer is None else find_tokenizer(options.tokenizer)
    files = tokenizer_files(found, options.special_tokens, options.chat_template) if found else {}
    templates = (files.get(name, b"").decode(errors="replace") for name in (TEMPLATE_FILE, "tokenizer_config.json"))
    if options.template_date is None and any(map(reads_clock, templates)):
        options = options.model_copy(update={"template_date": from_millis(made_at(snapshot)).date()})
    request = bind(corpus, snapshot, options, source_aliases(corpus, source_names(corpus, snapshot)))
    cleared = clearance(corpus, snapshot)
    if cleared.refusal and not options.allow_unredacted:
        raise UsageError(f"{cleared.refusal} Export a version that is redacted, or give --allow-unredacted.")
    if cleared.is_text_only:
        progress.warn(TEXT_ONLY_WARNING)
    key = private_key(Path(options.sign)) if options.sign else None
    tokenizer = None
    if found is not None:
        revision = hub_revision(found)
        sha256 = fingerprint({name: hashlib.sha256(data).hexdigest() for name, data in files.items()})
        tokenizer = {"name": revision and found.name.partition("@")[0], "revision": revision, "sha256": sha256}
    head = _head(request, at, tokenizer, key.public_key().public_bytes_raw().hex() if key else None)
    for warning in request.warnings:
        progress.warn(warning)

    pinned = records.pinned(corpus, head["export_id"], snapshot.snapshot_id)
    folder = store.location
    target = FolderDestination(store) if isinstance(store, FolderStore) else PrefixDestination(store, corpus, progress)
    _check_outside_tables(target.place, corpus)
    with target.claim():
        if not target.is_free():
            is_export = is_manifest(read(store, MANIFEST) or b"")
            if not is_export or read_manifest(store).get("export_id") != head["export_id"]:
                held = "another export" if is_export else "other files"
                raise UsageError(f"{folder} holds {held}, and calve never overwrites. Choose a new or empty folder.")
            target.tidy()
            existing = verify_export(store, engine=engine, progress=progress)
            with pinned, store.local(index_names(existing.manifest)) as root:
                records.record(corpus, existing.manifest, options, root, target.place)
            return existing
        with pinned, _cleared_on_failure(target):
            staging = target.begin(head["export_id"])
            manifest, listed = _write_samples(request, head, files, staging, engine, progress)
            with staging.artifact.local(index_names(manifest)) as root:
                progress.begin("describing", 0)
                listed += [*manifest["files"], *_describe(request, manifest, root, staging)]
                manifest["files"] = sorted(listed, key=lambda file: file["path"])
                text = manifest_text(manifest)
                checksums = checksums_text(manifest["files"], text)
                _write(staging.artifact, {CHECKSUMS: checksums, **({SIGNATURE: key.sign(checksums)} if key else {})})
                # First, so that no export can be handed over that the warehouse does not know of.
                records.record(corpus, manifest, options, root, target.place)
        target.complete(staging, text)
    for warning in _warnings(manifest, options):
        progress.warn(warning)
    return as_export(folder, json.loads(text))


def _check_outside_tables(place: str, corpus: CorpusTables) -> None:
    """On a disk, the tables of other corpora can be seen too."""
    folders = [to_path(table.location()) for table in corpus.all_tables()]
    if "://" not in place:
        folders += [each for each in Path(place).parents if any(each.glob("metadata/*.metadata.json"))]
    if table := next((each for each in folders if is_under(f"{place}/", each)), None):
        raise UsageError(f"{place} is inside the table {table}, whose clean-ups would delete it. Choose another place.")


def _head(
    request: ExportRequest, at: Ref | None, tokenizer: Mapping[str, Any] | None, key: str | None
) -> dict[str, Any]:
    """The parts of the manifest that are known before the work."""
    metadata, snapshot_id = request.corpus.documents.metadata, request.snapshot.snapshot_id
    options, source = request.options.recorded(), [lasting_uuid(metadata), str(snapshot_id)]
    wording, package = request.wording, FORMATS.package(request.options.format)
    shown = request.options.with_groups(wording.renamed).recorded()
    return {
        "export_id": fingerprint(source, options, tokenizer and tokenizer["sha256"], key, *wording.aliases)[:16],
        "corpus": request.corpus.name,
        "version": at if at in versions(metadata) else version_of(metadata, snapshot_id),
        **dict(zip(("table_uuid", "snapshot_id"), source, strict=True)),
        "format": request.options.format,
        **({} if package == "calve" else {"format_package": package}),
        "options": shown | {name: public_sql(shown[name], wording) for name in SQL_OPTIONS if name in options},
        "tokenizer": tokenizer,
        "public_key": key,
        **provenance(request.corpus, request.snapshot, wording),
    }


@contextmanager
def _cleared_on_failure(target: FolderDestination | PrefixDestination) -> Iterator[None]:
    """Work is kept only if it was cut short. After an error it would just fill the disk."""
    try:
        yield
    except WorkerDied as error:
        raise CalveError(f"The export stopped: {error}") from None
    except StorageError:
        raise
    except Exception as error:
        target.discard()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            folder = target.store.location
            free = (
                f" ({shutil.disk_usage(folder).free / 1e9:,.1f} GB are free there now)"
                if isinstance(folder, Path)
                else ""
            )
            raise CalveError(
                f"The disk is full, so nothing was exported to {folder}{free}. "
                "While it works, an export needs room for its own size and for an uncompressed copy of its samples."
            ) from error
        raise


def _write_samples(
    request: ExportRequest,
    head: Mapping[str, Any],
    tokenizer: Mapping[str, bytes],
    staging: Staging,
    engine: Engine,
    progress: Progress,
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Writes the shards, their indexes and the tokenizer. Returns the manifest so far, and the tokenizer's files."""
    store = staging.artifact
    for name in store.names():  # An earlier attempt may have been for another recipient.
        if name.partition("/")[0] not in (DATA, INDEX, UNFINISHED):
            store.remove(name)
    files = _write(store, {f"{TOKENIZER}/{name}": data for name, data in tokenizer.items()})
    with store.local(file["path"] for file in files) as root:
        encoder = encoder_for(root, request.options)
        place = BuildContext(engine, progress, staging.scratch, store, store)
        built = build(request, encoder, place, may_garble=request.options.allow_unknown_tokens)
        if encoder is not None and built.has_chats and template_of(encoder.tokenizer) is None:
            progress.warn("The tokenizer has no chat template, so a plain one was used. --chat-template gives another.")
            files += _write(store, {f"{TOKENIZER}/{TEMPLATE_FILE}": PLAIN_TEMPLATE.encode()})
    for warning in built.warnings:
        progress.warn(warning)
    return _manifest(head, built, encoder), files


def _describe(request: ExportRequest, manifest: Manifest, root: Path, staging: Staging) -> list[dict[str, Any]]:
    """Writes the other files that the manifest lists. `root` holds the indexes."""
    options, folders, files = request.options, manifest["folders"], []
    by_path, published = {file["path"]: file for file in manifest["files"]}, made_at(request.snapshot)
    more = mds.indexes(folders, by_path) if options.format == "mds" else {}
    with scratch_folder(staging.scratch) as scratch, staging.artifact.drafting() as drafts:
        if options.format == "iceberg":
            more = iceberg.table_metadata(folders[0], by_path, manifest["digest"], published, options.location, scratch)
        if changes := write_changes(request, manifest, root, drafts):
            files += [describe_file(drafts, name) for name in (REMOVED, REPLACED)]
        ablations = ablations_of(request.corpus, request.snapshot, is_public=True)
        more[CARD] = card_text(manifest, figures(request, manifest, root, scratch), changes, ablations)
    more[CROISSANT] = croissant_text(manifest, from_millis(published))
    return files + _write(staging.artifact, more)


def _manifest(head: Mapping[str, Any], built: BuiltShards, encoder: Encoder | None) -> dict[str, Any]:
    tokenizer = encoder and {
        **head["tokenizer"],
        "vocab_size": encoder.vocab_size,
        "dtype": encoder.dtype,
        "bos_id": encoder.bos,
        "eos_id": encoder.eos,
        "pad_id": encoder.pad,
    }
    totals = {"digest": content_digest(built.folders), "samples": sum(folder["samples"] for folder in built.folders)}
    return {**totals, **head, "tokenizer": tokenizer, **built.contents, "folders": built.folders, "files": built.files}


def _write(store: Store, files: Mapping[str, bytes]) -> list[dict[str, Any]]:
    for name, data in files.items():
        store.write(name, [data])
    return [
        {"path": name, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()} for name, data in files.items()
    ]


def _warnings(manifest: Mapping[str, Any], options: ExportOptions) -> Iterator[str]:
    if empty := manifest["documents_without_tokens"]:
        yield f"Left out because the tokenizer gives no tokens for them: {empty:,} of the documents."
    for folder in manifest["folders"]:
        sizes = [shard[unit(options)] for shard in folder["shards"]]
        if max(sizes) > min(sizes) * (1 + _SHARD_SPREAD):
            yield (
                f"The shards of {folder['path']} hold from {min(sizes):,} to {max(sizes):,} {unit(options)}: "
                "its samples are too few or too large for even shards."
            )
    for share in manifest["mix"]:
        if abs(share["achieved"] - share["asked"]) > share["asked"] * _MIX_MISS:
            yield (
                f"'{share['group']}' has {share['achieved']:,} of the {share['asked']:,} {unit(options)} asked for: "
                "its documents are too large to come closer."
            )
