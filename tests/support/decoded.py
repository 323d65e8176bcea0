"""Everything in a warehouse's files, decompressed, to search for what should be gone."""

import pyarrow.parquet as pq
from pyiceberg.avro.file import AvroFile
from pyiceberg.io.pyarrow import PyArrowFileIO


def decoded(path):
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        return repr([pq.ParquetFile(path).read().to_pylist(), pq.read_metadata(path).to_dict()]).encode() + data
    if data.startswith(b"Obj\x01"):
        with AvroFile(PyArrowFileIO().new_input(str(path))) as records:
            return repr(list(records)).encode() + data
    return data


def files_with(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in decoded(path)]


def plain_rows(project, ref):
    """A version's ids and texts, through PyIceberg alone."""
    table = project.iceberg()
    rows = table.scan(snapshot_id=table.snapshot_by_name(ref).snapshot_id).to_arrow()
    texts = project.iceberg("content").scan().to_arrow()
    joined = rows.select(["id", "shard", "content_id"]).join(texts, ["shard", "content_id"])
    return sorted(zip(joined["id"].to_pylist(), joined["text"].to_pylist(), strict=True))
