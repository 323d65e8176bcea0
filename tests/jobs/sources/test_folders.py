"""A folder is read as what it is."""

import json

import deltalake
import pyarrow as pa
import pytest
from source_files import jsonl, parquet, zipped

import calve

# In Z85: the magic number of deletion vectors, and a roaring bitmap that holds the position 1.
SECOND_ROW = "^Bg9^0rr910000000000iXQKl0rr91000005c8Xg0rr91"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def texts(project):
    return sorted(project.values("SELECT text FROM documents WHERE is_valid"))


def delta_table(project, **options):
    rows = pa.table({"text": ["a", "b", "c", "d"], "lang": ["en", "en", "en", "f r"]})
    deltalake.write_deltalake(project.folder / "data", rows, partition_by=["lang"], **options)
    return deltalake.DeltaTable(project.folder / "data")


@pytest.mark.parametrize("path", ["data", "data/**/*.parquet", "."])
def test_a_delta_table_gives_its_current_rows(project, path):
    table = delta_table(project)
    job = project.write(".job.yaml", f"corpus: test\nsources: [{{path: '{path}', name: a, columns: {{lang: lang}}}}]")
    project.corpus.run(job, workers=1)
    table.delete("text = 'b'")
    project.corpus.run(job, workers=1)
    assert sorted(project.rows("SELECT text, lang FROM documents")) == [("a", "en"), ("c", "en"), ("d", "f r")]


def test_rows_that_a_deletion_vector_hides(project):
    """deltalake reads these but writes none, so the log's entry is written here."""
    table = delta_table(project, configuration={"delta.enableDeletionVectors": "true"})
    project.run()
    log = project.folder / "data" / "_delta_log"
    actions = map(json.loads, (log / f"{table.version():020}.json").read_text().splitlines())
    (added,) = (each["add"] for each in actions if "lang=en" in each.get("add", {}).get("path", ""))
    vector = {"storageType": "i", "pathOrInlineDv": SECOND_ROW, "sizeInBytes": 34, "cardinality": 1}
    change = [{"remove": {"path": added["path"], "dataChange": True}}, {"add": added | {"deletionVector": vector}}]
    (log / f"{table.version() + 1:020}.json").write_bytes(jsonl(change))
    assert project.run().stages[0].dropped == {"deleted_in_its_table": 1}
    assert texts(project) == ["a", "c", "d"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t/.hoodie/x": "", "t/a.parquet": parquet([{"text": "a"}])}, "Hudi table"),
        ({f"metadata/{n}.metadata.json": "{}" for n in "12"}, "Iceberg table"),
        ({"t.zip": zipped({"t/_delta_log/0.json": b"{}"})}, "Delta table"),
        ({"a.txt": "Text.", "b.jsonl": POINTER}, "b.jsonl .* Git LFS pointer"),
        ({"a.jsonl.part": "{"}, "no file to read"),
    ],
)
def test_refusals(project, files, message):
    for name, content in files.items():
        project.write(f"data/{name}", content)
    with pytest.raises(calve.CalveError, match=message):
        project.run()


def test_what_is_no_data_is_named_or_counted(project):
    project.records("data/a.jsonl", ["a"])
    for name in ("a.jsonl~", "a.jsonl.bak", "b.jsonl.part", "_temporary/0/a.jsonl", f"cache-{'0a' * 8}.arrow"):
        project.write(f"data/{name}", jsonl([{"text": "left over"}]))
    project.write("data/all.zip", zipped({"b.txt": b"b", "b.txt.orig": b"left over"}))
    project.write("data/logo.png", POINTER)
    project.write("data/logo.svg", "<svg><text>No prose.</text></svg>")
    result = project.run()
    assert texts(project) == ["a", "b"] and "unfinished files: _temporary/0/a.jsonl, a.jsonl.bak" in result.warnings[0]
    assert result.stages[0].dropped == {"leftover_file": 1, "git_lfs_pointer": 1, "unsupported_file": 1}
    assert any(note.startswith("unsupported files of the kind .svg") for note in result.stages[0].notes)


def test_hive_partitions_are_fields(project):
    project.write("data/year=2021/place=S%C3%A8te/a.parquet", parquet([{"text": "a"}]))
    project.write("data/year=1999/place=x/a.parquet", parquet([{"text": "b"}]))
    project.records("data/year=2023/place=__HIVE_DEFAULT_PARTITION__/a.jsonl", ["c", {"text": "d", "place": "own"}])
    project.run(source="columns: {place: place}, where: year > 2000")
    assert sorted(project.rows("SELECT text, place FROM documents")) == [("a", "Sète"), ("c", None), ("d", "own")]
