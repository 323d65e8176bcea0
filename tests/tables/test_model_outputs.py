import pyarrow as pa

from calve.tables.columns import OUTPUT_COLUMNS, arrow_schema
from calve.tables.files import read_file
from calve.tables.model_outputs import PART_SCHEMA, OutputFolder


def test_parts_are_joined_once_and_without_the_pieces_of_finished_outputs(tmp_path):
    folder = OutputFolder(tmp_path, arrow_schema(OUTPUT_COLUMNS))
    for number, name in enumerate(["a", "b#1", "b", "c#1", "d#error"]):
        folder.save_part("model", "task", number, pa.Table.from_pylist([{"input_id": name}], PART_SCHEMA))
    folder.join("model", folder.parts_of("model", "task"))
    # Whoever joined them is killed while it removes them.
    for number in (0, 2):
        folder.part("model", "task", number).unlink()
    folder.join_abandoned()
    stored = [name for file in folder.files("model") for name in read_file(file.path)["input_id"].to_pylist()]
    assert stored == ["a", "b", "c#1", "d#error"] and not list(folder.pending.rglob("*.parquet"))
