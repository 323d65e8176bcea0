"""The metadata that makes an export's Parquet files an Iceberg table with one snapshot."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyiceberg.io.pyarrow import PyArrowFileIO, pyarrow_to_schema
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotLogEntry, Summary
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.typedef import Record

from calve.jobs.export.formats.parquet import iceberg_schema
from calve.tables.columns import Column

_MANIFEST, _LIST = "metadata/manifest.avro", "metadata/snapshot.avro"
_SYNC_BYTES = 16


def table_metadata(
    folder: Mapping[str, Any],
    files: Mapping[str, Mapping[str, Any]],
    digest: str,
    milliseconds: int,
    location: str | None,
    scratch: Path,
) -> dict[str, bytes]:
    """The files under metadata/. Their ids come from the digest. With no `location`, paths are relative."""
    location = (location or ".").rstrip("/")
    schema = pyarrow_to_schema(iceberg_schema([Column(**column) for column in folder["columns"]]))
    snapshot_id, spec, io = int(digest[:15], 16), UNPARTITIONED_PARTITION_SPEC, PyArrowFileIO()
    drafts = [scratch / f"{uuid.uuid4()}.avro" for _ in range(2)]
    with write_manifest(2, spec, schema, io.new_output(str(drafts[0])), snapshot_id, "null") as writer:
        for shard in folder["shards"]:
            data_file = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=f"{location}/{shard['files'][0]}",
                file_format=FileFormat.PARQUET,
                partition=Record(),
                record_count=shard["samples"],
                file_size_in_bytes=files[shard["files"][0]]["bytes"],
            )
            writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=data_file))
    manifest = writer.to_manifest_file()
    manifest[0] = f"{location}/{_MANIFEST}"
    with write_manifest_list(2, io.new_output(str(drafts[1])), snapshot_id, None, 1, "null") as list_writer:
        list_writer.add_manifests([manifest])
    totals = {"total-records": str(folder["samples"]), "total-data-files": str(len(folder["shards"]))}
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        sequence_number=1,
        timestamp_ms=milliseconds,
        manifest_list=f"{location}/{_LIST}",
        summary=Summary(Operation.APPEND, **totals),
        schema_id=schema.schema_id,
    )
    metadata = TableMetadataV2(
        location=location,
        table_uuid=uuid.uuid5(uuid.NAMESPACE_OID, digest),
        last_updated_ms=milliseconds,
        last_column_id=schema.highest_field_id,
        schemas=[schema],
        partition_specs=[spec],
        last_partition_id=999,
        sort_orders=[UNSORTED_SORT_ORDER],
        current_snapshot_id=snapshot_id,
        snapshots=[snapshot],
        snapshot_log=[SnapshotLogEntry(snapshot_id=snapshot_id, timestamp_ms=milliseconds)],
        last_sequence_number=1,
    )
    return {
        **dict(zip((_MANIFEST, _LIST), _without_chance(drafts, digest), strict=True)),
        "metadata/v1.metadata.json": metadata.model_dump_json().encode(),
        "metadata/version-hint.text": b"1",
    }


def _without_chance(avro_files: Sequence[Path], digest: str) -> list[bytes]:
    """Avro ends each block with a random marker, which would make each export's bytes different."""
    contents = [path.read_bytes() for path in avro_files]
    return [data.replace(data[-_SYNC_BYTES:], bytes.fromhex(digest)[:_SYNC_BYTES]) for data in contents]
