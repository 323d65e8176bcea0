import pyarrow as pa
import pyarrow.parquet as pq

from calve.tables.files import write_shard_file


def test_only_columns_whose_values_repeat_get_a_dictionary(tmp_path):
    rows = pa.table(
        {
            "id": ["a", "b"],
            "language": ["en", "en"],
            "word_count": [3, 4],
            "language_score": [0.5, 0.9],
            "band_0": pa.array([2**63, 1], pa.uint64()),
        }
    )
    group = pq.read_metadata(write_shard_file(tmp_path, 0, rows.schema, rows).path).row_group(0)
    columns = map(group.column, range(group.num_columns))
    assert [column.path_in_schema for column in columns if column.has_dictionary_page] == ["language"]
