import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import numbered

import calve
from calve.jobs.runner import run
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


@pytest.mark.parametrize("table", ["documents", "content"])
def test_a_file_that_was_taken_for_an_orphan_is_not_committed(project, monkeypatch, table):
    def after_a_clean_up(content, texts, append=run.append_texts):
        (orphan,) = project.warehouse.glob(f"test/{table}/data/*/*.parquet")
        orphan.unlink()
        append(content, texts)

    project.records("data/a.jsonl", numbered(3))
    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="removed before it could be"):
        patch.setattr(run, "append_texts", after_a_clean_up)
        project.run()
    assert project.run().version == "v1"
    assert sorted(project.values("SELECT text FROM documents")) == [each["text"] for each in numbered(3)]
