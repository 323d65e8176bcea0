"""Small tables, from files, that rules may join."""

from pathlib import Path

import duckdb
import pyarrow as pa

from calve.catalog.errors import Place
from calve.sql.duck import connect, explain_error, quote_path

# Dates and booleans stay text in a CSV: guessing turns 'no' (Norwegian) into false, and 01/02 into either month.
_CSV = "read_csv({}, header = true, sample_size = -1, auto_type_candidates = ['BIGINT', 'DOUBLE', 'VARCHAR'])"
_READERS = {
    ".csv": _CSV,
    ".tsv": _CSV,
    ".parquet": "read_parquet({}, hive_partitioning = false)",
    ".jsonl": "read_json({}, format = 'newline_delimited', sample_size = -1)",
}


def read_lookup(path: Path, place: Place) -> pa.Table:
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise place.error(f"A lookup is a file that ends in one of {', '.join(_READERS)}, unlike {path.name}.")
    with connect([str(path)]) as database:
        try:
            return database.sql(f"FROM {reader.format(quote_path(str(path)))}").to_arrow_table()
        except duckdb.Error as error:
            raise place.error(f"Cannot read the lookup {path}: {explain_error(error)}") from None
