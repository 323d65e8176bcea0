import hashlib
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from helpers import numbered

import calve
from calve.jobs.manifest import seal

SOURCE = "license: CC0-1.0, columns: {n: n, day: \"CAST('2020-01-02' AS TIMESTAMPTZ)\"}"


@pytest.fixture(autouse=True)
def version(project, monkeypatch):
    monkeypatch.setattr("calve.jobs.export.ROW_GROUP_BYTES", 1000)
    monkeypatch.setattr("calve.jobs.export.GROUPS_PER_FILE", 3)
    project.records("data/party names.jsonl", [*numbered(40), {"text": 'é\u2028\x85\0"\n😀', "n": -1}])
    return project.run("keep: n < 30", source=SOURCE)


def read(folder):
    paths = sorted(Path(folder, "data").iterdir())
    if paths[0].suffix == ".parquet":
        return [row for path in paths for row in pq.read_table(path).to_pylist()]
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_an_export_holds_the_valid_documents_and_says_so(project, version, format):
    project.run("keep: n < 5", source=SOURCE)
    project.corpus.export("out", at="v1", format=format)
    query = "SELECT id, text, source, url, license FROM documents WHERE is_valid ORDER BY id"
    assert sorted(read("out"), key=lambda row: row["id"]) == project.corpus.sql(query, at="v1").to_pylist()

    text = Path("out/manifest.json").read_text()
    manifest = json.loads(text)
    assert (manifest["snapshot_id"], manifest["version"]) == (str(version.snapshot_id), "v1")
    assert manifest["job"]["stages"] == [{"name": "keep", "keep": "n < 30", "reason": "not_keep"}]
    assert manifest["documents"] == sum(file["documents"] for file in manifest["files"]) == 31
    assert len(manifest["files"]) > 1
    for file in manifest["files"]:
        assert hashlib.sha256(Path("out", file["path"]).read_bytes()).hexdigest() == file["sha256"]
    assert str(project.folder) not in text and "party names" not in text
    shutil.rmtree(project.warehouse)
    assert calve.verify("out").snapshot_id == version.snapshot_id


def test_the_digest_depends_on_rows_and_seed_but_not_on_format(project):
    options = {"columns": ["n", "day"]}
    parquet, jsonl = (project.corpus.export(name, format=name, **options) for name in ("parquet", "jsonl"))
    lines = b"".join(path.read_bytes() for path in sorted(Path("jsonl/data").iterdir()))
    assert calve.verify("parquet").digest == parquet.digest == jsonl.digest == hashlib.sha256(lines).hexdigest()
    assert project.corpus.export("other", seed=1, **options).digest != parquet.digest
    order, other_order = ([row["n"] for row in read(name)] for name in ("parquet", "other"))
    assert order != other_order and sorted(order) == sorted(other_order) != order


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_verify_names_changed_missing_and_extra_files(project):
    project.corpus.export("out")
    flip(Path("out/data/part-00000.parquet"))
    Path("out/data/part-00001.parquet").rename("out/data/.hidden")
    outcome = project.cli("verify", "out", "--json")
    assert outcome.status == 1
    assert outcome.json["problems"] == [
        "data/part-00000.parquet was changed",
        "data/part-00001.parquet is missing",
        "data/.hidden is extra",
    ]


@pytest.mark.parametrize(
    ("change", "reseal", "problem"),
    [
        ({"snapshot_id": "1"}, False, "manifest.json was changed"),
        ({"calve_manifest_version": 2}, False, "newer calve"),
        ({"documents": 5}, True, "hold 31 documents, not 5"),
        ({"digest": "0"}, True, "digest"),
        ({"files": [{"path": "../job.yaml"}]}, True, "outside the export"),
    ],
)
def test_verify_checks_the_manifest_too(project, change, reseal, problem):
    manifest = {**project.corpus.export("out").manifest, **change}
    if reseal:
        manifest = seal({key: value for key, value in manifest.items() if key != "manifest_sha256"})
    Path("out/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(calve.VerificationError, match=problem):
        calve.verify("out")


def test_an_export_overwrites_nothing(project):
    project.write("mine/notes.txt", "keep me")
    first = project.corpus.export("out")
    assert project.corpus.export("out") == first
    for folder, options in (("mine", {}), ("mine/notes.txt", {}), ("out", {"seed": 2}), ("out", {"at": "v1/ingest"})):
        with pytest.raises(calve.UsageError, match="new or empty folder"):
            project.corpus.export(folder, **options)
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]
    assert calve.verify("out") == first


def test_a_killed_export_is_not_whole_and_is_redone(project):
    project.write("out/.calve-unfinished/data/part-00000.parquet", "half")
    with pytest.raises(calve.VerificationError, match=r"manifest\.json is missing"):
        calve.verify("out")
    whole = project.corpus.export("out")
    Path("out/.calve-unfinished").mkdir()
    Path("out/manifest.json").rename("out/.calve-unfinished/manifest.json")
    assert project.corpus.export("out") == whole == calve.verify("out")


def test_nothing_to_export_and_unknown_columns(project):
    with pytest.raises(calve.UsageError, match="Did you mean 'metadata'"):
        project.corpus.export("out", columns=["metdata"])
    project.run("keep: 'false'")
    with pytest.raises(calve.CalveError, match="no valid documents"):
        project.corpus.export("out")
    assert not Path("out").exists()
