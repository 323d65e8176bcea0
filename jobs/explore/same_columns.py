"""Reads two data files side by side, decoding just once what they store alike."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from calve.catalog.storage import open_stored, to_path
from calve.tables.files import open_parquet, read_file, reading


def read_both(old: str, new: str, needed: Sequence[str], compared: Sequence[str]) -> tuple[pa.Table, pa.Table]:
    """Each file's `needed` columns, and those of `compared` that may differ between them."""
    before, after = _column_bytes(old, [*needed, *compared]), _column_bytes(new, [*needed, *compared])
    alike = {name for name in before if before[name] == after.get(name)}
    names = [*needed, *(name for name in compared if name not in alike)]
    new_rows, old_rows = read_file(new, names), read_file(old, [name for name in names if name not in alike])
    return pa.table({name: (new_rows if name in alike else old_rows)[name] for name in names}), new_rows


def _column_bytes(path: str, names: Sequence[str]) -> dict[str, list[bytes]]:
    """The stored pages of each plain column. Equal pages are equal values, though the converse need not hold."""
    with reading(path), open_parquet(path) as parquet, open_stored(to_path(path)) as file:
        footer = parquet.metadata
        groups = [footer.row_group(group) for group in range(footer.num_row_groups)]

        def pages(chunk: pq.ColumnChunkMetaData) -> bytes:
            file.seek(chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset)
            return bytes(file.read(chunk.total_compressed_size))

        positions = {footer.schema.column(position).path: position for position in range(footer.num_columns)}
        return {name: [pages(g.column(positions[name])) for g in groups] for name in names if name in positions}
