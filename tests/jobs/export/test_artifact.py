import json
import random
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from exported import byte_tokenizer, contents, flip, samples
from helpers import numbered

import calve
from calve.jobs.disclosure.public_job import public_sql, wording_for
from calve.jobs.export.manifest_signature import generate_keys, private_key
from calve.tables.columns import Column
from calve.tables.export_manifest import checksums_text, describe_file, manifest_text


@pytest.fixture
def signed(shared, tokenizer):
    assert shared.cli("keygen", "maker").status == 0
    return shared.corpus.export("out", format="mds", tokenizer=tokenizer, where="n < 9", readers=2, sign="maker")


def reseal(manifest, key=None):
    """What someone would do who had changed the export on purpose."""
    manifest = {**manifest, "files": [describe_file(Path("out"), file["path"]) for file in manifest["files"]]}
    if key:
        manifest["public_key"] = key.public_key().public_bytes_raw().hex()
    Path("out/manifest.json").write_bytes(text := manifest_text(manifest))
    Path("out/SHA256SUMS").write_bytes(checksums := checksums_text(manifest["files"], text))
    if key:
        Path("out/SHA256SUMS.sig").write_bytes(key.sign(checksums))


def test_a_flipped_byte_in_any_file_fails(signed):
    positions = random.Random(0)
    for name, data in contents("out").items():
        for position in (0, len(data) - 1, *positions.sample(range(len(data)), 3)) if data else ():
            flip(Path("out", name), position)
            with pytest.raises(calve.VerificationError, match=name.replace("SUMS.sig", "SUMS")):
                calve.verify("out")
            flip(Path("out", name), position)
    assert calve.verify("out", key="maker.pub") == signed


def test_verify_names_changed_missing_and_extra_files(shared, signed):
    flip(Path("out/data/shard.00000.mds"))
    Path("out/data/shard.00001.mds").rename("out/data/.hidden")
    outcome = shared.cli("verify", "out", "--json")
    assert outcome.status == 1
    assert outcome.json["problems"] == [
        "data/shard.00000.mds was changed",
        "data/shard.00001.mds is missing",
        "data/.hidden is extra",
    ]


def test_only_the_makers_key_passes(signed):
    reseal(signed.manifest, private_key(generate_keys(Path("other"))[0]))
    assert calve.verify("out").digest == calve.verify("out", key="other.pub").digest
    with pytest.raises(calve.VerificationError, match="another key"):
        calve.verify("out", key="maker.pub")
    Path("out/SHA256SUMS.sig").unlink()
    reseal({**signed.manifest, "public_key": None})
    with pytest.raises(calve.VerificationError, match="not signed"):
        calve.verify("out", key="maker.pub")
    with pytest.raises(calve.UsageError, match="not an Ed25519 public key"):
        calve.verify("out", key="maker")


def test_fresh_checksums_do_not_hide_a_change(signed):
    key = private_key(Path("maker"))
    for change, problem in (
        ({"documents": 5}, "18 documents, not 5"),
        ({"tokens": 5}, "tokens, not 5"),
        ({"digest": "0"}, "manifest's digest"),
        ({"calve_manifest_version": 2}, "newer calve"),
        ({"files": [{"path": "../maker.pub"}], "folders": []}, "outside the export"),
    ):
        reseal({**signed.manifest, **change}, key)
        with pytest.raises(calve.VerificationError, match=problem):
            calve.verify("out")
    flip(Path("out/data/shard.00000.mds"), -2)
    reseal(signed.manifest, key)
    with pytest.raises(calve.VerificationError, match="does not have its digest"):
        calve.verify("out")


def test_reproduce_sees_a_manifest_that_tells_another_story(shared, signed):
    assert shared.cli("verify", "out", "--key", "maker.pub", "--reproduce", "--json").json["reproduced"]
    reseal({**signed.manifest, "options": signed.manifest["options"] | {"seed": 1}}, private_key(Path("maker")))
    with pytest.raises(calve.VerificationError, match="the warehouse gives the digest"):
        shared.corpus.reproduce("out")


def test_the_cards_commands_check_it_without_calve(signed):
    if not (shutil.which("sha256sum") and shutil.which("openssl")):
        pytest.skip("needs sha256sum and openssl")
    commands = Path("out/README.md").read_text().split("```sh\n")[1].split("```")[0].replace("KEY.pub", "../maker.pub")
    done = subprocess.run(["sh", "-ec", commands], cwd="out", capture_output=True, text=True, check=True)
    assert done.stdout.count(": OK") == len(contents("out")) - 2 and "Verified Successfully" in done.stdout


def test_a_key_may_have_a_password(tmp_path, monkeypatch):
    monkeypatch.setenv("CALVE_KEY_PASSWORD", "long enough")
    path, _ = generate_keys(tmp_path / "key")
    assert private_key(path) and path.stat().st_mode & 0o077 == 0
    with pytest.raises(calve.UsageError, match="never overwrites"):
        generate_keys(path)
    monkeypatch.delenv("CALVE_KEY_PASSWORD")
    with pytest.raises(calve.UsageError, match="is encrypted"):
        private_key(path)


