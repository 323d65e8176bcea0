"""The tables that a corpus has, and their columns."""

from calve.tables.columns import CONTENT_COLUMNS, DOCUMENT_COLUMNS, OUTPUT_COLUMNS, Column

DEFINITION_COLUMNS = (
    Column("definition_id", "string", "Hash of what decides a stage's rows; calve.definition in snapshot summaries."),
    Column("definition", "string", "The stage as JSON: its SQL or code, its options and the files that it read."),
)
SOURCE_FILE_COLUMNS = (
    Column("definition_id", "string", "The ingest that read the file; calve.definition in its snapshot's summary."),
    Column("source", "string", "Name of the source in the job."),
    Column("path", "string", "The file, relative to the source."),
    Column("size", "long", "Bytes on disk."),
    Column("sha256", "string", "SHA-256 of those bytes, or for remote files and tables the store's own mark of them."),
    Column("stamp", "string", "What the file system said of the file. While it holds, the file is not hashed again."),
    Column("first_shard", "long", "First of the shards that the file's group fills."),
    Column("shard_bytes", "long", "Bytes of text at which the group starts another shard."),
    Column("records", "long", "Records read."),
    Column("excluded", "long", "Records that have no row. All the others have one."),
    Column("reasons", "string", "JSON counts, by reason, of the records with no row or a dropped one."),
)
# `documents` comes last, so that a corpus that has it has them all.
FIRST_TABLES: dict[str, tuple[Column, ...]] = {
    "content": CONTENT_COLUMNS,
    "definitions": DEFINITION_COLUMNS,
    "source_files": SOURCE_FILE_COLUMNS,
    "documents": DOCUMENT_COLUMNS,
}
# These are made when they are first needed.
LATER_TABLES: dict[str, tuple[Column, ...]] = {
    "ablation_runs": (
        Column("request_id", "string", "Hash of the arm, the seed, the preset, the tokenizer and the evaluation sets."),
        Column("run_id", "string", "The same with the digest of the tokens in place of the arm. Each is trained once."),
        Column("trained_at", "timestamptz", "When the row was written."),
        Column("arm", "string", "The arm, as it was given."),
        Column("snapshot_id", "long", "Its snapshot of documents. The tag ablation/SNAPSHOT_ID pins it."),
        Column("seed", "long", "The seed of the first weights, the draw and the shuffle."),
        Column("epochs", "double", "How much of the arm the run read."),
        Column("bits_per_byte", "double", "The mean over the evaluation sets."),
        Column("measures", "string", "The score and the curve of each set, by the set's hash, as JSON."),
    ),
    "ablations": (
        Column("ablation_id", "string", "Hash of the snapshots and the runs, in any order."),
        Column("finished_at", "timestamptz", "When `calve ablate` first finished it."),
        Column("arms", "list<string>", "The arms, as they were given."),
        Column("snapshot_ids", "list<long>", "Their snapshots of documents."),
        Column("winner", "string", "The arm that beat every other one, if any did."),
        Column("result", "string", "The scores, the intervals and the verdict, as JSON."),
    ),
    "exports": (
        Column("export_id", "string", "Hash of the snapshot and the options. The tag export/ID pins the snapshot."),
        Column("exported_at", "timestamptz", "When the export was finished."),
        Column("recipient", "string", "Who it was for."),
        Column("version", "string", "The version that was exported."),
        Column("snapshot_id", "long", "Its snapshot of documents."),
        Column("format", "string", "The format of the shards."),
        Column("documents", "long", "Documents, repeats aside."),
        Column("samples", "long", "Samples."),
        Column("tokens", "long", "Tokens, if there was a tokenizer."),
        Column("digest", "string", "The digest of the samples."),
        Column("path", "string", "The folder that it was written to."),
        Column("options", "string", "The export's options, as JSON."),
    ),
    "exported_documents": (
        Column("digest", "string", "The export's digest."),
        Column("id", "string", "A document that is in it. One that is in several of its shards has a row for each."),
    ),
    "model_outputs": OUTPUT_COLUMNS,
    "model_speeds": (
        Column("measured_at", "timestamptz", "When it was measured."),
        Column("model", "string", "The model's name."),
        Column("model_id", "string", "As in model_outputs."),
        Column("profile_id", "string", "Hash of the model's revision and its kind of work."),
        Column("device", "string", "The GPU or the processor."),
        Column("gpus", "double", "GPUs that a worker had."),
        Column("settings", "string", "The batch sizes and the like, as JSON."),
        Column("is_tuned", "boolean", "Whether `calve tune` chose the settings. Runs use the newest that it chose."),
        Column("documents_per_second", "double", "Of one worker."),
        Column("bytes_per_document", "double", "The mean size of those documents."),
    ),
    "models": (
        Column("revision", "string", "Hash of the model's files. The tag model/START pins the snapshot."),
        Column("trained_at", "timestamptz", "When `calve train` finished it."),
        Column("kind", "string", "fasttext or transformer."),
        Column("snapshot_id", "long", "The snapshot of documents that it learned from."),
        Column("path", "string", "The folder that it was written to."),
        Column("training", "string", "The queries, the options and the held-out figures, as JSON."),
    ),
    "purges": (
        Column("purge_id", "string", "Hash of the snapshots that the purge replaced."),
        Column("purged_at", "timestamptz", "When it began."),
        Column("kind", "string", "documents, unredacted, or unredacted upstream."),
        Column("reason", "string", "Why, in the user's words."),
        Column("documents", "list<string>", "The ids of the erased documents."),
        Column("snapshots", "string", "JSON: each withdrawn snapshot's id, and that of its replacement."),
        Column("exports", "list<string>", "The export_id of each export that held what was erased."),
    ),
    "purged_keys": (
        Column("purge_id", "string", "The purge."),
        Column("key", "string", "A kind, a colon and hashes. Ingest leaves out the records that they fit."),
    ),
}
TABLE_NAMES = (*FIRST_TABLES, *LATER_TABLES)