@pytest.mark.slow
def test_nothing_private_gets_in_and_the_card_gives_the_figures(project, monkeypatch):
    monkeypatch.setenv("PII_KEY", "planted-key-0123")
    records = [
        {"id": "planted-id", "text": "Write to planted@example.com today.", "note": "planted-field", "n": 0},
        {"text": "This planted-drop goes.", "n": 1},
        {"text": "An ordinary page.", "n": 2},
    ]
    project.records("data/planted v. planted.jsonl", records)
    project.write("planted-list.txt", "planted-allowed@example.com\n")
    project.write("own.py", "import calve\n@calve.stage(reads=['id'], writes={'k': 'long'})\ndef own(batch, names):\n"
                  "    return {'k': [1] * len(batch)}  # planted-code\n")  # fmt: skip
    project.run(
        "{name: own, python: 'own.py:own', with: {names: [planted-name]}}",
        "drop: text LIKE '%planted-drop%' -- planted-comment",
        "{use: pii, with: {key: '${PII_KEY}', kinds: [EMAIL_ADDRESS], allow: planted-list.txt}}",
        source="license: '<b>|x', where: \"text != 'planted-where'\"",
    )
    tokenizer = byte_tokenizer(project.folder / "planted-folder", name_or_path=str(project.folder))
    options = {"tokenizer": tokenizer, "as_text": True, "recipient": "planted-recipient"}
    export = project.corpus.export("out", where="text != 'planted-selection'", **options)
    for name, data in contents("out").items():
        text = str(pq.read_table(f"out/{name}").to_pylist()).encode() if name.endswith(".parquet") else data
        assert b"planted" not in text and str(project.folder).encode() not in text, name
    assert export.manifest["job"]["stages"][1]["drop"] == "text LIKE '(withheld)'"
    assert project.corpus.reproduce("out") == export
    card = Path("out/README.md").read_text()
    assert all(row in card for row in ("| email addresses | 1 | 1 |", "| drop | 3 | 2 |", r"| \<b\>\|x | 2 |"))

    with pytest.raises(calve.UsageError, match="before the job's stage 'pii'"):
        project.corpus.export("raw", at="v1/drop")
    project.corpus.export("raw", at="v1/drop", allow_unredacted=True, columns="source_id")
    assert ("planted-id", records[0]["text"]) in [(row["source_id"], row["text"]) for row in samples("raw")]


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("SELECT id, 'short' AS filter_reason FROM documents WHERE language = 'en' AND n < 1000000", None),
        ("language = 'en' -- Jo Doe asked\nAND n > 0.12345678", "language = 'en'\nAND n > 0.12345678"),
        ("judge != 'Jo Doe'", "judge != '(withheld)'"),
        ("born = DATE '1970-01-02' OR n = 536904417", "born = DATE '(withheld)' OR n = '(withheld)'"),
        ("id IN ('a', $$b$$)", "id IN ('(withheld)', '(withheld)')"),
        ("note = '/home/me/list.txt'", "note = '(withheld)'"),
    ],
)
def test_rules_keep_their_strings_unless_they_could_name_someone(sql, shown):
    kinds = {"id": "string", "language": "string", "judge": "string", "born": "date", "n": "long"}
    assert public_sql(sql, wording_for([Column(*each) for each in kinds.items()], {})) == (shown or sql)


@pytest.mark.slow
def test_deliveries_are_pinned_recorded_and_compared(project):
    project.records("data/a.jsonl", numbered(10))
    first = project.run("keep: n < 6", source="columns: {n: n}")
    old = project.corpus.export("old", recipient="acme")
    project.write("edit.sql", "SELECT id, upper(text) AS text FROM documents WHERE n = 2")
    project.run("keep: n BETWEEN 1 AND 7", "sql: edit.sql", source="columns: {n: n}")
    for name, recipient in (("new", "acme"), ("new", "acme"), ("again", "acme"), ("other", "zenith")):
        project.corpus.export(name, recipient=recipient)
    assert f"That was v1, with digest {old.digest}." in Path("new/README.md").read_text()
    assert "| 2 | 1 | 1 |" in Path("new/README.md").read_text() and contents("new") == contents("again")
    assert old.digest not in Path("other/README.md").read_text()

    assert project.iceberg().snapshot_by_name(f"export/{old.manifest['export_id']}").snapshot_id == first.snapshot_id
    listed = project.cli("exports", "--recipient", "acme", "--json").json
    assert [(Path(each["path"]).name, each["version"]) for each in listed] == [
        ("again", "v2"),
        ("new", "v2"),
        ("old", "v1"),
    ]
    assert "zenith" in project.cli("exports").out
    query = "SELECT DISTINCT recipient FROM exports JOIN exported_documents USING (digest) JOIN documents USING (id)"
    assert project.values(f"{query} WHERE n = 0") == ["acme"]
    assert json.loads(Path("new/croissant.json").read_text())["version"] == "2.0.0"
